//! What each CPU has run of late, from which the story of a wait is told once it proves to be long.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use super::Names;
use crate::model::chronology::{Cause, Chronology, Owner, Step, Switch};
use crate::model::task::Task;

/// If a wait is behind more switches than this on one CPU, its chronology has only the last ones.
const KEPT_SLICES: usize = 4096;
const MAX_LEGS: usize = 256;

pub struct Cpus {
    cpus: HashMap<u32, Cpu>,
    keeps_logs: bool,
}

#[derive(Default)]
struct Cpu {
    /// With the time at which it began.
    running: Option<(Task, u64)>,
    /// Since the last switch: the count of each name, and the names that have one.
    counts: Vec<u64>,
    counted: Vec<u32>,
    slices: VecDeque<Slice>,
    /// How many slices have ended, which is the number of the one in progress.
    ended: u64,
}

struct Slice {
    task: Task,
    process: Option<Task>,
    next: Task,
    began_ns: Option<u64>,
    ended_ns: u64,
    events: Vec<(u32, u64)>,
}

#[derive(Clone)]
pub struct Wait {
    pub began_ns: u64,
    pub ended_ns: u64,
    cpu: u32,
    legs: Vec<Leg>,
}

/// The time in the queue of one CPU.
#[derive(Clone)]
struct Leg {
    time_ns: u64,
    cpu: u32,
    running: Option<(Task, Option<u64>)>,
    /// The numbers of those that ended meanwhile.
    slices: Range<u64>,
}

impl Cpus {
    /// Creates the state of all CPUs. Without `keeps_logs`, it has only what each one is running.
    pub fn new(keeps_logs: bool) -> Self {
        Self { cpus: HashMap::default(), keeps_logs }
    }

    /// Returns the task that a CPU is running, or `None` if that is not known.
    pub fn running(&self, cpu: u32) -> Option<Task> {
        Some(self.cpus.get(&cpu)?.running?.0)
    }

    /// Counts an event with this name in the CPU's current slice, if logs are kept.
    pub fn count(&mut self, cpu: u32, name: u32) {
        if self.keeps_logs {
            let Cpu { counts, counted, .. } = self.cpus.entry(cpu).or_default();
            if counts.len() <= name as usize {
                counts.resize(name as usize + 1, 0);
            }
            counted.extend((counts[name as usize] == 0).then_some(name));
            counts[name as usize] += 1;
        }
    }

    /// Forgets which task a CPU is running, as after a missing switch.
    pub fn forget(&mut self, cpu: u32) {
        self.cpus.entry(cpu).and_modify(|cpu| cpu.running = None);
    }

    /// Ends the slice of `from`, a thread of `process` if that is known.
    pub fn switch(&mut self, cpu: u32, from: Task, process: Option<Task>, to: Task, now_ns: u64) {
        let cpu = self.cpus.entry(cpu).or_default();
        let before = cpu.running.replace((to, now_ns));
        if self.keeps_logs {
            let oldest =
                (cpu.slices.len() == KEPT_SLICES).then(|| cpu.slices.pop_front()).flatten();
            let mut events = oldest.map(|slice| slice.events).unwrap_or_default();
            events.clear();
            events.extend(
                cpu.counted
                    .drain(..)
                    .map(|name| (name, std::mem::take(&mut cpu.counts[name as usize]))),
            );
            let began_ns = before.map(|(_, time_ns)| time_ns);
            cpu.slices.push_back(Slice {
                task: from,
                process,
                next: to,
                began_ns,
                ended_ns: now_ns,
                events,
            });
            cpu.ended += 1;
        }
    }

    fn leg(&self, cpu: u32, time_ns: u64) -> Leg {
        let (running, ended) =
            self.cpus.get(&cpu).map_or((None, 0), |log| (log.running, log.ended));
        Leg {
            time_ns,
            cpu,
            running: running.map(|(task, since)| (task, Some(since))),
            slices: ended..ended,
        }
    }

    fn end_leg(&self, wait: &mut Wait) {
        if let Some(leg) = wait.legs.last_mut() {
            leg.slices.end = self.cpus.get(&leg.cpu).map_or(0, |log| log.ended);
        }
    }

    /// Returns a wait that begins now, in the queue of this CPU.
    pub fn begin_wait(&self, cpu: u32, now_ns: u64) -> Wait {
        Wait { began_ns: now_ns, ended_ns: now_ns, cpu, legs: vec![self.leg(cpu, now_ns)] }
    }

