//! Waits for a CPU: their distribution, and the stories of the worst.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::profile::{Frame, FrameKind, Numbering, Profile, ProfileKind, Stack};
use super::summary::Task;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wakeups {
    pub latencies: Histogram,
    /// The longest first.
    pub worst: Vec<Chronology>,
    /// For a source whose longest wait may not be among `worst`; else 0.
    pub longest_ns: u64,
}

impl Wakeups {
    /// Returns the longest wait, or 0 if there was none. The histogram knows it only to within a
    /// bucket, so an exact figure is used where there is one.
    pub fn max_ns(&self) -> u64 {
        let explained = self.worst.first().map(|wait| wait.delay_ns);
        Some(self.longest_ns)
            .filter(|ns| *ns > 0)
            .or(explained)
            .or(self.latencies.percentile(100))
            .unwrap_or(0)
    }

    /// Returns a percentile of the waits in nanoseconds, at most [`Self::max_ns`], or 0 if the
    /// histogram is empty.
    pub fn percentile(&self, percent: u64) -> u64 {
        self.latencies.percentile(percent).unwrap_or(0).min(self.max_ns())
    }

    /// Returns the explained waits as a profile in microseconds. Each stack has the thread that
    /// waited, the process that ran, and its thread unless that is the main one.
    pub fn culprits(&self) -> Profile {
        let mut frames = Numbering::default();
        let mut values = BTreeMap::<Vec<u32>, u64>::new();
        let named = |task: Task| Frame::named(FrameKind::Native, "", &task.to_string(), 0);
        for wait in &self.worst {
            let waiter = frames.number(Frame::marker(&wait.task.to_string()));
            let unknown = if wait.cause == Cause::Throttled { "[throttled]" } else { "[unknown]" };
            let owners = wait.owners_by_thread();
            for (thread, ns) in wait.time_by_thread() {
                let owner = thread.and_then(|thread| owners.get(&thread));
                let process = owner
                    .map(|owner| owner.process)
                    .filter(|process| thread.is_some_and(|thread| thread.id != process.id));
                let mut stack = vec![waiter];
                stack.extend(process.map(|process| frames.number(named(process))));
                stack.push(frames.number(thread.map_or_else(|| Frame::marker(unknown), named)));
                *values.entry(stack).or_default() += ns;
            }
        }
        let stack = |frames: Vec<u32>| Stack { process: None, thread: None, frames: frames.into() };
        let stacks = values.into_iter().map(|(frames, ns)| (stack(frames), (ns + 500) / 1000));
        Profile {
            kind: ProfileKind::Culprits,
            frequency: None,
            weight: Default::default(),
            frames: frames.take_new(),
            stacks: stacks.filter(|(_, value)| *value > 0).collect(),
            top: None,
        }
    }
}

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
            (since, running) = (time_ns, runs);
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
