//! Adding exchanges up, and choosing those whose paths are worked out.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracer_ebpf::stack::StackId;

use super::effort::Effort;
use super::examples::Examples;
use super::exchange::Exchange;
use super::history::History;
use super::log::Log;
use super::rate_limit::{RateLimiter, Sampler};
use super::stacks::Stacks;
use super::threads::Threads;
use super::walk::Walk;
use crate::collectors::requests::path::{Step, for_each_innermost};
use crate::collectors::requests::tables::{
    BOUNDS_US, Bounded, CallsMade, Durations, Example, Kind, PeerProcess, Role, Sampled,
    SampledTime, Slow, StillOpen, Totals,
};
use crate::model::name::Comm;
use crate::model::options::WakeupNeeds;
use crate::model::plan::Needs;
use crate::model::table::Tables;
use crate::model::task::Task;

/// Past the first, new kinds are not told apart by pid. Past the second, nor by anything else but
/// role and protocol.
const MAX_KINDS: [usize; 2] = [10_000, 20_000];
const OTHER: &str = "[other]";
/// A daemon forgets a group's kinds when there are so many, and keeps so many names that have succeeded.
const REMEMBERED_KINDS: usize = 1000;
const MAX_SUCCEEDED: usize = 400;
/// The path of an open request is worked out anew for each slice, from no more entries than this.
const OPEN_ENTRIES: u64 = 2000;
/// Past so many rows of sampled paths, no more are sampled.
const MAX_SAMPLED_ROWS: usize = 50_000;

/// The calls of one kind that a request has made.
pub struct CallTotal {
    kind: Arc<Kind>,
    count: u64,
    ns: u64,
    guessed: u64,
}

impl CallTotal {
    /// Adds a call to the total of its kind.
    pub fn add(totals: &mut Vec<Self>, call: &Exchange) {
        let place = totals.iter().position(|total| Arc::ptr_eq(&total.kind, &call.kind));
        let place = place.unwrap_or_else(|| {
            totals.push(Self { kind: call.kind.clone(), count: 0, ns: 0, guessed: 0 });
            totals.len() - 1
        });
        let total = &mut totals[place];
        total.count += 1;
        total.ns += call.duration();
        total.guessed += u64::from(call.is_shared);
    }
}

/// What one kind has gained since the last slice.
#[derive(Default)]
struct Counts {
    /// The count and the time of each bucket.
    buckets: HashMap<u16, [u64; 2]>,
    /// For the daemon, the columns of [`Bounded`].
    bounded: HashMap<u8, [u64; 3]>,
    errors: u64,
    queued_ns: u64,
    max_ns: u64,
    lower_bounds: u64,
    unfinished: u64,
    servers: HashMap<Task, u64>,
    calls: HashMap<Arc<Kind>, [u64; 3]>,
}

pub struct Tally {
    pub threads: Threads,
    /// Each thread has a path too.
    pub follows_threads: bool,
    pub for_history: bool,
    pub succeeded: HashSet<Arc<str>>,
    effort: Effort,
    wanted: WakeupNeeds,
    kinds: HashSet<Arc<Kind>>,
    counts: HashMap<Arc<Kind>, Counts>,
    /// The processes that have served any request. Their calls are parts of paths, and have none.
    servers: HashSet<Task>,
    /// The finished and the unfinished apart, the longest first, each with its path once it has one.
    slowest: [Vec<(Exchange, Option<Vec<Step>>)>; 2],
    samplers: HashMap<(Arc<Kind>, u16), Sampler>,
    sampling_time: RateLimiter,
    to_sample: Vec<Exchange>,
    sampled: HashMap<SampledTime, [u64; 2]>,
    sample_counts: Tables,
    examples: Examples,
    open: Vec<(Exchange, Vec<Step>, u64)>,
    stacks: Stacks,
}

impl Tally {
    /// Makes an empty tally for a session that begins at this time.
    pub fn new(needs: &Needs, began: u64) -> Self {
        let mut tally = Self {
            threads: Threads::default(),
            follows_threads: false,
            for_history: false,
            succeeded: HashSet::default(),
            effort: Effort::default(),
            wanted: needs.options.wakeup,
            kinds: HashSet::default(),
            counts: HashMap::default(),
            servers: HashSet::default(),
            slowest: Default::default(),
            samplers: HashMap::default(),
            sampling_time: RateLimiter::default(),
            to_sample: Vec::new(),
            sampled: HashMap::default(),
            sample_counts: Tables::default(),
            examples: Examples::default(),
            open: Vec::new(),
            stacks: Stacks::default(),
        };
        tally.threads.began = began;
        tally.follow(needs);
        tally
    }

