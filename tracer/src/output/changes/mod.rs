//! How a report differs between two inputs.

mod page;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};

use super::grid::Grid;
use super::report::Report;
use crate::model::profile::{Label, ProfileKind};

pub struct Changes {
    pub measures: Vec<Measure>,
    pub stacks: Option<StackChanges>,
    /// How many rows to show of each measure.
    pub top: Option<usize>,
}

/// One column of a report.
pub struct Measure {
    /// It ends in `_ns` if it is a time.
    pub name: &'static str,
    /// The greatest change first, ties by name.
    pub rows: Vec<Change>,
    /// `None` if the rows do not add up.
    pub total: Option<Change>,
}

pub struct Change {
    pub name: String,
    pub before: u64,
    pub after: u64,
}

impl Change {
    /// Returns the later value minus the earlier one.
    pub fn amount(&self) -> i64 {
        self.after.wrapping_sub(self.before).cast_signed()
    }
}

pub struct StackChanges {
    pub kind: ProfileKind,
    pub unit: &'static str,
    pub labels: Vec<Label>,
    /// The texts of those that are of the program's own code.
    pub own_labels: BTreeSet<String>,
    /// See [`crate::model::profile::Profile::qualnames`].
    pub qualnames: BTreeMap<String, Arc<str>>,
    /// Numbers of labels, the root first, with the values before and after.
    pub rows: Vec<(Vec<u32>, [u64; 2])>,
    /// The stacks among those that are waits for work.
    pub idle_rows: BTreeSet<Vec<u32>>,
}

impl StackChanges {
    /// Returns the sums over all stacks, before and after.
    pub fn totals(&self) -> [u64; 2] {
        [0, 1].map(|side| self.rows.iter().map(|(_, values)| values[side]).sum())
    }
}

impl Report for Changes {
    fn write_text(&self, out: &mut dyn Write, name: &str, _: u64) -> io::Result<()> {
        text::write(out, name, self)
    }

    fn write_json(&self, out: &mut dyn Write, name: &str) -> io::Result<()> {
        write!(out, "{}", to_json(self, name))
    }

    fn page_data(&self, rows: usize) -> Value {
        page::data(self, rows)
    }
}

/// Returns the changes in these reports, each with its collector's name, as one grid.
pub fn grid<'a>(reports: impl Iterator<Item = (&'a str, &'a Changes)>) -> Grid {
    let mut rows = Vec::new();
    for (report, changes) in reports {
        for measure in &changes.measures {
            for row in measure.rows.iter().take(changes.top.unwrap_or(usize::MAX)) {
                let names = [report, measure.name, &row.name].map(Value::from);
                let values = [json!(row.before), json!(row.after), json!(row.amount())];
                rows.push([names, values].concat());
            }
        }
    }
    let keys = ["report", "measure", "name", "before", "after", "change"].map(String::from);
    Grid { keys: keys.into(), rows, total: 0, left_out: 0 }
}

fn to_json(changes: &Changes, name: &str) -> Value {
    let totals = changes.measures.iter().filter_map(|measure| {
        let total = measure.total.as_ref()?;
        Some((
            measure.name,
            json!({"before": total.before, "after": total.after, "change": total.amount()}),
        ))
    });
    let rows = grid([(name, changes)].into_iter()).into_json()["rows"].take();
    let mut report = json!({"rows": rows, "totals": totals.collect::<Value>()});
    if let Some(stacks) = &changes.stacks {
        let row = |(labels, [before, after]): &(Vec<u32>, [u64; 2])| {
            let frames: Vec<_> =
                labels.iter().map(|&label| &stacks.labels[label as usize].text).collect();
            json!({"frames": frames, "before": before, "after": after})
        };
        report["unit"] = stacks.unit.into();
        report["qualnames"] = json!(stacks.qualnames);
        report["stacks"] = stacks.rows.iter().map(row).collect();
    }
    report
}
