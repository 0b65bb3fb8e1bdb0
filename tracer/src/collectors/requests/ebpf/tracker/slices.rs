//! The end of a slice of the history. The session goes on, so what is open is described and stays
//! open.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::Tracker;
use crate::collectors::requests::ebpf::connection::is_still_open;
use crate::collectors::requests::ebpf::exchange::{Exchange, Key, Moment};
use crate::collectors::requests::ebpf::groups::Group;
use crate::collectors::requests::ebpf::log::Log;
use crate::collectors::requests::protocol::Protocol;

/// A request is reported as open while it is this old. An older one is most likely a stream.
const AGES_NS: Range<u64> = 500_000_000..600_000_000_000;
/// Of each group, those with the oldest requests.
const MAX_OPEN_KINDS: usize = 8;
/// Each takes some microseconds, and a server can have many long polls.
const MAX_CHECKS: usize = 500;

impl Tracker {
    /// Works out the paths of all threads, and of the requests that have been open for long, up to the
    /// flush that has just been taken. `is_intact` is false if the ring has lost records of late.
    pub fn end_slice(&mut self, log: &impl Log, now: u64, is_intact: bool) {
        self.forget_inactive_groups();
        self.close_the_silent_if_gone(now);
        for Group { tally, shed_until, .. } in self.groups.by_id.values_mut() {
            tally.explain_threads(log, &self.history, u64::MAX);
            *shed_until = if is_intact { *shed_until } else { now };
        }
        for (oldest, count) in self.long_open(now) {
            self.groups.get(oldest.group).tally.explain_open(log, &self.history, oldest, count);
        }
        for Group { namer, tally, .. } in self.groups.by_id.values_mut() {
            namer.make_room(|name| tally.succeeded.contains(name));
            tally.forget_kinds();
        }
        self.thread_ends.clear();
        self.flushed = u64::MAX;
    }

    /// Each thread tells of itself at a flush, so a group that is silent has ended or has been turned
    /// off. Nothing more will be heard of its open requests.
    fn forget_inactive_groups(&mut self) {
        for group in self.groups.by_id.values_mut().filter(|group| !group.is_active) {
            group.shed_until = u64::MAX;
        }
        let is_active = |id| self.groups.by_id.get(id).is_some_and(|group| group.is_active);
        let silent = self.connections.iter().filter(|(_, known)| !is_active(&known.group));
        let silent = Vec::from_iter(silent.map(|(inode, known)| (*inode, known.last_seen())));
        silent.into_iter().for_each(|(inode, time)| self.close(inode, time));
    }

    /// A sweep looks at a silent connection ever more rarely, and meanwhile a request whose server has
    /// been killed would be reported as open.
    fn close_the_silent_if_gone(&mut self, now: u64) {
        let silent = self.connections.iter_mut().filter(|(_, connection)| {
            connection.open > 0 && AGES_NS.contains(&now.saturating_sub(connection.last_transfer))
        });
        let mut gone = Vec::new();
        for (inode, connection) in silent.take(MAX_CHECKS) {
            match is_still_open(connection) {
                true => connection.checked = now,
                false => gone.push((*inode, connection.last_seen())),
            }
        }
        gone.into_iter().for_each(|(inode, time)| self.close(inode, time));
    }

    /// Forgets all connections, and counts nothing for what is open on them.
    pub fn forget_connections(&mut self) {
        let groups = std::mem::take(&mut self.groups);
        *self = Self { groups, quality: std::mem::take(&mut self.quality), ..Self::new() };
    }

    /// Forgets the groups that were silent, once their counts have been taken.
    pub fn drop_inactive_groups(&mut self) {
        self.groups.by_id.retain(|_, group| std::mem::take(&mut group.is_active));
    }

    /// Returns the oldest of each kind, with the number of that kind.
    fn long_open(&mut self, now: u64) -> Vec<(Exchange, u64)> {
        let is_old = |arrived: u64| AGES_NS.contains(&now.saturating_sub(arrived));
        let old = self.open.iter().filter(|(_, open)| is_old(open.first.arrived));
        let keys = Vec::from_iter(old.map(|(key, _)| *key));
        let mut all =
            Vec::from_iter(keys.into_iter().filter_map(|key| self.as_unfinished(key, now)));
        all.sort_unstable_by_key(Exchange::start);

        let mut by_kind = HashMap::default();
        for exchange in all {
            // A path finds its calls, and their other ends, in the history.
            self.history.add(exchange.clone());
            let Group { tally, shed_until, .. } = self.groups.get(exchange.group);
            let expects_reply =
                !matches!(exchange.kind.protocol, Protocol::Unknown | Protocol::Tls);
            if expects_reply && exchange.start() > *shed_until && tally.has_own_path(&exchange) {
                by_kind
                    .entry((exchange.group, exchange.kind.clone()))
                    .or_insert((exchange, 0))
                    .1 += 1;
            }
        }
        let mut oldest = Vec::from_iter(by_kind.into_values());
        oldest.sort_unstable_by_key(|(exchange, _)| (exchange.group, Reverse(exchange.duration())));
        let of_groups = oldest.chunk_by(|(a, _), (b, _)| a.group == b.group);
        of_groups.flat_map(|kinds| kinds.iter().take(MAX_OPEN_KINDS)).cloned().collect()
    }

    fn as_unfinished(&mut self, key: Key, now: u64) -> Option<Exchange> {
        let mut exchange =
            self.exchange(key, Moment { time: now, arrived: now, ..Moment::default() })?;
        exchange.is_unfinished = true;
        let open = self.open.get(&key).filter(|_| exchange.is_served());
        if let Some(request) = open {
            exchange.last = self.last_sign_of(request, now);
            exchange.awaited_call = request.open_calls.iter().find_map(|call| {
                let sent = self.open.get(call)?.first.arrived;
                let connection = self.connections.get(&call.0)?;
                let is_awaited = connection.last_reply.is_none_or(|reply| reply.time < sent);
                (is_awaited && AGES_NS.contains(&now.saturating_sub(sent)))
                    .then_some(connection.socket.link)
            });
        }
        Some(exchange)
    }
}
