//! The story of a long wait: the last switches of its CPU, the latest first, and then the wait itself.

use std::collections::HashMap;

use super::{Clock, amount};
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::state;
use crate::model::name::Comm;
use crate::model::summary::Task;
use crate::model::wakeup::{Cause, Chronology, Step, Switch};

/// By CPU: when each task left it.
#[derive(Default)]
pub struct Stories(HashMap<i64, Vec<(i64, Task)>>);

fn task(record: &Record, thread: i64) -> Task {
    Task::new(thread as u32, Comm::new(record.text(0)))
}

impl Stories {
    pub fn add_switch(&mut self, record: &Record) {
        let [cpu, time, tid] = record.numbers();
        self.0.entry(cpu).or_default().push((time, task(record, tid)));
    }

    /// With the number of the task's group.
    pub fn tell(&mut self, record: &Record, clock: Clock) -> (i64, Chronology) {
        let [cpu, ended, ns, was, group, pid, thread] = record.numbers();
        let (began, waiter, mut switches) =
            (ended - ns, task(record, thread), self.0.remove(&cpu).unwrap_or_default());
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
            let (to, ran_ns) = (
                switches.get(index + 1).map_or(waiter, |it| it.1),
                began_at(index).map(|it| amount(time - it)),
            );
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
            owners: Vec::new(),
        };
        (group, chronology)
    }
}
