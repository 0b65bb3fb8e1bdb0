//! The report: a row for each kind of request, the paths of the slowest, and how slow ones differ.

mod comparisons;
mod json;
pub mod names;
mod page;
pub mod places;
pub mod rows;
pub mod sentences;
mod slowest;
mod spans;
mod stacks;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Write};

use self::comparisons::Comparison;
use self::names::Names;
use self::places::Places;
use self::rows::{Figures, Row};
use self::slowest::SlowRequest;
use super::tables::Role;
use crate::model::function::Function;
use crate::model::options::Options;
use crate::model::profile::Profile;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::output::grid::Grid;
use crate::output::report::{Column, Report, SpanTree};

pub struct Requests {
    /// All of them, the one with the most time first.
    rows: Vec<Row>,
    /// The longest first.
    slowest: Vec<SlowRequest>,
    /// For the page, which has a path of each name, and all sampled paths as a flame graph.
    examples: Vec<SlowRequest>,
    stacks: Profile,
    /// One for each name that was served, the one with the most time first.
    comparisons: Vec<Comparison>,
    top: Option<usize>,
}

impl Requests {
    /// Makes the report, and notes in `quality` which of its figures are not the whole story.
    pub fn new(sum: &Sum, options: &Options, quality: &mut Quality) -> Self {
        let names = Names::new(&sum.tables, &options.routes);
        let mut places = Places::new(&sum.names, &names);
        let rows = rows::all(&sum.tables, &names);
        rows::add_notes(&rows, quality);
        let slowest = slowest::choose(&sum.tables, options.wakeup, &names, &mut places, quality);
        let comparisons = comparisons::all(&sum.tables, &rows, &names, &mut places);
        let examples = slowest::examples(&sum.tables, &slowest, &names, &mut places);
        let stacks = stacks::of_requests(sum, &names, &mut places);
        Self { rows, slowest, examples, stacks, comparisons, top: options.top }
    }

    /// Returns the rows, the one with the most time first.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Writes the paths of so many of the slowest requests and examples.
    pub fn write_paths(&self, out: &mut dyn Write, count: usize) -> io::Result<()> {
        let mut all = Vec::from_iter(self.slowest.iter().chain(&self.examples));
        all.sort_by_key(|request| std::cmp::Reverse(request.duration_ns));
        all.into_iter().take(count).try_for_each(|request| text::write_path(out, request))
    }

    /// Returns how many finished requests there were in this role.
    fn count(&self, role: Role) -> u64 {
        let rows = self.rows.iter().filter(|row| row.kind.role == role);
        rows.map(|row| row.figures.count()).sum()
    }
}

impl Report for Requests {
    fn write_text(&self, out: &mut dyn Write, _: &str, _: u64) -> io::Result<()> {
        text::write(out, self)
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.slowest.is_empty()
    }

    fn grid(&self) -> Option<Grid> {
        Some(json::grid(self))
    }

    fn write_json(&self, out: &mut dyn Write, _: &str) -> io::Result<()> {
        write!(out, "{}", json::requests(self))
    }

    fn page_data(&self, rows: usize) -> serde_json::Value {
        page::data(self, rows)
    }

    fn span_trees(&self) -> Vec<SpanTree> {
        self.slowest.iter().map(spans::tree).collect()
    }

    fn columns(&self, _: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let label = |row: &Row| format!("{} {}", rows::role_name(row.kind.role), row.kind.name);
        let merged = rows::merge_by(&self.rows, label);
        let column = |name, adds_up, value: fn(&Figures) -> u64| {
            let rows = merged.iter().map(|group| (group.key.clone(), value(&group.figures)));
            Column { adds_up, ..Column::new(name, rows) }
        };
        vec![
            column("count", true, Figures::count),
            column("errors", true, |figures| figures.errors),
            column("p50_ns", false, |figures| figures.percentile(50)),
            column("p99_ns", false, |figures| figures.percentile(99)),
            // The time of a call is also in the request that made it.
            column("total_ns", false, Figures::total_ns),
        ]
    }
}
