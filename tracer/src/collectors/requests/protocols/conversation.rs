//! One connection: recognising its protocol, and timing it by turns until then.

use std::mem;

use super::http::{self, Http};
use super::http2::{self, Http2};
use super::mysql::{self, Mysql};
use super::ordered::Ordered;
use super::postgres::{self, Postgres};
use super::redis::{self, Redis};
use super::tls::{self, Tls};
use super::turns::Turns;
use super::{Dissector, Event, Ids, Output, Payload, Side, Successor, Verdict};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::shapes::Namer;

/// A turn that has not been recognised after this many bytes is not of a known protocol.
const MAX_OPENING_BYTES: usize = 8192;

struct Known {
    protocol: Protocol,
    recognise: fn(&[u8]) -> Verdict,
    start: fn() -> Box<dyn Dissector>,
}

impl Known {
    const fn new<D: Dissector + Default + 'static>(
        protocol: Protocol,
        recognise: fn(&[u8]) -> Verdict,
    ) -> Self {
        Self { protocol, recognise, start: || Box::new(D::default()) }
    }
}

static KNOWN: [Known; 6] = [
    Known::new::<Ordered<Http>>(Protocol::Http, http::recognise),
    Known::new::<Tls>(Protocol::Tls, tls::recognise),
    Known::new::<Ordered<Redis>>(Protocol::Redis, redis::recognise),
    Known::new::<Ordered<Postgres>>(Protocol::Postgres, postgres::recognise),
    Known::new::<Ordered<Mysql>>(Protocol::Mysql, mysql::recognise),
    Known::new::<Http2>(Protocol::Http2, http2::recognise),
];

/// The state of one connection, as seen from either of its ends.
#[derive(Default)]
pub struct Conversation {
    ids: Ids,
    protocol: Option<Protocol>,
    dissector: Option<Box<dyn Dissector>>,
    turns: Turns,
    /// The start of the client's turn, while it is too short to be recognised.
    opening: Vec<u8>,
}

impl Conversation {
    /// Reads the next transfer, which `side` sent, and adds what it shows to `events`.
    pub fn take(
        &mut self,
        side: Side,
        mut payload: Payload,
        namer: &mut Namer,
        events: &mut Vec<Event>,
    ) {
        // This brings the tail to the front if nothing comes before it.
        payload.skip(0);
        let mut ids = mem::take(&mut self.ids);
        let mut output = Output { ids: &mut ids, events, namer };
        while !payload.is_empty() {
            if self.dissector.is_none() {
                self.take_turn(side, payload, &mut output);
            }
            if !self.dissect(side, &mut payload, &mut output) {
                break;
            }
        }
        events.extend(ids.inherited.take().map(Event::Withdrawn));
        self.ids = ids;
    }

    /// Says that the connection has been silent for a while. That ends the exchanges that have a
    /// reply whose end only a turn could show.
    pub fn pause(&mut self, events: &mut Vec<Event>) {
        match &mut self.dissector {
            Some(dissector) => dissector.pause(events),
            None => self.turns.end_reply(events),
        }
    }

    /// Says that transfers were dropped. What is open is withdrawn, and the protocol is recognised
    /// anew.
    pub fn lose(&mut self, events: &mut Vec<Event>) {
        self.opening = Vec::new();
        match self.dissector.take() {
            Some(mut dissector) => dissector.withdraw(events),
            None => self.turns.withdraw(events),
        }
    }

    /// Says that no more bytes will come. Every open exchange ends or is abandoned.
    pub fn close(&mut self, events: &mut Vec<Event>) {
        self.opening = Vec::new();
        match self.dissector.take() {
            Some(mut dissector) => dissector.close(events),
            None => self.turns.close(events),
        }
    }

    /// Returns the protocol of the latest request.
    pub fn protocol(&self) -> Protocol {
        self.protocol.unwrap_or(Protocol::Unknown)
    }

    /// Gives the input to the dissector, and returns whether something else is to read the rest.
    fn dissect(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> bool {
        let Some(dissector) = &mut self.dissector else { return false };
        let Some(successor) = dissector.take(side, input, output) else { return false };
        self.dissector = match successor {
            Successor::Unknown => None,
            Successor::Http2(first) => {
                self.protocol = Some(Protocol::Http2);
                Some(Box::new(Http2::upgraded(first)))
            }
        };
        true
    }

    /// Times a transfer by turns, and starts a dissector if it shows the protocol.
    fn take_turn(&mut self, side: Side, input: Payload, output: &mut Output) {
        let mut opening = mem::take(&mut self.opening);
        if side == Side::Server {
            return self.turns.reply();
        }
        if self.turns.request(output).is_none() && opening.is_empty() {
            return;
        }
        self.protocol = None;
        let earlier = opening.len();
        let mut seen = &input.head[..input.head.len().min(MAX_OPENING_BYTES - earlier)];
        if earlier > 0 {
            opening.extend_from_slice(seen);
            seen = &opening;
        }
        let mut is_too_short = false;
        for known in &KNOWN {
            match (known.recognise)(seen) {
                Verdict::No => {}
                Verdict::TooShort => is_too_short = true,
                Verdict::Yes => {
                    self.protocol = Some(known.protocol);
                    self.dissector = Some((known.start)());
                    output.ids.inherited = self.turns.release();
                    if earlier > 0 {
                        self.dissect(side, &mut Payload::whole(&opening[..earlier]), output);
                    }
                    return;
                }
            }
        }
        if is_too_short && input.missing == 0 && seen.len() < MAX_OPENING_BYTES {
            self.opening = if earlier > 0 { opening } else { seen.to_vec() };
        }
    }
}
