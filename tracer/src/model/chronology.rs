//! The story of one wait for a CPU.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::task::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Woken,
    Preempted,
    Throttled,
}

impl Cause {
    /// Returns the word that outputs use for the cause.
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
    /// A trace's marker for the wait came this long after its end, and its window is the marker's.
    pub marked_after_ns: u64,
    pub steps: Vec<Step>,
    /// For the threads in the steps, as far as the source knows.
    #[serde(default)]
    pub owners: Vec<Owner>,
}

/// What a thread belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub thread: Task,
    pub process: Task,
    /// One of the daemon's groups in an incident, and otherwise the path of a cgroup.
    pub group: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

    /// Returns the owners in a map, for looking up by thread.
    pub fn owners_by_thread(&self) -> BTreeMap<Task, &Owner> {
        self.owners.iter().map(|owner| (owner.thread, owner)).collect()
    }

    /// Divides the wait's nanoseconds among the threads that had the CPU meanwhile. The key is
    /// `None` where the thread is not known.
    pub fn time_by_thread(&self) -> BTreeMap<Option<Task>, u64> {
        let end = self.woken_ns.saturating_add(self.delay_ns);
        let mut shares = BTreeMap::new();
        let mut since = self.woken_ns;
        let mut running = None;
        for step in &self.steps {
            let (time_ns, ran, runs) = match step {
                Step::Queued { time_ns, running: runs, .. } => (*time_ns, running, *runs),
                // The recorder may have lost what came before its oldest slice.
                Step::Switch(switch) => (switch.time_ns, running.and(Some(switch.from)), switch.to),
            };
            // A file can say anything, and the shares must still add up to the wait.
            let time_ns = time_ns.clamp(since, end);
            *shares.entry(ran).or_default() += time_ns - since;
            since = time_ns;
            running = runs;
        }
        *shares.entry(running).or_default() += end - since;
        shares.retain(|_, ns| *ns > 0);
        shares
    }

    /// Returns the context switches during the wait. Each ends a slice that ran meanwhile.
    pub fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.steps.iter().filter_map(|step| match step {
            Step::Switch(switch) => Some(switch),
            Step::Queued { .. } => None,
        })
    }
}
