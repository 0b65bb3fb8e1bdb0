//! Finds the requests and replies in the bytes of a connection. It knows no time and does no I/O.
//!
//! A connection is timed by its turns until a turn of its client begins like a known protocol. A
//! turn is a run of transfers in one direction.

mod conversation;
mod http;
mod http2;
mod mysql;
mod ordered;
mod postgres;
mod queue;
mod redis;
#[cfg(any(test, fuzzing))]
pub mod replay;
mod statements;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod turns;

use std::sync::Arc;

pub use self::conversation::Conversation;
use super::shapes::Namer;

/// Who sent the bytes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Side {
    Client,
    Server,
}

/// The bytes of one read or write: `head`, then `missing` bytes that were not copied, then `tail`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Payload<'a> {
    pub head: &'a [u8],
    pub missing: u64,
    pub tail: &'a [u8],
}

/// Tells a request and its reply from the others of the same connection.
pub type ExchangeId = u64;

/// What a transfer showed. Each `Began` is followed by exactly one of the four kinds of end.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Event {
    /// The request's first byte is in this transfer. If the transfer is the server's, the request
    /// was among bytes of the client that were not seen, and only its reply shows it.
    Began(ExchangeId),
    /// Comes at most once, at any time before the end.
    Named(ExchangeId, Arc<str>),
    /// An HTTP request has got a status from 200 to 299.
    Accepted(ExchangeId),
    /// The reply's last byte is in this transfer.
    Ended { id: ExchangeId, is_error: bool },
    /// The reply's last byte was in the server's last transfer before this one, or before the pause
    /// or the close.
    EndedEarlier { id: ExchangeId, is_error: bool },
    /// The request will never be answered in full.
    Abandoned(ExchangeId),
    /// It was no request after all.
    Withdrawn(ExchangeId),
    /// Bytes that were not seen may have hidden whole exchanges.
    Uncounted,
    /// Of those that have just ended together, some may not have ended then, or not so.
    Doubtful,
}

/// Follows one protocol on one connection.
trait Dissector: Send {
    /// Reads a transfer. It returns what is to read the rest if the protocol ends here, by which
    /// time nothing is open.
    fn take(&mut self, side: Side, input: &mut Payload, output: &mut Output) -> Option<Successor>;

    /// Ends the exchanges that have a reply whose end only a turn could show.
    fn pause(&mut self, events: &mut Vec<Event>);

    /// Ends or abandons all that is open.
    fn close(&mut self, events: &mut Vec<Event>);

    /// Withdraws all that is open.
    fn withdraw(&mut self, events: &mut Vec<Event>);
}

/// What a connection speaks once its protocol has ended.
enum Successor {
    /// Whatever the next bytes of the client look like.
    Unknown,
    /// HTTP/2, in which this exchange goes on as the first stream.
    Http2(ExchangeId),
}

/// Whether the start of a client's turn is a request in some protocol.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Verdict {
    No,
    TooShort,
    Yes,
}

impl Verdict {
    /// Takes the outcome of a test that gives up when it runs out of bytes.
    fn of(outcome: Option<bool>) -> Self {
        outcome.map_or(Self::TooShort, |is_match| if is_match { Self::Yes } else { Self::No })
    }
}

/// The ids of a connection's exchanges.
#[derive(Default)]
struct Ids {
    next: ExchangeId,
    /// An exchange that began as a turn, and is the first of the protocol just recognised.
    inherited: Option<ExchangeId>,
}

/// Where a dissector says what it finds.
struct Output<'a> {
    ids: &'a mut Ids,
    events: &'a mut Vec<Event>,
    namer: &'a mut Namer,
}

impl Output<'_> {
    fn begin(&mut self) -> ExchangeId {
        self.ids.inherited.take().unwrap_or_else(|| {
            self.ids.next += 1;
            self.events.push(Event::Began(self.ids.next));
            self.ids.next
        })
    }
}
