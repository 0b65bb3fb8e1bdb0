//! The protocol of MySQL and MariaDB. An exchange is the login, or a command that has a reply.
//!
//! The options that the two sides agreed on are told from the packets themselves, since the login
//! of a connection that was joined late has not been seen.

use std::mem;
use std::sync::Arc;

use super::ordered::{Grammar, Outcome};
use super::queue::Queue;
use super::statements::Statements;
use super::stream::{Header, Lost, Messages, Part, little_endian};
use super::{Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::shapes::sql::{self, Dialect};

const HEADER_BYTES: usize = 4;
/// A packet of this length is continued by the next.
const FULL_PACKET_BYTES: u32 = 0xff_ffff;
/// The part of a login before the user's name. Sent alone, it asks for TLS.
const LOGIN_START_BYTES: usize = 32;
/// This much of a reply's packet holds all that is read of it.
const REPLY_START_BYTES: usize = 24;
const EOF_BYTES: u32 = 5;

const QUIT: u8 = 0x01;
const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const STATISTICS: u8 = 0x09;
const CHANGE_USER: u8 = 0x11;
const BINLOG_DUMP: u8 = 0x12;
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE: u8 = 0x19;
const FETCH: u8 = 0x1c;
const BINLOG_DUMP_GTID: u8 = 0x1e;
const BULK_EXECUTE: u8 = 0xfa;

const OK: u8 = 0x00;
const LOCAL_FILE: u8 = 0xfb;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;

const CAN_PROTOCOL_41: u32 = 1 << 9;
/// With zlib, or with zstd.
const CAN_COMPRESS: u32 = 1 << 5 | 1 << 26;
const HAS_MORE_RESULTS: u32 = 1 << 3;
const HAS_CURSOR: u32 = 1 << 6;
/// MariaDB's id for the statement that was prepared last.
const LAST_STATEMENT: [u8; 4] = [0xff; 4];

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    Verdict::of(is_request(bytes))
}

fn is_request(bytes: &[u8]) -> Option<bool> {
    let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
    let length = little_endian(&header[..3]) as usize;
    let body = &rest[..rest.len().min(length)];
    let is_match = match (header[3], body) {
        (0 | 1, []) => None,
        (0, [QUERY, rest @ ..]) => query_text(rest).and_then(sql::is_statement),
        (0, [PREPARE, text @ ..]) => sql::is_statement(text),
        // The statement's id is followed by a few flags, and a count that is always one.
        (0, [EXECUTE, ..]) => body.get(5..10).map(|rest| matches!(rest, [0..16, 1, 0, 0, 0])),
        // The client's options are followed by zeros, of which MariaDB uses the last four.
        (1, _) if length < 4096 => body
            .get(9..28)
            .map(|filler| little_endian(&body[..4]) & CAN_PROTOCOL_41 != 0 && filler == [0; 19]),
        _ => Some(false),
    };
    is_match.or((body.len() == length).then_some(false))
}

/// Splits off a number whose first byte tells its size. Only its low half is kept.
fn split_number(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let size = match first {
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        _ => return Some((first.into(), rest)),
    };
    rest.split_at_checked(size).map(|(number, rest)| (little_endian(&number[..size.min(4)]), rest))
}

fn skip_string(bytes: &[u8]) -> Option<&[u8]> {
    split_number(bytes).and_then(|(length, rest)| rest.get(length as usize..))
}

/// Returns the text of a query, which follows its attributes if it has a place for them.
fn query_text(body: &[u8]) -> Option<&[u8]> {
    let (count, rest) = match body {
        [] | [0..b' '] => return None,
        [0, 1, text @ ..] => return Some(text),
        [count, 1, rest @ ..] => (usize::from(*count), rest),
        text => return Some(text),
    };
    let (nulls, rest) = rest.split_at_checked(count.div_ceil(8))?;
    let mut types = rest.get(1..)?;
    let mut values = (0..count).try_fold(types, |rest, _| skip_string(rest.get(2..)?))?;
    for index in 0..count {
        values = match types[0] {
            _ if nulls[index / 8] >> (index % 8) & 1 == 1 => values,
            // These are the types of numbers, by their size.
            1 => values.get(1..)?,
            2 | 13 => values.get(2..)?,
            3 | 4 | 9 => values.get(4..)?,
            5 | 8 => values.get(8..)?,
            _ => skip_string(values)?,
        };
        types = skip_string(&types[2..])?;
    }
    Some(values)
}

/// Returns the status flags of an OK or EOF packet that has this length.
fn status(body: &[u8], length: u32) -> Option<u32> {
    let rest = body.get(1..)?;
    let rest =
        if length == EOF_BYTES { rest.get(2..)? } else { split_number(split_number(rest)?.1)?.1 };
    rest.get(..2).map(little_endian)
}

