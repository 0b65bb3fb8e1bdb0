//! Reading the distribution of waits, and explaining the worst before the recorder moves on.

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray, PerCpuValues};
use tracer_ebpf::group::TARGETS;
use tracer_ebpf::histogram::BUCKETS;
use tracer_ebpf::schedule::{CpuWait, Longest, SLOW_WAIT, WaitTotal};
use tracer_ebpf::status::Status;
use zerocopy::{FromBytes, FromZeros};

use super::explain::{Explanation, explain};
use super::tables::{BoundedWaits, Waits};
use crate::backend::Sink;
use crate::backend::ebpf::cgroups::CgroupPaths;
use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::counters::Increment;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::groups::Registry;
use crate::backend::ebpf::hook::Program;
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::recorder::Logs;
use crate::backend::ebpf::ring::{Ring, Waiter, WakeHandle};
use crate::backend::ebpf::setup::Setup;
use crate::model::input::{Input, SlowWait};
use crate::model::plan::Needs;
use crate::model::table::Tables;
use crate::model::worst::Worst;
use crate::system::lock;

/// Adds what the distribution of waits and their chronologies need.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    let wanted = needs.options.wakeup;
    setup.time_waits();
    if needs.for_metrics {
        setup.count("WAIT_BOUNDS", 0, decode);
        if wanted.threshold_ns.is_none() {
            return;
        }
    } else {
        setup.switch_on("WAIT_LATENCIES");
        setup.set("EXPLAINED_WAITS", wanted.explain.max(1));
        setup.set("WAIT_THRESHOLD_NS", wanted.threshold_ns.unwrap_or(u64::MAX));
        setup.programs.insert(Program::Scan("report_unfinished_waits"));
    }
    setup.uses_recorder = true;
    setup.counts_events |= !needs.for_history;
    setup.map_sizes.insert("WORST_WAITS", 1 << 18);
    setup.readers.insert("wakeup", open);
}

fn decode(&Increment { number, events, amount, .. }: &Increment, tables: &mut Tables) {
    let waits = match number {
        SLOW_WAIT => BoundedWaits::OverThreshold,
        bounds => BoundedWaits::Past(bounds as u8),
    };
    tables.add(waits, [events, amount]);
}

/// What the thread that reads the kernel's waits works with.
struct Explainer {
    logs: Logs,
    clock: Clock,
    worst: Arc<Mutex<Worst>>,
    cgroups: CgroupPaths,
    registry: Registry,
    sink: Sink,
}

impl Explainer {
    fn take(&mut self, wait: &CpuWait) {
        if wait.is_incident != 0 {
            // The wall clock may be set in the months that a daemon runs.
            let Explanation { chronology, group_ids } = explain(wait, &self.logs, Clock::new());
            let origin_of = |id| (id != 0).then(|| self.registry.origin(id));
            let owner_origins = group_ids.into_iter().map(origin_of).collect();
            let origin = self.registry.origin(wait.group);
            let slow = SlowWait { chronology, origin, owner_origins };
            let _ = self.sink.send(Ok(Input::SlowWait(slow.into())));
            return;
        }
        lock(&self.worst).consider(wait.length_ns(), || {
            let Explanation { mut chronology, group_ids } = explain(wait, &self.logs, self.clock);
            for (owner, id) in chronology.owners.iter_mut().zip(group_ids) {
                owner.group = self.cgroups.path_of(id);
            }
            chronology
        })
    }
}

struct WaitReader {
    /// Whether the session has the fine histogram, and so wants the longest waits.
    is_reported: bool,
    latencies: PerCpuArray<MapData, Plain<[WaitTotal; BUCKETS]>>,
    /// As of the last slice.
    last: Tables,
    longest: PerCpuArray<MapData, Plain<Longest>>,
    worst: Arc<Mutex<Worst>>,
    thread: Option<(WakeHandle, JoinHandle<()>)>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    let needs = &context.plan.needs;
    let worst = Arc::new(Mutex::new(Worst::new(needs.options.wakeup)));
    let mut explainer = Explainer {
        logs: Logs::new(context.probes)?,
        clock: context.clock,
        worst: worst.clone(),
        cgroups: CgroupPaths::default(),
        registry: context.registry.clone(),
        sink: context.sink.clone(),
    };
    let mut ring = Ring::new(context.probes.untyped_map("WORST_WAITS")?)?;
    let (waiter, open) = Waiter::new(std::slice::from_ref(&ring), context.plan)?;
    let thread = thread::spawn(move || {
        let mut is_last_round = false;
        while !is_last_round {
            is_last_round = waiter.wait_untimed();
            ring.drain(|record| {
                CpuWait::read_from_bytes(record).iter().for_each(|wait| explainer.take(wait))
            });
        }
    });
    Ok(Box::new(WaitReader {
        is_reported: needs.has("wakeup"),
        latencies: context.probes.map("LATENCIES")?,
        last: Tables::default(),
        longest: context.probes.map("LONGEST")?,
        worst,
        thread: Some((open, thread)),
    }))
}

impl Reader for WaitReader {
    /// The waits after this one compete anew, so that each slice has its own worst.
    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        if detail == Detail::Brief || !self.is_reported {
            return Ok(());
        }
        let mut now = Tables::default();
        for Plain(buckets) in self.latencies.get(&0, 0)?.iter() {
            for (bucket, total) in (0..).zip(buckets).filter(|(_, total)| total.count > 0) {
                now.add(Waits { bucket }, [total.count, total.ns]);
            }
        }
        draft.group(TARGETS).tables.add_gain(&now, &self.last);
        self.last = now;
        let zeros = vec![Plain(Longest::new_zeroed()); self.longest.get(&0, 0)?.len()];
        self.longest.set(0, PerCpuValues::try_from(zeros)?, 0)?;
        let mut worst = lock(&self.worst);
        draft.slice.waits = worst.take(&mut draft.slice.quality);
        Ok(())
    }

    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        if self.is_reported { probes.run_over_tasks("report_unfinished_waits") } else { Ok(()) }
    }

    /// Explains the waits that are left.
    fn drain(&mut self) {
        if let Some((open, thread)) = self.thread.take() {
            drop(open);
            let _ = thread.join();
        }
    }
}
