//! The story of a wait, from the flight recorder.

use std::collections::BTreeMap;

use tracer_ebpf::schedule::{CpuWait, MAX_MIGRATIONS};
use tracer_ebpf::states::state;

use crate::backend::ebpf::clock::Clock;
use crate::backend::ebpf::recorder::{Logs, task};
use crate::model::chronology::{Cause, Chronology, Owner, Step, Switch};

/// A chronology whose groups have no names yet.
pub struct Explanation {
    pub chronology: Chronology,
    /// For each of its owners.
    pub group_ids: Vec<u64>,
}

/// Tells what ran on the CPUs on which the task was queued.
pub fn explain(wait: &CpuWait, logs: &Logs, clock: Clock) -> Explanation {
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
