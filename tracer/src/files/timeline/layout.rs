//! Which column of a timeline is which, and what its rows mean.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use csv::{ByteRecord, ReaderBuilder};

use super::cells::{self, Numbers};
use crate::files::text;
use crate::model::event::{Event, Op};
use crate::model::name::{Comm, from_printable};
use crate::model::quality::Quality;

const COLUMNS: [&str; 7] = ["wall_nsec", "op", "nbytes", "cpu_nsec", "pid", "execname", "tid"];
/// Indexes of [`COLUMNS`].
const WALL: usize = 0;
const OP: usize = 1;
const BYTES: usize = 2;
const CPU: usize = 3;
const NAME: usize = 5;
/// All but the last must be there.
const REQUIRED: usize = 6;
const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_HEADING_BYTES: usize = 64 << 10;

/// Returns whether a line names enough of a timeline's columns to be meant as its heading.
pub fn begins_with(line: &[u8]) -> bool {
    Layout::guess(line).is_some_and(|(layout, _)| layout.known_columns() >= 2)
}

/// Returns whether a line is a timeline's heading even if it looks like a comment, as NumPy writes
/// it.
pub fn is_whole_heading(line: &[u8]) -> bool {
    Layout::of(line).is_ok()
}

/// Whether a cell is this column's name, in any case and with anything between its words.
fn names(cell: &[u8], column: &str) -> bool {
    let letters = cell.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(u8::to_ascii_lowercase).eq(column.bytes().filter(|byte| *byte != b'_'))
}

fn op_named(cell: &[u8], amount: u64) -> Option<Op> {
    Op::named(cell, amount).or_else(|| Op::named(&cell.to_ascii_uppercase(), amount))
}

fn is_number(cell: &[u8]) -> bool {
    text::number(cells::content(cell), 10).is_some()
}

#[derive(Default)]
pub struct Layout {
    /// Of each of [`COLUMNS`].
    places: [Option<usize>; 7],
    width: usize,
    delimiter: u8,
}

impl Layout {
    /// Reads the line that names the columns.
    pub fn of(heading: &[u8]) -> Result<Self> {
        let (layout, cells) = Self::guess(heading).context("it names no columns")?;
        layout.checked(&cells)
    }

    /// Reads a row if it names the columns. Files that were joined each have such a row.
    pub fn of_heading_row(&self, row: &ByteRecord) -> Result<Option<Self>> {
        if self.has_op(row) {
            return Ok(None);
        }
        match Self::of_cells(row, self.delimiter).filter(|layout| layout.known_columns() >= 2) {
            Some(layout) if text::is_remark(&row[0]) => Ok(layout.checked(row).ok()),
            layout => layout.map(|layout| layout.checked(row)).transpose(),
        }
    }

    fn of_cells(cells: &ByteRecord, delimiter: u8) -> Option<Self> {
        let places = COLUMNS.map(|column| cells.iter().position(|cell| names(cell, column)));
        places[WALL].or(places[CPU])?;
        Some(Self { places, width: cells.len(), delimiter })
    }

    /// Fails unless the `cells` of the heading name each column once.
    fn checked(self, cells: &ByteRecord) -> Result<Self> {
        if let Some(missing) = self.places[..REQUIRED].iter().position(Option::is_none) {
            let required = COLUMNS[..REQUIRED].join(",");
            bail!("it has no column {}; a timeline has {required}", COLUMNS[missing]);
        }
        for column in COLUMNS {
            let count = cells.iter().filter(|cell| names(cell, column)).count();
            ensure!(count <= 1, "{count} columns are named {column}; keep one of them");
        }
        Ok(self)
    }

    /// Splits a line at the delimiter that gives the most known columns.
    fn guess(line: &[u8]) -> Option<(Self, ByteRecord)> {
        if line.len() > MAX_HEADING_BYTES || !line.to_ascii_lowercase().contains_str("nsec") {
            return None;
        }
        let split = |delimiter| {
            let layout = Self { delimiter, ..Self::default() };
            let cells = layout.rows(line).into_byte_records().next()?.ok()?;
            Some((Self::of_cells(&cells, delimiter)?, cells))
        };
        DELIMITERS.into_iter().filter_map(split).max_by_key(|(layout, _)| layout.known_columns())
    }

    fn known_columns(&self) -> usize {
        self.places.iter().flatten().count()
    }

