//! Tables with the change in each row.

use std::io::{self, Write};

use super::{Change, Changes};
use crate::model::units::brief;

/// A profile has a row for each function, and most of them hardly change.
const FUNCTIONS: usize = 25;

/// Writes a table for each measure, with the values before and after, and their difference.
pub fn write(out: &mut dyn Write, name: &str, changes: &Changes) -> io::Result<()> {
    let top = changes.top.unwrap_or(if changes.stacks.is_some() { FUNCTIONS } else { usize::MAX });
    for (index, measure) in changes.measures.iter().enumerate() {
        let time = measure.name.strip_suffix("_ns");
        let show = |value: u64| if time.is_some() { brief(value) } else { value.to_string() };
        let line = |row: &Change| {
            let sign = ["-", "", "+"][(row.amount().signum() + 1) as usize];
            let share = match (row.before, row.after) {
                (0, 1..) => "new".into(),
                (1.., 0) => "gone".into(),
                (before, _) => format!(
                    "{sign}{:.1}%",
                    100.0 * row.amount().unsigned_abs() as f64 / before.max(1) as f64
                ),
            };
            let amount = format!("{sign}{}", show(row.amount().unsigned_abs()));
            format!(
                "{:>10} {:>10} {amount:>11} {share:>9}  {}",
                show(row.before),
                show(row.after),
                row.name
            )
        };
        let gap = if index > 0 { "\n" } else { "" };
        let title = time.unwrap_or(measure.name).replace('_', " ");
        writeln!(
            out,
            "{gap}{:>10} {:>10} {:>11} {:>9}  {name}: {title}",
            "BEFORE", "AFTER", "CHANGE", "%"
        )?;
        measure
            .rows
            .iter()
            .take(top)
            .chain(&measure.total)
            .try_for_each(|row| writeln!(out, "{}", line(row)))?;
    }
    Ok(())
}
