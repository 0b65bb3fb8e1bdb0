//! DTrace's aggregations of stacks: an indented line for each frame, the leaf first, then the
//! value.
//!
//! Frames are named as FlameGraph's `stackcollapse.pl` names them.

use anyhow::{Result, ensure};
use bstr::ByteSlice;
use foldhash::HashMap;

use super::Frames;
use crate::files::Opened;
use crate::files::reading::Reading;
use crate::files::text::{self, Text};
use crate::model::name::Comm;
use crate::model::profile::Frame;

const VALUE_COLUMNS: usize = 14;
/// DTrace pads a key that is a name or a symbol to this column.
const KEY_COLUMNS: usize = 52;

fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

fn is_indented(line: &[u8]) -> bool {
    indent(line) > 0 && !line.trim_ascii().is_empty()
}

fn value(line: &[u8]) -> Option<u64> {
    text::number(line.trim_ascii(), 10).filter(|_| is_indented(line))
}

/// The heading, or the CPU, the id and the name of a probe that fired.
fn is_probe(line: &[u8]) -> bool {
    let mut words = text::words(line);
    match [(); 3].map(|()| words.next().unwrap_or_default()) {
        [b"CPU", b"ID", b"FUNCTION:NAME"] => true,
        [cpu, id, name] => {
            text::number(cpu, 10).and(text::number(id, 10)).is_some() && name.contains(&b':')
        }
    }
}

/// A row of an aggregation that has no stack, or else the keys above one.
fn ends_in_a_column_of_numbers(line: &[u8]) -> bool {
    line.rsplit_once_str("  ").is_some_and(|(key, number)| {
        !key.trim_ascii().is_empty() && text::number(number, 10).is_some()
    })
}

/// Splits a row into its keys, with one space between their words, and its value.
fn split_row(line: &[u8]) -> Option<(Vec<u8>, u64)> {
    let mut words = text::words(line);
    let value = text::number(words.next_back()?, 10)?;
    Some((words.collect::<Vec<_>>().join(&b' '), value))
}

/// Whether a line is a row of an aggregation by names or symbols, as of `@[ufunc(arg1)]`.
fn is_padded_row(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    indent(line) == 2
        && line.len() > KEY_COLUMNS
        && !line.contains(&b';')
        && ends_in_a_column_of_numbers(line)
}

/// Whether a line is a frame by its looks alone.
fn is_surely_frame(line: &[u8]) -> bool {
    let name = line.trim_ascii();
    let has_columns = text::split_once(name, "  ").is_some();
    let has_value = text::words(name).next_back().and_then(|word| text::number(word, 10)).is_some();
    let is_named_so = name.contains(&b'`') || name.starts_with(b"0x");
    is_indented(line)
        && (indent(line) == VALUE_COLUMNS || is_named_so)
        && !has_columns
        && !has_value
}

/// Whether a line below a frame has the keys that follow a stack, and then perhaps its value.
fn has_last_keys(line: &[u8], frame_indent: usize) -> bool {
    let line = line.trim_ascii_end();
    let has_only_numbers = || text::words(line).all(|word| text::number(word, 10).is_some());
    let is_histogram = || text::split_once(line, " |").is_some();
    is_indented(line)
        && (indent(line) < frame_indent || has_only_numbers())
        && ends_in_a_column_of_numbers(line)
        && !is_histogram()
}

/// Finds the first row of a text that has no stacks, but only such rows.
fn first_row(lines: &[&[u8]]) -> Option<usize> {
    let mut indented = lines.iter().filter(|line| is_indented(line) && !is_probe(line));
    let has_only_rows = indented.all(|line| is_padded_row(line))
        && !lines.iter().any(|line| line.contains(&b';') && !text::is_remark(line));
    lines.iter().position(|line| is_padded_row(line)).filter(|_| has_only_rows)
}

