//! Slices that stand alone, as the daemon's history and its incidents are made of.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::profile::{Frame, Numbering, Stack};
use super::quality::Quality;
use super::slice::{Names, Sum};
use super::table::{Owner, Tables};

/// What the groups did in some time, with all the names that their rows use.
#[derive(Default)]
pub struct Period {
    /// In Unix time.
    pub times: Range<u64>,
    /// By name.
    pub groups: BTreeMap<String, Tables>,
    pub names: Names,
    pub quality: Quality,
}

impl Period {
    /// Returns its length.
    pub fn ns(&self) -> u64 {
        self.times.end - self.times.start
    }

    /// Calls `visit` with the name and the sum of each group. The period is as it was afterwards.
    pub fn for_each_group(&mut self, mut visit: impl FnMut(&str, &Sum)) {
        let mut sum = Sum { names: std::mem::take(&mut self.names), ..Sum::default() };
        for (name, tables) in &mut self.groups {
            std::mem::swap(tables, &mut sum.tables);
            visit(name, &sum);
            std::mem::swap(tables, &mut sum.tables);
        }
        self.names = sum.names;
    }
}

/// Gives one numbering to the frames and stacks of rows that come from different sources. Only those
/// that the rows use get a number.
#[derive(Default)]
pub struct Renumbering {
    frames: Numbering<Frame>,
    stacks: Numbering<Stack>,
}

impl Renumbering {
    /// Changes the numbers in tables that have been numbered by `names`.
    pub fn apply<'a>(&mut self, all: impl IntoIterator<Item = &'a mut Tables>, names: &Names) {
        let mut frames = HashMap::default();
        let mut stacks = HashMap::default();
        let mut new_number = |old: u32| {
            let stack = names.stacks.get(old as usize)?;
            let known = stack.frames.iter().filter_map(|old| {
                let frame = names.frames.get(*old as usize)?;
                Some(*frames.entry(*old).or_insert_with(|| self.frames.number(frame.clone())))
            });
            Some(self.stacks.number(Stack { frames: known.collect(), ..stack.clone() }))
        };
        for tables in all {
            tables.renumber_stacks(|old| *stacks.entry(old).or_insert_with(|| new_number(old)));
        }
    }

    /// Returns the frames and the stacks that have been numbered since the last call.
    pub fn take_new(&mut self) -> Names {
        Names { frames: self.frames.take_new(), stacks: self.stacks.take_new(), ..Names::default() }
    }

    /// Returns how many stacks have a number.
    pub fn stack_count(&self) -> usize {
        self.stacks.count()
    }
}

/// Adds up the parts of a period.
#[derive(Default)]
pub struct PeriodSum {
    numbers: Renumbering,
    sum: Period,
}

impl PeriodSum {
    /// Adds up what one group did in periods that follow each other.
    pub fn of_group(group: &str, periods: &[Arc<Period>]) -> Period {
        let mut sum = Self::default();
        for period in periods {
            sum.move_on();
            let own = period.groups.get(group).map(|tables| (group.into(), tables.clone()));
            sum.add(own.into_iter().collect(), &period.names, &period.quality);
        }
        let end = periods.last().map_or(0, |last| last.times.end);
        sum.finish(end.saturating_sub(periods.iter().map(|period| period.ns()).sum())..end)
    }

    /// Adds the rows of some groups, and the names of the threads that those are of.
    pub fn add(&mut self, mut groups: Vec<(String, Tables)>, names: &Names, quality: &Quality) {
        self.numbers.apply(groups.iter_mut().map(|(_, tables)| tables), names);
        for owner in groups.iter().flat_map(|(_, tables)| tables.owners()) {
            if let Owner::Thread(serial) = owner
                && let Some(name) = names.threads.get(&serial)
            {
                self.sum.names.threads.insert(serial, *name);
            }
        }
        for (name, tables) in groups {
            match self.sum.groups.get_mut(&name) {
                Some(known) => known.merge(&tables),
                None => _ = self.sum.groups.insert(name, tables),
            }
        }
        self.sum.quality.merge(quality);
    }

    /// Returns how many rows and stacks it holds.
    pub fn row_count(&self) -> usize {
        self.sum.groups.values().map(Tables::row_count).sum::<usize>() + self.numbers.stack_count()
    }

    /// Says that what is added from now on is of a later time.
    pub fn move_on(&mut self) {
        self.sum.groups.values_mut().for_each(Tables::clear_snapshots);
        self.sum.quality.notes.clear();
    }

    /// Returns the sum, as the period of these times.
    pub fn finish(mut self, times: Range<u64>) -> Period {
        let names = Names { threads: self.sum.names.threads, ..self.numbers.take_new() };
        Period { times, names, ..self.sum }
    }
}
