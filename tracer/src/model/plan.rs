//! What a backend is asked to do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::function::FunctionFilter;
use super::glob::Glob;
use super::options::Options;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub backend: Backend,
    /// The name of DTrace's, if that is not to be this system's.
    pub dialect: Option<String>,
    pub targets: Targets,
    /// Those of the targets, if there are no rules.
    pub needs: Needs,
    /// All that its rules or its profiles may come to need. The programs are loaded for these.
    pub reserve: Vec<Needs>,
    /// The session ends after this long.
    pub duration: Option<Duration>,
    /// After each `duration` it is cut instead, and goes on.
    pub repeat: bool,
    /// How often to take a slice before the last one.
    pub slice_interval: Option<Duration>,
    /// Those slices are recorded, and so hold all that the last one does.
    pub is_recorded: bool,
    /// Threads that can be traced at once, beyond those that the machine has at the start.
    pub spare_threads: Option<u32>,
    /// The probes measure their own time.
    pub measures_cost: bool,
}

impl Plan {
    /// Returns by what factor tracer is to look at the targets less often than it could. A daemon has
    /// more time to learn what they do, and must cost less.
    pub fn poll_slowdown(&self) -> u32 {
        if self.reserve.iter().any(|needs| needs.for_history) { 20 } else { 1 }
    }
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
    /// A runtime's probes go into the interpreter's file, not into each process.
    pub probe_files: bool,
    pub tids: BTreeSet<u32>,
    pub follow_children: bool,
    /// The local processes that the targets wait for are traced too, and those that they wait for.
    pub follow_waits: bool,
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
    /// By the name of a cgroup's folder, the groups that get less than their rule asks for.
    pub reduced: BTreeMap<String, Needs>,
    /// How often to send a whole slice that nobody has asked for, with [`Input::WholeSlice`].
    ///
    /// [`Input::WholeSlice`]: super::input::Input::WholeSlice
    pub slice_interval: Option<Duration>,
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

/// What is collected for one group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Needs {
    /// Their names.
    pub collectors: BTreeSet<String>,
    pub options: Options,
    /// The functions whose calls are reported.
    pub filter: FunctionFilter,
    /// The patterns that name the paths of HTTP requests.
    pub routes: Vec<String>,
    /// What is sent through sockets is never read.
    pub no_payload: bool,
    /// Command lines are shown whole, and not only their programs and file names.
    pub command_lines: bool,
    /// The collectors fill the tables that their metrics are made of, and not those of their
    /// reports, which cost more.
    pub for_metrics: bool,
    /// They fill those of their reports as far as that is cheap enough to stay on for good, in slices
    /// that stand alone.
    pub for_history: bool,
    /// The paths of threads, and the tasks that are parked, are gathered for the diagnosis.
    pub for_diagnosis: bool,
    /// The timeline has [annotations](super::annotation), which only a page shows.
    pub for_page: bool,
    /// A D script takes the stacks, and the calls that a runtime probes.
    pub scripted: bool,
    /// A request that takes longer is an incident.
    pub request_threshold_ns: Option<u64>,
}

impl Needs {
    /// Returns the needs of these collectors' reports, with no filter.
    pub fn of<'a>(collectors: impl IntoIterator<Item = &'a str>, options: Options) -> Self {
        let collectors = collectors.into_iter().map(String::from).collect();
        Self { collectors, options, ..Self::default() }
    }

    /// Returns whether the collector with this name is wanted.
    pub fn has(&self, collector: &str) -> bool {
        self.collectors.contains(collector)
    }
}