    /// Moves a wait to the queue of this CPU, unless it is there already. Beyond `MAX_LEGS` queues,
    /// the new one replaces the last.
    pub fn migrate(&self, wait: &mut Wait, cpu: u32, now_ns: u64) {
        if wait.cpu != cpu {
            self.end_leg(wait);
            wait.legs.truncate(MAX_LEGS - 1);
            wait.legs.push(self.leg(cpu, now_ns));
            wait.cpu = cpu;
        }
    }

    /// Ends a wait on this CPU. It must be called just after the switch to the waiting task.
    pub fn end_wait(&self, wait: &mut Wait, cpu: u32, now_ns: u64) {
        self.end_leg(wait);
        // The trace does not have the migration, so all that is known is that it has happened.
        if wait.cpu != cpu {
            let ended = self.cpus.get(&cpu).map_or(0, |log| log.ended);
            wait.legs.push(Leg {
                time_ns: now_ns,
                cpu,
                running: None,
                slices: ended.saturating_sub(1)..ended,
            });
        }
        wait.cpu = cpu;
        wait.ended_ns = now_ns;
    }

    /// Builds a wait from what the CPU ran during `span`, for a marker whose wakeup is not in the
    /// trace.
    pub fn guess_wait(&self, cpu: u32, span: Range<u64>) -> Wait {
        let mut leg = self.leg(cpu, span.start);
        if let Some(Cpu { slices, .. }) = self.cpus.get(&cpu) {
            let first = slices.partition_point(|slice| slice.ended_ns <= span.start);
            leg.slices.start -= (slices.len() - first) as u64;
            let running =
                slices.get(first).map(|slice| (slice.task, slice.began_ns)).or(leg.running);
            leg.running = running
                .filter(|(_, began_ns)| began_ns.is_none_or(|began_ns| began_ns <= span.start));
        }
        Wait { began_ns: span.start, ended_ns: span.end, cpu, legs: vec![leg] }
    }

    /// Returns the chronology of a wait that has ended, from the slices that its CPUs still keep.
    pub fn chronology(&self, wait: &Wait, task: Task, pid: u32, names: &Names) -> Chronology {
        let mut steps = Vec::new();
        let mut owners = BTreeSet::new();
        for &Leg { time_ns, cpu, running, ref slices } in &wait.legs {
            let (kept, is_whole) =
                self.cpus.get(&cpu).map_or((Vec::new(), true), |log| log.slices(slices));
            let running = running.filter(|_| is_whole);
            let running_for_ns = running.and_then(|(_, since_ns)| time_ns.checked_sub(since_ns?));
            steps.push(Step::Queued {
                time_ns,
                cpu,
                running: running.map(|(task, _)| task),
                running_for_ns,
            });
            // If the task migrated, the slice that was in progress then has had part of the wait
            // too.
            let next = self.cpus.get(&cpu).and_then(|cpu| cpu.slice(slices.end));
            owners.extend(kept.iter().copied().chain(next).filter_map(Slice::owner));
            steps.extend(kept.into_iter().map(|slice| Step::Switch(slice.switch(cpu, names))));
        }
        Chronology {
            task,
            pid,
            cpu: wait.cpu,
            cause: Cause::Woken,
            woken_ns: wait.began_ns,
            delay_ns: wait.ended_ns - wait.began_ns,
            is_unfinished: false,
            marked_after_ns: 0,
            steps,
            owners: owners.into_iter().collect(),
        }
    }
}

impl Cpu {
    fn slice(&self, number: u64) -> Option<&Slice> {
        let oldest = self.ended - self.slices.len() as u64;
        self.slices.get(number.checked_sub(oldest)? as usize)
    }

    /// Returns the slices with these numbers that are still kept, and whether all are.
    fn slices(&self, numbers: &Range<u64>) -> (Vec<&Slice>, bool) {
        let oldest = self.ended - self.slices.len() as u64;
        let [start, end] =
            [numbers.start, numbers.end].map(|number| number.saturating_sub(oldest) as usize);
        (self.slices.range(start..end).collect(), numbers.is_empty() || oldest <= numbers.start)
    }
}

impl Slice {
    fn owner(&self) -> Option<Owner> {
        Some(Owner { thread: self.task, process: self.process?, group: None })
    }

    fn switch(&self, cpu: u32, names: &Names) -> Switch {
        let mut by_label = BTreeMap::<&str, u64>::new();
        self.events.iter().for_each(|(name, count)| {
            *by_label.entry(&names.get(*name).label).or_default() += count
        });
        let mut events: Vec<_> =
            by_label.into_iter().map(|(label, count)| (label.to_owned(), count)).collect();
        events.sort_by_key(|(_, count)| Reverse(*count));
        let ran_ns = self.began_ns.map(|began_ns| self.ended_ns - began_ns);
        Switch { time_ns: self.ended_ns, cpu, from: self.task, to: Some(self.next), ran_ns, events }
    }
}
