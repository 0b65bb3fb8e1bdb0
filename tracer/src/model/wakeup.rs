//! Waits for a CPU: their distribution, and the stories of the worst.

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::summary::Task;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wakeups {
    pub latencies: Histogram,
    /// The longest first.
    pub worst: Vec<Chronology>,
}

impl Wakeups {
    /// The histogram knows the longest only to within a bucket.
    pub fn max_ns(&self) -> u64 {
        self.worst.first().map(|it| it.delay_ns).or(self.latencies.percentile(100)).unwrap_or(0)
    }

    pub fn percentile(&self, percent: u64) -> u64 {
        self.latencies.percentile(percent).unwrap_or(0).min(self.max_ns())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Woken,
    Preempted,
    Throttled,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Woken => "woken",
            Self::Preempted => "preempted",
            Self::Throttled => "throttled",
        }
    }
}

/// Times are Unix time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chronology {
    pub task: Task,
    pub pid: u32,
    /// Where it ran in the end.
    pub cpu: u32,
    pub cause: Cause,
    pub woken_ns: u64,
    pub delay_ns: u64,
    /// Tracing ended first, so the wait was longer than `delay_ns`.
    pub is_unfinished: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// The task joins the queue of a CPU: when its wait begins, and at each migration.
    Queued {
        time_ns: u64,
        cpu: u32,
        running: Option<Task>,
        running_for_ns: Option<u64>,
    },
    Switch(Switch),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    pub time_ns: u64,
    pub cpu: u32,
    pub from: Task,
    pub to: Option<Task>,
    pub ran_ns: Option<u64>,
    /// Since the switch before, the most frequent first.
    pub events: Vec<(String, u64)>,
}

impl Chronology {
    /// How much of the trace on each side of the wait is part of its window.
    pub const MARGIN_NS: u64 = 1_000_000;

    /// The slices that ran while the task waited.
    pub fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.steps.iter().filter_map(|step| match step {
            Step::Switch(switch) => Some(switch),
            Step::Queued { .. } => None,
        })
    }
}
