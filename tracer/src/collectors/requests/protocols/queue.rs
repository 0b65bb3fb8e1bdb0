//! The open exchanges of a protocol whose replies come in the order of its requests.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::{Event, ExchangeId, Output};

/// The most exchanges that are open on one connection. Beyond it the oldest is abandoned.
pub(super) const MAX_OPEN: usize = 65_536;

/// An empty queue keeps room for this many, so that most requests allocate nothing.
const IDLE_CAPACITY: usize = 4;

/// A request that awaits the end of its reply.
pub(super) struct Exchange<Note> {
    pub id: ExchangeId,
    pub is_error: bool,
    pub is_named: bool,
    /// What the protocol must remember of the request to understand the reply.
    pub note: Note,
}

/// What is to be made of a reply when no request is open.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stray {
    /// It answers a request from before the connection was joined.
    #[default]
    Ignored,
    /// Requests and replies were in step, so its request is about to be reported.
    Early,
    /// Its request was among bytes that were not seen.
    Counted,
}

#[derive(Default)]
pub(super) struct Queue<Note> {
    open: VecDeque<Exchange<Note>>,
    stray: Stray,
    /// Whether the reply that came before its request was an error.
    early_reply: Option<bool>,
}

impl<Note: Default> Queue<Note> {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Returns the exchange that the next reply belongs to.
    pub fn oldest(&mut self) -> Option<&mut Exchange<Note>> {
        self.open.front_mut()
    }

    /// Returns the exchange whose request was the last to begin.
    pub fn newest(&mut self) -> Option<&mut Exchange<Note>> {
        self.open.back_mut()
    }

    /// Opens an exchange.
    pub fn begin(&mut self, output: &mut Output) {
        if self.open.len() >= MAX_OPEN {
            output.events.extend(self.pop().map(|oldest| Event::Abandoned(oldest.id)));
        }
        let id = output.begin();
        self.open.push_back(Exchange {
            id,
            is_error: false,
            is_named: false,
            note: Note::default(),
        });
    }

    /// Names the newest exchange, unless it has a name.
    pub fn name(&mut self, name: Arc<str>, events: &mut Vec<Event>) {
        if let Some(newest) = self.newest()
            && !mem::replace(&mut newest.is_named, true)
        {
            events.push(Event::Named(newest.id, name));
        }
    }

    /// Sets the note of the newest exchange.
    pub fn note(&mut self, note: Note) {
        if let Some(newest) = self.newest() {
            newest.note = note;
        }
    }

    /// Takes back the newest exchange, which was no request.
    pub fn withdraw_newest(&mut self, events: &mut Vec<Event>) {
        events.extend(self.open.pop_back().map(|newest| Event::Withdrawn(newest.id)));
    }

    /// Removes the oldest exchange, which the caller must end.
    pub fn pop(&mut self) -> Option<Exchange<Note>> {
        let oldest = self.open.pop_front();
        if self.open.is_empty() {
            self.open.shrink_to(IDLE_CAPACITY);
        }
        oldest
    }

    /// Ends the oldest exchange with a reply whose last byte has just come.
    pub fn answer(&mut self, is_error: bool, output: &mut Output) {
        match (self.pop(), self.stray) {
            (Some(oldest), stray) => {
                let is_error = is_error || oldest.is_error;
                output.events.push(Event::Ended { id: oldest.id, is_error });
                if stray == Stray::Ignored {
                    self.stray = Stray::Early;
                }
            }
            (None, Stray::Counted) => {
                let id = output.begin();
                output.events.push(Event::Ended { id, is_error });
            }
            (None, Stray::Early) => {
                self.early_reply = Some(is_error);
                // If this guess is wrong, the true reply is ignored, and the next is in step again.
                self.stray = Stray::Ignored;
            }
            (None, Stray::Ignored) => self.early_reply = None,
        }
    }

    /// Ends the request just read, if its reply was reported before it.
    pub fn match_early_reply(&mut self, events: &mut Vec<Event>) {
        if let Some(is_error) = self.early_reply.take()
            && self.newest().is_some_and(|newest| newest.is_named)
        {
            events.extend(self.pop().map(|oldest| Event::Ended { id: oldest.id, is_error }));
        }
    }

    /// Forgets a reply that no request has followed.
    pub fn forget_early_reply(&mut self) {
        self.early_reply = None;
    }

    /// Returns whether there may be requests that were not seen.
    pub fn has_hidden_requests(&self) -> bool {
        self.stray == Stray::Counted
    }

    /// Says whether there may be requests that were not seen, so that their replies count.
    pub fn set_hidden_requests(&mut self, has_hidden: bool) {
        self.stray = if has_hidden { Stray::Counted } else { Stray::Ignored };
    }

    /// Ends all exchanges, each with the event that `end` gives.
    pub fn drain(&mut self, events: &mut Vec<Event>, end: impl Fn(Exchange<Note>) -> Event) {
        events.extend(mem::take(&mut self.open).into_iter().map(end));
    }
}
