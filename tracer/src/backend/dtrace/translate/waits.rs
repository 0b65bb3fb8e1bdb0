//! The story of a long wait: the last switches of its CPU, the latest first, and then the wait itself.

use std::collections::{BTreeMap, HashMap};

use super::{Clock, amount};
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::state;
use crate::model::name::Comm;
use crate::model::summary::Task;
use crate::model::wakeup::{Cause, Chronology, Owner, Step, Switch};

/// By CPU: the tasks that have left it.
#[derive(Default)]
pub struct Stories(HashMap<i64, Vec<Departure>>);

struct Departure {
    time: i64,
    thread: Task,
    /// The idle task has none.
    process: Option<Task>,
    group: i64,
}

/// A long wait, with the numbers of the groups that it is about.
pub struct Story {
    pub chronology: Chronology,
    pub group: i64,
    /// One for each of the chronology's owners.
    pub owner_groups: Vec<i64>,
}

/// On illumos each process numbers its threads from 1, so a thread's instance depends on its pid too.
fn thread(record: &Record, tid: i64, pid: i64, born: i64) -> Task {
    Task {
        instance: amount(born) + amount(pid),
        ..Task::new(tid as u32, Comm::new(record.text(0)))
    }
}

impl Stories {
    /// Keeps a `switch` record for the next wait that is printed for its CPU.
    pub fn add_switch(&mut self, record: &Record) {
        let [cpu, time, tid, pid, born, group] = record.numbers();
        let process =
            Task { instance: amount(born), ..Task::new(pid as u32, Comm::new(record.text(1))) };
        self.0.entry(cpu).or_default().push(Departure {
            time,
            thread: thread(record, tid, pid, born),
            process: (pid != 0).then_some(process),
            // That of a group whose tasks are not traced is negative.
            group: group.saturating_abs(),
        });
    }

    /// Returns the story of a wait, made of its record and the switches that were printed before
    /// it.
    pub fn tell(&mut self, record: &Record, clock: Clock) -> Story {
        let [cpu, ended, ns, was, group, pid, tid, born] = record.numbers();
        let began = ended - ns;
        let waiter = thread(record, tid, pid, born);
        let departures = self.0.remove(&cpu).unwrap_or_default();
        let owner = |left: &Departure| Some((left.thread, (left.process?, left.group)));
        let owners: BTreeMap<_, _> =
            departures.iter().filter(|left| left.time > began).filter_map(owner).collect();
        let (owners, owner_groups) = owners
            .into_iter()
            .map(|(thread, (process, group))| (Owner { thread, process, group: None }, group))
            .unzip();
        let mut switches: Vec<_> = departures.iter().map(|left| (left.time, left.thread)).collect();
        switches.sort();
        let first = switches.partition_point(|(time, _)| *time <= began);
        let began_at = |index: usize| Some(switches.get(index.checked_sub(1)?)?.0);
        let cpu = cpu as u32;
        let mut steps = vec![Step::Queued {
            time_ns: clock.to_unix(began),
            cpu,
            running: began_at(first).and(switches.get(first)).map(|(_, task)| *task),
            running_for_ns: began_at(first).map(|time| amount(began - time)),
        }];
        steps.extend(switches.iter().enumerate().skip(first).map(|(index, &(time, from))| {
            let to = switches.get(index + 1).map_or(waiter, |next| next.1);
            let ran_ns = began_at(index).map(|since| amount(time - since));
            Step::Switch(Switch {
                time_ns: clock.to_unix(time),
                cpu,
                from,
                to: Some(to),
                ran_ns,
                events: Vec::new(),
            })
        }));
        let chronology = Chronology {
            task: waiter,
            pid: pid as u32,
            cpu,
            cause: if was == state::WOKEN { Cause::Woken } else { Cause::Preempted },
            woken_ns: clock.to_unix(began),
            delay_ns: amount(ns),
            is_unfinished: false,
            marked_after_ns: 0,
            steps,
            owners,
        };
        Story { chronology, group, owner_groups }
    }
}
