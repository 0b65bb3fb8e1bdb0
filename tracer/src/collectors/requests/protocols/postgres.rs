//! Postgres's protocol, version 3. An exchange is the login, a simple query, an Execute with the
//! messages that lead up to it, or a round trip that only prepares a statement.

use std::mem;
use std::sync::Arc;

use bstr::ByteSlice;

use super::ordered::{Grammar, Outcome};
use super::queue::Queue;
use super::statements::Statements;
use super::stream::{Header, Lost, Messages, Part, big_endian, starts_with};
use super::{Event, Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::shapes::sql::{self, Dialect};
use crate::model::name::before_nul;

const HEADER_BYTES: usize = 5;
/// The messages that open a connection have a length and then a code, but no type.
const OPENING_HEADER_BYTES: usize = 8;
const MAX_OPENING_BYTES: u32 = 10_000;
const MAX_MESSAGE_BYTES: u32 = 1 << 30;
/// Room for the names of a portal and a statement.
const NAMES_BYTES: usize = 256;

const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;
const SSL_REQUEST: u32 = 1234 << 16 | 5679;
const GSS_REQUEST: u32 = 1234 << 16 | 5680;

/// The types of the messages that each side may send.
const CLIENT_TYPES: &[u8] = b"BCDEFHPQSXcdfp";
const SERVER_TYPES: &[u8] = b"DCZT123AEGHIKNRSVWcdnstv";

/// Returns the length of the body and the code, if this is the header of an opening message.
fn opening(header: &[u8]) -> Option<(u32, u32)> {
    let length = big_endian(header.get(..4)?).checked_sub(OPENING_HEADER_BYTES as u32)?;
    let code = big_endian(header.get(4..OPENING_HEADER_BYTES)?);
    let is_valid = match code {
        SSL_REQUEST | GSS_REQUEST => length == 0,
        CANCEL_REQUEST | 0x3_0000..=0x3_00ff => length <= MAX_OPENING_BYTES,
        _ => false,
    };
    is_valid.then_some((length, code))
}

fn body_length(header: &[u8], types: &[u8]) -> Result<u32, Lost> {
    let length = big_endian(&header[1..HEADER_BYTES]).checked_sub(4);
    length
        .filter(|&length| length < MAX_MESSAGE_BYTES && types.contains(&header[0]))
        .ok_or(Lost::Garbled)
}

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    Verdict::of(is_request(bytes))
}

fn is_request(bytes: &[u8]) -> Option<bool> {
    if starts_with(bytes, &[0, 0])? {
        return Some(opening(bytes.get(..OPENING_HEADER_BYTES)?).is_some());
    }
    if !b"QPB".contains(&bytes[0]) || *bytes.get(1)? != 0 {
        return Some(false);
    }
    let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
    let Ok(length) = body_length(header, CLIENT_TYPES) else { return Some(false) };
    let body = &rest[..rest.len().min(length as usize)];
    let is_match = match header[0] {
        b'Q' => sql::is_statement(body),
        b'P' => after_name(body).and_then(|text| text.map_or(Some(false), sql::is_statement)),
        _ => is_bind(body),
    };
    is_match.or((body.len() == length as usize).then_some(false))
}

/// Returns what follows a name if the bytes start with one, or nothing if they are too few to tell.
fn after_name(bytes: &[u8]) -> Option<Option<&[u8]>> {
    let end = bytes.iter().position(|byte| !byte.is_ascii_graphic())?;
    Some(bytes[end..].strip_prefix(&[0]))
}

/// A Bind has two names, the formats of its parameters, which are 0 or 1, and then their number.
fn is_bind(body: &[u8]) -> Option<bool> {
    let Some(rest) = after_name(body)? else { return Some(false) };
    let Some(rest) = after_name(rest)? else { return Some(false) };
    let (count, rest) = rest.split_at_checked(2)?;
    let count = big_endian(count);
    let (formats, rest) = rest.split_at_checked(2 * count.min(16) as usize)?;
    let parameters = big_endian(rest.get(..2)?);
    let is_counted = count > 16 || parameters == count || (count <= 1 && parameters < 1024);
    Some(is_counted && formats.chunks(2).all(|format| big_endian(format) <= 1))
}

