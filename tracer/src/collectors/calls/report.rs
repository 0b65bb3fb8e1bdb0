//! The report on one kind of call.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::tables::{CallStats, Returns};
use crate::model::calls::CallTable;
use crate::model::options::Options;
use crate::model::table::Tables;
use crate::output::grid::Grid;
use crate::output::report::Column;

/// The percentiles that it shows, with their names.
pub const PERCENTILES: [(&str, u64); 4] = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];

pub struct Table {
    pub kind: CallTable,
    /// Largest first, ties by name.
    pub rows: Vec<CallStats>,
    /// Of all rows, including those that `--top` left out.
    pub total: u64,
    /// Of all rows; `None` if calls were not timed.
    pub returns: Option<Returns>,
    pub mixes_abis: bool,
    /// How many rows `--top` has cut off.
    pub left_out: usize,
}

impl Table {
    /// Makes the report on the calls of one kind.
    pub fn new(kind: CallTable, tables: &Tables, options: &Options) -> Self {
        let mut rows = CallStats::all_in(tables, kind);
        rows.sort_by_key(|row| Reverse(row.entered));
        let total = rows.iter().map(|row| row.entered).sum();
        let returns = (options.latency && kind <= CallTable::Socketcall).then(|| {
            let mut all = Returns::default();
            rows.iter().for_each(|row| all.merge(&row.returns));
            all
        });
        let mut abis = rows.iter().filter_map(|row| row.call.abi);
        let mixes_abis = abis.next().is_some_and(|first| abis.any(|abi| abi != first));
        let left_out = rows.len().saturating_sub(options.top.unwrap_or(usize::MAX));
        rows.truncate(rows.len() - left_out);
        Self { kind, rows, total, returns, mixes_abis, left_out }
    }

    /// Returns what `--diff` compares: the counts, and any times.
    pub fn to_columns(&self) -> Vec<Column> {
        let column = |name, value: fn(&CallStats) -> u64| {
            Column::new(name, self.rows.iter().map(|row| (row.call.name.clone(), value(row))))
        };
        let times = column("total_ns", |row| row.returns.durations.total_ns());
        let counts = column("count", |row| row.entered);
        [counts].into_iter().chain(self.returns.is_some().then_some(times)).collect()
    }
}

/// Returns the rows that CSV and JSON have.
pub fn grid(table: &Table) -> Grid {
    let has_abi = table.kind == CallTable::Syscall;
    let timed = table.returns.is_some();
    let has_number = table.kind.has_numbers();
    let mut keys = vec!["name"];
    keys.extend(has_number.then_some("number"));
    keys.extend(has_abi.then_some("abi"));
    keys.push("count");
    let mut keys: Vec<String> = keys.into_iter().map(String::from).collect();
    if timed {
        keys.extend(["returned", "errors", "total_ns"].map(String::from));
        keys.extend(PERCENTILES.map(|(name, _)| format!("{name}_ns")));
    }
    let rows = table.rows.iter().map(|row| {
        let mut cells = vec![json!(row.call.name)];
        cells.extend(has_number.then(|| json!(row.call.number)));
        cells.extend(has_abi.then(|| json!(row.call.abi.map(|abi| abi.name()))));
        cells.push(json!(row.entered));
        if timed {
            let Returns { errors, durations } = &row.returns;
            cells.extend([durations.count(), *errors, durations.total_ns()].map(Value::from));
            cells.extend(PERCENTILES.map(|(_, percent)| json!(durations.percentile(percent))));
        }
        cells
    });
    Grid { keys, rows: rows.collect(), total: table.total, left_out: table.left_out }
}
