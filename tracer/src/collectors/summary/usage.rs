//! The table of what a whole group has used, and the metrics that are made of it.

use serde::{Deserialize, Serialize};

use crate::model::metric::{Count, Metric, Series};
use crate::model::table::{Column, Table, Tables};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Usage {
    /// These are nanoseconds. A blocked thread's are by system call or kind of wait.
    OnCpu,
    Runnable,
    Throttled,
    Blocked(String),
    VoluntarySwitches,
    InvoluntarySwitches,
    BytesRead,
    BytesWritten,
}

impl Table for Usage {
    const NAME: &'static str = "usage";
    const COLUMNS: &'static [Column] = &[Column::Sum];
}

/// Returns the counts of these rows, each under its label.
fn counts(tables: &Tables, labels: &[(Usage, &str)]) -> Vec<Count> {
    let count = |(usage, [amount]): (&Usage, [u64; 1])| {
        let (_, label) = labels.iter().find(|(known, _)| known == usage)?;
        Some(Count::new([label], amount))
    };
    tables.rows().filter_map(count).collect()
}

pub const ON_CPU: Metric = Metric::counter(
    "tracer_cpu_seconds_total",
    "Time on a CPU, by the threads' own clocks.",
    |tables| counts(tables, &[(Usage::OnCpu, "")]),
);
pub const RUNNABLE: Metric =
    Metric::counter("tracer_runnable_seconds_total", "Time spent waiting for a CPU.", |tables| {
        counts(tables, &[(Usage::Runnable, "")])
    });
pub const THROTTLED: Metric = Metric::counter(
    "tracer_throttled_seconds_total",
    "The part of the runnable time that a CPU quota caused.",
    |tables| counts(tables, &[(Usage::Throttled, "")]),
);
const BLOCKED: Metric = Metric::counter(
    "tracer_blocked_seconds_total",
    "Time blocked, by system call or kind of wait.",
    |tables| {
        let count = |(usage, [ns]): (&Usage, [u64; 1])| match usage {
            Usage::Blocked(on) => Some(Count::new([on], ns)),
            _ => None,
        };
        tables.rows().filter_map(count).collect()
    },
)
.by(&["on"], Series::LabelValues);
const SWITCHES: Metric = Metric::counter(
    "tracer_context_switches_total",
    "Times that a thread blocked or was preempted.",
    |tables| {
        let kinds =
            [(Usage::VoluntarySwitches, "voluntary"), (Usage::InvoluntarySwitches, "involuntary")];
        counts(tables, &kinds)
    },
)
.by(&["kind"], Series::Fixed(&["voluntary", "involuntary"]));
const SOCKET_BYTES: Metric = Metric::counter(
    "tracer_socket_bytes_total",
    "Bytes moved on IPv4 and IPv6 sockets.",
    |tables| counts(tables, &[(Usage::BytesRead, "read"), (Usage::BytesWritten, "write")]),
)
.by(&["direction"], Series::Fixed(&["read", "write"]));

pub const METRICS: &[Metric] = &[ON_CPU, RUNNABLE, THROTTLED, BLOCKED, SWITCHES, SOCKET_BYTES];
