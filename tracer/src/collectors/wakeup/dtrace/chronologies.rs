//! The chronology of a long wait, from the last switches of its CPU and then the wait's own record.

use std::collections::{BTreeMap, HashMap};

use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::state;
use crate::backend::dtrace::setup::Setup;
use crate::backend::dtrace::translate::{Clock, Reader, amount};
use crate::model::chronology::{Cause, Chronology, Owner, Step, Switch};
use crate::model::input::{Input, SlowWait};
use crate::model::name::Comm;
use crate::model::slice::Slice;
use crate::model::task::Task;
use crate::model::worst::Worst;

struct Chronologies<'a> {
    setup: &'a Setup<'a>,
    /// By CPU: the tasks that have left it.
    departures: HashMap<i64, Vec<Departure>>,
    worst: Worst,
}

struct Departure {
    time: i64,
    thread: Task,
    /// The idle task has none.
    process: Option<Task>,
    group: i64,
}

/// Opens the reader of `switch` and `wait` records.
pub fn open<'a>(setup: &'a Setup<'a>) -> Box<dyn Reader + 'a> {
    let worst = Worst::new(setup.options().wakeup);
    Box::new(Chronologies { setup, departures: HashMap::new(), worst })
}

impl Reader for Chronologies<'_> {
    fn take(&mut self, records: &[Record], clock: Clock) -> Vec<Input> {
        let mut incidents = Vec::new();
        for record in records {
            match &*record.kind {
                "switch" => self.add_switch(record),
                _ => incidents.extend(self.add_wait(record, clock)),
            }
        }
        incidents
    }

    fn fill(&mut self, slice: &mut Slice) {
        slice.waits = self.worst.take(&mut slice.quality);
    }
}

/// On illumos each process numbers its threads from 1, so a thread's instance depends on its pid
/// too.
fn thread(record: &Record, tid: i64, pid: i64, born: i64) -> Task {
    Task {
        instance: amount(born) + amount(pid),
        ..Task::new(tid as u32, Comm::new(record.text(0)))
    }
}

impl Chronologies<'_> {
    /// Keeps a `switch` record for the next wait that is printed for its CPU.
    fn add_switch(&mut self, record: &Record) {
        let [cpu, time, tid, pid, born, group] = record.numbers();
        let process =
            Task { instance: amount(born), ..Task::new(pid as u32, Comm::new(record.text(1))) };
        self.departures.entry(cpu).or_default().push(Departure {
            time,
            thread: thread(record, tid, pid, born),
            process: (pid != 0).then_some(process),
            // That of a group whose tasks are not traced is negative.
            group: group.saturating_abs(),
        });
    }

    /// Explains a wait by the switches that were printed before it. That of a rule's group is
    /// returned at once, and any other competes for a place in the next slice.
    fn add_wait(&mut self, record: &Record, clock: Clock) -> Option<Input> {
        let [cpu, ended, ns, was, group, pid, tid, born] = record.numbers();
        let began = ended - ns;
        let waiter = thread(record, tid, pid, born);
        let departures = self.departures.remove(&cpu).unwrap_or_default();
        let owner = |left: &Departure| Some((left.thread, (left.process?, left.group)));
        let owners: BTreeMap<_, _> =
            departures.iter().filter(|left| left.time > began).filter_map(owner).collect();
        let (owners, owner_origins) = owners
            .into_iter()
            .map(|(thread, (process, group))| {
                (Owner { thread, process, group: None }, self.setup.origin(group))
            })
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
        let Some(origin) = self.setup.origin(group) else {
            self.worst.offer(chronology);
            return None;
        };
        Some(Input::SlowWait(SlowWait { origin, chronology, owner_origins }.into()))
    }
}
