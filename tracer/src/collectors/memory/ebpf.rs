//! Reading the kernel's records of resident memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use tracer_ebpf::resident::{MAX_SAMPLES, MemoryRecord};
use tracer_ebpf::status::Status;
use zerocopy::FromBytes;

use super::KIND;
use super::accounts::PageAccounts;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::maps;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::ring::{Ring, Waiter, WakeHandle};
use crate::backend::ebpf::setup::Setup;
use crate::model::plan::Needs;
use crate::system::lock;

/// Adds what the collector needs.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    setup.add_profile("MEMORY", KIND);
    setup.find_member("FAULTS_SO_FAR", "task_struct.min_flt");
    // The ring holds the ends of a few gigabytes' samples, which can all come at once. A daemon
    // samples at most one small page in 64.
    let (ring_bytes, least_doublings, samples_per_place): (u32, u32, u64) =
        if needs.for_history { (2 << 20, 6, 4) } else { (16 << 20, 0, 64) };
    setup.map_sizes.extend([("MEMORY_RING", ring_bytes), ("SAMPLED_PAGES", MAX_SAMPLES)]);
    setup.set("LEAST_DOUBLINGS", least_doublings);
    setup.set("SAMPLES_PER_PLACE", samples_per_place);
    // A thread is then traced while it tears its memory down.
    setup.watch_switches();
    setup.hooks.extend(["mm_page_alloc", "mm_page_free", "rss_stat"].map(Hook::Own));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("scan_sizes")));
    setup.readers.insert("memory", open);
}

struct Shared {
    ring: Ring,
    accounts: PageAccounts,
}

/// Takes all that is in the ring, and returns with the lock.
fn catch_up(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    let mut guard = lock(shared);
    let Shared { ring, accounts } = &mut *guard;
    ring.drain(|bytes| {
        MemoryRecord::read_from_bytes(bytes).iter().for_each(|record| accounts.take(record))
    });
    guard
}

struct MemoryReader {
    shared: Arc<Mutex<Shared>>,
    clock: Clock,
    targets_may_run: bool,
    has_rules: bool,
    is_wanted: bool,
    /// It has gone by the last slice.
    thread: Option<(WakeHandle, JoinHandle<()>)>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let ring = Ring::new(context.probes.untyped_map("MEMORY_RING")?)?;
    let (waiter, open) = Waiter::new(std::slice::from_ref(&ring), context.plan)?;
    let shared = Arc::new(Mutex::new(Shared { ring, accounts: PageAccounts::default() }));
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
        has_rules: context.plan.targets.rules.is_some(),
        is_wanted: false,
        thread: Some((open, thread)),
    }))
}

impl MemoryReader {
    fn new_accounts(&self) -> PageAccounts {
        match self.has_rules {
            true => PageAccounts::for_history(self.clock.to_unix(0)),
            false => PageAccounts::new(self.clock.now()),
        }
    }
}

impl Reader for MemoryReader {
    /// With the hooks off, nothing says which of the sampled pages are freed.
    fn follow(&mut self, probes: &mut Probes, groups: &BTreeMap<u64, &Needs>) -> Result<()> {
        let is_wanted = groups.values().any(|needs| needs.has(super::COLLECTOR.name));
        if std::mem::replace(&mut self.is_wanted, is_wanted) && !is_wanted {
            for name in ["SAMPLED_PAGES", "SENT_SIZES", ".bss.sampled"] {
                maps::clear(&probes.untyped_map(name)?)?;
            }
            catch_up(&self.shared).accounts = self.new_accounts();
        }
        Ok(())
    }

    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        catch_up(&self.shared).accounts = self.new_accounts();
        let scans = self.targets_may_run && self.is_wanted;
        if scans { probes.run_over_tasks("scan_sizes") } else { Ok(()) }
    }

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        let time = self.thread.is_some().then(|| self.clock.now());
        let accounts = &mut catch_up(&self.shared).accounts;
        if detail == Detail::Whole {
            accounts.publish(draft, time);
        }
        accounts.keep_stacks(draft);
        Ok(())
    }

    fn drain(&mut self) {
        if let Some((open, thread)) = self.thread.take() {
            drop(open);
            let _ = thread.join();
        }
    }
}
