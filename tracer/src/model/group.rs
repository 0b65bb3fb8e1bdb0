//! Groups of tasks, and what is counted of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::calls::CallTable;
use super::wakeup::Chronology;

/// The group, and the value of a label, that has the sum of those beyond a limit.
pub const OTHER: &str = "other";
/// What makes an incident. There is one trigger so far.
pub const WAKEUP_TRIGGER: &str = "wakeup";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// The name of a rule.
    Rule(String),
    /// The name of a cgroup's folder.
    Unit(String),
    /// There was no room to tell it from others.
    Unknown,
}

/// What a group has counted since the snapshot before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupCounts {
    pub origin: Origin,
    /// How many threads the group has now.
    pub threads: u64,
    pub counts: Vec<Count>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    pub metric: Metric,
    pub labels: Labels,
    /// Events, bytes or nanoseconds.
    pub amount: u64,
}

/// The values of a metric's labels; those that it does not have are empty.
pub type Labels = [Box<str>; 2];

impl Count {
    /// Makes a count with up to two label values. Those that are not given are empty.
    pub fn new<const N: usize>(metric: Metric, labels: [&str; N], amount: u64) -> Self {
        let labels = [0, 1].map(|index| labels.get(index).copied().unwrap_or_default().into());
        Self { metric, labels, amount }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Metric {
    Cpu,
    Runnable,
    Throttled,
    Blocked,
    Switches,
    SocketBytes,
    Calls(CallTable),
    /// Waits for a CPU in one bucket, and the time of those in all.
    Waits(u8),
    WaitTime,
    SlowWaits,
    Incidents,
    PythonCalls,
    PythonCpu,
}

/// All that the daemon has counted. No counter goes down while its group is here.
#[derive(Default)]
pub struct Totals {
    pub groups: BTreeMap<String, GroupTotals>,
    pub lost: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct GroupTotals {
    pub threads: u64,
    pub series: BTreeMap<Metric, BTreeMap<Labels, u64>>,
}

impl GroupTotals {
    /// Returns the metric's sum over all labels, or `None` if it is not collected.
    pub fn sum(&self, metric: Metric) -> Option<u64> {
        self.series.get(&metric).map(|series| series.values().sum())
    }
}

/// A wait that has passed its group's threshold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlowWait {
    pub origin: Origin,
    pub chronology: Chronology,
    /// The group of each of the chronology's owners, which only the daemon can name.
    pub owner_origins: Vec<Option<Origin>>,
}
