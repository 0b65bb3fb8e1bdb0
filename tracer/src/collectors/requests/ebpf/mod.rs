//! Requests from the kernel's records.
//!
//! ```text
//! ring ──> tracker ──exchanges──> tally ──> tables
//!          protocols, owners        │
//!                                   └─ the slow ones, and samples ──> walk <── log, history
//! ```

mod brief;
mod connection;
mod effort;
mod examples;
mod exchange;
mod groups;
mod history;
mod kernel;
mod log;
mod owners;
mod rate_limit;
mod stacks;
mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod tracker;
mod transactions;
mod walk;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray};
use tracer_ebpf::status::{Loss, Status};

use self::log::KernelLog;
use self::tracker::Tracker;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::ring::{Ring, Waiter, WakeHandle};
use crate::backend::ebpf::setup::Setup;
use crate::model::plan::Needs;
use crate::system::lock;

/// A request is explained so long after its end, when the other ends of its calls have come too.
const SETTLING_NS: u64 = 5_000_000;

/// Adds what requests and their paths need.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    kernel::set_up(needs, setup);
    setup.readers.insert("requests", open);
}

struct Shared {
    ring: Ring,
    log: KernelLog,
    clock: Clock,
    tracker: Tracker,
}

impl Shared {
    /// Takes all that is in the ring, and explains the requests that ended `settling_ns` ago.
    fn catch_up(&mut self, settling_ns: u64) {
        let now = self.clock.now();
        self.ring.drain(|record| self.tracker.take(record));
        self.tracker.sweep(now, connection::is_still_open);
        self.tracker.explain(&self.log, now.saturating_sub(settling_ns));
    }
}

struct RequestReader {
    shared: Arc<Mutex<Shared>>,
    targets_may_run: bool,
    has_rules: bool,
    is_wanted: bool,
    /// How many records the ring had had no room for by the last whole slice.
    lost: u64,
    /// Each CPU's count of the transfers that it has shed, and their sum at the last slice.
    shed_by_cpu: PerCpuArray<MapData, u64>,
    shed: u64,
    thread: Option<(WakeHandle, JoinHandle<()>)>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let tracker = Tracker::new();
    let ring = Ring::new(context.probes.untyped_map("REQUEST_RING")?)?;
    let (waiter, open) = Waiter::new(std::slice::from_ref(&ring), context.plan)?;
    let log = KernelLog::new(context.probes)?;
    let shed_by_cpu = context.probes.map("SHED_TRANSFERS")?;
    let shared = Arc::new(Mutex::new(Shared { ring, log, clock: context.clock, tracker }));
    let thread = thread::spawn({
        let shared = shared.clone();
        move || {
            while !waiter.wait() {
                lock(&shared).catch_up(SETTLING_NS);
            }
        }
    });
    Ok(Box::new(RequestReader {
        shared,
        targets_may_run: context.plan.targets.may_run_already(),
        has_rules: context.plan.targets.rules.is_some(),
        is_wanted: false,
        lost: 0,
        shed_by_cpu,
        shed: 0,
        thread: Some((open, thread)),
    }))
}

impl Reader for RequestReader {
    fn follow(&mut self, _: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()> {
        let is_wanted = groups.values().any(|needs| needs.has(super::COLLECTOR.name));
        let shared = &mut *lock(&self.shared);
        if is_wanted && !self.is_wanted && self.has_rules {
            // What was open when the hooks came off has ended unseen.
            shared.tracker.forget_connections();
        }
        self.is_wanted = is_wanted;
        shared.tracker.groups.follow(groups)
    }

    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        let shared = &mut *lock(&self.shared);
        shared.catch_up(0);
        shared.tracker.quality = Default::default();
        shared.tracker.groups.begin(shared.clock.now());
        let scans = self.targets_may_run && !self.has_rules;
        if scans { probes.run_over_tasks("begin_trails") } else { Ok(()) }
    }

    fn flush(&mut self, probes: &mut Probes) -> Result<()> {
        if !self.has_rules {
            return Ok(());
        }
        if self.is_wanted {
            probes.run_over_tasks("scan_long_waits")?;
        }
        let shared = &mut *lock(&self.shared);
        let now = shared.clock.now();
        shared.tracker.flushed = now;
        if self.is_wanted {
            probes.run_over_tasks("flush_trails")?;
        }
        shared.catch_up(SETTLING_NS);
        let lost = probes.status()?.lost[Loss::RequestRingFull as usize];
        let is_intact = std::mem::replace(&mut self.lost, lost) == lost;
        shared.tracker.end_slice(&shared.log, now, is_intact);
        Ok(())
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        let shared = &mut *lock(&self.shared);
        shared.catch_up(SETTLING_NS);
        draft.slice.quality.merge(&std::mem::take(&mut shared.tracker.quality));
        let shed: u64 = self.shed_by_cpu.get(&0, 0)?.iter().sum();
        draft.slice.quality.lose("requests_shed", shed - std::mem::replace(&mut self.shed, shed));
        if self.has_rules {
            shared.clock.follow_steps();
        }
        let clock = shared.clock;
        for (&id, group) in &mut shared.tracker.groups.by_id {
            group.tally.take_counts(&mut draft.group(id).tables);
            if detail == Detail::Whole {
                let (rows, stack_ids) = group.tally.take_paths(|time| clock.to_unix(time));
                draft.add_with_stacks(id, rows, stack_ids);
                let dropped = std::mem::take(&mut group.tally.threads.dropped_steps);
                draft.slice.quality.lose("path_table_full", dropped);
            }
        }
        if detail == Detail::Whole && self.has_rules {
            shared.tracker.drop_inactive_groups();
        }
        Ok(())
    }

    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        if self.has_rules {
            return Ok(());
        }
        let shared = &mut *lock(&self.shared);
        shared.tracker.end = shared.clock.now();
        shared.tracker.flushed = shared.tracker.end;
        probes.run_over_tasks("flush_trails")?;
        shared.catch_up(0);
        shared.tracker.finish(connection::is_still_open);
        shared.tracker.explain(&shared.log, u64::MAX);
        Ok(())
    }

    fn drain(&mut self) {
        if let Some((open, thread)) = self.thread.take() {
            drop(open);
            let _ = thread.join();
        }
    }
}
