//! The rows of aggregations that a script gives no format for, and their bars.

use std::ops::RangeInclusive;

use super::cells::Cell;
use super::display::{self, put};
use super::tables::{Table, Totals};
use crate::d::Options;
use crate::d::ir::{DisplayKind, Function, Scale};
use crate::d::options::Dialect;

const BAR: usize = 40;
/// With `aggzoom`, the longest bar takes so many hundredths of its room.
const ZOOMED_PERCENT: i128 = 95;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
/// The width of a string or a 64-bit integer, as a key of a chart.
const KEY_WIDTH: usize = 16;

/// What the bars of some counts have in common.
pub struct Bars {
    /// A count times this, over `whole`, is its share of the room.
    percent: i128,
    whole: i128,
    has_positive: bool,
    has_negative: bool,
    draws_blocks: bool,
}

impl Bars {
    fn new(counts: &[i128], options: &Options) -> Self {
        let sizes = counts.iter().map(|count| count.abs());
        let (percent, whole) = match options.zooms_bars {
            true => (ZOOMED_PERCENT, sizes.max().unwrap_or(0)),
            false => (100, sizes.sum()),
        };
        let [has_positive, has_negative] =
            [1, -1].map(|sign| counts.iter().any(|count| count.signum() == sign));
        let draws_blocks = options.draws_blocks == Some(true);
        Self { percent, whole: 100 * whole.max(1), has_positive, has_negative, draws_blocks }
    }

    /// Returns a count's part of `room`, to the nearest whole number.
    fn length(&self, count: i128, room: usize) -> usize {
        ((2 * count.abs() * self.percent * room as i128 + self.whole) / (2 * self.whole)) as usize
    }

    fn line(&self, count: i128, normal: i64) -> String {
        let bar = |room| "@".repeat(self.length(count, room));
        let half = BAR / 2;
        let empty = "";
        let bar = match (self.has_negative, self.has_positive) {
            (false, _) if self.draws_blocks => {
                let eighths = (count * self.percent * 8 * BAR as i128 / self.whole) as usize;
                format!("|{:BAR$}", "█".repeat(eighths / 8) + EIGHTHS[eighths % 8])
            }
            (false, _) => format!("|{:BAR$}", bar(BAR)),
            (true, false) => format!("{:>BAR$}|", bar(BAR)),
            _ if count < 0 => format!("{:>half$}|{empty:half$}", bar(half)),
            _ => format!("{empty:half$}|{:half$}", bar(half)),
        };
        format!("{bar} {:<9}\n", count / i128::from(normal))
    }
}

fn heading(out: &mut Vec<u8>, label: &str, width: usize) {
    let title = "------------- Distribution -------------";
    put(out, &format!("\n{label:>width$} {title:>41} {:<9}\n", "count"));
}

fn counts(bounds: &[i64], Totals(totals): &Totals) -> Vec<i128> {
    bounds.iter().map(|bound| totals.get(bound).copied().unwrap_or(0)).collect()
}

/// Returns the places from the first count that is not 0 to the last, and one more on each side.
fn used(counts: &[i128]) -> Option<RangeInclusive<usize>> {
    let is_used = |count: &i128| *count != 0;
    let (first, last) = counts.iter().position(is_used).zip(counts.iter().rposition(is_used))?;
    Some(first.saturating_sub(1)..=(last + 1).min(counts.len() - 1))
}

/// Prints a row's histogram. Returns false, and prints nothing, if the table has no buckets.
pub fn distribution(out: &mut Vec<u8>, table: &Table, totals: &Totals, options: &Options) -> bool {
    let Function::Buckets(scale, bounds) = &table.aggregation.function else { return false };
    let mut counts = counts(bounds, totals);
    let last = bounds.len() - 1;
    let middle = last / 2;
    // On illumos one bucket takes all that is below the first magnitude.
    let is_one_sided = *scale == Scale::Logarithmic && options.dialect == Dialect::Illumos;
    if is_one_sided {
        counts[middle] = counts[..=middle].iter_mut().map(std::mem::take).sum();
    }
    let shown = match used(&counts) {
        Some(used) if is_one_sided => middle.max(*used.start())..=*used.end(),
        Some(used) => used,
        None if is_one_sided => middle..=middle + 1,
        None if *scale == Scale::Linear => 0..=2.min(last),
        None if *scale == Scale::Logarithmic => middle..=middle + 2,
        None => middle - 1..=middle + 1,
    };
    let bars = Bars::new(&counts, options);
    heading(out, "value", KEY_WIDTH);
    for index in shown.clone() {
        let label = match (scale, index) {
            (Scale::Linear, 0) => format!("< {}", bounds[1]),
            (Scale::Logarithmic, 0) => format!("<= {}", bounds[0]),
            (Scale::Linear | Scale::Logarithmic, _) if index == last => {
                format!(">= {}", bounds[last])
            }
            (Scale::Logarithmic, _)
                if index == middle && (is_one_sided || bounds[index + 1] > 1) =>
            {
                let prefix = if *shown.start() < middle { "abs() " } else { "" };
                format!("{prefix}< {}", bounds[index + 1])
            }
            _ => bounds[index].to_string(),
        };
        put(out, &format!("{label:>KEY_WIDTH$} {}", bars.line(counts[index], table.normal)));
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
    shown.iter().for_each(|cell| display::key(out, cell, options));
    for table in tables {
        let totals = table.rows.get(cells).cloned().unwrap_or_default();
        if !distribution(out, table, &totals, options) {
            put(out, &format!(" {:16}", table.value(&totals) / i128::from(table.normal)));
        }
    }
    out.push(b'\n');
}

/// An aggregation with a line for each key, under one heading.
pub struct Chart<'a> {
    table: &'a Table<'a>,
    options: &'a Options,
    kind: Kind<'a>,
}

