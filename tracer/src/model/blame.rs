//! Who had the CPU during a wait.
//!
//! Eight threads that take turns each run for less than one bystander does, and so do eight
//! processes of one job. So time is added up by process, by program and by group. The blame goes to
//! the largest program, unless the programs of another group add up to more.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::chronology::Chronology;
use super::name::Comm;
use super::task::Task;

/// A wait's time, divided. Every list has the largest share first.
pub struct Shares {
    pub programs: Vec<Program>,
    /// Time for which the source does not say who had the CPU.
    pub unknown_ns: u64,
}

/// The processes of one name in one group.
pub struct Program {
    pub group: Option<String>,
    pub processes: Vec<Process>,
}

pub struct Process {
    /// `None` if the source does not say which process a thread is in. The thread then stands
    /// alone.
    pub task: Option<Task>,
    pub threads: Vec<(Task, u64)>,
}

pub struct Group<'a> {
    pub name: &'a str,
    pub programs: Vec<&'a Program>,
}

/// Who is to blame for a wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Culprit {
    /// For a sentence: `hog (4241)`, `cc1 (6 processes)` or `8 processes in batch`.
    pub description: String,
    /// The time of all that the description covers.
    pub ns: u64,
    pub group: Option<String>,
    /// Of those, the process that ran longest, and its thread that did.
    pub process: Option<Task>,
    pub thread: Task,
}

impl Shares {
    /// Divides the time of a wait among those who had the CPU.
    pub fn of(wait: &Chronology) -> Self {
        let owners = wait.owners_by_thread();
        let mut by_thread = wait.time_by_thread();
        let unknown_ns = by_thread.remove(&None).unwrap_or(0);

        let mut by_program = BTreeMap::<_, BTreeMap<Task, Process>>::new();
        for (thread, ns) in by_thread.into_iter().filter_map(|(thread, ns)| Some((thread?, ns))) {
            let (process, group) = match owners.get(&thread) {
                // Each CPU has an idle task of its own.
                _ if thread.is_idle() => (Some(Task::new(0, Comm::new(b"idle"))), None),
                Some(owner) => (Some(owner.process), owner.group.clone()),
                None => (None, None),
            };
            let key = process.unwrap_or(thread);
            let processes = by_program.entry((group, key.comm, process.is_some())).or_default();
            let new = || Process { task: process, threads: Vec::new() };
            processes.entry(key).or_insert_with(new).threads.push((thread, ns));
        }

        let mut programs = Vec::new();
        for ((group, ..), processes) in by_program {
            let mut processes: Vec<_> = processes.into_values().collect();
            for process in &mut processes {
                process.threads.sort_by_key(|(_, ns)| Reverse(*ns));
            }
            processes.sort_by_cached_key(|process| Reverse(process.ns()));
            programs.push(Program { group, processes });
        }
        programs.sort_by_cached_key(|program| Reverse(program.ns()));
        Self { programs, unknown_ns }
    }

    /// Returns the programs that are in a group, by group, with the largest group first.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut by_name = BTreeMap::<&str, Vec<&Program>>::new();
        for program in &self.programs {
            if let Some(name) = &program.group {
                by_name.entry(name).or_default().push(program);
            }
        }
        let mut groups: Vec<_> =
            by_name.into_iter().map(|(name, programs)| Group { name, programs }).collect();
        groups.sort_by_cached_key(|group| Reverse(group.ns()));
        groups
    }

    /// Returns who is to blame: the largest program, unless it is outside of a group whose programs
    /// add up to more. Returns `None` if nobody is known to have had the CPU.
    pub fn culprit(&self) -> Option<Culprit> {
        let largest = self.programs.first()?;
        let groups = self.groups();
        let outweighs = |group: &&Group| {
            largest.group.as_deref() != Some(group.name) && group.ns() > largest.ns()
        };
        let (program, description, ns) = match groups.first().filter(outweighs) {
            Some(group) => (group.programs[0], group.description(), group.ns()),
            None => (largest, largest.description(), largest.ns()),
        };
        let process = &program.processes[0];
        Some(Culprit {
            description,
            ns,
            group: program.group.clone(),
            process: process.task,
            thread: process.threads[0].0,
        })
    }
}

impl Process {
    /// Returns the time for which all its threads had the CPU.
    pub fn ns(&self) -> u64 {
        self.threads.iter().map(|(_, ns)| ns).sum()
    }

    /// Returns the process, or its longest-running thread if the process is not known.
    pub fn name(&self) -> Task {
        self.task.unwrap_or(self.threads[0].0)
    }

    /// Returns how many of its threads ran. One that was renamed meanwhile counts once.
    pub fn thread_count(&self) -> usize {
        self.threads.iter().map(|(thread, _)| thread.id).collect::<BTreeSet<_>>().len()
    }
}