/// Finds the first line of DTrace's first stack, or failing that of its heading or its rows. Above
/// it may be a title, of which some lines are indented too.
pub fn first_line(lines: &[&[u8]]) -> Option<usize> {
    let is_part =
        |line: &&[u8]| line.trim_ascii().is_empty() || (is_indented(line) && !is_probe(line));
    let is_end = |index: &usize| {
        let above = lines[index - 1];
        let has_value = value(lines[*index]).is_some() && is_indented(above) && is_part(&above);
        has_value || (is_surely_frame(above) && has_last_keys(lines[*index], indent(above)))
    };
    let is_end_after_gap =
        |index: &usize| value(lines[*index]).is_some() && lines[index - 1].trim_ascii().is_empty();
    // The first stack may be deeper than these lines go.
    let is_unfinished = || {
        let filled = lines.iter().rev().filter(|line| !line.trim_ascii().is_empty());
        filled.take_while(|line| is_surely_frame(line)).count() > 1000
    };
    let end = (1..lines.len()).find(is_end).or_else(|| (1..lines.len()).find(is_end_after_gap));
    let Some(end) = end.or_else(|| is_unfinished().then_some(lines.len())) else {
        let is_heading = |line: &&[u8]| line.contains_str("FUNCTION:NAME") && is_probe(line);
        return lines.iter().position(is_heading).or_else(|| first_row(lines));
    };
    let first = lines[..end].iter().rposition(|line| !is_part(line)).map_or(0, |last| last + 1);
    lines[first..end].iter().any(|line| is_indented(line)).then_some(first)
}

/// Opens a text of DTrace's stacks, without reading any of it yet.
pub fn open(text: Text) -> Opened {
    Opened::new(super::contents("a file of DTrace's stacks"), |reading| read(text, reading))
}

/// Parses a line into its frames, the leaf first. `outer->inner` is an inlined call.
fn parse(line: &[u8]) -> Vec<Frame> {
    let offset =
        line.rsplit_once_str("+0x").filter(|(_, offset)| text::number(offset, 16).is_some());
    let mut name = offset.map_or(line, |(name, _)| name);
    if let Some((scope, _)) = text::split_once(name, "::")
        && let Some(arguments) =
            name.iter().rposition(|byte| b"(<".contains(byte)).filter(|index| *index > scope.len())
        && super::labelled(name).source.is_none()
    {
        name = &name[..arguments];
    }
    let mut frames = Vec::new();
    while let Some((outer, inner)) =
        name.rsplit_once_str("->").filter(|(_, inner)| !inner.is_empty())
    {
        frames.push(super::labelled(&[inner, b"_[i]"].concat()));
        name = outer;
    }
    frames.push(super::labelled(name));
    frames
}

#[derive(Default)]
struct Stacks {
    frames: Frames,
    stack: Vec<u32>,
    /// The first line, until the next one shows whether it is a frame or a key such as a thread's
    /// name.
    first: Option<Vec<u8>>,
    /// Whether the latest first line has blank lines around it.
    is_first_apart: bool,
    key: Option<Vec<u8>>,
    frame_indent: usize,
    /// Keys below a stack, until the next line shows whether they end it or another stack follows.
    last_keys: Option<Vec<u8>>,
    is_after_blank: bool,
    /// The values of the rows that have no stack. What they are shows only at the end.
    rows: HashMap<Row, u64>,
    has_stacks: bool,
    has_last_keys: bool,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Row {
    /// The number of the frame that has its keys.
    frame: u32,
    /// Whether it stands between blank lines, as an empty stack with a key after it does.
    is_apart: bool,
}

fn read(mut text: Text, reading: &mut Reading) -> Result<()> {
    reading.begin("stacks", 0);
    let mut stacks = Stacks { is_after_blank: true, ..Stacks::default() };
    text.for_each_line_or_blank(|line| {
        if !line.is_empty() {
            stacks.take(line, reading)?;
        }
        stacks.is_after_blank = line.is_empty();
        Ok(())
    })?;
    stacks.is_after_blank = true;
    stacks.resolve_pending_line(b"", reading)?;
    if stacks.is_open() { Err(text.cut_short("a stack")) } else { stacks.count_rows(reading) }
}

impl Stacks {
    fn is_open(&self) -> bool {
        self.first.is_some() || !self.stack.is_empty()
    }

