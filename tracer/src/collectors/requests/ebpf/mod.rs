//! Requests from the kernel's records.
//!
//! ```text
//! ring ──> tracker ──exchanges──> tally ──> tables
//!          protocols, owners        │
//!                                   └─ the slow ones, and samples ──> walk <── log, history
//! ```

mod connection;
mod exchange;
mod history;
mod kernel;
mod log;
mod owners;
mod ration;
mod stacks;
mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod tracker;
mod transactions;
mod walk;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use tracer_ebpf::status::Status;

use self::log::KernelLog;
use self::tracker::Tracker;
use super::shapes::route::Route;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::ring::{Open, Ring, Waiter};
use crate::backend::ebpf::setup::Setup;
use crate::model::plan::Needs;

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
    thread: Option<(Open, JoinHandle<()>)>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let needs = &context.plan.needs;
    let routes = needs.routes.iter().map(|route| Route::parse(route).map_err(anyhow::Error::msg));
    let mut tracker = Tracker::new(routes.collect::<Result<_>>()?, needs.options.wakeup);
    tracker.follows_threads = needs.for_diagnosis;
    let ring = Ring::new(context.probes.untyped_map("REQUEST_RING")?)?;
    let (waiter, open) = Waiter::new(std::slice::from_ref(&ring))?;
    let log = KernelLog::new(context.probes)?;
    let shared = Arc::new(Mutex::new(Shared { ring, log, clock: context.clock, tracker }));
    let thread = thread::spawn({
        let shared = shared.clone();
        move || {
            while !waiter.wait() {
                lock(&shared).catch_up(SETTLING_NS);
            }
        }
    });
    let targets_may_run = context.plan.targets.may_run_already();
    Ok(Box::new(RequestReader { shared, targets_may_run, thread: Some((open, thread)) }))
}

impl Reader for RequestReader {
    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        let shared = &mut *lock(&self.shared);
        shared.catch_up(0);
        shared.tracker.tally.begin(shared.clock.now());
        if self.targets_may_run { probes.run_over_tasks("begin_trails") } else { Ok(()) }
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        let shared = &mut *lock(&self.shared);
        shared.catch_up(SETTLING_NS);
        let tally = &mut shared.tracker.tally;
        tally.take_counts(&mut draft.slice);
        if detail == Detail::Whole {
            let (rows, stack_ids) = tally.take_paths(|time| shared.clock.to_unix(time));
            match stack_ids.is_empty() {
                true => draft.slice.tables().merge(&rows),
                false => draft.add_with_stacks(rows, stack_ids),
            }
        }
        Ok(())
    }

    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        let shared = &mut *lock(&self.shared);
        shared.tracker.end = shared.clock.now();
        probes.run_over_tasks("end_trails")?;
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
