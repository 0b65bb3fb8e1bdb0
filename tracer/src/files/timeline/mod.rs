//! Timelines in CSV: tracer's own, those of the DTrace script before it, and a spreadsheet's
//! copies.

mod accounts;
mod cells;
mod layout;
mod sorter;

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, Position};

use self::layout::Layout;
pub use self::layout::{begins_with, is_whole_heading};
use self::sorter::Sorter;
use super::decode::MAX_LINE_BYTES;
use super::reading::Reading;
use super::text::Text;
use super::{Contents, Opened};

/// Opens a text that begins with the names of its columns.
pub fn open(mut text: Text) -> Result<Opened> {
    let mut bytes = BufReader::new(text.bytes);
    let mut heading = Vec::new();
    bytes.read_until(b'\n', &mut heading)?;
    let layout = Layout::of(&heading).with_context(|| format!("line {}", text.lines + 1))?;
    for row in layout.rows(&text.above[..]).byte_records() {
        if layout.has_op(&row?) {
            bail!(
                "line {}: rows stand above the column names, which must come first; move this \
                 line to the top",
                text.lines + 1
            );
        }
    }
    text.bytes = Box::new(Cursor::new(heading).chain(bytes));
    let contents =
        Contents { has_times: true, ..Contents::new("a timeline", &["timeline", "summary"], &[]) };
    Ok(Opened::new(contents, move |reading| read(text, layout, reading)))
}

fn read(text: Text, mut layout: Layout, reading: &mut Reading) -> Result<()> {
    let place = |start: &Position| {
        format!("line {}, at byte {}", text.lines + start.line(), text.offset + start.byte())
    };
    let mut rows = layout.rows(text.bytes.take(0));
    let mut row = ByteRecord::new();
    let mut sorter = Sorter::default();
    let mut follows_heading = false;
    loop {
        let start = rows.position().clone();
        rows.get_mut().set_limit(MAX_LINE_BYTES as u64);
        let has_row = rows.read_byte_record(&mut row).with_context(|| place(&start))?;
        ensure!(
            rows.get_ref().limit() > 0,
            "{}: it is longer than 16 MiB, or a quote on it is not closed",
            place(&start)
        );
        if !has_row {
            break;
        }
        let mut take = || {
            if let Some(heading) = layout.of_heading_row(&row)? {
                layout = heading;
                follows_heading = true;
                return Ok(());
            }
            if std::mem::take(&mut follows_heading) && layout.is_below_heading(&row) {
                return Ok(());
            }
            match layout.event(&row, reading.quality())? {
                Some(event) => sorter.add(event, reading),
                None => Ok(()),
            }
        };
        take().with_context(|| place(row.position().unwrap_or(&start)))?;
    }
    sorter.finish(reading)
}
