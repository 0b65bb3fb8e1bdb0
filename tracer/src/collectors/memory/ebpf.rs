//! Reading the kernel's records of resident memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use tracer_ebpf::resident::{MAX_SAMPLES, MemoryRecord};
use tracer_ebpf::status::Status;
use zerocopy::FromBytes;

use super::KIND;
use super::ledger::Ledger;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::ring::{Open, Ring, Waiter};
use crate::backend::ebpf::setup::Setup;
use crate::model::plan::Needs;

/// It holds the ends of a few gigabytes' samples, which can all come at once.
const RING_BYTES: u32 = 16 << 20;

/// Adds what the collector needs.
pub fn set_up(_: &Needs, setup: &mut Setup) {
    setup.add_profile("MEMORY", KIND);
    setup.find_member("FAULTS_SO_FAR", "task_struct.min_flt");
    setup.find_member("RESIDENT_COUNTS", "mm_struct.rss_stat");
    setup.find_member("COUNTER_SIZE", "percpu_counter");
    setup.find_member("COUNTER_VALUE", "percpu_counter.count");
    setup.map_sizes.extend([("MEMORY_RING", RING_BYTES), ("SAMPLED_PAGES", MAX_SAMPLES)]);
    // A thread is then traced while it tears its memory down.
    setup.watch_switches();
    setup.hooks.extend(["mm_page_alloc", "mm_page_free", "rss_stat"].map(Hook::Own));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("scan_sizes")));
    setup.readers.insert("memory", open);
}

struct Shared {
    ring: Ring,
    ledger: Ledger,
}

/// Takes all that is in the ring, and returns with the lock.
fn catch_up(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    let mut guard = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let Shared { ring, ledger } = &mut *guard;
    ring.drain(|bytes| {
        MemoryRecord::read_from_bytes(bytes).iter().for_each(|one| ledger.take(one))
    });
    guard
}

struct MemoryReader {
    shared: Arc<Mutex<Shared>>,
    clock: Clock,
    targets_may_run: bool,
    /// It has gone by the last slice.
    thread: Option<(Open, JoinHandle<()>)>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let ring = Ring::new(context.probes.untyped_map("MEMORY_RING")?)?;
    let (waiter, open) = Waiter::new(std::slice::from_ref(&ring))?;
    let shared = Arc::new(Mutex::new(Shared { ring, ledger: Ledger::default() }));
    let thread = thread::spawn({
        let shared = shared.clone();
        move || {
            while !waiter.wait() {
                drop(catch_up(&shared));
            }
        }
    });
    Ok(Box::new(MemoryReader {
        shared,
        clock: context.clock,
        targets_may_run: context.plan.targets.may_run_already(),
        thread: Some((open, thread)),
    }))
}

impl Reader for MemoryReader {
    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        catch_up(&self.shared).ledger = Ledger::new(self.clock.now());
        if self.targets_may_run { probes.run_over_tasks("scan_sizes") } else { Ok(()) }
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        let time = if self.thread.is_some() { self.clock.now() } else { u64::MAX };
        let ledger = &mut catch_up(&self.shared).ledger;
        if detail == Detail::Whole {
            ledger.publish(draft, time);
        }
        ledger.keep_stacks(draft);
        Ok(())
    }

    fn drain(&mut self) {
        if let Some((open, thread)) = self.thread.take() {
            drop(open);
            let _ = thread.join();
        }
    }
}