/// The name of a command that holds no statement.
fn command_name(command: u8) -> Option<&'static str> {
    Some(match command {
        0x02 => "[use database]",
        FIELD_LIST => "[list fields]",
        0x07 => "[refresh]",
        0x08 => "[shutdown]",
        STATISTICS => "[statistics]",
        0x0a => "[list processes]",
        0x0c => "[kill]",
        0x0d => "[debug]",
        0x0e => "[ping]",
        CHANGE_USER => "[change user]",
        0x15 => "[register replica]",
        0x1a => "[reset statement]",
        0x1b => "[set option]",
        FETCH => "[fetch]",
        0x1f => "[reset connection]",
        _ => return None,
    })
}

/// The kind of reply that a command has.
#[derive(Default)]
pub(super) enum Reply {
    /// An OK, an error, or rows; and perhaps more of these.
    #[default]
    Results,
    /// Any number of challenges, and then an OK or an error.
    Login,
    /// The id of a statement that has this shape, and its parameters and columns.
    Prepared(Option<Arc<str>>),
    /// Packets up to an EOF.
    List,
    OnePacket,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    /// Among columns and rows. An EOF that comes between the two does not end them.
    Rows { is_past_columns: bool },
    /// This many definitions of a prepared statement are left.
    Definitions(u32),
}

#[derive(Default)]
pub(super) struct Mysql {
    client: Messages,
    server: Messages,
    /// For each side, whether its next packet continues a full one.
    continues: [bool; 2],
    has_begun: bool,
    is_compressed: bool,
    /// The client is sending a file, whose packets can have any number.
    is_uploading: bool,
    place: Place,
    statements: Statements,
}

impl Mysql {
    fn request_header(&mut self, header: Header, queue: &mut Queue<Reply>, output: &mut Output) {
        let length = little_endian(&header[..3]);
        let is_login = !self.has_begun && header[3] == 1;
        let is_command =
            header[3] == 0 && !self.is_uploading && !self.continues[Side::Client as usize];
        self.has_begun = true;
        self.continues[Side::Client as usize] = length == FULL_PACKET_BYTES;
        self.is_uploading &= length > 0;
        if is_login || is_command {
            queue.begin(output);
        }
        self.client
            .expect(length, if is_login || is_command { 2 * sql::MAX_TEXT_BYTES } else { 0 });
    }

    fn login(&mut self, body: &[u8], queue: &mut Queue<Reply>, output: &mut Output) {
        self.is_compressed = little_endian(&body[..body.len().min(4)]) & CAN_COMPRESS != 0;
        queue.note(Reply::Login);
        queue.name(output.namer.fixed(Protocol::Mysql, "[connect]"), output.events);
    }

