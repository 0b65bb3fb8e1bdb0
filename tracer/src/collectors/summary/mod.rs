//! `summary`: where each thread's wall time went, and which part of that is to blame.

pub mod account;
pub mod causes;
pub mod commands;
mod dtrace;
#[cfg(target_os = "linux")]
pub mod ebpf;
mod json;
pub mod next;
mod page;
pub mod report;
mod sentences;
pub mod tables;
mod tally;
#[cfg(test)]
mod tests;
mod text;
pub mod usage;

use std::cmp::Reverse;
use std::io::{self, Write};

use self::account::ThreadAccount;
use self::report::Summary;
use self::tables::{Behind, BlockedOn, OomKill, ThreadTimes};
use crate::collector::Collector;
use crate::model::function::Function;
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::Declaration;
use crate::output::report::{Column, Report, Shape};

const NO_KERNEL_TIME: &str = "summary: the source does not tell kernel time from user time, so all time on a CPU is shown as user time";

pub const COLLECTOR: Collector = Collector {
    title: Some("Where the time went"),
    tables: &[
        Declaration::of::<ThreadTimes>(),
        Declaration::of::<BlockedOn>(),
        Declaration::of::<Behind>(),
        Declaration::of::<OomKill>(),
        Declaration::of::<usage::Usage>(),
        Declaration::of::<usage::ResidentSize>(),
        Declaration::of::<commands::CommandLine>(),
        Declaration::of::<commands::Parent>(),
    ],
    report: Some(|_, sum, options, quality| Box::new(summarise(sum, options, quality))),
    metrics: usage::METRICS,
    #[cfg(target_os = "linux")]
    ebpf: ebpf::set_up,
    dtrace: dtrace::PART,
    ..Collector::new(
        "summary",
        Shape::Summary,
        "Where each thread's time went: on a CPU, waiting for one, or blocked and on what",
    )
};

/// Returns the accounts of the threads that have lived in these slices.
pub fn accounts(sum: &Sum) -> Vec<ThreadAccount> {
    let mut threads = tables::accounts(&sum.tables, &sum.names.threads);
    threads.retain(|thread| thread.times.lifetime_ns > 0);
    threads.iter_mut().for_each(ThreadAccount::tidy);
    threads
}

/// Makes the report, whose diagnosis only adds up the threads' time.
pub fn summarise(sum: &Sum, options: &Options, quality: &mut Quality) -> Summary {
    let mut threads = accounts(sum);
    if options.replay.as_ref().is_some_and(|replay| replay.is_excerpt) {
        threads.iter_mut().for_each(ThreadAccount::forget_longest_waits);
    }
    if threads.iter().any(|thread| thread.lacks_kernel_time) {
        quality.note(NO_KERNEL_TIME);
    }
    threads.sort_by_key(|thread| {
        let busy_ns = thread.times.lifetime_ns.saturating_sub(thread.times.blocked_ns);
        (Reverse(busy_ns), thread.tid, thread.serial)
    });
    let findings = causes::rank(&threads);
    let mut diagnosis = sentences::diagnose(&findings, &threads, options);
    if options.is_imported {
        diagnosis.next = None;
        diagnosis.then = None;
    }
    let waits = findings.iter().filter_map(sentences::wait).collect();
    let launches = commands::launches(&sum.tables);
    Summary { diagnosis, waits, threads, launches, top: options.top }
}

impl Report for Summary {
    fn write_text(&self, out: &mut dyn Write, _: &str, duration_ns: u64) -> io::Result<()> {
        text::write(out, self, duration_ns)
    }

    fn write_json(&self, out: &mut dyn Write, _: &str) -> io::Result<()> {
        json::write(out, self)
    }

    fn page_data(&self, rows: usize) -> serde_json::Value {
        page::data(self, rows)
    }

    fn columns(&self, _: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let column = |name, value: fn(&ThreadAccount) -> u64| {
            let row = |thread: &ThreadAccount| (thread.process.to_string(), value(thread));
            Column::new(name, self.threads.iter().map(row))
        };
        let blocked = self.threads.iter().flat_map(|thread| {
            let waits = thread.blocked.iter();
            waits.map(|wait| (format!("{} in {}", thread.process, wait.on()), wait.ns))
        });
        vec![
            column("on_cpu_ns", |thread| thread.times.on_cpu_ns),
            column("runnable_ns", |thread| thread.times.runnable_ns),
            Column::new("blocked_ns", blocked),
        ]
    }
}
