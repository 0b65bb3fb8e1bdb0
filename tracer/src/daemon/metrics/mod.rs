//! The metrics that the daemon makes itself, as they take more than one group's tables.

pub mod labels;
pub mod own;

use crate::collectors;
use crate::collectors::requests::tables::BOUNDS_US;
use crate::model::metric::{Metric, Series};
use crate::model::plan::Needs;

const fn of_daemon(name: &'static str, help: &'static str, exists: fn(&Needs) -> bool) -> Metric {
    Metric { exists, ..Metric::counter(name, help, |_| Vec::new()) }
}

fn has_requests(needs: &Needs) -> bool {
    needs.has("requests")
}

fn has_accounts(needs: &Needs) -> bool {
    needs.for_history && needs.has("summary")
}

const OF_REQUEST: &[&str] = &["role", "peer", "name"];

pub const INCIDENTS: Metric = of_daemon("tracer_incidents_total", "Incidents saved.", |needs| {
    needs.options.wakeup.threshold_ns.is_some() || needs.for_history
})
.by(&["trigger"], Series::Bounded);
pub const REQUESTS: Metric = of_daemon(
    "tracer_requests_total",
    "Requests served and calls made, to their end.",
    has_requests,
)
.by(OF_REQUEST, Series::Bounded);
pub const REQUEST_ERRORS: Metric = of_daemon(
    "tracer_request_errors_total",
    "Those with an HTTP status from 500, or their protocol's error.",
    has_requests,
)
.by(OF_REQUEST, Series::Bounded);
pub const REQUEST_TIME: Metric = of_daemon(
    "tracer_request_seconds_total",
    "The time of those requests and calls.",
    has_requests,
)
.by(OF_REQUEST, Series::Bounded);
pub const REQUEST_DURATIONS: Metric = of_daemon(
    "tracer_request_duration_seconds",
    "From the arrival of a request's first byte to the last byte of its reply.",
    has_requests,
)
.by(&["role", "peer"], Series::Histogram(&BOUNDS_US));
pub const HELD_UP: Metric = of_daemon(
    "tracer_held_up_seconds_total",
    "The threads' time that is not idle, by its cause and by whom they waited for.",
    has_requests,
)
.by(&["cause", "peer"], Series::Bounded);
pub const STALLED: Metric = of_daemon(
    "tracer_stalled_threads",
    "Threads that have been held up for the stall threshold, and still are.",
    has_requests,
)
.by(&[], Series::Gauge);
pub const BEHIND: Metric = of_daemon(
    "tracer_behind_seconds_total",
    "Time waiting for a CPU, by the group that had it last.",
    has_accounts,
)
.by(&["by"], Series::LabelValues);
pub const RESIDENT: Metric = of_daemon(
    "tracer_resident_bytes",
    "The anonymous and the shared memory of each process, added up.",
    has_accounts,
)
.by(&[], Series::Gauge);

const OWN: &[Metric] = &[
    INCIDENTS,
    REQUESTS,
    REQUEST_ERRORS,
    REQUEST_TIME,
    REQUEST_DURATIONS,
    HELD_UP,
    STALLED,
    BEHIND,
    RESIDENT,
];

/// Returns all metrics that a group can have.
pub fn all() -> Vec<&'static Metric> {
    collectors::all().flat_map(|collector| collector.metrics).chain(OWN).collect()
}

/// Returns the metrics of a group with these needs.
pub fn of(needs: &Needs) -> Vec<&'static Metric> {
    let all = collectors::wanted(needs).flat_map(|collector| collector.metrics).chain(OWN);
    all.filter(|metric| (metric.exists)(needs)).collect()
}
