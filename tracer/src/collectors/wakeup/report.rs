//! The distribution of waits for a CPU, with the stories of the worst.

use std::collections::BTreeMap;

use crate::model::chronology::{Cause, Chronology};
use crate::model::histogram::Histogram;
use crate::model::profile::{Frame, FrameKind, Measure, Numbering, Profile, ProfileKind, Stack};
use crate::model::tag::Tag;
use crate::model::task::Task;

const CULPRITS: ProfileKind = ProfileKind {
    tag: Tag::new("culprits"),
    title: "Who ran during the waits for a CPU",
    measure: Measure::Of("microseconds"),
};

#[derive(Clone, Debug, Default)]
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
            activities: Vec::new(),
            own_frames: Vec::new(),
            idle_stacks: Vec::new(),
            kind: CULPRITS,
            frequency: None,
            weight: Default::default(),
            frames: frames.take_new(),
            stacks: stacks.filter(|(_, value)| *value > 0).collect(),
            top: None,
        }
    }
}