    /// Takes what its group needs from now on.
    pub fn follow(&mut self, needs: &Needs) {
        self.follows_threads = needs.for_diagnosis;
        self.for_history = needs.for_history;
        self.effort = Effort::of(needs);
        self.threads.effort = self.effort;
        self.wanted = match needs.for_history {
            true => WakeupNeeds { explain: 1, threshold_ns: needs.request_threshold_ns },
            false => needs.options.wakeup,
        };
    }

    /// Returns the one copy of a kind, or a wider kind if there are too many.
    pub fn intern(&mut self, mut kind: Kind) -> Arc<Kind> {
        if let Some(known) = self.kinds.get(&kind) {
            return known.clone();
        }
        if self.kinds.len() >= MAX_KINDS[0] {
            kind.process = Task::many(kind.process.comm);
        }
        if self.kinds.len() >= MAX_KINDS[1] && !self.kinds.contains(&kind) {
            kind.name = OTHER.into();
            kind.peer = OTHER.into();
            kind.process = Task::many(Comm::new(OTHER.as_bytes()));
        }
        self.kinds.get(&kind).cloned().unwrap_or_else(|| {
            let new = Arc::new(kind);
            self.servers.extend((new.role == Role::Server).then_some(new.process));
            self.kinds.insert(new.clone());
            new
        })
    }

    /// Counts an exchange, with the calls that it has made.
    pub fn count(&mut self, exchange: &Exchange, calls: &[CallTotal]) {
        self.consider_for_slowest(exchange);
        let counts = self.counts.entry(exchange.kind.clone()).or_default();
        if let Some(server) = exchange.server {
            *counts.servers.entry(server).or_default() += 1;
        }
        if exchange.is_unfinished {
            return counts.unfinished += 1;
        }
        let ns = exchange.duration();
        let bucket = self.effort.bucket(ns);
        let [count, total_ns] = counts.buckets.entry(bucket).or_default();
        *count += 1;
        *total_ns += ns;
        if self.for_history {
            let bounds = BOUNDS_US.partition_point(|bound_us| bound_us * 1000 < ns) as u8;
            let totals = counts.bounded.entry(bounds).or_default();
            let gains = [1, ns, exchange.has_succeeded.into()];
            totals.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
        }
        counts.errors += u64::from(exchange.is_error);
        counts.queued_ns += exchange.queued_ns();
        counts.max_ns = counts.max_ns.max(ns);
        counts.lower_bounds += u64::from(exchange.is_lower_bound);
        // In a runtime that moves its tasks among threads, a thread says nothing for certain.
        let has_moved = exchange.first.tid != exchange.last.tid;
        for call in calls {
            let [count, ns, guessed] = counts.calls.entry(call.kind.clone()).or_default();
            *count += call.count;
            *ns += call.ns;
            *guessed += if has_moved { call.count } else { call.guessed };
        }
        if self.has_own_path(exchange) {
            self.consider_for_sample(exchange, bucket);
        }
    }

    /// Returns false for a server's call, which is a part of the path of its request.
    pub fn has_own_path(&self, exchange: &Exchange) -> bool {
        exchange.is_served() || !self.servers.contains(&exchange.kind.process)
    }

    fn consider_for_slowest(&mut self, exchange: &Exchange) {
        let Effort { slow_ns, max_slow, .. } = self.effort;
        let WakeupNeeds { explain, threshold_ns } = self.wanted;
        if exchange.duration() < slow_ns.min(threshold_ns.unwrap_or(u64::MAX)) {
            return;
        }
        let is_wanted = |place: usize, exchange: &Exchange| {
            place < explain as usize || threshold_ns.is_some_and(|ns| exchange.duration() > ns)
        };
        let has_own_path = self.has_own_path(exchange);
        let kept = &mut self.slowest[usize::from(exchange.is_unfinished)];
        let place = kept.partition_point(|(known, _)| known.duration() >= exchange.duration());
        if place == max_slow || !is_wanted(place, exchange) || !has_own_path {
            return;
        }
        kept.insert(place, (exchange.clone(), None));
        let last = kept.len() - 1;
        if last == max_slow || !is_wanted(last, &kept[last].0) {
            kept.pop();
        }
    }

    fn consider_for_sample(&mut self, exchange: &Exchange, bucket: u16) {
        let now = exchange.last.time;
        if self.sampling_time.is_left(now) && self.sampled.len() < MAX_SAMPLED_ROWS {
            let is_fast = exchange.duration() < self.effort.fast_ns;
            let bucket = if is_fast { 0 } else { bucket };
            let sampler = self.samplers.entry((exchange.kind.clone(), bucket)).or_default();
            if sampler.takes(now, exchange.duration(), is_fast, self.effort.sample_interval_ns) {
                self.sampling_time.pay(now, 1, 0, self.effort.cpu_share);
                self.to_sample.push(exchange.clone());
            }
        }
    }

