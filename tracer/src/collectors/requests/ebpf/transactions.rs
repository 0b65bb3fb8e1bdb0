//! Long transactions, whose ends may be what other clients of the database were waiting for.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::exchange::Exchange;
use crate::collectors::requests::protocol::Protocol;

/// A shorter transaction, or a shorter call, is not worth a guess.
const LONG_NS: u64 = 10_000_000;
/// A statement that has waited for a lock is answered within this time of the lock's release.
const RELEASE_NS: u64 = 5_000_000;
const MAX_OPEN: usize = 1 << 14;
const MAX_ENDED: usize = 256;

#[derive(Default)]
pub struct Transactions {
    /// By link, when each began.
    open: HashMap<u64, u64>,
    /// When each began, and the call that ended it. The newest is last.
    ended: VecDeque<(u64, Exchange)>,
}

impl Transactions {
    /// Takes a call that has ended.
    pub fn add(&mut self, call: &Exchange) {
        if call.is_served() || !matches!(call.kind.protocol, Protocol::Postgres | Protocol::Mysql) {
            return;
        }
        let verb = call.kind.name.split(' ').next().unwrap_or_default();
        let is_among = |verbs: &[&str]| verbs.iter().any(|known| known.eq_ignore_ascii_case(verb));
        if is_among(&["BEGIN", "START"]) {
            if self.open.len() == MAX_OPEN {
                self.open.clear();
            }
            self.open.insert(call.link, call.start());
        } else if is_among(&["COMMIT", "END", "ROLLBACK"])
            && let Some(began) = self.open.remove(&call.link)
            && call.start() > began + LONG_NS
        {
            if self.ended.len() == MAX_ENDED {
                self.ended.pop_front();
            }
            self.ended.push_back((began, call.clone()));
        }
    }

    /// Returns the end of a transaction that was open for all of a slow call, until just before
    /// the reply.
    pub fn awaited_by(&self, call: &Exchange) -> Option<&Exchange> {
        let replied = call.last.arrived;
        let fits = |(began, end): &&(u64, Exchange)| {
            end.link != call.link
                && end.kind.peer == call.kind.peer
                && *began < call.start() + RELEASE_NS
                && (end.start()..end.last.arrived + RELEASE_NS).contains(&replied)
        };
        let candidates = self.ended.iter().rev().filter(|_| call.duration() > LONG_NS);
        candidates.filter(fits).map(|(_, end)| end).next()
    }
}
