//! What the protocols share whose replies come in the order of their requests: keeping the count
//! when one direction cannot be followed.
//!
//! Where the requests are lost, the replies are counted. Where the replies are lost, all that is
//! open ends with the server's turn. Either is read afresh from the client's next turn on.

use std::mem;

use super::queue::{Exchange, Queue};
use super::stream::Lost;
use super::{Dissector, Event, Output, Payload, Side, Successor};

/// The syntax of such a protocol.
pub(super) trait Grammar: Default + Send {
    /// What must be remembered of a request. The default is for one that was not seen.
    type Note: Default + Send;

    /// Reads a transfer of the client to its end, or to that of the protocol.
    fn requests(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Self::Note>,
        output: &mut Output,
    ) -> Outcome;

    /// Reads a transfer of the server to its end, or to that of the protocol.
    fn replies(
        &mut self,
        input: &mut Payload,
        queue: &mut Queue<Self::Note>,
        output: &mut Output,
    ) -> Outcome;

    /// Expects the next byte from this side to start a message.
    fn restart(&mut self, side: Side);

    /// Returns whether a transfer that ends in these bytes is sure to end a reply.
    fn is_end_of_reply(&self, _ending: &[u8]) -> bool {
        false
    }

    /// Returns whether the reply being read goes on until the connection closes.
    fn is_open_ended(&self) -> bool {
        false
    }
}

/// How the reading of a transfer went.
pub(super) type Outcome = Result<Option<Successor>, Lost>;

/// The dissector for a grammar.
#[derive(Default)]
pub(super) struct Ordered<G: Grammar> {
    grammar: G,
    queue: Queue<G::Note>,
    is_servers_turn: bool,
    are_requests_lost: bool,
    are_replies_lost: bool,
}

fn ended_earlier<Note>(exchange: Exchange<Note>) -> Event {
    Event::EndedEarlier { id: exchange.id, is_error: exchange.is_error }
}

impl<G: Grammar> Ordered<G> {
    fn take_requests(&mut self, input: &mut Payload, output: &mut Output) -> Option<Successor> {
        if mem::take(&mut self.is_servers_turn) {
            self.start_clients_turn(output.events);
        }
        if self.are_requests_lost {
            return None;
        }
        let outcome = self.grammar.requests(input, &mut self.queue, output);
        self.queue.match_early_reply(output.events);
        outcome.unwrap_or_else(|lost| {
            self.lose_requests(lost, output);
            None
        })
    }

    fn start_clients_turn(&mut self, events: &mut Vec<Event>) {
        if self.are_replies_lost || self.grammar.is_open_ended() {
            self.end_replies(events);
        }
        let were_lost = mem::take(&mut self.are_requests_lost);
        if !were_lost && self.queue.is_empty() && self.queue.has_hidden_requests() {
            self.queue.set_hidden_requests(false);
        }
    }

    fn lose_requests(&mut self, lost: Lost, output: &mut Output) {
        self.are_requests_lost = true;
        self.grammar.restart(Side::Client);
        self.queue.set_hidden_requests(true);
        if self.queue.is_empty() {
            self.queue.begin(output);
        } else if lost == Lost::Garbled
            && self.queue.len() > 1
            && self.queue.newest().is_some_and(|newest| !newest.is_named)
        {
            // It may be the rest of the request before it. If not, its reply will count.
            self.queue.withdraw_newest(output.events);
        }
    }

    fn take_replies(&mut self, input: &mut Payload, output: &mut Output) -> Option<Successor> {
        self.is_servers_turn = true;
        let ending = input.ending();
        if !self.are_replies_lost {
            match self.grammar.replies(input, &mut self.queue, output) {
                Ok(successor) => return successor,
                Err(_) => self.are_replies_lost = true,
            }
        }
        let is_only_one = self.queue.len() == 1 && !self.queue.has_hidden_requests();
        if is_only_one && self.grammar.is_end_of_reply(ending) {
            self.queue.answer(false, output);
            self.are_replies_lost = false;
            self.grammar.restart(Side::Server);
        }
        None
    }

    /// Takes the server's last transfer for the end of all replies.
    fn end_replies(&mut self, events: &mut Vec<Event>) {
        if mem::take(&mut self.are_replies_lost) {
            events.extend(self.queue.has_hidden_requests().then_some(Event::Uncounted));
            events.extend((self.queue.len() > 1).then_some(Event::Doubtful));
        }
        self.queue.drain(events, ended_earlier);
        self.queue.set_hidden_requests(false);
        self.queue.forget_early_reply();
        self.grammar.restart(Side::Server);
    }
}

impl<G: Grammar> Dissector for Ordered<G> {
    fn take(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Option<Successor> {
        let successor = match side {
            Side::Client => self.take_requests(input, output),
            Side::Server => self.take_replies(input, output),
        };
        successor.inspect(|_| self.withdraw(output.events))
    }

    fn pause(&mut self, events: &mut Vec<Event>) {
        self.queue.forget_early_reply();
        if self.are_replies_lost {
            self.end_replies(events);
        }
    }

    fn close(&mut self, events: &mut Vec<Event>) {
        if self.are_replies_lost {
            self.end_replies(events);
        }
        // A server may close after an error without the usual end of a reply.
        let has_failed = self.queue.oldest().is_some_and(|oldest| oldest.is_error);
        if has_failed || self.grammar.is_open_ended() {
            events.extend(self.queue.pop().map(ended_earlier));
        }
        self.queue.drain(events, |exchange| Event::Abandoned(exchange.id));
    }

    fn withdraw(&mut self, events: &mut Vec<Event>) {
        self.queue.drain(events, |exchange| Event::Withdrawn(exchange.id));
    }
}
