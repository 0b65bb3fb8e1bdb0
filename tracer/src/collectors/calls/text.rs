//! The layout of a call table.

use std::io::{self, Write};

use super::report::{PERCENTILES, Table};
use super::tables::{CallStats, Returns};
use crate::model::units::brief;

/// Writes each call's count and share, with its errors and latencies if calls were timed.
pub fn write(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    let title = table.kind.name();
    let labels: Vec<_> = table.rows.iter().map(|row| label(row, table.mixes_abis)).collect();
    let width = labels.iter().map(String::len).chain([title.len()]).max().unwrap_or(0);
    // With latencies, the label is followed by more columns.
    let widen = |label: &str, cells: Vec<String>| match table.returns {
        None => label.to_owned(),
        Some(_) => {
            cells.iter().fold(format!("{label:width$}"), |line, cell| format!("{line} {cell:>9}"))
        }
    };

    let headings = ["errors", "total"].into_iter().chain(PERCENTILES.map(|(name, _)| name));
    writeln!(out, "count\t     %  .... {}", widen(title, headings.map(String::from).collect()))?;
    writeln!(out, "-----\t-------")?;
    for (row, label) in table.rows.iter().zip(&labels) {
        let share = 100.0 * row.entered as f64 / table.total.max(1) as f64;
        writeln!(
            out,
            "{:6}\t{share:6.2}% .... {}",
            row.entered,
            widen(label, cells(&row.returns))
        )?;
    }
    writeln!(out, "-------")?;
    let totals = table.returns.as_ref().map(cells).unwrap_or_default();
    writeln!(out, "{:6}\t100.00% .... {}", table.total, widen("Total", totals))
}

fn label(row: &CallStats, mixes_abis: bool) -> String {
    if !row.call.table.has_numbers() {
        return row.call.name.clone();
    }
    let foreign = row.call.abi.filter(|abi| mixes_abis && abi.is_32_bit());
    let suffix = foreign.map(|abi| format!(" [{}]", abi.name())).unwrap_or_default();
    format!("{} ({}){suffix}", row.call.name, row.call.number)
}

fn cells(Returns { errors, durations }: &Returns) -> Vec<String> {
    let total = (durations.count() > 0).then(|| durations.total_ns());
    let times =
        [total].into_iter().chain(PERCENTILES.map(|(_, percent)| durations.percentile(percent)));
    [errors.to_string()]
        .into_iter()
        .chain(times.map(|time| time.map_or("-".into(), brief)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::calls::{Call, CallTable};

    #[test]
    fn the_layout_is_the_documented_one() {
        let kind = CallTable::Futex;
        let row = |number, entered| CallStats {
            call: Call::operation(kind, number),
            entered,
            returns: Returns::default(),
        };
        let rows = vec![row(1, 700), row(0, 300)];
        let mut out = Vec::new();
        write(
            &mut out,
            &Table { kind, rows, total: 1000, returns: None, mixes_abis: false, left_out: 0 },
        )
        .unwrap();
        let expected = [
            "count\t     %  .... futex",
            "-----\t-------",
            "   700\t 70.00% .... FUTEX_WAKE (1)",
            "   300\t 30.00% .... FUTEX_WAIT (0)",
            "-------",
            "  1000\t100.00% .... Total\n",
        ];
        assert_eq!(String::from_utf8(out).unwrap(), expected.join("\n"));
    }
}
