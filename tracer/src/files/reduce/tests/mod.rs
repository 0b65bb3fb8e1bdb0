//! Traces that are written by hand or simulated, so that their answers are known in advance.

mod simulation;
mod stories;

use super::*;
use crate::model::calls::{Call, CallTable};
use crate::model::name::Comm;

const IDLE: u32 = 0;
const ALL_TIME: Range<u64> = 0..u64::MAX;

/// An event's time, its CPU and its kind.
type Line = (u64, u32, EventKind);

fn task(tid: u32) -> Task {
    Task::new(tid, Comm::new(format!("task{tid}").as_bytes()))
}

fn switch(from: u32, leaving: Leaving, to: u32) -> EventKind {
    EventKind::Switch { from: task(from), leaving, to: task(to) }
}

fn leave_idle(to: u32) -> EventKind {
    switch(IDLE, Leaving::Runnable, to)
}

fn wakeup(tid: u32, cpu: u32) -> EventKind {
    EventKind::Wakeup { task: task(tid), cpu }
}

/// Reduces a trace that ends at `end_ns`, with every collector on. All system calls are `read`.
fn reduce(
    trace: impl IntoIterator<Item = Line>,
    end_ns: u64,
    window: Range<u64>,
    tids: &[u32],
) -> (Reduced, Vec<Event>) {
    let options = crate::model::options::Options { latency: true, ..Default::default() };
    let needs = Needs::of(["summary", "timeline", "wakeup"], options);
    let read = Call { table: CallTable::Syscall, name: "read".into(), number: 0, abi: None };
    let mut names = Names::default();
    let entry =
        names.number(Name { event: "entry".into(), label: "read".into(), call: Some(read) });
    let other = names.number(Name { event: "other".into(), label: "other".into(), call: None });
    let tids = tids.iter().copied().collect();
    let mut reducer = Reducer::new(&needs, window, &tids);
    for (time_ns, cpu, kind) in trace {
        let name = if matches!(kind, EventKind::Enter) { entry } else { other };
        reducer.take(&SchedEvent { time_ns, cpu, name, by: None, kind }, &names);
    }
    let rows = std::mem::take(&mut reducer.rows);
    (reducer.finish(end_ns, &names, false), rows)
}

/// Gives each thread's id, with its time on a CPU, runnable and blocked.
fn times(reduced: &Reduced) -> Vec<(u32, [u64; 3])> {
    let threads = reduced.threads.iter().map(|thread| (thread.tid, thread.times));
    threads
        .map(|(tid, times)| (tid, [times.on_cpu_ns, times.runnable_ns, times.blocked_ns]))
        .collect()
}

/// Gives the number of waits for a CPU, and their total time.
fn waits(reduced: &Reduced) -> (u64, u64) {
    (reduced.wakeups.latencies.count(), reduced.wakeups.latencies.total_ns())
}
