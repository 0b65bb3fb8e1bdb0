//! Timing by turns: all that the client sends is a request, and all that follows is its reply.

use super::{Event, ExchangeId, Output};

#[derive(Default)]
pub(super) struct Turns {
    open: Option<ExchangeId>,
    has_reply: bool,
}

impl Turns {
    /// Notes bytes from the client, and returns the exchange that they begin, if any.
    pub fn request(&mut self, output: &mut Output) -> Option<ExchangeId> {
        self.end_reply(output.events);
        self.open.is_none().then(|| *self.open.insert(output.begin()))
    }

    /// Notes bytes from the server. They mean nothing before a request.
    pub fn reply(&mut self) {
        self.has_reply = self.open.is_some();
    }

    /// Ends the open exchange if it has a reply.
    pub fn end_reply(&mut self, events: &mut Vec<Event>) {
        if self.has_reply {
            events.extend(self.release().map(|id| Event::EndedEarlier { id, is_error: false }));
        }
    }

    /// Ends the open exchange, or abandons it if it has no reply.
    pub fn close(&mut self, events: &mut Vec<Event>) {
        self.end_reply(events);
        events.extend(self.release().map(Event::Abandoned));
    }

    /// Takes back the open exchange.
    pub fn withdraw(&mut self, events: &mut Vec<Event>) {
        events.extend(self.release().map(Event::Withdrawn));
    }

    /// Gives up the open exchange, which the caller must end.
    pub fn release(&mut self) -> Option<ExchangeId> {
        self.has_reply = false;
        self.open.take()
    }
}
