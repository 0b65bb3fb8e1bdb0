//! The table of what a whole group has used, and the metrics that are made of it.

use serde::{Deserialize, Serialize};

use super::tables::OomKill;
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
    /// The part of the time blocked that was for a disk.
    DiskWait {
        is_write: bool,
    },
    /// Only whole slices have these two. The second is the part of the time waiting for a CPU that
    /// ended as a task of the kernel's own gave it up.
    DiskBytes {
        is_write: bool,
    },
    BehindKernel,
}

/// The resident bytes of all of a group's processes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResidentSize;

impl Table for ResidentSize {
    const NAME: &'static str = "resident_size";
    const COLUMNS: &'static [Column] = &[Column::Sum];
    const IS_SNAPSHOT: bool = true;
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

const DISK_BYTES: Metric = Metric::counter(
    "tracer_disk_bytes_total",
    "Bytes read from disks, and bytes written for them, as the kernel counts both for each thread.",
    |tables| by_direction(tables, |is_write| Usage::DiskBytes { is_write }),
)
.by(&["direction"], Series::Fixed(&["read", "write"]))
.with_history();
const DISK_WAITS: Metric = Metric::counter(
    "tracer_disk_seconds_total",
    "Time blocked on a disk. That in a write or a sync is `write`.",
    |tables| by_direction(tables, |is_write| Usage::DiskWait { is_write }),
)
.by(&["direction"], Series::Fixed(&["read", "write"]))
.with_history();
const OOM_KILLS: Metric = Metric::counter(
    "tracer_oom_kills_total",
    "Processes that the kernel has killed for lack of memory.",
    |tables| tables.rows::<OomKill, 1>().map(|(_, [count])| Count::new([], count)).collect(),
)
.with_history();

fn by_direction(tables: &Tables, row: fn(bool) -> Usage) -> Vec<Count> {
    counts(tables, &[(row(false), "read"), (row(true), "write")])
}

pub const METRICS: &[Metric] = &[
    ON_CPU,
    RUNNABLE,
    THROTTLED,
    BLOCKED,
    SWITCHES,
    SOCKET_BYTES,
    DISK_BYTES,
    DISK_WAITS,
    OOM_KILLS,
];
