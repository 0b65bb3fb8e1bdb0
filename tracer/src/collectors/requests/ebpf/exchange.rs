//! A request with its reply, as one end of a connection sees them.

use std::sync::Arc;

use tracer_ebpf::requests::Transfer;

use crate::collectors::requests::protocols::ExchangeId;
use crate::collectors::requests::tables::{Kind, Role};
use crate::model::task::Task;

/// Names an open exchange by the inode of its socket, and its id within that.
pub type Key = (u32, ExchangeId);

/// One read or write.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub time: u64,
    /// For a read, when its bytes came into the socket. Otherwise the same as `time`.
    pub arrived: u64,
    /// In the thread's log; 0 if there is none.
    pub position: u64,
    pub tid: u32,
}

impl Moment {
    /// Returns the moment of a transfer.
    pub fn of(&Transfer { time, arrived, position, tid, .. }: &Transfer) -> Self {
        Self { time, arrived, position, tid }
    }
}

#[derive(Clone)]
pub struct Exchange {
    pub key: Key,
    pub group: u64,
    pub kind: Arc<Kind>,
    /// The same at the other end of its connection.
    pub link: u64,
    /// The process at that end, for a call to a local one.
    pub server: Option<Task>,
    pub first: Moment,
    /// The last that is known, if it is unfinished.
    pub last: Moment,
    pub is_error: bool,
    /// It has had no error, and in HTTP a status from 200 to 299.
    pub has_succeeded: bool,
    pub is_unfinished: bool,
    pub is_lower_bound: bool,
    /// For a call, the request that it was made for.
    pub owner: Option<Key>,
    /// For a call, that owner is a guess. For a request, its threads had others at the same time.
    pub is_shared: bool,
    /// For an unfinished request, the link of the call that it is waiting for.
    pub awaited_call: Option<u64>,
}

impl Exchange {
    /// Returns when its first byte arrived at the server, or left the client.
    pub fn start(&self) -> u64 {
        self.first.arrived
    }

    /// Returns the time from there to the last byte of the reply.
    pub fn duration(&self) -> u64 {
        self.last.time.saturating_sub(self.start())
    }

    /// Returns how long the request lay unread at a server, or the end of the reply at a client.
    pub fn queued_ns(&self) -> u64 {
        let read = if self.is_served() { self.first } else { self.last };
        read.time.saturating_sub(read.arrived).min(self.duration())
    }

    /// Returns whether it is seen at the server's end.
    pub fn is_served(&self) -> bool {
        self.kind.role == Role::Server
    }
}
