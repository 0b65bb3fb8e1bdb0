//! A lane for each thread, in bounded memory.
//!
//! When there is too much, the grain gets coarser: runs within one grain become one, which keeps
//! their CPU time, and shorter waits are dropped. With too many threads, the least busy are dropped.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::MAX_ROWS;
use crate::model::annotation::{Annotation, Reason, Wait};
use crate::model::event::{Event, Op};
use crate::model::lifetimes::Lifetimes;
use crate::model::name::Comm;
use crate::model::profile::Numbering;

/// A run, a transfer or a wait is this many times smaller than the row of a table.
const MARKS_PER_ROW: usize = 40;
const FIRST_GRAIN_NS: u64 = 1000;

/// Some runs, or some transfers. Times are in Unix time.
#[derive(Clone, Copy)]
struct Burst {
    start: u64,
    end: u64,
    /// CPU time, or bytes.
    amount: u64,
}

#[derive(Default)]
struct Bursts(Vec<Burst>);

impl Bursts {
    /// Returns whether the burst takes room of its own.
    fn push(&mut self, mut next: Burst, grain_ns: u64) -> bool {
        if let Some(last) = self.0.last_mut() {
            // The last run of a session is told of apart from the rows, and so can be out of turn.
            next.end = next.end.max(last.end);
            next.start = next.start.max(last.end);
            if next.end - last.start <= grain_ns {
                last.end = next.end;
                last.amount = last.amount.saturating_add(next.amount);
                return false;
            }
        }
        self.0.push(next);
        true
    }

    fn coarsen(&mut self, grain_ns: u64) {
        std::mem::take(&mut self.0).into_iter().for_each(|burst| _ = self.push(burst, grain_ns));
    }

    /// Each is the time since the one before, its length and its amount.
    fn page_data(&self, origin_ns: u64) -> Vec<u64> {
        let mut time = origin_ns;
        let numbers = |burst: &Burst| {
            let gap = burst.start - std::mem::replace(&mut time, burst.end);
            [gap, burst.end - burst.start, burst.amount]
        };
        self.0.iter().flat_map(numbers).collect()
    }
}

#[derive(Default)]
struct Lane {
    pid: u32,
    process: Comm,
    /// Its last, and the time of that.
    name: Option<(Comm, u64)>,
    cpu_ns: u64,
    has_exited: bool,
    runs: Bursts,
    transfers: Bursts,
    /// Each with its end.
    waits: Vec<(u64, Wait)>,
}

impl Lane {
    fn marks(&self) -> usize {
        self.runs.0.len() + self.transfers.0.len() + self.waits.len()
    }

    fn add_run(&mut self, end: u64, cpu_ns: u64, grain_ns: u64) -> bool {
        self.cpu_ns = self.cpu_ns.saturating_add(cpu_ns);
        self.runs.push(Burst { start: end.saturating_sub(cpu_ns), end, amount: cpu_ns }, grain_ns)
    }

    fn first_ns(&self) -> Option<u64> {
        let bursts = [&self.runs, &self.transfers].into_iter().filter_map(|all| all.0.first());
        let waits = self.waits.iter().map(|(end, wait)| end.saturating_sub(wait.ns()));
        bursts.map(|burst| burst.start).chain(waits).min()
    }
}

#[derive(Default)]
pub struct Timeline {
    lifetimes: Lifetimes,
    /// By the tid, and which of its holders the thread is.
    lanes: HashMap<(u32, u64), Lane>,
    marks: usize,
    /// 0 as long as every mark is there.
    grain_ns: u64,
    dropped_lanes: usize,
    has_annotations: bool,
}

impl Timeline {
    /// Takes the next row.
    pub fn add(&mut self, event: &Event) {
        let instance = self.lifetimes.observe(event).thread;
        let lane = self.lanes.entry((event.tid, instance)).or_default();
        lane.pid = event.pid;
        lane.process = event.comm;
        lane.has_exited = matches!(event.op, Op::Exit { .. });
        let time = event.wall_ns;
        self.marks += usize::from(match event.op {
            Op::Sched { cpu_ns } => lane.add_run(time, cpu_ns, self.grain_ns),
            Op::Read { bytes } | Op::Write { bytes } => {
                lane.transfers.push(Burst { start: time, end: time, amount: bytes }, self.grain_ns)
            }
            Op::Start | Op::Exit { .. } => false,
        });
        self.keep_within_limits();
    }

    /// Takes a thread's name, with a wait or with its last run.
    pub fn annotate(&mut self, annotation: &Annotation) {
        let Annotation { wall_ns, pid, tid, comm, cpu_ns, wait } = annotation;
        self.has_annotations = true;
        let instance = self.lifetimes.at(*pid, *tid, *wall_ns).thread;
        let new = || Lane { pid: *pid, process: *comm, ..Lane::default() };
        let lane = self.lanes.entry((*tid, instance)).or_insert_with(new);
        if lane.name.is_none_or(|(_, time)| time <= *wall_ns) {
            lane.name = Some((*comm, *wall_ns));
        }
        self.marks += usize::from(*cpu_ns > 0 && lane.add_run(*wall_ns, *cpu_ns, self.grain_ns));
        if let Some(wait) = wait.as_ref().filter(|wait| wait.ns() >= self.grain_ns) {
            lane.waits.push((*wall_ns, wait.clone()));
            self.marks += 1;
        }
        self.keep_within_limits();
    }

