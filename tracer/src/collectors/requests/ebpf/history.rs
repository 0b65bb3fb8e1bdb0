//! The latest exchanges by connection, in which a path finds its calls and their other ends.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::exchange::Exchange;
use super::transactions::Transactions;

const MAX_EXCHANGES: usize = 1 << 15;
/// A write is reported after its bytes have left, so the other end can seem to have them earlier.
const SKEW_NS: u64 = 1_000_000;
/// How many of a connection's exchanges are compared, where several can be open at once.
const MAX_CANDIDATES: usize = 128;

/// A link, and whether it is the server's end.
type End = (u64, bool);

#[derive(Default)]
pub struct History {
    /// Each in the order in which they ended.
    by_end: HashMap<End, VecDeque<Exchange>>,
    order: VecDeque<End>,
    pub transactions: Transactions,
}

impl History {
    /// Adds an exchange, or what is now known of the last one.
    pub fn add(&mut self, exchange: Exchange) {
        self.transactions.add(&exchange);
        let end = (exchange.link, exchange.is_served());
        let exchanges = self.by_end.entry(end).or_insert_with(|| VecDeque::with_capacity(1));
        match exchanges.back_mut() {
            Some(last) if last.key == exchange.key => return *last = exchange,
            _ => exchanges.push_back(exchange),
        }
        self.order.push_back(end);
        if self.order.len() > MAX_EXCHANGES
            && let Some(oldest) = self.order.pop_front()
            && let Entry::Occupied(mut exchanges) = self.by_end.entry(oldest)
        {
            let remaining = exchanges.get_mut();
            remaining.pop_front();
            if remaining.is_empty() {
                exchanges.remove();
            } else if remaining.capacity() > 4 * remaining.len() {
                remaining.shrink_to(2 * remaining.len());
            }
        }
    }

    /// Returns the first exchanges at one end of a connection that ended at `time` or later.
    fn since(&self, end: End, time: u64) -> impl Iterator<Item = &Exchange> {
        let exchanges = self.by_end.get(&end).into_iter();
        exchanges.flat_map(move |exchanges| {
            let first = exchanges.partition_point(|exchange| exchange.last.time < time);
            exchanges.range(first..).take(MAX_CANDIDATES)
        })
    }

    /// Returns the calls whose replies ended with the read at this time.
    pub fn calls_ending(&self, link: u64, time: u64) -> impl Iterator<Item = &Exchange> {
        self.since((link, false), time).take_while(move |call| call.last.time == time)
    }

    /// Returns the last call on a connection.
    pub fn last_call(&self, link: u64) -> Option<&Exchange> {
        self.by_end.get(&(link, false))?.back()
    }

    /// Returns the call whose first bytes a server read at this time.
    pub fn call_read_at(&self, link: u64, time: u64) -> Option<&Exchange> {
        self.since((link, false), time).next().filter(|call| call.start() <= time + SKEW_NS)
    }

    /// Returns a call as its server saw it, if that is traced.
    pub fn other_end(&self, call: &Exchange) -> Option<&Exchange> {
        let served = self.since((call.link, true), call.start().saturating_sub(SKEW_NS));
        let was_read_in_time = |served: &&Exchange| served.first.time <= call.last.time;
        served.filter(was_read_in_time).min_by_key(|served| {
            served.start().abs_diff(call.start()) + served.last.time.abs_diff(call.last.arrived)
        })
    }
}
