//! The rows of the list: their figures, their order, and the filter.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::figures::{Figures, Process};
use super::window::Window;
use crate::model::task::Identity;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Process(Identity),
    Group(Arc<str>),
}

impl Key {
    /// Returns the key of the row in which a process counts.
    pub fn of(process: &Process, by_group: bool) -> Self {
        if by_group {
            Self::Group(process.group.clone())
        } else {
            Self::Process(process.task.identity())
        }
    }

    /// Returns whether a process counts in this row.
    pub fn has(&self, process: &Process) -> bool {
        match self {
            Self::Process(identity) => process.task.identity() == *identity,
            Self::Group(group) => process.group == *group,
        }
    }
}

#[derive(Clone)]
pub struct Row {
    pub key: Key,
    /// The latest of its processes, with the figures of them all.
    pub process: Process,
}

impl Row {
    /// Returns the name of its process or its group.
    pub fn name(&self) -> String {
        match &self.key {
            Key::Process(_) => self.process.task.comm.to_string(),
            Key::Group(group) => group.to_string(),
        }
    }

    /// Returns the row's name, with the pid of a process.
    pub fn title(&self) -> String {
        if matches!(self.key, Key::Process(_)) {
            self.process.task.to_string()
        } else {
            self.name()
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Order {
    /// See [`Figures::busy_ns`].
    #[default]
    Busy,
    Cpu,
    Runnable,
    HeldUp,
    Requests,
    Errors,
    Median,
    Tail,
    Pid,
    Name,
}

impl Order {
    const ALL: [Self; 10] = [
        Self::Busy,
        Self::Cpu,
        Self::Runnable,
        Self::HeldUp,
        Self::Requests,
        Self::Errors,
        Self::Median,
        Self::Tail,
        Self::Pid,
        Self::Name,
    ];

    /// Returns the order of the next column, or of the one before.
    pub fn beside(self, is_next: bool) -> Self {
        let step = if is_next { 1 } else { Self::ALL.len() - 1 };
        Self::ALL[(self as usize + step) % Self::ALL.len()]
    }

    /// Returns the figure whose largest comes first. Pids and names have none.
    fn figure(self, figures: &Figures) -> u64 {
        match self {
            Self::Busy => figures.busy_ns(),
            Self::Cpu => figures.on_cpu_ns,
            Self::Runnable => figures.runnable_ns,
            Self::HeldUp => figures.held_up_ns,
            Self::Requests => figures.requests.count(),
            Self::Errors => figures.errors,
            Self::Median => figures.percentile(50),
            Self::Tail => figures.percentile(99),
            Self::Pid | Self::Name => 0,
        }
    }
}

/// What decides the rows and their order.
#[derive(Clone, Default)]
pub struct Listing {
    pub by_group: bool,
    pub order: Order,
    pub is_reversed: bool,
    /// A row must have it in its name, its pid or its group, in any case.
    pub filter: String,
}

impl Listing {
    /// Returns the rows of a window that pass the filter, in order.
    pub fn rows(&self, window: &Window) -> Vec<Row> {
        let mut rows = add_up(window, self.by_group);
        let wanted = self.filter.to_lowercase();
        let has_wanted = |text: &str| text.to_lowercase().contains(&wanted);
        rows.retain(|row| {
            wanted.is_empty() || has_wanted(&row.title()) || has_wanted(&row.process.group)
        });
        rows.sort_by_cached_key(|row| {
            let name = (self.order == Order::Name).then(|| row.name().to_lowercase());
            (Reverse(self.order.figure(&row.process.figures)), name, row.key.clone())
        });
        if self.is_reversed {
            rows.reverse();
        }
        rows
    }
}

/// Returns a row for each process of a window, or for each group.
pub fn add_up(window: &Window, by_group: bool) -> Vec<Row> {
    // With each, the last period that it was seen in, and its threads in that.
    let mut rows = HashMap::<Key, (Process, usize, usize)>::default();
    for (index, period) in window.periods.iter().enumerate() {
        for process in &period.processes {
            let new = || (Process { figures: Figures::default(), ..process.clone() }, index, 0);
            let (sum, last, threads) = rows.entry(Key::of(process, by_group)).or_insert_with(new);
            *threads = if *last == index { *threads } else { 0 } + process.figures.threads;
            *last = index;
            sum.task = process.task;
            sum.figures.add(&process.figures);
            sum.figures.threads = *threads;
        }
    }
    rows.into_iter().map(|(key, (process, ..))| Row { key, process }).collect()
}
