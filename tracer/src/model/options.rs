//! The options that shape reports. A recording keeps them, so that it gives the same reports.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub latency: bool,
    pub top: Option<usize>,
    /// `None` for samples that another tool took.
    pub frequency: Option<u32>,
    pub frames: u32,
    pub threads: bool,
    pub lines: bool,
    pub wide: bool,
    pub wakeup: WakeupNeeds,
    /// The patterns of `--route`, whose names a report leaves as they are.
    pub routes: Vec<String>,
    /// What `run` runs, as a shell would take it.
    pub command: Option<String>,
    /// Another tool made the trace, who knows where and when.
    pub is_imported: bool,
    /// The collectors that nobody has asked for, and that the session can do without. Each is
    /// skipped where it cannot run, and shown only if it has found something.
    pub optional: Vec<String>,
    /// A daemon has made the slices, each of which has its part of the waits that were going on.
    pub is_history: bool,
    /// What an incident is about.
    pub focus: Option<Focus>,
    /// The collectors whose reports are written.
    #[serde(skip)]
    pub reported: Vec<&'static str>,
    #[serde(skip)]
    pub replay: Option<Replay>,
}

/// What the diagnosis is to explain, whatever else has taken more time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Focus {
    /// The one that began at this Unix time.
    Request { started_ns: u64 },
    /// A thread that has been off CPU for so long.
    Stall { tid: u32, ns: u64 },
}

/// Which waits for a CPU get a chronology, and which requests get a path.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WakeupNeeds {
    /// This many of the longest waits get one.
    pub explain: u32,
    /// So do all waits that are longer than this.
    pub threshold_ns: Option<u64>,
}

/// Files that can be reported on again. To trace the program anew would not bring their moment
/// back.
#[derive(Clone, Debug)]
pub struct Replay {
    /// What reports on them, as a shell would take it.
    pub command: String,
    pub collectors: Vec<String>,
    /// `--from` or `--to` picks a part of them.
    pub is_excerpt: bool,
}

impl Options {
    /// A prime rate, so that sampling does not beat in time with the target's own timers.
    pub const FREQUENCY: u32 = 997;

    pub const DEFAULT: Self = Self {
        latency: false,
        top: None,
        frequency: Some(Self::FREQUENCY),
        frames: 100,
        threads: false,
        lines: false,
        wide: false,
        wakeup: WakeupNeeds { explain: 1, threshold_ns: None },
        routes: Vec::new(),
        command: None,
        is_imported: false,
        optional: Vec::new(),
        is_history: false,
        focus: None,
        reported: Vec::new(),
        replay: None,
    };

    /// Returns whether the collector with this name is one of the optional ones.
    pub fn is_optional(&self, collector: &str) -> bool {
        self.optional.iter().any(|name| name == collector)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::DEFAULT
    }
}
