//! How dtrace prints what a script gives no format for.

use std::borrow::Cow;

use super::cells::{Cell, Width};
use super::tables::{Table, Totals};
use crate::d::Options;
use crate::d::ir::{Function, Look, Scalar, Scale};

const BAR: usize = 40;

fn put(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes());
}

/// Prints a value as the `trace` action does.
pub fn traced(out: &mut Vec<u8>, value: &Cell, look: Look, options: &Options) {
    match (value, look) {
        (Cell::Text(text), _) if options.shows_bytes => {
            let mut padded = text.clone();
            padded.resize(options.string_bytes as usize, 0);
            key(out, &Cell::Bytes(padded), options)
        }
        (Cell::Integer(value, _), _) if options.quiet => put(out, &value.to_string()),
        (Cell::Text(text), _) if options.quiet => out.extend(text),
        (Cell::Integer(value, _), Look::Integer(Scalar { bytes, is_signed })) => put(
            out,
            &format!(
                " {value:0$}",
                [3, 5, 10, 20 - usize::from(is_signed)][bytes.ilog2() as usize]
            ),
        ),
        (Cell::Text(text), _) => padded(out, text, 33),
        _ => key(out, value, options),
    }
}

fn padded(out: &mut Vec<u8>, text: &[u8], width: usize) {
    out.extend(b"  ".iter().chain(text));
    out.extend(std::iter::repeat_n(b' ', width.saturating_sub(text.len())));
}

/// Prints one value in dtrace's default format for a key of an aggregation.
pub fn key(out: &mut Vec<u8>, cell: &Cell, options: &Options) {
    let is_narrow = matches!(cell, Cell::Integer(_, Width(1 | 2)));
    match &*if is_narrow { cell.unsigned() } else { Cow::Borrowed(cell) } {
        Cell::Integer(value, Width(bytes @ (1 | 2))) => {
            put(out, &format!(" {value:0$}", 1 + 2 * usize::from(*bytes)))
        }
        Cell::Integer(value, Width(bytes)) => {
            put(out, &format!(" {value:0$}", 2 * usize::from(*bytes)))
        }
        Cell::Float(bits) => put(out, &format!(" {:16}", f64::from_bits(*bits))),
        Cell::Text(text) => padded(out, text, 50),
        Cell::Symbol(name) => put(out, &format!("  {name:<50}")),
        Cell::Stack(frames) => stack(out, frames, options.stack_indent),
        Cell::Bytes(bytes) => {
            let heading = "0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef";
            put(out, &format!("\n{:13}{heading}\n", ""));
            for (row, bytes) in bytes.chunks(16).enumerate() {
                let hex: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
                let shown = |byte: &u8| if (b' '..=b'~').contains(byte) { *byte } else { b'.' };
                let text: String = bytes.iter().map(shown).map(char::from).collect();
                put(out, &format!("{:10x}:{hex:48}  {text}\n", 16 * row));
            }
        }
    }
}

/// Prints a stack on lines of its own, one indented frame to a line.
pub fn stack(out: &mut Vec<u8>, frames: &[String], indent: usize) {
    out.push(b'\n');
    frames.iter().for_each(|frame| out.extend(format!("{:indent$}{frame}\n", "").bytes()));
}

/// Prints a row's histogram. Returns false, and prints nothing, if the table has no buckets.
pub fn distribution(out: &mut Vec<u8>, table: &Table, Totals(totals): &Totals) -> bool {
    let Function::Buckets(scale, bounds) = &table.aggregation.function else { return false };
    let counts: Vec<_> =
        bounds.iter().map(|bound| totals.get(bound).copied().unwrap_or(0)).collect();
    let is_used = |count: &i128| *count != 0;
    let last = bounds.len() - 1;
    let middle = last / 2;
    let shown = match counts.iter().position(is_used).zip(counts.iter().rposition(is_used)) {
        Some((first, end)) => first.saturating_sub(1)..=(end + 1).min(last),
        None if *scale == Scale::Linear => 0..=2.min(last),
        None if *scale == Scale::Logarithmic => middle..=middle + 2,
        None => middle - 1..=middle + 1,
    };
    let total: i128 = counts.iter().map(|count| count.abs()).sum();
    let [has_positive, has_negative] =
        [1, -1].map(|sign| counts.iter().any(|count| count.signum() == sign));
    let title = "------------- Distribution -------------";
    put(out, &format!("\n{:>16} {title:>41} {:<9}\n", "value", "count"));
    for index in shown.clone() {
        let label = match (scale, index) {
            (Scale::Linear, 0) => format!("< {}", bounds[1]),
            (Scale::Logarithmic, 0) => format!("<= {}", bounds[0]),
            (Scale::Linear | Scale::Logarithmic, _) if index == last => {
                format!(">= {}", bounds[last])
            }
            (Scale::Logarithmic, _) if index == middle && bounds[index + 1] > 1 => {
                let prefix = if *shown.start() < middle { "abs() " } else { "" };
                format!("{prefix}< {}", bounds[index + 1])
            }
            _ => bounds[index].to_string(),
        };
        let bar = |room: usize| {
            let length = (2 * counts[index].abs() * room as i128 + total) / (2 * total).max(1);
            "@".repeat(length as usize)
        };
        let half = BAR / 2;
        let empty = "";
        let bar = match (has_negative, has_positive) {
            (false, _) => format!("|{:BAR$}", bar(BAR)),
            (true, false) => format!("{:>BAR$}|", bar(BAR)),
            _ if counts[index] < 0 => format!("{:>half$}|{empty:half$}", bar(half)),
            _ => format!("{empty:half$}|{:half$}", bar(half)),
        };
        put(out, &format!("{label:>16} {bar} {:<9}\n", counts[index] / i128::from(table.normal)));
    }
    true
}

/// Prints one row of aggregations: the key as `shown`, and then its value in each table.
pub fn row(
    out: &mut Vec<u8>,
    shown: &[Cell],
    (tables, cells): (&[&Table], &[Cell]),
    options: &Options,
) {
    shown.iter().for_each(|cell| key(out, cell, options));
    for table in tables {
        let totals = table.rows.get(cells).cloned().unwrap_or_default();
        if !distribution(out, table, &totals) {
            put(out, &format!(" {:16}", table.value(&totals) / i128::from(table.normal)));
        }
    }
    out.push(b'\n');
}
