//! The tables of waits for a CPU, and the metrics that are made of them.

use serde::{Deserialize, Serialize};
use tracer_ebpf::schedule::WAIT_BOUNDS_US;

use crate::model::histogram::{self, Histogram};
use crate::model::metric::{Count, Metric, Series};
use crate::model::table::Column::{self, Max, Sum};
use crate::model::table::{Table, Tables};

/// The count and the time of the waits in one of the fine buckets of a [`Histogram`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Waits {
    pub bucket: u16,
}

impl Table for Waits {
    const NAME: &'static str = "waits";
    const COLUMNS: &'static [Column] = &[Sum; 2];

    fn check(&self) -> Result<(), String> {
        histogram::check_bucket(self.bucket)
    }
}

/// Adds a histogram to that table.
pub fn add_waits(tables: &mut Tables, waits: &Histogram) {
    waits.buckets().for_each(|(bucket, count, ns)| tables.add(Waits { bucket }, [count, ns]));
}

/// The longest wait, from a source that may have no chronology of it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LongestWait;

impl Table for LongestWait {
    const NAME: &'static str = "longest_wait";
    const COLUMNS: &'static [Column] = &[Max];
}

/// Their count and time. Prometheus's bounds are no bounds of the fine buckets.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoundedWaits {
    /// Those that have passed so many of [`WAIT_BOUNDS_US`].
    Past(u8),
    OverThreshold,
}

impl Table for BoundedWaits {
    const NAME: &'static str = "bounded_waits";
    const COLUMNS: &'static [Column] = &[Sum; 2];
}

const LATENCY: Metric = Metric::counter(
    "tracer_wakeup_latency_seconds",
    "Waits for a CPU, after a wakeup or a preemption.",
    |tables| {
        let counts = |(waits, [count, ns]): (&BoundedWaits, [u64; 2])| {
            let BoundedWaits::Past(bounds) = *waits else { return None };
            let bucket = usize::from(bounds).min(WAIT_BOUNDS_US.len());
            Some([Count::in_slot(bucket, count), Count::in_slot(WAIT_BOUNDS_US.len() + 1, ns)])
        };
        tables.rows().filter_map(counts).flatten().collect()
    },
)
.by(&[], Series::Histogram(&WAIT_BOUNDS_US));

const SLOW_WAITS: Metric = Metric {
    exists: |needs| needs.options.wakeup.threshold_ns.is_some(),
    ..Metric::counter(
        "tracer_slow_wakeups_total",
        "Waits for a CPU over the group's threshold, saved or not.",
        |tables| {
            let slow = tables
                .rows::<BoundedWaits, 1>()
                .filter(|(waits, _)| **waits == BoundedWaits::OverThreshold);
            slow.map(|(_, [count])| Count::new([], count)).collect()
        },
    )
};

pub const METRICS: &[Metric] = &[LATENCY, SLOW_WAITS];
