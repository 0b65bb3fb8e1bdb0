//! Metrics, as collectors declare them over their tables, and the daemon's totals of those.

use std::collections::BTreeMap;

use super::plan::Needs;
use super::table::Tables;

/// The group, and the value of a label, that has the sum of those beyond a limit.
pub const OTHER: &str = "other";

pub struct Metric {
    /// If it has `_seconds`, its amounts are nanoseconds.
    pub name: &'static str,
    pub help: &'static str,
    /// Those beside `group`.
    pub labels: &'static [&'static str],
    pub series: Series,
    /// Returns whether a group with these needs has it, given that it has its collector.
    pub exists: fn(&Needs) -> bool,
    /// Returns what it has gained in one slice. If the series run out, the first get theirs.
    pub read: fn(&Tables) -> Vec<Count>,
}

/// Which series a group has of a metric.
pub enum Series {
    /// One for each of these values of its label, from the start: Prometheus sees no increase in a
    /// series that first appears with its first event.
    Fixed(&'static [&'static str]),
    /// Histograms with these upper bounds, in microseconds. The slots of each are the buckets, one
    /// more for the rest, and the sum. One that has no labels is there from the start.
    Histogram(&'static [u64]),
    /// As they come. Whoever makes their labels keeps the number of those low.
    Bounded,
    /// One value, which each slice that has any replaces.
    Gauge,
    /// As they come, up to the limit on the values of a label, or to that on functions.
    LabelValues,
    Functions,
}

impl Metric {
    /// Declares a counter with no label of its own.
    pub const fn counter(
        name: &'static str,
        help: &'static str,
        read: fn(&Tables) -> Vec<Count>,
    ) -> Self {
        Self { name, help, labels: &[], series: Series::Fixed(&[""]), exists: |_| true, read }
    }

    /// Leaves it out for a group that has no history and none of what came with that.
    pub const fn with_history(self) -> Self {
        Self { exists: |needs| needs.for_history, ..self }
    }

    /// Gives the counter labels.
    pub const fn by(self, labels: &'static [&'static str], series: Series) -> Self {
        Self { labels, series, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey {
    /// Those that the metric does not have are empty.
    pub labels: [Box<str>; 3],
    /// See [`Series::Histogram`].
    pub slot: usize,
}

pub struct Count {
    pub key: SeriesKey,
    /// Events, bytes or nanoseconds.
    pub amount: u64,
}

impl Count {
    /// Makes a count with up to three label values.
    pub fn new<const N: usize>(labels: [&str; N], amount: u64) -> Self {
        let labels = [0, 1, 2].map(|index| labels.get(index).copied().unwrap_or_default().into());
        Self { key: SeriesKey { labels, slot: 0 }, amount }
    }

    /// Makes a count for one slot of a histogram.
    pub fn in_slot(slot: usize, amount: u64) -> Self {
        Self::new([], amount).for_slot(slot)
    }

    /// Moves the count to one slot of its histogram.
    pub fn for_slot(mut self, slot: usize) -> Self {
        self.key.slot = slot;
        self
    }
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
    /// By the name of the metric.
    pub series: BTreeMap<&'static str, BTreeMap<SeriesKey, u64>>,
}
