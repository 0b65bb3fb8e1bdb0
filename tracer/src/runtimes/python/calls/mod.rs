//! `python` and `python-flow`: every call of every function.

mod text;

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::collector::Collector;
use crate::model::function::Function;
use crate::model::metric::{Count, Metric, Series};
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::table::{self, Declaration, Table, Tables};
use crate::output::grid::Grid;
use crate::output::report::{Column, Report, Shape};
use tracer_ebpf::cost::work;

const MAX_LABEL_CHARACTERS: usize = 200;
const JIT_NOTE: &str = "Python's JIT hid calls, so no counts are given; run the target with \
                        PYTHON_JIT=0, or sample it with -c cpu";

/// A function's calls, exclusive time and inclusive time.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Called(pub Function);

impl Table for Called {
    const NAME: &'static str = "python";
    const COLUMNS: &'static [table::Column] = &[table::Column::Sum; 3];
}

const METRICS: &[Metric] = &[
    Metric::counter("tracer_python_calls_total", "Calls of Python functions.", |tables| {
        counts(tables, |row| row.calls)
    })
    .by(&["file", "function"], Series::Functions),
    Metric::counter(
        "tracer_python_cpu_seconds_total",
        "Exclusive on-CPU time of the Python calls that have ended.",
        |tables| counts(tables, |row| row.exclusive_ns),
    )
    .by(&["file", "function"], Series::Functions),
];

pub const COUNTS: Collector = Collector {
    title: Some("Python functions"),
    tables: &[Declaration::of::<Called>()],
    report: Some(report),
    progress: Some(("calls", |_, tables| tables.rows().map(|(Called(_), [calls])| calls).sum())),
    metrics: METRICS,
    work: &[work::FUNCTION_CALLS],
    probes_functions: true,
    ..Collector::new("python", Shape::Table, "Exact calls and on-CPU time of each Python function")
};

pub const FLOW: Collector = Collector {
    title: Some("Python flow"),
    probes_functions: true,
    ..Collector::new(
        "python-flow",
        Shape::Flow("Python"),
        "Every Python call and return, as it happens",
    )
};

struct FunctionStats {
    function: Function,
    calls: u64,
    exclusive_ns: u64,
    inclusive_ns: u64,
}

/// The most called first.
struct Functions {
    all: Vec<FunctionStats>,
    /// How many of them to show.
    top: usize,
}

fn rows(tables: &Tables) -> Vec<FunctionStats> {
    let row = |(Called(function), [calls, exclusive_ns, inclusive_ns]): (&Called, [u64; 3])| {
        FunctionStats { function: function.clone(), calls, exclusive_ns, inclusive_ns }
    };
    let mut rows: Vec<_> = tables.rows().map(row).collect();
    rows.sort_by(|a, b| a.function.cmp(&b.function));
    rows
}

fn report(_: &Collector, sum: &Sum, options: &Options, quality: &mut Quality) -> Box<dyn Report> {
    let mut all = rows(&sum.tables);
    if quality.lost.contains_key("python_jit") {
        quality.note(JIT_NOTE);
        all.clear();
    }
    all.sort_by_key(|row| Reverse(row.calls));
    Box::new(Functions { all, top: options.top.unwrap_or(usize::MAX) })
}

/// The busiest functions come first, as the series may run out.
fn counts(tables: &Tables, value: fn(&FunctionStats) -> u64) -> Vec<Count> {
    let mut rows = rows(tables);
    rows.sort_by_key(|row| Reverse(row.exclusive_ns));
    let count = |row: &FunctionStats| {
        Count::new([label(&row.function.file), label(&row.function.name)], value(row))
    };
    rows.iter().map(count).collect()
}

/// Shortens a text for a label. It keeps the end, which says most in a long path.
fn label(text: &str) -> &str {
    let start =
        text.char_indices().nth_back(MAX_LABEL_CHARACTERS - 1).map_or(0, |(index, _)| index);
    if text.is_empty() { "?" } else { &text[start..] }
}

impl Report for Functions {
    fn write_text(&self, out: &mut dyn Write, _: &str, _: u64) -> io::Result<()> {
        text::write_tables(out, self)
    }

    fn begins_with_gap(&self) -> bool {
        true
    }

    fn grid(&self) -> Option<Grid> {
        let keys = ["file", "name", "line", "count", "exclusive_ns", "inclusive_ns", "qualname"];
        let rows = self.all.iter().take(self.top).map(|row| {
            let Function { file, name, line, qualname } = &row.function;
            let [calls, own, all] = [row.calls, row.exclusive_ns, row.inclusive_ns].map(Into::into);
            [json!(file), json!(name), json!(line), calls, own, all, json!(qualname)]
        });
        let grid = Grid::new(keys, rows, self.all.iter().map(|row| row.calls).sum());
        Some(Grid { left_out: self.all.len().saturating_sub(self.top), ..grid })
    }

    fn functions(&self) -> Vec<Function> {
        self.all.iter().map(|row| row.function.clone()).collect()
    }

    fn columns(&self, label_of: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let column = |name, value: fn(&FunctionStats) -> u64| {
            Column::new(name, self.all.iter().map(|row| (label_of(&row.function), value(row))))
        };
        vec![column("count", |row| row.calls), column("exclusive_ns", |row| row.exclusive_ns)]
    }
}