impl Program {
    /// Returns the time for which all its processes had the CPU.
    pub fn ns(&self) -> u64 {
        self.processes.iter().map(Process::ns).sum()
    }

    /// Returns its name, with its pid or with how many processes it has.
    pub fn description(&self) -> String {
        let first = &self.processes[0];
        let name = first.name();
        match self.processes.len() {
            _ if name.is_idle() => name.comm.to_string(),
            1 => name.to_string(),
            count if first.task.is_some() => format!("{} ({count} processes)", name.comm),
            count => format!("{} ({count} threads)", name.comm),
        }
    }
}

impl Group<'_> {
    /// Returns the time for which all its programs had the CPU.
    pub fn ns(&self) -> u64 {
        self.programs.iter().map(|program| program.ns()).sum()
    }

    /// Returns how many of its processes ran. One that changed its name meanwhile counts once.
    pub fn process_count(&self) -> usize {
        let processes = self.programs.iter().flat_map(|program| &program.processes);
        processes.map(|process| process.name().identity()).collect::<BTreeSet<_>>().len()
    }

    /// Returns its name with how many of its processes ran, as in `8 processes in batch`.
    pub fn description(&self) -> String {
        match self.process_count() {
            1 => format!("1 process in {}", self.name),
            count => format!("{count} processes in {}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::chronology::{Cause, Owner, Step};

    /// Each run is a name, a pid, a tid, a group and a time.
    fn wait_behind(runs: &[(&str, u32, u32, Option<&str>, u64)]) -> Chronology {
        let mut wait = Chronology {
            task: Task::new(1, Comm::new(b"victim")),
            pid: 1,
            cpu: 0,
            cause: Cause::Woken,
            woken_ns: 0,
            delay_ns: 0,
            is_unfinished: false,
            marked_after_ns: 0,
            steps: Vec::new(),
            owners: Vec::new(),
        };
        for &(name, pid, tid, group, ns) in runs {
            let [process, thread] = [pid, tid].map(|id| Task::new(id, Comm::new(name.as_bytes())));
            let running = Some(thread);
            wait.steps.push(Step::Queued {
                time_ns: wait.delay_ns,
                cpu: 0,
                running,
                running_for_ns: None,
            });
            wait.owners.push(Owner { thread, process, group: group.map(String::from) });
            wait.delay_ns += ns;
        }
        wait
    }

    fn blamed(wait: &Chronology) -> (String, u64, Option<u32>) {
        let culprit = Shares::of(wait).culprit().unwrap();
        (culprit.description, culprit.ns, culprit.thread.id)
    }

    #[test]
    fn threads_processes_and_groups_each_outweigh_a_bystander() {
        let bystander = ("bystander", 9, 9, Some("web"), 30);
        let threads = [("hog", 2, 3, None, 20), bystander, ("hog", 2, 4, None, 21)];
        assert_eq!(blamed(&wait_behind(&threads)), ("hog (2)".into(), 41, Some(4)));
        let processes = [("cc1", 3, 3, None, 21), bystander, ("cc1", 4, 4, None, 20)];
        assert_eq!(blamed(&wait_behind(&processes)), ("cc1 (2 processes)".into(), 41, Some(3)));
        let group = [("as", 3, 3, Some("ci"), 20), bystander, ("ld", 4, 4, Some("ci"), 21)];
        assert_eq!(blamed(&wait_behind(&group)), ("2 processes in ci".into(), 41, Some(4)));
    }

    #[test]
    fn threads_of_unknown_processes_are_not_called_processes() {
        let mut wait = wait_behind(&[("hog", 2, 3, None, 20), ("hog", 2, 4, None, 21)]);
        wait.owners.clear();
        assert_eq!(blamed(&wait).0, "hog (2 threads)");
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn the_shares_add_up_to_the_wait(
            runs in prop::collection::vec((0..12u32, 0..1000u64), 0..40),
            wild_times in prop::collection::vec(any::<u64>(), 0..3),
        ) {
            let run = |&(tid, ns): &(u32, u64)| {
                let pid = tid / 2;
                (["a", "b"][pid as usize % 2], pid, tid, [None, Some("g")][pid as usize / 3], ns)
            };
            let mut wait = wait_behind(&runs.iter().map(run).collect::<Vec<_>>());
            for (step, wild) in wait.steps.iter_mut().rev().step_by(2).zip(wild_times) {
                if let Step::Queued { time_ns, .. } = step {
                    *time_ns = wild;
                }
            }
            let shares = Shares::of(&wait);
            let known_ns: u64 = shares.programs.iter().map(Program::ns).sum();
            prop_assert_eq!(known_ns + shares.unknown_ns, wait.delay_ns);
            prop_assert!(shares.programs.is_sorted_by_key(|program| Reverse(program.ns())));
        }
    }
}