/// Splits off the first of the strings that end in a NUL.
fn split_name(body: &[u8]) -> Option<(&[u8], &[u8])> {
    body.split_once_str("\0")
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    /// It ends when the server is ready for the next query.
    Simple,
    /// Its messages have begun, and it is not yet known what they lead to.
    Building,
    /// It ends when its statement is parsed, or described if the client asked for that.
    Prepare { is_described: bool },
    /// It ends when its command completes.
    #[default]
    Execute,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Note {
    kind: Kind,
    /// How many ReadyForQuery are due after its reply and before that of the next exchange.
    syncs: u32,
}

#[derive(Default)]
pub(super) struct Postgres {
    client: Messages,
    server: Messages,
    is_past_opening: bool,
    /// The server's next byte says whether the connection will be encrypted.
    awaits_encryption: bool,
    /// The server ignores a Sync while it takes the data of a COPY.
    is_copying: bool,
    /// There has been an error since the server was last ready.
    has_failed: bool,
    /// How many ReadyForQuery are due before the reply of the oldest exchange.
    syncs: u32,
    statements: Statements,
    portals: Statements,
    /// The shape of what the exchange being built has parsed.
    parsed: Option<Arc<str>>,
    is_described: bool,
}

impl Postgres {
    fn opening_header(
        &mut self,
        header: Header,
        queue: &mut Queue<Note>,
        output: &mut Output,
    ) -> Result<(), Lost> {
        let (length, code) = opening(&header).ok_or(Lost::Garbled)?;
        self.client.expect(length, 0);
        match code {
            CANCEL_REQUEST => queue.withdraw_newest(output.events),
            SSL_REQUEST | GSS_REQUEST => self.awaits_encryption = true,
            _ => {
                self.is_past_opening = true;
                queue.note(Note { kind: Kind::Simple, syncs: 1 });
                queue.name(output.namer.fixed(Protocol::Postgres, "[connect]"), output.events);
            }
        }
        Ok(())
    }

    /// Opens an exchange if a message that starts with this byte begins one.
    fn start_request(&mut self, first: u8, queue: &mut Queue<Note>, output: &mut Output) {
        self.is_past_opening |= first != 0;
        let is_building = queue.newest().is_some_and(|newest| newest.note.kind == Kind::Building);
        if !is_building && (!self.is_past_opening || b"BDEFPQ".contains(&first)) {
            queue.begin(output);
            queue.note(Note { kind: Kind::Building, syncs: 0 });
            self.parsed = None;
            self.is_described = false;
        }
    }

    fn request(&mut self, kind: u8, body: &[u8], queue: &mut Queue<Note>, output: &mut Output) {
        match kind {
            b'Q' => {
                queue.note(Note { kind: Kind::Simple, syncs: 1 });
                if let Some(name) = shape(body, output) {
                    queue.name(name, output.events);
                }
            }
            b'F' => {
                queue.note(Note { kind: Kind::Simple, syncs: 1 });
                let name = output.namer.fixed(Protocol::Postgres, "[function call]");
                queue.name(name, output.events);
            }
            b'P' => {
                let (statement, text) = split_name(body).unwrap_or_default();
                let name = shape(text, output);
                self.statements.set(statement, name.clone());
                let unseen = || output.namer.fixed(Protocol::Postgres, "…");
                self.parsed = Some(name.unwrap_or_else(unseen));
            }
            b'B' => {
                let (portal, rest) = split_name(body).unwrap_or_default();
                let name = split_name(rest).and_then(|(name, _)| self.statements.get(name));
                self.portals.set(portal, name);
            }
            b'E' => {
                queue.note(Note { kind: Kind::Execute, syncs: 0 });
                if let Some(name) = split_name(body).and_then(|(name, _)| self.portals.get(name)) {
                    queue.name(name, output.events);
                }
            }
            b'D' => self.is_described = true,
            b'C' => match split_name(body) {
                Some(([b'S', name @ ..], _)) => self.statements.set(name, None),
                Some(([b'P', name @ ..], _)) => self.portals.set(name, None),
                _ => {}
            },
            b'H' => self.end_building(queue, output),
            b'S' if !self.is_copying => {
                self.end_building(queue, output);
                let syncs = queue.newest().map_or(&mut self.syncs, |newest| &mut newest.note.syncs);
                *syncs = syncs.saturating_add(1);
            }
            b'c' | b'f' => self.is_copying = false,
            _ => {}
        }
    }

    /// Settles an exchange whose client waits for a reply although it has executed nothing.
    fn end_building(&mut self, queue: &mut Queue<Note>, output: &mut Output) {
        if queue.newest().is_none_or(|newest| newest.note.kind != Kind::Building) {
            return;
        }
        let Some(shape) = self.parsed.take() else { return queue.withdraw_newest(output.events) };
        queue.note(Note { kind: Kind::Prepare { is_described: self.is_described }, syncs: 0 });
        queue.name(output.namer.prepare(Dialect::Postgres, &shape), output.events);
    }

    fn reply(&mut self, kind: u8, queue: &mut Queue<Note>, output: &mut Output) {
        if kind == b'Z' {
            return self.ready(queue, output);
        }
        if self.syncs > 0 {
            return;
        }
        let Some(oldest) = queue.oldest() else {
            if b"CIs".contains(&kind) || (kind == b'E' && queue.has_hidden_requests()) {
                queue.answer(kind == b'E', output);
            }
            return;
        };
        oldest.is_error |= kind == b'E';
        let is_complete = match (kind, oldest.note.kind) {
            (b'W', _) => {
                // Replication goes on for good, with no requests.
                return output.events.extend(queue.pop().map(|open| Event::Withdrawn(open.id)));
            }
            (b'G', Kind::Execute) => {
                self.is_copying = true;
                oldest.note.syncs = 0;
                false
            }
            (_, Kind::Simple) => false,
            (b'E', _) => {
                self.is_copying = false;
                true
            }
            (b'C' | b'I' | b's', Kind::Execute | Kind::Building) => true,
            (b'1', Kind::Prepare { is_described }) => !is_described,
            (b'T' | b'n', Kind::Prepare { .. }) => true,
            _ => false,
        };
        // The commit that a Sync brings belongs to the statement before it, and so do its errors.
        if is_complete && oldest.note.syncs == 0 {
            queue.answer(false, output);
        }
    }

    /// Ends all up to the oldest Sync. After an error, the server has skipped the rest of them.
    fn ready(&mut self, queue: &mut Queue<Note>, output: &mut Output) {
        if self.syncs > 0 {
            self.syncs -= 1;
            return;
        }
        while let Some(oldest) = queue.oldest() {
            let syncs = oldest.note.syncs;
            let is_skipped = self.has_failed && oldest.note.kind != Kind::Simple;
            queue.answer(is_skipped, output);
            if syncs > 0 {
                self.syncs = syncs - 1;
                break;
            }
        }
    }
}

fn shape(body: &[u8], output: &mut Output) -> Option<Arc<str>> {
    let text = before_nul(body);
    output.namer.sql(Dialect::Postgres, text, text.len() == body.len())
}

impl Grammar for Postgres {
    type Note = Note;

    fn requests(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Note>,
        output: &mut Output,
    ) -> Outcome {
        loop {
            if self.client.is_between()
                && let Some(&first) = input.head.first()
            {
                self.start_request(first, queue, output);
            }
            let size = if self.is_past_opening { HEADER_BYTES } else { OPENING_HEADER_BYTES };
            match self.client.next(input, size)? {
                None => return Ok(None),
                Some(Part::Header(header)) if !self.is_past_opening => {
                    self.opening_header(header, queue, output)?;
                }
                Some(Part::Header(header)) => {
                    let wanted = match header[0] {
                        b'Q' | b'P' => sql::MAX_TEXT_BYTES + NAMES_BYTES,
                        b'B' | b'C' | b'E' => NAMES_BYTES,
                        _ => 0,
                    };
                    self.client.expect(body_length(&header, CLIENT_TYPES)?, wanted);
                }
                Some(Part::Body(header, body)) => self.request(header[0], &body, queue, output),
            }
        }
    }

    fn replies(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Note>,
        output: &mut Output,
    ) -> Outcome {
        if mem::take(&mut self.awaits_encryption) {
            if input.head.first() != Some(&b'N') {
                return Ok(Some(Successor::Unknown));
            }
            input.skip(1);
        }
        while let Some(part) = self.server.next(input, HEADER_BYTES)? {
            match part {
                Part::Header(header) => self.server.expect(body_length(&header, SERVER_TYPES)?, 0),
                Part::Body([kind, ..], _) => {
                    self.reply(kind, queue, output);
                    self.has_failed = kind == b'E' || (self.has_failed && kind != b'Z');
                }
            }
        }
        Ok(None)
    }

    fn restart(&mut self, side: Side) {
        self.is_copying = false;
        match side {
            Side::Client => {
                self.client = Messages::default();
                // What was not seen may have given these names to something else.
                self.statements.set(b"", None);
                self.portals = Statements::default();
            }
            Side::Server => {
                self.server = Messages::default();
                self.syncs = 0;
                self.has_failed = false;
            }
        }
    }

    fn is_end_of_reply(&self, ending: &[u8]) -> bool {
        matches!(ending, [.., b'Z', 0, 0, 0, 5, b'I' | b'T' | b'E'])
    }
}