    /// Decides on a line that ends in a number, now that the `next` one is known.
    fn resolve_pending_line(&mut self, next: &[u8], reading: &mut Reading) -> Result<()> {
        if let Some(keys) = self.last_keys.take() {
            let is_value = value(next).is_some() && next.len() >= VALUE_COLUMNS;
            let goes_on = !self.is_after_blank && (is_value || indent(next) >= self.frame_indent);
            match split_row(&keys).filter(|_| !goes_on) {
                Some((keys, value)) => {
                    self.has_last_keys = true;
                    // What seemed a key above this stack was the row of an empty one.
                    let is_row =
                        |key: &mut Vec<u8>| self.is_first_apart && ends_in_a_column_of_numbers(key);
                    if let Some(row) = self.key.take_if(is_row) {
                        self.add_row(&row, reading)?;
                    }
                    self.key.get_or_insert_default().extend([b" ", &keys[..]].concat());
                    self.end(value, reading)?;
                }
                None => self.add_frame(&keys, reading),
            }
        }
        let is_key = |first: &[u8]| {
            indent(next) > indent(first) && value(next).is_none_or(|_| next.len() >= VALUE_COLUMNS)
        };
        if self.first.is_some() {
            self.is_first_apart &= self.is_after_blank;
        }
        let row = self.first.take_if(|first| ends_in_a_column_of_numbers(first) && !is_key(first));
        row.map_or(Ok(()), |row| self.add_row(&row, reading))
    }

    fn add_row(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        let Some((keys, value)) = split_row(line) else { return Ok(()) };
        let frame = reading.frame(super::labelled(&keys));
        let sum = self.rows.entry(Row { frame, is_apart: self.is_first_apart }).or_default();
        *sum = sum.saturating_add(value);
        reading.check_size()
    }

    /// Rows are the profile if there is no other. Beside stacks, they may be of another
    /// aggregation.
    fn count_rows(self, reading: &mut Reading) -> Result<()> {
        let mut rows = Vec::from_iter(self.rows);
        rows.sort_unstable();
        for (Row { frame, is_apart }, value) in rows {
            if !self.has_stacks {
                super::count(reading, [None; 2], [frame].into(), value)?;
            } else if self.has_last_keys && is_apart {
                let empty = reading.frame(Frame::marker(Frame::EMPTY));
                super::count(reading, [None; 2], [frame, empty].into(), value)?;
            } else {
                reading.quality().note("the rows of an aggregation without stacks were left out");
            }
        }
        Ok(())
    }

    fn add_frame(&mut self, line: &[u8], reading: &mut Reading) {
        self.frames.append(&mut self.stack, line.trim_ascii(), reading, parse);
    }

    fn take(&mut self, line: &[u8], reading: &mut Reading) -> Result<()> {
        self.resolve_pending_line(line, reading)?;
        if !is_indented(line) || is_probe(line) {
            ensure!(
                !self.is_open(),
                "{} is in the middle of a stack; the file is damaged",
                text::excerpt(line)
            );
            // What dtrace says on its standard error may have been saved too.
            let drops =
                line.strip_prefix(b"dtrace: ").filter(|message| message.contains_str(" drop"));
            let count = drops.and_then(|message| text::number(text::words(message).next()?, 10));
            reading.quality().lose("discarded_events", count.unwrap_or(0).min(u32::MAX.into()));
            return Ok(());
        }
        let value = value(line);
        // A number that is a key has a narrower column than a value.
        if !self.is_open() && (value.is_none() || line.len() < VALUE_COLUMNS) {
            self.first = Some(line.into());
            self.is_first_apart = self.is_after_blank;
            return Ok(());
        }
        match self.first.take() {
            Some(first)
                if indent(&first) < indent(line)
                    && value.is_none()
                    && !(is_surely_frame(&first) && has_last_keys(line, 0)) =>
            {
                self.key = Some(first)
            }
            Some(first) => {
                self.frame_indent = indent(&first);
                self.add_frame(&first, reading);
            }
            None => {}
        }
        match value {
            Some(value) => return self.end(value, reading),
            None if !self.stack.is_empty() && has_last_keys(line, self.frame_indent) => {
                self.last_keys = Some(line.into());
            }
            None => {
                self.frame_indent = indent(line);
                self.add_frame(line, reading);
            }
        }
        Ok(())
    }

    fn end(&mut self, value: u64, reading: &mut Reading) -> Result<()> {
        self.has_stacks = true;
        let key = self.key.take().map(|key| text::words(&key).collect::<Vec<_>>().join(&b' '));
        let thread =
            key.as_deref().map(Comm::new).filter(|comm| Some(comm.bytes()) == key.as_deref());
        if let Some(long) = key.filter(|_| thread.is_none()) {
            self.stack.push(reading.frame(super::labelled(&long)));
        } else if self.stack.is_empty() {
            self.stack.push(reading.frame(Frame::marker(Frame::EMPTY)));
        }
        super::count(reading, [None, thread], self.stack.drain(..).rev().collect(), value)
    }
}