    fn keep_within_limits(&mut self) {
        if self.marks > 2 * MAX_ROWS * MARKS_PER_ROW {
            // A thread that lives on would get a new lane, which lacks its past.
            self.drop_lanes(MAX_ROWS, |lane| lane.has_exited);
            self.coarsen(MAX_ROWS * MARKS_PER_ROW);
        }
    }

    /// Drops those lanes beyond the busiest so many that pass the test.
    fn drop_lanes(&mut self, kept: usize, may_drop: impl Fn(&Lane) -> bool) {
        for key in self.busiest_first().into_iter().skip(kept) {
            if may_drop(&self.lanes[&key]) {
                self.marks -= self.lanes.remove(&key).map_or(0, |lane| lane.marks());
                self.dropped_lanes += 1;
            }
        }
    }

    fn busiest_first(&self) -> Vec<(u32, u64)> {
        let mut keys =
            Vec::from_iter(self.lanes.iter().map(|(key, lane)| (Reverse(lane.cpu_ns), *key)));
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    fn coarsen(&mut self, max_marks: usize) {
        while self.marks > max_marks && self.grain_ns < u64::MAX {
            self.grain_ns = self.grain_ns.saturating_mul(2).max(FIRST_GRAIN_NS);
            for lane in self.lanes.values_mut() {
                lane.runs.coarsen(self.grain_ns);
                lane.transfers.coarsen(self.grain_ns);
                lane.waits.retain(|(_, wait)| wait.ns() >= self.grain_ns);
            }
            self.marks = self.lanes.values().map(Lane::marks).sum();
        }
    }

    /// Returns so many lanes, the busiest first, with as many marks as take the room of so many rows.
    pub fn page_data(&mut self, rows: usize) -> Value {
        self.drop_lanes(rows, |_| true);
        self.coarsen(rows * MARKS_PER_ROW);
        self.lanes.values_mut().for_each(|lane| lane.waits.sort_by_key(|(end, _)| *end));
        let origin_ns = self.lanes.values().filter_map(Lane::first_ns).min().unwrap_or(0);
        let mut reasons = Numbering::<&Reason>::default();
        let lanes = self.busiest_first().into_iter().map(|key @ (tid, _)| {
            let lane = &self.lanes[&key];
            let mut time = origin_ns;
            // Each is the time from the end of the one before to its own, its two parts and its reason.
            let waits = lane.waits.iter().flat_map(|(end, wait)| {
                let step = end - std::mem::replace(&mut time, *end);
                [step, wait.blocked_ns, wait.runnable_ns, reasons.number(&wait.reason).into()]
            });
            json!({
                "pid": lane.pid,
                "tid": tid,
                "process": lane.process.text(),
                "name": lane.name.map_or(lane.process, |(name, _)| name).text(),
                "runs": lane.runs.page_data(origin_ns),
                "transfers": lane.transfers.page_data(origin_ns),
                "waits": Vec::from_iter(waits),
            })
        });
        let lanes = Vec::from_iter(lanes);
        let reason = |reason: &Reason| {
            json!({
                "on": reason.on,
                "woken_by": reason.woken_by.map(|thread| thread.to_string()),
                "waker_tid": reason.woken_by.and_then(|thread| thread.id),
                "behind": reason.behind.map(|process| process.to_string()),
                "is_unfinished": reason.is_unfinished,
            })
        };
        json!({
            "view": "timeline",
            "origin_ns": origin_ns.to_string(),
            "lanes": lanes,
            "reasons": Vec::from_iter(reasons.take_new().into_iter().map(reason)),
            "grain_ns": self.grain_ns,
            "shortest_wait_ns": self.has_annotations.then_some(tracer_ebpf::timeline::SHORTEST_WAIT_NS),
            "left_out": self.dropped_lanes,
        })
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn a_coarser_grain_keeps_all_cpu_time(
        runs in proptest::collection::vec((0..100_000u64, 1..100_000u64), 1..300),
    ) {
        let mut timeline = Timeline::default();
        let mut wall_ns = 0;
        for &(gap_ns, cpu_ns) in &runs {
            wall_ns += gap_ns + cpu_ns;
            timeline.add(&Event { wall_ns, pid: 1, tid: 1, comm: Comm::default(), op: Op::Sched { cpu_ns } });
        }
        let data = timeline.page_data(1);
        let numbers: Vec<u64> = serde_json::from_value(data["lanes"][0]["runs"].clone()).unwrap();
        let bursts = numbers.as_chunks::<3>().0;
        proptest::prop_assert!(bursts.len() <= MARKS_PER_ROW);
        let cpu_ns: u64 = bursts.iter().map(|[.., cpu_ns]| cpu_ns).sum();
        proptest::prop_assert_eq!(cpu_ns, runs.iter().map(|(_, cpu_ns)| cpu_ns).sum::<u64>());
        let end_ns: u64 = bursts.iter().map(|[gap, length, _]| gap + length).sum();
        proptest::prop_assert_eq!(end_ns + runs[0].0, wall_ns);
    }
}
