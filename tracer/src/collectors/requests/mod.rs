//! `requests`: the requests that the targets serve and the calls that they make, by name, and the
//! paths of the slowest.

#[cfg(target_os = "linux")]
mod ebpf;
pub mod path;
pub mod protocol;
#[cfg(target_os = "linux")]
pub mod protocols;
pub mod report;
pub mod shapes;
pub mod tables;
pub mod thinning;

use tracer_ebpf::cost::work;

pub use self::shapes::route::Route;
use self::tables::Durations;
use crate::collector::Collector;
use crate::model::quality::Quality;
use crate::model::table::Tables;
use crate::output::report::Shape;

pub const COLLECTOR: Collector = Collector {
    title: Some("Requests"),
    tables: tables::ALL,
    report: Some(|_, sum, options, quality| Box::new(report::Requests::new(sum, options, quality))),
    progress: Some(("requests", count)),
    is_optional: true,
    is_for_history: true,
    // Most of the scheduler's hooks' time goes to its log, and to the stacks in that.
    work: &[work::SOCKETS, work::REQUEST_SAMPLES, work::SCHEDULER],
    thin: thinning::thin,
    losses: &[
        "request_ring_full",
        "requests_uncounted",
        "replies_doubtful",
        "path_table_full",
        "requests_shed",
        "requests_unseen_io",
        "connection_table_full",
    ],
    takes_stacks: true,
    #[cfg(target_os = "linux")]
    ebpf: ebpf::set_up,
    ..Collector::new(
        "requests",
        Shape::Requests,
        "Requests served and calls made, by name, and the path of the slowest",
    )
};

fn count(_: &Collector, tables: &Tables) -> u64 {
    tables.rows::<Durations, 1>().map(|(_, [count])| count).sum()
}

/// Returns whether some reads and writes are missing, and so requests and the replies to others.
pub fn lacks_transfers(quality: &Quality) -> bool {
    ["requests_shed", "request_ring_full"].iter().any(|loss| quality.lost.contains_key(*loss))
}
