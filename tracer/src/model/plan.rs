//! What a backend is asked to do.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::calls::CallTable;
use super::glob::Glob;
use super::profile::ProfileKind;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub backend: Backend,
    /// The name of DTrace's, if that is not to be this system's.
    pub dialect: Option<String>,
    pub targets: Targets,
    pub needs: Needs,
    /// The session ends after this long.
    pub duration: Option<Duration>,
    /// After each `duration` it is cut instead, and goes on.
    pub repeat: bool,
    /// How often to take a snapshot before the last one.
    pub snapshot_interval: Option<Duration>,
    /// Those snapshots are a recording's slices, and so hold all that the last one does.
    pub is_recorded: bool,
    /// Threads that can be traced at once, beyond those that the machine has at the start.
    pub spare_threads: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Backend {
    /// tracer's own probes, on Linux
    #[cfg_attr(target_os = "linux", default)]
    Ebpf,
    /// The system's dtrace, or the program that TRACER_DTRACE names
    #[cfg_attr(not(target_os = "linux"), default)]
    Dtrace,
}

/// Who is traced. The selectors add up; `tids` then narrows them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Targets {
    pub pids: BTreeSet<u32>,
    pub comms: Vec<Glob>,
    pub cgroups: Vec<Glob>,
    pub all: bool,
    /// A process that waits to run a command, and is the target from its `exec` on.
    pub launched: Option<u32>,
    /// The files that it is expected to run, so that a backend can prepare for them.
    pub code_files: Vec<PathBuf>,
    /// Python's probes go into the interpreter's file, not into each process.
    pub probe_files: bool,
    pub tids: BTreeSet<u32>,
    pub follow_children: bool,
    /// If there are any, only these processes have their socket bytes recorded.
    pub io_comms: Vec<Glob>,
    /// These stand in for all other selectors.
    pub rules: Option<Rules>,
}

impl Targets {
    /// Returns whether a target may be running before the session starts. It is false only for a
    /// launched command with no pids beside it.
    pub fn may_run_already(&self) -> bool {
        self.launched.is_none() || !self.pids.is_empty()
    }
    /// Returns whether a process that is no descendant of a target can still become one.
    pub fn is_open_ended(&self) -> bool {
        let by_pattern = !self.comms.is_empty() || !self.cgroups.is_empty();
        (self.all || by_pattern || self.rules.is_some()) && self.tids.is_empty()
    }
}

/// The rules that sort tasks into groups. A task belongs to the first rule that selects it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub in_order: Vec<Rule>,
    /// A group's incidents are this far apart, unless the later wait is twice as long.
    pub incident_interval: Duration,
    /// Pids in the rules whose processes have exited. They may be strangers' now.
    pub exited: BTreeSet<u32>,
}

/// Which tasks form a group, and what is collected for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub selection: Selection,
    /// With `None`, its tasks are only kept from the later rules.
    pub needs: Option<Needs>,
}

/// The tasks that a rule selects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// With `None`, each cgroup that matches is a group.
    pub name: Option<String>,
    pub pids: BTreeSet<u32>,
    pub comms: Vec<Glob>,
    pub cgroups: Vec<Glob>,
}

/// The data that the collectors want.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Needs {
    pub timeline: bool,
    pub call_tables: BTreeSet<CallTable>,
    /// Results and durations of the calls in those tables.
    pub latency: bool,
    pub profiles: BTreeSet<ProfileKind>,
    /// Samples in a second.
    pub frequency: u32,
    /// The depth at which stacks are cut.
    pub frames: u32,
    pub split_threads: bool,
    pub python_calls: bool,
    pub python_flow: bool,
    /// If there are any, the calls and the flow are of these files and functions only.
    pub python_files: Vec<Glob>,
    pub python_functions: Vec<Glob>,
    pub gil: bool,
    pub summary: bool,
    pub wakeup: Option<WakeupNeeds>,
    /// In place of the above, each rule's groups count what that rule needs.
    pub by_group: bool,
    /// A D script takes the stacks, and Python's calls.
    pub scripted: bool,
}

/// Which waits for a CPU get a chronology.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WakeupNeeds {
    /// This many of the longest waits get one.
    pub explain: u32,
    /// So do all waits that are longer than this.
    pub threshold_ns: Option<u64>,
}

impl Needs {
    /// Returns the names of the collectors that have asked for something, except the profiles.
    pub fn collectors(&self) -> impl Iterator<Item = &'static str> {
        let plain = [
            ("summary", self.summary),
            ("timeline", self.timeline),
            ("python", self.python_calls),
            ("python-flow", self.python_flow),
            ("gil", self.gil),
            ("wakeup", self.wakeup.is_some()),
        ];
        let tables = self.call_tables.iter().map(|table| table.name());
        plain.into_iter().filter_map(|(name, is_wanted)| is_wanted.then_some(name)).chain(tables)
    }
    /// Returns whether stacks are needed: for a profile, Python's calls, the GIL or a D script.
    pub fn takes_stacks(&self) -> bool {
        !self.profiles.is_empty() || self.traces_python_calls() || self.gil || self.scripted
    }

    /// Returns whether Python's calls are probed, either to count them or to list them.
    pub fn traces_python_calls(&self) -> bool {
        self.python_calls || self.python_flow
    }
}