    /// Gives a reader of all the rows in `bytes`.
    pub fn rows<R: Read>(&self, bytes: R) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.delimiter).flexible(true).has_headers(false).from_reader(bytes)
    }

    fn cell<'a>(&self, row: &'a ByteRecord, column: usize) -> &'a [u8] {
        cells::content(self.places[column].and_then(|place| row.get(place)).unwrap_or_default())
    }

    /// Returns whether a row says what happened, which makes it data whatever else it holds.
    pub fn has_op(&self, row: &ByteRecord) -> bool {
        op_named(self.cell(row, OP), 0).is_some()
    }

    /// Returns whether a row could be the units of the columns, or a rule below their names.
    pub fn is_below_heading(&self, row: &ByteRecord) -> bool {
        !self.has_op(row) && !row.as_slice().iter().any(|byte| matches!(byte, b'0'..=b'9' | b'#'))
    }

    /// Whether a row without an op is blank or a remark.
    fn is_aside(&self, row: &ByteRecord) -> bool {
        let filled = row.iter().filter(|cell| !cells::content(cell).is_empty()).count();
        // A spreadsheet's errors, such as #REF!, also begin as a comment does.
        let is_remark = || text::is_remark(&row[0]) && (filled == 1 || row[0].contains(&b' '));
        filled == 0 || is_remark()
    }

    /// Whether a quote that is not closed has taken in the end of its line, or the rows after it.
    fn has_open_quote(&self, row: &ByteRecord) -> bool {
        row.as_slice().contains(&b'\n')
            && row.iter().any(|cell| {
                let delimiters =
                    |line: &[u8]| line.iter().filter(|byte| **byte == self.delimiter).count();
                let mut later_lines = cell.split_str("\n").skip(1);
                cell.ends_with(b"\n") || later_lines.any(|line| delimiters(line) >= REQUIRED - 2)
            })
    }

    /// Checks a row that has more cells than the heading. A comma in a name makes one, but so does
    /// a comma in a number, and that moves the numbers after it into the wrong columns.
    fn check_surplus(&self, row: &ByteRecord, op: Op, quality: &mut Quality) -> Result<()> {
        let split_at = |column: usize| {
            let place = self.places[column].filter(|_| self.delimiter == b',')?;
            cells::joined_number(cells::content(row.get(place)?), row.get(place + 1)?)
        };
        let surplus = || row.iter().skip(self.width);
        let has_surplus = surplus().any(|cell| !cells::content(cell).is_empty());
        let is_name_last = self.places[NAME] == Some(self.width - 1);
        let has_moved_number = has_surplus
            && (is_number(self.cell(row, NAME)) || (!is_name_last && surplus().any(is_number)));
        let split = if has_moved_number {
            (0..COLUMNS.len()).filter(|column| *column != NAME).find_map(split_at)
        } else {
            // A transfer's last cells are empty, so only the cell after its size shows a split.
            split_at(BYTES).filter(|number| op.bytes().is_some() && !number.ends_with(",0"))
        };
        if let Some(number) = split {
            bail!(
                "it has more cells than the heading, and `{number}` could be one number; \
                 save the numbers without separators, and quote a name that has a comma"
            );
        }
        if has_surplus && !is_name_last {
            quality.note("cells beyond the last column of the heading were left out");
        } else if has_moved_number || surplus().any(is_number) {
            quality.note(
                "some rows have more cells than the heading; numbers in the extra cells \
                were read as parts of names that contain commas",
            );
        }
        Ok(())
    }

    /// Gives the event in a row, or `None` if the row is no data.
    pub fn event(&self, row: &ByteRecord, quality: &mut Quality) -> Result<Option<Event>> {
        ensure!(
            !self.has_open_quote(row),
            "a quote is not closed on this line; remove it, or double it within quotes"
        );
        let [wall, op, bytes, cpu, pid, _, tid] =
            std::array::from_fn(|column| self.cell(row, column));
        let Some(kind) = op_named(op, 0) else {
            ensure!(
                self.is_aside(row),
                "its op is {}, and not START, SCHED, EXIT, READ or WRITE; \
                 the file is cut short, or the row is not one of a timeline",
                text::excerpt(op)
            );
            return Ok(None);
        };
        if row.len() > self.width {
            self.check_surplus(row, kind, quality)?;
        }
        let numbers = Numbers::written_like(wall);
        let wall_ns = numbers.whole(wall, "wall_nsec")?;
        let op = match kind {
            Op::Start => Op::Start,
            Op::Read { .. } => Op::Read { bytes: numbers.whole(bytes, "nbytes")? },
            Op::Write { .. } => Op::Write { bytes: numbers.whole(bytes, "nbytes")? },
            Op::Sched { .. } => Op::Sched { cpu_ns: numbers.whole(cpu, "cpu_nsec")? },
            Op::Exit { .. } => Op::Exit { cpu_ns: numbers.whole(cpu, "cpu_nsec")? },
        };
        let id = |cell: &[u8], column| {
            u32::try_from(numbers.whole(cell, column)?)
                .with_context(|| format!("its {column} is too large"))
        };
        let is_nameless = op.bytes().is_some() && pid.is_empty();
        let pid = if is_nameless { 0 } else { id(pid, "pid")? };
        let tid = if tid.is_empty() { pid } else { id(tid, "tid")? };
        let comm = if is_nameless { Comm::new(b"?") } else { self.comm(row, quality)? };
        Ok(Some(Event { wall_ns, pid, tid, comm, op }))
    }

    fn comm(&self, row: &ByteRecord, quality: &mut Quality) -> Result<Comm> {
        let place = self.places[NAME].filter(|place| *place < row.len());
        let place = place.context("it has no execname; the file is cut short")?;
        // DTrace's script did not quote a name that has a comma.
        let is_split =
            place + 1 == self.width && row.iter().skip(self.width).any(|cell| !cell.is_empty());
        let cell: Cow<[u8]> = match is_split {
            true => row.iter().skip(place).collect::<Vec<_>>().join(&self.delimiter).into(),
            false => row[place].into(),
        };
        let name = from_printable(cells::unguarded(cells::content(&cell)));
        if name.len() > Comm::MAX_BYTES {
            quality.note(format!("names were cut to {} bytes", Comm::MAX_BYTES));
        }
        Ok(Comm::new(&name))
    }
}
