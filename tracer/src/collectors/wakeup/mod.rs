//! `wakeup`: how long threads waited for a CPU, and who was in the way of the worst waits.

mod dtrace;
#[cfg(target_os = "linux")]
mod ebpf;
#[cfg(target_os = "linux")]
mod explain;
mod json;
pub mod report;
pub mod tables;
mod text;

use std::io::{self, Write};

use jiff::tz::TimeZone;
use tracer_ebpf::histogram;

use self::report::Wakeups;
use self::tables::{BoundedWaits, LongestWait, Waits};
use crate::collector::Collector;
use crate::model::chronology::Chronology;
use crate::model::function::Function;
use crate::model::options::Options;
use crate::model::profile::Profile;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::Declaration;
use crate::output::grid::Grid;
use crate::output::report::{Column, Report, Shape, Span};

const UNFINISHED_NOTE: &str = "a wait for a CPU had not ended when tracing did; \
                               its chronology is cut there, and it is not in the distribution";

const COARSE_NOTE: &str = "wakeup: the percentiles and the longest wait are approximate, as each \
    is the mean of one of the metric's 20 histogram buckets; `tracer incidents` has the \
    chronologies of long waits";

pub const COLLECTOR: Collector = Collector {
    title: Some("Waits for a CPU"),
    tables: &[
        Declaration::of::<Waits>(),
        Declaration::of::<LongestWait>(),
        Declaration::of::<BoundedWaits>(),
    ],
    report: Some(report),
    metrics: tables::METRICS,
    #[cfg(target_os = "linux")]
    ebpf: ebpf::set_up,
    dtrace: dtrace::PART,
    ..Collector::new(
        "wakeup",
        Shape::Wakeups,
        "Waits for a CPU: their distribution, and the chronology of the worst",
    )
};

fn report(_: &Collector, sum: &Sum, _: &Options, quality: &mut Quality) -> Box<dyn Report> {
    let mut wakeups = Wakeups { worst: sum.waits.clone(), ..Wakeups::default() };
    for (Waits { bucket }, [count, ns]) in sum.tables.rows() {
        wakeups.latencies.add(*bucket, count, ns);
    }
    // The history has only the buckets of the metric, each of which goes where its mean is.
    for (waits, [count, ns]) in sum.tables.rows::<BoundedWaits, 2>() {
        if matches!(waits, BoundedWaits::Past(_)) && count > 0 {
            wakeups.latencies.add(histogram::bucket(ns / count), count, ns);
            quality.note(COARSE_NOTE);
        }
    }
    wakeups.longest_ns = sum.tables.rows().next().map_or(0, |(LongestWait, [ns])| ns);
    if wakeups.worst.iter().any(|wait| wait.is_unfinished) {
        quality.note(UNFINISHED_NOTE);
    }
    Box::new(wakeups)
}

impl Report for Wakeups {
    fn write_text(&self, out: &mut dyn Write, _: &str, _: u64) -> io::Result<()> {
        text::write(out, self)
    }

    fn grid(&self) -> Option<Grid> {
        Some(json::grid(self))
    }

    fn write_json(&self, out: &mut dyn Write, _: &str) -> io::Result<()> {
        write!(out, "{}", json::wakeups(self))
    }

    fn page_data(&self, rows: usize) -> serde_json::Value {
        json::page_data(self, rows)
    }

    fn as_profile(&self) -> Option<Profile> {
        Some(self.culprits())
    }

    fn spans(&self) -> Vec<Span> {
        let zone = TimeZone::system();
        let span = |wait: &Chronology| Span {
            track: "Waits for a CPU",
            pid: wait.pid,
            tid: wait.task.id.unwrap_or(0),
            times: wait.woken_ns..wait.woken_ns + wait.delay_ns,
            name: wait.cause.name(),
            story: ("chronology", text::chronology_text(wait, &zone)),
        };
        self.worst.iter().map(span).collect()
    }

    fn columns(&self, _: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let column = |name, rows: &[(&str, u64)]| Column {
            adds_up: false,
            ..Column::new(name, rows.iter().map(|(name, value)| (name.to_string(), *value)))
        };
        let times =
            [("p50", self.percentile(50)), ("p99", self.percentile(99)), ("max", self.max_ns())];
        vec![column("count", &[("waits", self.latencies.count())]), column("latency_ns", &times)]
    }
}
