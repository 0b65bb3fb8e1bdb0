//! The options that shape reports. A recording keeps them, so that it gives the same reports.

use serde::{Deserialize, Serialize};

use super::glob::Glob;
use super::plan::WakeupNeeds;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub latency: bool,
    pub top: Option<usize>,
    /// `None` for samples that another tool took.
    pub frequency: Option<u32>,
    pub frames: u32,
    pub threads: bool,
    pub wide: bool,
    #[serde(skip)]
    pub python_files: Vec<Glob>,
    #[serde(skip)]
    pub python_functions: Vec<Glob>,
    pub wakeup: WakeupNeeds,
    /// What `run` runs, as a shell would take it.
    pub command: Option<String>,
    /// Another tool made the trace, who knows where and when.
    pub is_imported: bool,
    /// The collectors whose reports are written.
    #[serde(skip)]
    pub reported: Vec<&'static str>,
    #[serde(skip)]
    pub replay: Option<Replay>,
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
        wide: false,
        python_files: Vec::new(),
        python_functions: Vec::new(),
        wakeup: WakeupNeeds { explain: 1, threshold_ns: None },
        command: None,
        is_imported: false,
        reported: Vec::new(),
        replay: None,
    };
}

impl Default for Options {
    fn default() -> Self {
        Self::DEFAULT
    }
}
