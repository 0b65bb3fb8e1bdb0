//! The periods that the screen is of, and the part of them that belongs to some rows.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::figures::{Measured, Process};
use crate::collectors::requests::tables::end_open_requests;
use crate::history::Description;
use crate::model::period::{Period, PeriodSum};
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::{Owner, Tables};

#[derive(Clone)]
pub struct Window {
    /// The oldest first. There is none until the first slice has come.
    pub periods: Vec<Arc<Measured>>,
    pub description: Description,
    /// It is from the daemon's history.
    pub is_history: bool,
}

impl Window {
    /// Returns its Unix times, unless it is empty.
    pub fn times(&self) -> Option<Range<u64>> {
        Some(self.periods.first()?.period.times.start..self.periods.last()?.period.times.end)
    }

    /// Returns the time that it has slices of.
    pub fn ns(&self) -> u64 {
        self.periods.iter().map(|period| period.ns).sum()
    }

    /// Returns all losses, and the latest notes.
    pub fn quality(&self) -> Quality {
        let mut quality = Quality::default();
        for Measured { period, .. } in self.periods.iter().map(Arc::as_ref) {
            quality.notes.clear();
            quality.merge(&period.quality);
        }
        quality
    }

    /// Returns each process of each period.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.periods.iter().flat_map(|period| &period.processes)
    }

    /// Returns whether one of the processes that pass the test has the name and the group of one that
    /// does not. Their stacks then cannot be told apart.
    pub fn has_namesakes(&self, is_chosen: impl Fn(&Process) -> bool) -> bool {
        let chosen = self.processes().filter(|process| is_chosen(process));
        let names = HashSet::from_iter(chosen.map(|process| (&process.group, process.task.comm)));
        self.processes()
            .any(|other| !is_chosen(other) && names.contains(&(&other.group, other.task.comm)))
    }

    /// Returns the window with only the processes that pass the test.
    pub fn narrow(&self, is_chosen: impl Fn(&Process) -> bool) -> Self {
        let narrowed = |measured: &Arc<Measured>| {
            let Measured { period, ns, processes } = &**measured;
            let processes =
                Vec::from_iter(processes.iter().filter(|process| is_chosen(process)).cloned());
            let mut sum = PeriodSum::default();
            sum.add(rows_of(period, &processes), &period.names, &period.quality);
            Arc::new(Measured { period: sum.finish(period.times.clone()), ns: *ns, processes })
        };
        Self { periods: self.periods.iter().map(narrowed).collect(), ..self.clone() }
    }

    /// Adds up all rows of the processes that pass the test.
    pub fn sum(&self, is_chosen: impl Fn(&Process) -> bool) -> Sum {
        let mut sum = PeriodSum::default();
        for one in &self.periods {
            let processes = one.processes.iter().filter(|process| is_chosen(process));
            let groups = rows_of(&one.period, processes).into_iter();
            sum.move_on();
            sum.add(
                groups.map(|(_, tables)| (String::new(), tables)).collect(),
                &one.period.names,
                &Quality::default(),
            );
        }
        let Period { groups, names, .. } = sum.finish(0..0);
        let mut tables = groups.into_values().next().unwrap_or_default();
        end_open_requests(&mut tables);
        Sum { tables, names, waits: Vec::new() }
    }
}

/// Returns the rows of some processes, by group. Those that are a whole group's go with any of its
/// processes, and a stack goes with any process of its name.
fn rows_of<'a>(
    period: &Period,
    processes: impl IntoIterator<Item = &'a Process>,
) -> Vec<(String, Tables)> {
    let processes = Vec::from_iter(processes);
    let groups = HashSet::from_iter(processes.iter().map(|process| &*process.group));
    let identities = HashSet::from_iter(processes.iter().map(|process| process.task.identity()));
    let comms = HashSet::from_iter(processes.iter().map(|process| process.task.comm));
    let names = &period.names;
    let is_chosen = |owner| match owner {
        Owner::Process(task) if task.id.is_none() => comms.contains(&task.comm),
        Owner::Process(task) => identities.contains(&task.identity()),
        Owner::Thread(serial) => names
            .threads
            .get(&serial)
            .is_some_and(|name| identities.contains(&name.owner().identity())),
        Owner::Stack(number) => names
            .stacks
            .get(number as usize)
            .and_then(|stack| stack.process)
            .is_some_and(|comm| comms.contains(&comm)),
        Owner::Group => true,
    };
    let chosen = period.groups.iter().filter(|(name, _)| groups.contains(name.as_str()));
    chosen.map(|(name, tables)| (name.clone(), tables.select(is_chosen))).collect()
}
