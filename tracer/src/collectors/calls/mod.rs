//! `syscall`, `futex`, `fcntl`, `socketcall` and their like: calls by name or operation.

pub mod dtrace;
#[cfg(target_os = "linux")]
mod ebpf;
mod report;
pub mod tables;
mod text;

use std::io::{self, Write};

use self::report::Table;
use self::tables::Returned;
use crate::collector::Collector;
use crate::model::calls::{Call, CallTable};
use crate::model::function::Function;
use crate::model::metric::{Count, Metric, Series};
use crate::model::table::{Declaration, Tables};
use crate::output::grid::Grid;
use crate::output::report::{Column, Report, Shape};
use tracer_ebpf::cost::work;

pub const SYSCALLS: Metric =
    Metric::counter("tracer_syscalls_total", "System calls entered.", |tables| {
        counts(tables, CallTable::Syscall)
    })
    .by(&["syscall"], Series::LabelValues);
const FUTEX_OPERATIONS: Metric =
    Metric::counter("tracer_futex_ops_total", "Futex calls, by operation.", |tables| {
        counts(tables, CallTable::Futex)
    })
    .by(&["op"], Series::LabelValues);
const FCNTL_COMMANDS: Metric =
    Metric::counter("tracer_fcntl_ops_total", "Fcntl calls, by command.", |tables| {
        counts(tables, CallTable::Fcntl)
    })
    .by(&["op"], Series::LabelValues);
const SOCKET_CALLS: Metric =
    Metric::counter("tracer_socket_ops_total", "Socket calls.", |tables| {
        counts(tables, CallTable::Socketcall)
    })
    .by(&["op"], Series::LabelValues);

pub const COLLECTORS: &[Collector] = &[
    Collector {
        title: Some("System calls"),
        ..traced(CallTable::Syscall, &[SYSCALLS], "System calls by name")
    },
    traced(CallTable::Futex, &[FUTEX_OPERATIONS], "Futex calls by operation"),
    traced(CallTable::Fcntl, &[FCNTL_COMMANDS], "Fcntl calls by command"),
    traced(
        CallTable::Socketcall,
        &[SOCKET_CALLS],
        "Socket calls by name, direct or through socketcall",
    ),
    imported(CallTable::Flush, "From rr: the event after each flush of the buffer of system calls"),
    imported(
        CallTable::InstructionsPerBranch,
        "From old rr: events by their instructions for each conditional branch",
    ),
    imported(CallTable::Buffered, "From `rr dump -b`: the system calls that rr buffered"),
    imported(CallTable::Events, "From rr or CTF: all events by name"),
];

const TABLES: &[Declaration] = &[Declaration::of::<Call>(), Declaration::of::<Returned>()];

const fn imported(table: CallTable, about: &'static str) -> Collector {
    Collector {
        tables: TABLES,
        report: Some(|collector, sum, options, _| {
            Box::new(Table::new(kind_of(collector), &sum.tables, options))
        }),
        is_imported: true,
        ..Collector::new(table.name(), Shape::Table, about)
    }
}

const fn traced(table: CallTable, metrics: &'static [Metric], about: &'static str) -> Collector {
    Collector {
        progress: Some(("calls", progress)),
        metrics,
        work: &[work::SYSTEM_CALLS],
        is_imported: false,
        #[cfg(target_os = "linux")]
        ebpf: ebpf::set_up,
        dtrace: dtrace::part(table),
        ..imported(table, about)
    }
}

fn kind_of(collector: &Collector) -> CallTable {
    let found = CallTable::ALL.into_iter().find(|table| table.name() == collector.name);
    found.expect("it is named after its table")
}

fn counts(tables: &Tables, kind: CallTable) -> Vec<Count> {
    let own = tables.rows::<Call, 1>().filter(|(call, _)| call.table == kind);
    own.map(|(call, [entered])| Count::new([&call.name], entered)).collect()
}

fn progress(collector: &Collector, tables: &Tables) -> u64 {
    let total = |kind| counts(tables, kind).iter().map(|count| count.amount).sum();
    match kind_of(collector) {
        CallTable::Syscall => total(CallTable::Syscall),
        // An operation is also a system call, so the two do not add up.
        _ if total(CallTable::Syscall) > 0 => 0,
        kind => total(kind),
    }
}

impl Report for Table {
    fn write_text(&self, out: &mut dyn Write, _: &str, _: u64) -> io::Result<()> {
        text::write(out, self)
    }

    fn grid(&self) -> Option<Grid> {
        Some(report::grid(self))
    }

    fn columns(&self, _: &dyn Fn(&Function) -> String) -> Vec<Column> {
        self.to_columns()
    }
}
