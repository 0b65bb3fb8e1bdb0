//! What was counted in one interval.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::chronology::Chronology;
use super::name::Comm;
use super::profile::{Frame, Stack};
use super::quality::Quality;
use super::table::Tables;
use super::task::Task;
use super::weight::Weight;

#[derive(Default, Serialize, Deserialize)]
pub struct Slice {
    /// Since the start, or since the last cut.
    pub end_ns: u64,
    pub groups: BTreeMap<Origin, Group>,
    pub names: Names,
    /// The flight recorder's stories of the longest waits for a CPU.
    pub waits: Vec<Chronology>,
    /// The programs that cannot run, as the kernel has refused their perf events.
    pub refused_programs: Vec<String>,
    /// The losses of this interval, and all notes so far.
    pub quality: Quality,
}

/// What makes a group of tasks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// They are all the targets of a session that has no rules.
    Targets,
    /// The name of a rule.
    Rule(String),
    /// The name of a cgroup's folder.
    Unit(String),
    /// There was no room to tell it from others.
    Unknown,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Group {
    /// How many threads it has now, in a session that has rules.
    pub threads: u64,
    /// What its tables have gained. Only their collectors could read them back from bytes.
    #[serde(skip)]
    pub tables: Tables,
    /// What could not be traced in it, which the daemon logs. These are among the notes too.
    pub failures: Vec<String>,
}

/// What the numbers in keys stand for, as far as earlier slices have not said so. Frames and stacks
/// are numbered in the order in which they appear, from the start or from the last cut.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Names {
    /// With rules, the numbering starts again from time to time, and does so with these.
    pub begins_anew: bool,
    pub frames: Vec<Frame>,
    pub stacks: Vec<Stack>,
    /// What the values of stacks stand for.
    pub weight: Weight,
    /// By serial number. A thread comes again when it is renamed.
    pub threads: BTreeMap<u64, ThreadName>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadName {
    /// Tells it from a thread that had its id before.
    pub serial: u64,
    pub pid: u32,
    /// The instance of its process; see [`super::task::Task::instance`].
    #[serde(default)]
    pub instance: u64,
    pub tid: u32,
    pub process: Comm,
    pub comm: Comm,
    /// The source does not say which part of its CPU time was in the kernel.
    pub lacks_kernel_time: bool,
}

impl ThreadName {
    /// Returns the process that the thread belongs to.
    pub fn owner(&self) -> Task {
        Task { id: Some(self.pid), comm: self.process, instance: self.instance }
    }
}

impl Slice {
    /// Returns the tables of a session that has no rules.
    pub fn tables(&mut self) -> &mut Tables {
        &mut self.groups.entry(Origin::Targets).or_default().tables
    }
}

/// Slices added up, over all of their groups. Reports are made from this.
#[derive(Default)]
pub struct Sum {
    pub tables: Tables,
    pub names: Names,
    /// The longest first.
    pub waits: Vec<Chronology>,
}

impl Sum {
    /// Adds the next slice's tables and names.
    pub fn add(&mut self, groups: BTreeMap<Origin, Group>, names: Names) {
        groups.into_values().for_each(|group| self.tables.absorb(group.tables));
        self.names.frames.extend(names.frames);
        self.names.stacks.extend(names.stacks);
        match self.names.threads.is_empty() {
            true => self.names.threads = names.threads,
            false => self.names.threads.extend(names.threads),
        }
        self.names.weight = names.weight;
    }
}
