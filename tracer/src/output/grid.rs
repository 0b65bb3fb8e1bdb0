//! Tables as rows of named values: their JSON objects, and the columns of their CSV.

use serde_json::{Value, json};

use crate::model::calls::{CallTable, Returns};
use crate::model::report::{Body, PERCENTILES, Report, Table};

pub struct Grid {
    pub keys: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Of the main column, over all rows.
    pub total: u64,
}

impl Grid {
    /// Returns the grid of a table of calls, Python functions or GIL waits, and `None` for a report
    /// that is no table.
    pub fn of(body: &Body) -> Option<Self> {
        match body {
            Body::Table(table) => Some(of_calls(table)),
            Body::Functions(rows) => Some(Self::new(
                ["file", "name", "line", "count", "exclusive_ns", "inclusive_ns", "qualname"],
                rows.shown().iter().map(|row| {
                    let function = &row.function;
                    [
                        json!(function.file),
                        json!(function.name),
                        json!(function.line),
                        json!(row.calls),
                        json!(row.exclusive_ns),
                        json!(row.inclusive_ns),
                        json!(function.qualname),
                    ]
                }),
                rows.all.iter().map(|row| row.calls).sum(),
            )),
            Body::Gil(rows) => Some(Self::new(
                [
                    "waiter_tid",
                    "holder_tid",
                    "holder_function",
                    "wait_ns",
                    "holder_file",
                    "holder_line",
                    "holder_qualname",
                ],
                rows.shown().iter().map(|row| {
                    let held = row.holder_function.as_ref();
                    let name = held.map(|function| &function.name);
                    let file = held.map(|function| &function.file);
                    let line = held.map(|function| function.line);
                    [
                        json!(row.waiter_tid),
                        json!(row.holder_tid),
                        json!(name),
                        json!(row.wait_ns),
                        json!(file),
                        json!(line),
                        json!(held.and_then(|function| function.qualname.as_ref())),
                    ]
                }),
                rows.all.iter().map(|row| row.wait_ns).sum(),
            )),
            _ => None,
        }
    }

    /// Returns the changes in all of these reports as one grid, or `None` if one of them is not a
    /// report of changes.
    pub fn of_changes(reports: &[Report]) -> Option<Self> {
        let mut rows = Vec::new();
        for report in reports {
            let Body::Changes(changes) = &report.body else { return None };
            for measure in &changes.measures {
                rows.extend(measure.rows.iter().take(changes.top.unwrap_or(usize::MAX)).map(
                    |row| {
                        [
                            json!(report.name),
                            json!(measure.name),
                            json!(row.name),
                            json!(row.before),
                            json!(row.after),
                            json!(row.amount()),
                        ]
                    },
                ));
            }
        }
        Some(Self::new(
            ["report", "measure", "name", "before", "after", "change"],
            rows.into_iter(),
            0,
        ))
    }

    /// Returns a row for each slice of each chronology, or `None` unless the report is of wakeups.
    pub fn of_slices(body: &Body) -> Option<Self> {
        let Body::Wakeups(wakeups) = body else { return None };
        let keys = [
            "waiter_tid",
            "waiter_comm",
            "delay_ns",
            "until_ns",
            "cpu",
            "tid",
            "comm",
            "ran_ns",
            "events",
        ];
        let rows = wakeups.worst.iter().flat_map(|wait| {
            wait.switches().map(move |switch| {
                let events = switch.events.iter().map(|(name, count)| format!("{name}={count}"));
                [
                    json!(wait.task.id),
                    json!(wait.task.comm.text()),
                    json!(wait.delay_ns),
                    json!(switch.time_ns.to_string()),
                    json!(switch.cpu),
                    json!(switch.from.id),
                    json!(switch.from.comm.text()),
                    json!(switch.ran_ns),
                    json!(events.collect::<Vec<_>>().join(" ")),
                ]
            })
        });
        Some(Self::new(keys, rows, 0))
    }

    /// Makes a grid from rows that each have one value for each key.
    pub fn new<const N: usize>(
        keys: [&str; N],
        rows: impl Iterator<Item = [Value; N]>,
        total: u64,
    ) -> Self {
        Self { keys: keys.map(String::from).into(), rows: rows.map(Vec::from).collect(), total }
    }

    /// Returns an object with the `total` and the `rows`, each of which is an object by key.
    pub fn into_json(self) -> Value {
        let object = |row| self.keys.iter().cloned().zip(row).collect::<Value>();
        json!({"rows": self.rows.into_iter().map(object).collect::<Value>(), "total": self.total})
    }
}

fn of_calls(table: &Table) -> Grid {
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
    Grid { keys, rows: rows.collect(), total: table.total }
}
