//! The thread that turns the kernel's worst waits into chronologies, before the recorder moves on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray, PerCpuValues};
use tracer_ebpf::histogram::BUCKETS;
use tracer_ebpf::schedule::{CpuWait, Longest, MAX_MIGRATIONS, WaitTotal, state};
use tracer_ebpf::status::Status;
use zerocopy::{FromBytes, FromZeros};

use super::cgroups::CgroupPaths;
use super::clock::Clock;
use super::maps::Plain;
use super::probes::Probes;
use super::reader::{Detail, Opened, Reader};
use super::recorder::{self, Logs};
use super::ring::{Open, Ring, Waiter};
use super::setup::{Program, Setup};
use super::summary::task;
use crate::model::input::Snapshot;
use crate::model::plan::{Needs, Plan};
use crate::model::quality::Quality;
use crate::model::wakeup::{Cause, Chronology, Owner, Step, Switch};
use crate::model::worst::Worst;

/// Adds what the distribution of waits and their chronologies need.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    let Some(wanted) = plan.needs.wakeup else { return };
    setup.config.wakeup = 1;
    setup.config.explained_waits = wanted.explain.max(1);
    setup.config.wait_threshold_ns = wanted.threshold_ns.unwrap_or(u64::MAX);
    setup.time_waits();
    recorder::set_up(&plan.needs, setup);
    setup.hooks.extend(recorder::HOOKS);
    setup.programs.insert(Program::Scan("report_unfinished_waits"));
}

/// A chronology whose groups have no names yet.
pub struct Explanation {
    pub chronology: Chronology,
    /// For each of its owners.
    pub group_ids: Vec<u64>,
}

/// The thread. When this is dropped, it explains the waits that are left.
pub struct WaitReader(Option<(Open, JoinHandle<()>)>);

impl WaitReader {
    /// Starts the thread that reads the waits which the kernel reports. `visit` gets each wait, and
    /// a function that gives its chronology.
    pub fn spawn(
        probes: &mut Probes,
        needs: &Needs,
        clock: impl Fn() -> Clock + Send + 'static,
        mut visit: impl FnMut(&CpuWait, &dyn Fn() -> Explanation) + Send + 'static,
    ) -> Result<Self> {
        let logs = Logs::new(probes, needs)?;
        let mut ring = Ring::new(probes.take_ring("WORST_WAITS")?)?;
        let (waiter, open) = Waiter::new(std::slice::from_ref(&ring))?;
        let thread = thread::spawn(move || {
            let mut is_last_round = false;
            while !is_last_round {
                is_last_round = waiter.wait_untimed();
                ring.drain(|record| {
                    if let Ok(wait) = CpuWait::read_from_bytes(record) {
                        visit(&wait, &|| explain(&wait, &logs, clock()));
                    }
                });
            }
        });
        Ok(Self(Some((open, thread))))
    }
}

impl Drop for WaitReader {
    fn drop(&mut self) {
        if let Some((open, thread)) = self.0.take() {
            drop(open);
            let _ = thread.join();
        }
    }
}

struct Explainer {
    latencies: PerCpuArray<MapData, Plain<[WaitTotal; BUCKETS]>>,
    longest: PerCpuArray<MapData, Plain<Longest>>,
    worst: Arc<Mutex<Worst>>,
    /// The counts of the waits for which there was no room.
    dropped: Quality,
    reader: Option<WaitReader>,
}

/// Opens the reader of the waits for a CPU, and starts the thread that explains the worst.
pub fn open(probes: &mut Probes, plan: &Plan, clock: Clock) -> Opened {
    let needs = &plan.needs;
    let Some(wanted) = needs.wakeup else { return Ok(None) };
    let worst = Arc::new(Mutex::new(Worst::new(wanted)));
    let shared = worst.clone();
    let mut cgroups = CgroupPaths::default();
    let reader = WaitReader::spawn(
        probes,
        needs,
        move || clock,
        move |wait, explain| {
            let mut worst = shared.lock().unwrap_or_else(PoisonError::into_inner);
            worst.consider(wait.length_ns(), || {
                let Explanation { mut chronology, group_ids } = explain();
                for (owner, id) in chronology.owners.iter_mut().zip(group_ids) {
                    owner.group = cgroups.path_of(id);
                }
                chronology
            })
        },
    )?;
    let latencies = probes.take_map("LATENCIES")?;
    let longest = probes.take_map("LONGEST")?;
    let dropped = Quality::default();
    Ok(Some(Box::new(Explainer { latencies, longest, worst, dropped, reader: Some(reader) })))
}

