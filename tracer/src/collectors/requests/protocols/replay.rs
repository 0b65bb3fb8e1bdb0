//! Plays transfers to a conversation and checks what it promises, for tests and the fuzzer.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bstr::ByteSlice;

use super::{Conversation, Event, ExchangeId, Payload, Side};
#[cfg(test)]
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::shapes::Namer;
use crate::model::name::printable;

/// In a transcript, this and a letter come before each step. After `c` or `s` are the bytes that
/// the client or the server sent. `C` and `S` are the same, with all but both ends missing. `p` is
/// a pause, and `l` a loss.
const NEXT_STEP: &[u8] = b"\n--step ";
/// How much the kernel copies from each end of a transfer once its budget is spent.
const END_BYTES: usize = 16;

/// An exchange that was not withdrawn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub name: Option<Arc<str>>,
    pub is_error: bool,
    pub is_earlier: bool,
    pub is_abandoned: bool,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name.as_deref().unwrap_or("unnamed"))?;
        let notes = [
            (self.is_error, "error"),
            (self.is_earlier, "earlier"),
            (self.is_abandoned, "abandoned"),
        ];
        notes.iter().filter(|note| note.0).try_for_each(|note| write!(formatter, " ({})", note.1))
    }
}

/// A conversation, and what it has reported. It panics if that breaks the rules of [`Event`].
pub struct Replay {
    conversation: Conversation,
    namer: Namer,
    open: HashMap<ExchangeId, Option<Arc<str>>>,
    latest: Option<ExchangeId>,
    pub outcomes: Vec<Outcome>,
    pub is_uncounted: bool,
}

impl Default for Replay {
    fn default() -> Self {
        Self {
            conversation: Conversation::default(),
            namer: Namer::new(Vec::new()),
            open: HashMap::new(),
            latest: None,
            outcomes: Vec::new(),
            is_uncounted: false,
        }
    }
}

/// Returns the steps of a transcript, each as its letter and its bytes.
pub fn steps(transcript: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let steps = transcript.split_str(NEXT_STEP).skip(1);
    steps.filter_map(|step| step.split_first()).map(|(&letter, bytes)| (letter, bytes))
}

/// Returns what the kernel gives of a transfer when it may copy only `budget` bytes.
pub fn cut(bytes: &[u8], budget: usize) -> Payload<'_> {
    let (head, rest) = bytes.split_at(budget.max(END_BYTES).min(bytes.len()));
    let (missing, tail) = rest.split_at(rest.len().saturating_sub(END_BYTES));
    Payload { head, missing: missing.len() as u64, tail }
}

impl Replay {
    /// Plays a whole transcript, and closes the connection.
    pub fn of(transcript: &[u8]) -> Self {
        let mut replay = Self::default();
        for (letter, bytes) in steps(transcript) {
            match letter {
                b'c' => replay.take(Side::Client, Payload::whole(bytes)),
                b's' => replay.take(Side::Server, Payload::whole(bytes)),
                b'C' => replay.take(Side::Client, cut(bytes, 0)),
                b'S' => replay.take(Side::Server, cut(bytes, 0)),
                b'l' => replay.lose(),
                _ => replay.pause(),
            }
        }
        replay.close();
        replay
    }

    /// Plays a transfer.
    pub fn take(&mut self, side: Side, payload: Payload) {
        let mut events = Vec::new();
        self.conversation.take(side, payload, &mut self.namer, &mut events);
        self.check(events);
    }

    /// Plays a silence.
    pub fn pause(&mut self) {
        self.tell(Conversation::pause);
    }

    /// Plays a loss of transfers.
    pub fn lose(&mut self) {
        self.tell(Conversation::lose);
        assert!(self.open.is_empty(), "still open after a loss: {:?}", self.open);
    }

    /// Closes the connection.
    pub fn close(&mut self) {
        self.tell(Conversation::close);
        assert!(self.open.is_empty(), "still open after the close: {:?}", self.open);
    }

    /// Returns the protocol of the latest request.
    #[cfg(test)]
    pub fn protocol(&self) -> Protocol {
        self.conversation.protocol()
    }

    fn tell(&mut self, what: fn(&mut Conversation, &mut Vec<Event>)) {
        let mut events = Vec::new();
        what(&mut self.conversation, &mut events);
        self.check(events);
    }

    fn check(&mut self, events: Vec<Event>) {
        for event in events {
            match event {
                Event::Began(id) => {
                    assert!(self.latest.replace(id) < Some(id), "an id was used again");
                    self.open.insert(id, None);
                }
                Event::Named(id, name) => {
                    assert!(name.len() <= 200 && printable(name.as_bytes()) == *name, "{name:?}");
                    assert_eq!(self.open.insert(id, Some(name)), Some(None));
                }
                Event::Ended { id, is_error } | Event::EndedEarlier { id, is_error } => {
                    self.end(id, is_error, &event);
                }
                Event::Abandoned(id) => self.end(id, false, &event),
                Event::Withdrawn(id) => assert!(self.open.remove(&id).is_some(), "{event:?}"),
                Event::Uncounted => self.is_uncounted = true,
                Event::Accepted(id) => assert!(self.open.contains_key(&id), "{event:?}"),
                Event::Doubtful => {}
            }
        }
    }

    fn end(&mut self, id: ExchangeId, is_error: bool, event: &Event) {
        self.outcomes.push(Outcome {
            name: self.open.remove(&id).expect("only what is open can end"),
            is_error,
            is_earlier: matches!(event, Event::EndedEarlier { .. }),
            is_abandoned: matches!(event, Event::Abandoned(_)),
        });
    }
}
