//! The figures of each process in one period. They are worked out once, and a screen only adds them up.

use std::sync::Arc;

use foldhash::HashMap;

use crate::collectors::requests::tables::{
    Durations, Role, Slow, StillOpen, Totals, remove_unrecorded,
};
use crate::collectors::summary::tables::ThreadTimes;
use crate::diagnosis::holdups;
use crate::model::histogram::Histogram;
use crate::model::period::Period;
use crate::model::slice::Sum;
use crate::model::task::{Identity, Task};

#[derive(Clone, Default)]
pub struct Figures {
    /// Those that have lived in its last period.
    pub threads: usize,
    pub on_cpu_ns: u64,
    pub runnable_ns: u64,
    /// Blocked, and not waiting for work.
    pub held_up_ns: u64,
    /// The rest are of the requests that it serves.
    pub requests: Histogram,
    pub errors: u64,
    longest_ns: u64,
    /// The time for which some have been open without an end.
    pub open_ns: u64,
}

impl Figures {
    /// Adds all but the threads of another process, or of another period.
    pub fn add(&mut self, other: &Self) {
        self.on_cpu_ns += other.on_cpu_ns;
        self.runnable_ns += other.runnable_ns;
        self.held_up_ns += other.held_up_ns;
        self.requests.merge(&other.requests);
        self.errors += other.errors;
        self.longest_ns = self.longest_ns.max(other.longest_ns);
        self.open_ns += other.open_ns;
    }

    /// Returns a percentile of the requests' durations, or 0 if none has finished.
    pub fn percentile(&self, percent: u64) -> u64 {
        self.requests.percentile(percent).unwrap_or(0).min(self.longest_ns)
    }

    /// Returns the time of the threads that is not idle, or that of the requests if that is more. An event
    /// loop looks idle while its requests wait.
    pub fn busy_ns(&self) -> u64 {
        (self.on_cpu_ns + self.runnable_ns + self.held_up_ns)
            .max(self.requests.total_ns() + self.open_ns)
    }
}

#[derive(Clone)]
pub struct Process {
    pub task: Task,
    pub group: Arc<str>,
    pub figures: Figures,
}

pub struct Measured {
    pub period: Period,
    /// The time that it has slices of.
    pub ns: u64,
    pub processes: Vec<Process>,
}

impl Measured {
    /// Works out the figures of a period that has slices of so long a time.
    pub fn new(mut period: Period, ns: u64) -> Self {
        let mut processes = Vec::new();
        period.for_each_group(|group, sum| processes.extend(of_group(group.into(), sum, ns)));
        // They have a row for each thread, which every diagnosis would copy and none reads.
        period.groups.values_mut().for_each(remove_unrecorded);
        Self { period, ns, processes }
    }
}

fn of_group(group: Arc<str>, sum: &Sum, ns: u64) -> impl Iterator<Item = Process> + use<> {
    let mut all = HashMap::<Identity, Process>::default();
    for (ThreadTimes { thread }, [lifetime_ns, on_cpu_ns, runnable_ns]) in sum.tables.rows() {
        let Some(name) = sum.names.threads.get(thread) else { continue };
        let task = name.owner();
        let new = || Process { task, group: group.clone(), figures: Figures::default() };
        let figures = &mut all.entry(task.identity()).or_insert_with(new).figures;
        figures.threads += 1;
        // The accounts are read a little after a period's end, so they can cover more time than that.
        let part = (ns as f64 / lifetime_ns.max(1) as f64).min(1.0);
        figures.on_cpu_ns += (on_cpu_ns as f64 * part) as u64;
        figures.runnable_ns += (runnable_ns as f64 * part) as u64;
    }
    let mut add = |owner: Identity, change: &dyn Fn(&mut Figures)| {
        all.entry(owner).and_modify(|process| change(&mut process.figures));
    };
    for holdup in holdups::find(sum, ns, u64::MAX).0.iter().filter(|holdup| holdup.is_blocked) {
        add(holdup.owner, &|figures| figures.held_up_ns += holdup.ns);
    }
    for (Durations { kind, bucket }, [count, total_ns]) in sum.tables.rows() {
        if kind.role == Role::Server {
            add(kind.process.identity(), &|figures| figures.requests.add(*bucket, count, total_ns));
        }
    }
    for (Totals(kind), [errors, _, longest_ns]) in sum.tables.rows() {
        if kind.role == Role::Server {
            add(kind.process.identity(), &|figures| {
                figures.add(&Figures { errors, longest_ns, ..Figures::default() })
            });
        }
    }
    // A window of the history has them as unfinished.
    let unfinished =
        sum.tables.rows::<Slow, 0>().map(|(slow, _)| slow).filter(|slow| slow.is_unfinished);
    for oldest in
        sum.tables.rows::<StillOpen, 0>().map(|(StillOpen(oldest), _)| oldest).chain(unfinished)
    {
        if oldest.kind.role == Role::Server {
            add(oldest.kind.process.identity(), &|figures| {
                figures.open_ns += oldest.duration_ns.min(ns)
            });
        }
    }
    all.into_values()
}

#[test]
fn a_thread_whose_account_was_read_late_has_no_more_than_the_period() {
    let mut sum = Sum::default();
    sum.names.threads.insert(0, Default::default());
    sum.tables.add(ThreadTimes { thread: 0 }, [2000, 1500, 500]);
    let figures = of_group("web".into(), &sum, 1000).next().unwrap().figures;
    assert_eq!([figures.on_cpu_ns, figures.runnable_ns], [750, 250]);
}