impl Reader for Explainer {
    fn stop(&mut self, probes: &mut Probes) -> Result<()> {
        probes.run_over_tasks("report_unfinished_waits")
    }

    /// Explains the waits that are left.
    fn drain(&mut self) {
        self.reader = None;
    }

    /// The waits after this one compete anew, so that each snapshot has its own worst.
    fn fill(&mut self, snapshot: &mut Snapshot, _: &Status, detail: Detail) -> Result<()> {
        if detail == Detail::Brief {
            return Ok(());
        }
        for Plain(buckets) in self.latencies.get(&0, 0)?.iter() {
            (0..).zip(buckets).for_each(|(bucket, total)| {
                snapshot.wakeups.latencies.add(bucket, total.count, total.ns)
            });
        }
        let zeros = vec![Plain(Longest::new_zeroed()); self.longest.get(&0, 0)?.len()];
        self.longest.set(0, PerCpuValues::try_from(zeros)?, 0)?;
        snapshot.wakeups.worst =
            self.worst.lock().unwrap_or_else(PoisonError::into_inner).take(&mut self.dropped);
        self.dropped.lost.iter().for_each(|(reason, waits)| snapshot.quality.lose(reason, *waits));
        Ok(())
    }
}

/// Follows the CPU on which the task was queued.
fn explain(wait: &CpuWait, logs: &Logs, clock: Clock) -> Explanation {
    let delay_ns = wait.length_ns();
    let cause = match wait.cause {
        _ if 2 * wait.throttled_ns > delay_ns => Cause::Throttled,
        state::WOKEN => Cause::Woken,
        _ => Cause::Preempted,
    };
    let moves = wait.moves[..(wait.migrations as usize).min(MAX_MIGRATIONS)].iter();
    let queues: Vec<_> = [(wait.began, wait.first_cpu)]
        .into_iter()
        .chain(moves.map(|migration| (migration.time, migration.cpu as u32)))
        .collect();
    let leaves = queues.iter().skip(1).map(|(time, _)| *time).chain([wait.ended]);

    let mut steps = Vec::new();
    let mut owners = BTreeMap::new();
    for (leg, (&(joined, cpu), left)) in queues.iter().zip(leaves).enumerate() {
        // Where migrations were left out, when the task left this CPU is not known.
        let has_gap = leg + 1 == MAX_MIGRATIONS && wait.migrations as usize > MAX_MIGRATIONS;
        let left = if has_gap { joined + 1 } else { left };
        // A preempted task's own slice ends just as its wait begins. A throttled one waits for
        // its quota, not for those who use the CPU meanwhile.
        let slices = if cause == Cause::Throttled {
            Vec::new()
        } else {
            logs.slices(cpu, joined + 1..=left)
        };
        owners.extend(slices.iter().map(|slice| (slice.task, (slice.process, slice.group_id))));
        let first = slices
            .first()
            .filter(|slice| !slice.follows_gap && slice.began.is_none_or(|began| began <= joined));
        let running_for_ns = first.and_then(|slice| joined.checked_sub(slice.began?));
        steps.push(Step::Queued {
            time_ns: clock.to_unix(joined),
            cpu,
            running: first.map(|slice| slice.task),
            running_for_ns,
        });
        for (index, slice) in slices.iter().enumerate() {
            let Some(ended) = slice.ended.filter(|ended| *ended <= left) else { break };
            steps.push(Step::Switch(Switch {
                time_ns: clock.to_unix(ended),
                cpu,
                from: slice.task,
                to: if ended == wait.ended {
                    Some(task(&wait.task))
                } else {
                    slices.get(index + 1).map(|next| next.task)
                },
                ran_ns: slice.began.map(|began| ended - began),
                events: slice.events(),
            }));
        }
    }
    let cpu = queues[queues.len() - 1].1;
    let (owners, group_ids) = owners
        .into_iter()
        .map(|(thread, (process, group_id))| (Owner { thread, process, group: None }, group_id))
        .unzip();
    let chronology = Chronology {
        task: task(&wait.task),
        pid: wait.pid,
        cpu,
        cause,
        woken_ns: clock.to_unix(wait.began),
        delay_ns,
        is_unfinished: wait.is_unfinished != 0,
        marked_after_ns: 0,
        steps,
        owners,
    };
    Explanation { chronology, group_ids }
}