    fn command(
        &mut self,
        body: &[u8],
        is_cut: bool,
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Result<(), Lost> {
        let Some((&command, rest)) = body.split_first() else { return Ok(()) };
        let name = match command {
            QUERY => {
                query_text(rest).and_then(|text| output.namer.sql(Dialect::Mysql, text, is_cut))
            }
            PREPARE => {
                let shape = output.namer.sql(Dialect::Mysql, rest, is_cut);
                self.statements.set(&LAST_STATEMENT, shape.clone());
                queue.note(Reply::Prepared(shape.clone()));
                shape.map(|shape| output.namer.prepare(Dialect::Mysql, &shape))
            }
            EXECUTE | BULK_EXECUTE => rest.get(..4).and_then(|id| self.statements.get(id)),
            QUIT | SEND_LONG_DATA | CLOSE | BINLOG_DUMP | BINLOG_DUMP_GTID => {
                if let (CLOSE, Some(id)) = (command, rest.get(..4)) {
                    self.statements.set(id, None);
                }
                queue.withdraw_newest(output.events);
                None
            }
            _ => {
                let name = command_name(command).ok_or(Lost::Garbled)?;
                queue.note(match command {
                    CHANGE_USER => Reply::Login,
                    FIELD_LIST | FETCH => Reply::List,
                    STATISTICS => Reply::OnePacket,
                    _ => Reply::Results,
                });
                Some(output.namer.fixed(Protocol::Mysql, name))
            }
        };
        if let Some(name) = name {
            queue.name(name, output.events);
        }
        Ok(())
    }

    /// Reads a packet of a reply, and returns whether it is the last.
    fn reply(&mut self, header: Header, body: &[u8], reply: &Reply) -> Result<bool, Lost> {
        let length = little_endian(&header[..3]);
        let Some(&first) = body.first() else {
            // The rows of a result are never as short as the packet that ends them.
            let is_row = length > 64 && matches!(self.place, Place::Rows { .. });
            return if is_row { Ok(false) } else { Err(Lost::Hidden) };
        };
        let is_eof = first == EOF && length < FULL_PACKET_BYTES;
        let flags = || status(body, length).ok_or(Lost::Hidden);
        match (self.place, reply) {
            // MariaDB reports progress as an error with the highest number.
            _ if first == ERROR => return Ok(!body.starts_with(&[ERROR; 3])),
            (Place::Definitions(left), _) if !is_eof => {
                self.place = Place::Definitions(left - 1);
                return Ok(left == 1);
            }
            (Place::Rows { is_past_columns }, _) if is_eof => {
                let flags = flags()?;
                if length == EOF_BYTES && !is_past_columns && flags & HAS_CURSOR == 0 {
                    self.place = Place::Rows { is_past_columns: true };
                } else {
                    self.place = Place::Start;
                    return Ok(flags & HAS_MORE_RESULTS == 0);
                }
            }
            (Place::Definitions(_) | Place::Rows { .. }, _) => {}
            (_, Reply::Login) => return Ok(first == OK),
            // Only some servers put an EOF after the last definition, so it is not waited for.
            _ if is_eof && header[3] != 1 => {}
            (_, Reply::OnePacket) => return Ok(true),
            (_, Reply::Prepared(shape)) => {
                let fields = body.get(1..9).filter(|_| first == OK).ok_or(Lost::Garbled)?;
                self.statements.set(&fields[..4], shape.clone());
                let count = little_endian(&fields[4..6]) + little_endian(&fields[6..]);
                self.place = Place::Definitions(count);
                return Ok(count == 0);
            }
            (_, Reply::List) if !is_eof => self.place = Place::Rows { is_past_columns: true },
            _ if first == OK || is_eof => return Ok(flags()? & HAS_MORE_RESULTS == 0),
            _ if first == LOCAL_FILE => self.is_uploading = true,
            // It is the number of columns, to which MariaDB may add a flag.
            _ if length <= 4 => self.place = Place::Rows { is_past_columns: false },
            _ => return Err(Lost::Garbled),
        }
        Ok(false)
    }
}

impl Grammar for Mysql {
    type Note = Reply;

    fn requests(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Outcome {
        while let Some(part) = self.client.next(input, HEADER_BYTES)? {
            match part {
                Part::Header(header) => self.request_header(header, queue, output),
                Part::Body(_, body) if body.is_empty() => {}
                Part::Body(header @ [_, _, _, 0, ..], body) => {
                    let is_cut = body.len() < little_endian(&header[..3]) as usize;
                    self.command(&body, is_cut, queue, output)?;
                }
                Part::Body(_, body) if body.len() == LOGIN_START_BYTES => {
                    return Ok(Some(Successor::Unknown));
                }
                Part::Body(_, body) => self.login(&body, queue, output),
            }
        }
        Ok(None)
    }

    fn replies(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Reply>,
        output: &mut Output,
    ) -> Outcome {
        while let Some(part) = self.server.next(input, HEADER_BYTES)? {
            let (header, body) = match part {
                Part::Header(header) => {
                    self.server.expect(little_endian(&header[..3]), REPLY_START_BYTES);
                    continue;
                }
                Part::Body(header, body) => (header, body),
            };
            let is_full = little_endian(&header[..3]) == FULL_PACKET_BYTES;
            if mem::replace(&mut self.continues[Side::Server as usize], is_full) {
                continue;
            }
            let reply = queue.oldest().map_or(&Reply::Results, |oldest| &oldest.note);
            if self.reply(header, &body, reply)? {
                self.place = Place::Start;
                queue.answer(body.starts_with(&[ERROR]), output);
                if self.is_compressed {
                    return Ok(Some(Successor::Unknown));
                }
            }
        }
        Ok(None)
    }

    fn restart(&mut self, side: Side) {
        self.continues[side as usize] = false;
        self.is_uploading = false;
        match side {
            Side::Client => self.client = Messages::default(),
            Side::Server => {
                self.server = Messages::default();
                self.place = Place::Start;
            }
        }
    }

    fn is_end_of_reply(&self, ending: &[u8]) -> bool {
        let flags = match *ending {
            [.., 7, 0, 0, _, EOF, 0, 0, flags, _, _, _] => flags,
            [.., 5, 0, 0, _, EOF, _, _, flags, _] => flags,
            _ => return false,
        };
        u32::from(flags) & HAS_MORE_RESULTS == 0
    }
}
