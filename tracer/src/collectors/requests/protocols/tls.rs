//! TLS, timed by turns. The headers of its records tell handshakes and alerts from requests.

use super::stream::{Header, Lost, Messages, Part, big_endian};
use super::turns::Turns;
use super::{Dissector, Event, Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;

const HEADER_BYTES: usize = 5;
const MAX_RECORD_BYTES: u32 = (1 << 14) + 2048;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const DATA: u8 = 23;

const CLIENT_HELLO: u8 = 1;
/// An encrypted Finished, whose first byte can be anything, is no longer than this.
const MAX_FINISHED_BYTES: u32 = 96;
/// TLS 1.3 sends an alert as data: its two bytes, its true type, and a tag of 16 bytes.
const DISGUISED_ALERT_BYTES: u32 = 19;

/// Returns the length of the record, if the bytes are the header of one.
fn record_length(header: &[u8]) -> Option<u32> {
    let [CHANGE_CIPHER_SPEC..=DATA, 3, 0..=3, high, low, ..] = *header else { return None };
    Some(big_endian(&[high, low])).filter(|length| (1..=MAX_RECORD_BYTES).contains(length))
}

pub(super) fn recognise(bytes: &[u8]) -> Verdict {
    match bytes {
        [HANDSHAKE, 3, 1 | 3, _, _, ..] | [ALERT | DATA, 3, 3, _, _, ..] => {
            Verdict::of(Some(record_length(bytes).is_some()))
        }
        [] | [ALERT..=DATA] | [ALERT..=DATA, 3, ..] if bytes.len() < HEADER_BYTES => {
            Verdict::TooShort
        }
        _ => Verdict::No,
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// Nothing has been read.
    #[default]
    New,
    /// The client has said hello. If it sends data next, that is the Finished of TLS 1.3.
    Greeted,
    /// The client has gone on with a handshake of TLS 1.2, so its first data is a request.
    Finishing,
    Established,
}

#[derive(Default)]
pub(super) struct Tls {
    records: [Messages; 2],
    /// For each side, whether it is unknown where its next record starts.
    is_lost: [bool; 2],
    stage: Stage,
    turns: Turns,
}

impl Tls {
    fn read(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Result<(), Lost> {
        while let Some(part) = self.records[side as usize].next(input, HEADER_BYTES)? {
            match part {
                Part::Header(header) => {
                    let length = record_length(&header).ok_or(Lost::Garbled)?;
                    self.records[side as usize].expect(length, usize::from(header[0] == HANDSHAKE));
                    self.start_record(side, header[0], length, output);
                }
                Part::Body(header, body) if side == Side::Client => self.end_record(header, &body),
                Part::Body(..) => {}
            }
        }
        Ok(())
    }

    fn start_record(&mut self, side: Side, kind: u8, length: u32, output: &mut Output) {
        let is_alert = kind == ALERT || (kind == DATA && length == DISGUISED_ALERT_BYTES);
        match (side, kind, self.stage) {
            _ if is_alert => self.turns.end_reply(output.events),
            (Side::Server, ..) => self.turns.reply(),
            (_, HANDSHAKE, Stage::New) => {
                self.stage = Stage::Greeted;
                if let Some(id) = self.turns.request(output) {
                    let name = output.namer.fixed(Protocol::Tls, "[handshake]");
                    output.events.push(Event::Named(id, name));
                }
            }
            (_, DATA, stage) => {
                self.stage = Stage::Established;
                self.turns.end_reply(output.events);
                if stage != Stage::Greeted {
                    self.turns.request(output);
                }
            }
            _ => {}
        }
    }

    fn end_record(&mut self, header: Header, body: &[u8]) {
        let is_hello = body.first().is_none_or(|&kind| kind == CLIENT_HELLO)
            && record_length(&header) > Some(MAX_FINISHED_BYTES);
        if header[0] == HANDSHAKE && self.stage == Stage::Greeted && !is_hello {
            self.stage = Stage::Finishing;
        }
    }
}

impl Dissector for Tls {
    fn take(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Option<Successor> {
        let index = side as usize;
        if record_length(input.head).is_some() {
            self.is_lost[index] = false;
        }
        if self.is_lost[index] || self.read(side, input, output).is_err() {
            self.is_lost[index] = true;
            self.records[index] = Messages::default();
            match side {
                Side::Server => self.turns.reply(),
                Side::Client if self.stage == Stage::Established => {
                    self.turns.request(output);
                }
                Side::Client => {}
            }
        }
        None
    }

    fn pause(&mut self, events: &mut Vec<Event>) {
        if self.records[Side::Server as usize].is_between() {
            self.turns.end_reply(events);
        }
    }

    fn close(&mut self, events: &mut Vec<Event>) {
        self.turns.close(events);
    }

    fn withdraw(&mut self, events: &mut Vec<Event>) {
        self.turns.withdraw(events);
    }
}