    /// Works out the paths that are wanted, of the exchanges that have ended by this time.
    pub fn explain(&mut self, log: &impl Log, history: &History, until: u64) {
        let has_ended = |exchange: &Exchange| exchange.last.time <= until;
        for (exchange, path) in self.slowest.iter_mut().flatten() {
            if path.is_none() && has_ended(exchange) {
                *path = Some(Walk::new(log, history, &mut self.stacks).path(exchange).0);
            }
        }
        for exchange in self.to_sample.extract_if(.., |exchange| has_ended(exchange)) {
            let (path, entries) = Walk::new(log, history, &mut self.stacks).path(&exchange);
            self.sampling_time.pay(exchange.last.time, 0, entries, self.effort.cpu_share);
            let of = Durations {
                kind: (*exchange.kind).clone(),
                bucket: self.effort.bucket(exchange.duration()),
            };
            for_each_innermost(&path, |places, ns, is_inferred| {
                let key = SampledTime { of: of.clone(), places: places.into() };
                let [total_ns, inferred_ns] = self.sampled.entry(key).or_default();
                *total_ns += ns;
                *inferred_ns += ns * u64::from(is_inferred);
            });
            self.sample_counts.add(Sampled(of), [1]);
            self.examples.offer(exchange, path);
        }
        self.explain_threads(log, history, until);
    }

    /// Works out the threads' paths up to `until`, and not those of requests.
    pub fn explain_threads(&mut self, log: &impl Log, history: &History, until: u64) {
        self.threads.explain(log, history, &mut self.stacks, until);
    }

    /// Works out the path so far of the oldest of `count` open requests.
    pub fn explain_open(
        &mut self,
        log: &impl Log,
        history: &History,
        oldest: Exchange,
        count: u64,
    ) {
        let (path, _) =
            Walk::new(log, history, &mut self.stacks).within(OPEN_ENTRIES).path(&oldest);
        self.open.push((oldest, path, count));
    }

    /// Keeps what a daemon remembers from growing.
    pub fn forget_kinds(&mut self) {
        if self.kinds.len() > REMEMBERED_KINDS {
            self.kinds.clear();
            self.servers.clear();
            self.samplers.clear();
        }
    }

    /// Moves the counts to a slice's tables.
    pub fn take_counts(&mut self, tables: &mut Tables) {
        for (kind, counts) in self.counts.drain() {
            let has_succeeded = counts.bounded.values().any(|[.., succeeded]| *succeeded > 0);
            if has_succeeded && self.succeeded.len() < MAX_SUCCEEDED {
                self.succeeded.insert(kind.name.clone());
            }
            let kind = || (*kind).clone();
            let Counts { errors, queued_ns, max_ns, lower_bounds, unfinished, .. } = counts;
            tables.add(Totals(kind()), [errors, queued_ns, max_ns, lower_bounds, unfinished]);
            for (bucket, values) in counts.buckets {
                tables.add(Durations { kind: kind(), bucket }, values);
            }
            for (bounds, values) in counts.bounded {
                tables.add(Bounded { kind: kind(), bounds }, values);
            }
            for (process, count) in counts.servers {
                tables.add(PeerProcess { call: kind(), process }, [count]);
            }
            for (call, values) in counts.calls {
                tables.add(CallsMade { request: kind(), call: (*call).clone() }, values);
            }
        }
    }

    /// Returns the rows of the paths so far, and the stacks that their numbers stand for. The
    /// requests after this compete anew, so that each slice has its own slowest.
    pub fn take_paths(&mut self, to_unix: impl Fn(u64) -> u64) -> (Tables, Vec<StackId>) {
        let mut rows = std::mem::take(&mut self.sample_counts);
        self.sampled.drain().for_each(|(key, values)| rows.add(key, values));
        self.threads.take_rows(&mut rows);
        if self.for_history {
            self.threads.brief.restart();
        }
        let row = |exchange: Exchange, path| Slow {
            kind: (*exchange.kind).clone(),
            started_ns: to_unix(exchange.start()),
            duration_ns: exchange.duration(),
            is_error: exchange.is_error,
            is_unfinished: exchange.is_unfinished,
            is_lower_bound: exchange.is_lower_bound,
            path,
        };
        for kept in &mut self.slowest {
            for (exchange, path) in kept.extract_if(.., |(_, path)| path.is_some()) {
                rows.add(row(exchange, path.unwrap_or_default()), [1]);
            }
        }
        for (exchange, path) in self.examples.take(self.for_history) {
            rows.add(Example(row(exchange, path)), [1]);
        }
        for (exchange, path, count) in self.open.drain(..) {
            rows.add(StillOpen(row(exchange, path)), [count]);
        }
        (rows, self.stacks.take())
    }
}
