//! `gil`: who waited for the interpreter's lock, and which function held it.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::collector::Collector;
use crate::model::function::Function;
use crate::model::table::{self, Declaration, Table};
use crate::model::units::brief;
use crate::output::grid::Grid;
use crate::output::report::{Column, Report, Shape};

/// The time that one thread waited for another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GilWait {
    pub waiter_tid: u32,
    /// 0 if the holder has exited, or is not traced.
    pub holder_tid: u32,
    /// Tells the two threads from others that had their ids.
    #[serde(default)]
    pub instances: u64,
    /// The one that the holder was in.
    pub function: Option<Function>,
}

impl Table for GilWait {
    const NAME: &'static str = "gil";
    const COLUMNS: &'static [table::Column] = &[table::Column::Sum];
}

pub const COLLECTOR: Collector = Collector {
    title: Some("Interpreter lock"),
    tables: &[Declaration::of::<GilWait>()],
    report: Some(|_, sum, options, _| {
        let rows = sum.tables.rows::<GilWait, 1>().map(|(wait, [ns])| (wait.clone(), ns));
        let mut all: Vec<_> = rows.filter(|(_, ns)| *ns > 0).collect();
        all.sort();
        all.sort_by_key(|(_, ns)| Reverse(*ns));
        let total_ns = all.iter().map(|(_, ns)| ns).sum();
        let left_out = all.len().saturating_sub(options.top.unwrap_or(usize::MAX));
        all.truncate(all.len() - left_out);
        Box::new(Waits { shown: all, left_out, total_ns })
    }),
    ..Collector::new(
        "gil",
        Shape::Table,
        "Who waited for Python's interpreter lock, and which function held it",
    )
};

struct Waits {
    /// The longest first.
    shown: Vec<(GilWait, u64)>,
    left_out: usize,
    total_ns: u64,
}

impl Report for Waits {
    fn write_text(&self, out: &mut dyn Write, _: &str, _: u64) -> io::Result<()> {
        writeln!(out, "gil: threads waited {} for the interpreter lock", brief(self.total_ns))?;
        if self.total_ns > 0 {
            writeln!(out, "\n   waited       %   waiter   holder  held in")?;
        }
        for (GilWait { waiter_tid, holder_tid, function, .. }, ns) in &self.shown {
            let holder = if *holder_tid == 0 { "?".into() } else { holder_tid.to_string() };
            let function = function.as_ref().map_or("?".into(), ToString::to_string);
            let share = 100.0 * *ns as f64 / self.total_ns as f64;
            let time = brief(*ns);
            writeln!(out, "{time:>9}  {share:5.1}%  {waiter_tid:7}  {holder:>7}  {function}")?;
        }
        Ok(())
    }

    fn grid(&self) -> Option<Grid> {
        let keys = [
            "waiter_tid",
            "holder_tid",
            "holder_function",
            "wait_ns",
            "holder_file",
            "holder_line",
            "holder_qualname",
        ];
        let rows = self.shown.iter().map(|(wait, ns)| {
            let held = wait.function.as_ref();
            [
                json!(wait.waiter_tid),
                json!(wait.holder_tid),
                json!(held.map(|function| &function.name)),
                json!(ns),
                json!(held.map(|function| &function.file)),
                json!(held.map(|function| function.line)),
                json!(held.and_then(|function| function.qualname.as_ref())),
            ]
        });
        Some(Grid { left_out: self.left_out, ..Grid::new(keys, rows, self.total_ns) })
    }

    fn functions(&self) -> Vec<Function> {
        self.shown.iter().filter_map(|(wait, _)| wait.function.clone()).collect()
    }

    fn columns(&self, label_of: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let label = |wait: &GilWait| wait.function.as_ref().map_or("?".into(), label_of);
        vec![Column::new("wait_ns", self.shown.iter().map(|(wait, ns)| (label(wait), *ns)))]
    }
}