enum Kind<'a> {
    /// For `agghist`.
    Totals(Bars),
    /// For `aggpack`: the buckets that each line has, and the labels at its two ends.
    Packed(&'a [i64], [String; 2]),
}

impl<'a> Chart<'a> {
    /// Returns the chart that the options ask for, unless they ask for none that fits the tables.
    pub fn of(tables: &[&'a Table<'a>], options: &'a Options) -> Option<Self> {
        let &[table] = tables else { return None };
        let fits_a_line = table
            .aggregation
            .keys
            .iter()
            .all(|key| matches!(key.look, DisplayKind::Integer(_) | DisplayKind::Text));
        let rows = table.rows.values();
        let kind = match &table.aggregation.function {
            _ if !fits_a_line || table.rows.is_empty() => return None,
            Function::Count | Function::Sum if options.draws_totals => Kind::Totals(Bars::new(
                &Vec::from_iter(rows.map(|totals| table.value(totals))),
                options,
            )),
            Function::Buckets(Scale::Linear, bounds) if options.packs_distributions => {
                let ends = [
                    format!("{:>7}", format!("< {}", bounds[1])),
                    format!(">= {:<5}", bounds[bounds.len() - 1]),
                ];
                Kind::Packed(bounds, ends)
            }
            Function::Buckets(Scale::Powers, bounds) if options.packs_distributions => {
                let zero = bounds.len() / 2;
                let ranges = rows.map(|totals| {
                    used(&counts(bounds, totals)).unwrap_or(zero..=zero + 1).into_inner()
                });
                let (first, last) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
                let first = if first + 1 == zero { zero } else { first };
                Kind::Packed(
                    &bounds[first..=last],
                    [format!("{:>4}", bounds[first]), format!("{:<4}", bounds[last])],
                )
            }
            _ => return None,
        };
        Some(Self { table, options, kind })
    }

    /// Prints the line above the rows.
    pub fn heading(&self, out: &mut Vec<u8>) {
        let width_of = |look| match look {
            DisplayKind::Integer(scalar) => [3, 5, 8, KEY_WIDTH][scalar.bytes.ilog2() as usize],
            _ => KEY_WIDTH,
        };
        let width: usize =
            self.table.aggregation.keys.iter().map(|key| 1 + width_of(key.look)).sum();
        match &self.kind {
            Kind::Totals(_) if width == 0 => heading(out, "value", KEY_WIDTH),
            Kind::Totals(_) => heading(out, "key", width),
            Kind::Packed(bounds, [first, last]) => {
                let label = if width == 0 { "" } else { "key" };
                let before = first.len();
                let after = last.len();
                let rule = "-".repeat(bounds.len());
                put(
                    out,
                    &format!(
                        "\n{label:>width$} {:>before$} .{rule}. {:<after$} | count\n",
                        "min", "max"
                    ),
                );
            }
        }
    }

    /// Prints the line of a key, which is written as `shown`.
    pub fn row(&self, out: &mut Vec<u8>, shown: &[Cell], key: &[Cell]) {
        for cell in shown {
            match cell {
                Cell::Text(text) => {
                    out.extend(std::iter::repeat_n(b' ', 1 + KEY_WIDTH.saturating_sub(text.len())));
                    out.extend(text);
                }
                _ => display::key(out, cell, self.options),
            }
        }
        let totals = &self.table.rows[key];
        let line = match &self.kind {
            Kind::Totals(bars) => bars.line(self.table.value(totals), self.table.normal),
            Kind::Packed(bounds, [first, last]) => {
                let counts = counts(bounds, totals);
                format!(
                    "{first} :{}: {last} | {}\n",
                    self.packed(&counts),
                    counts.iter().sum::<i128>()
                )
            }
        };
        put(out, &format!(" {line}"));
    }

    /// Returns a character for each count, which is the taller the greater that is.
    fn packed(&self, counts: &[i128]) -> String {
        let bars = Bars::new(counts, self.options);
        let character = |&count: &i128| {
            let heights = match count {
                0 => " ",
                ..0 => "vvvvVV",
                _ if self.options.draws_blocks == Some(false) => "__xxxxXX",
                _ => "▁▂▃▄▅▆▇█",
            };
            heights.chars().nth(bars.length(count, heights.chars().count() - 1))
        };
        counts.iter().filter_map(character).collect()
    }
}
