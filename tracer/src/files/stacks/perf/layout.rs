//! Recognising the text of `perf script`, and which fields it has.

use super::frame::{FrameText, is_source_line};
use super::heading::{ADDRESS_WIDTH, COMM_WIDTH, Heading, is_trailer, without_memory_fields};
use crate::files::text;
use crate::model::name::Comm;

/// What the first lines of a file show of all its samples.
pub struct Layout {
    pub has_times: bool,
    pub has_tids: bool,
    /// With `-F ip,sym`, only blank lines stand between call graphs.
    pub has_headings: bool,
}

pub enum Line<'a> {
    Heading(Heading<'a>),
    Frame(FrameText<'a>),
    /// One of perf's records that is no sample, from the word after `PERF_RECORD_`.
    Record(&'a [u8]),
    /// It is blank, or has only the fields that perf puts below a call graph.
    Gap,
    /// It says nothing that a profile needs.
    Aside,
    Unknown,
}

/// Reads a line that shows by itself that it is the heading of a sample.
fn timed_heading(line: &[u8]) -> Option<Heading<'_>> {
    Heading::with_time(line.trim_ascii_end()).filter(|heading| {
        let is_plausible = heading.has_exact_time
            || (heading.has_tid && !line.contains(&b';') && !text::is_remark(line));
        is_plausible && heading.comm.len() <= 2 * Comm::MAX_BYTES
    })
}

fn is_call_graph_frame(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    let Some(frame) = FrameText::of(line) else { return false };
    let digits = text::words(line).next().map_or(0, <[u8]>::len);
    let address_end = line.len() - line.trim_ascii_start().len() + digits;
    match line[0] {
        b'\t' => address_end == 1 + ADDRESS_WIDTH || (digits >= 4 && frame.has_symbol_or_file),
        // A terminal or an editor has turned the tab into spaces.
        b' ' => {
            [4, 8].map(|tab| tab + ADDRESS_WIDTH).contains(&address_end) && frame.has_symbol_or_file
        }
        _ => false,
    }
}

/// Without the field `ip`, a sample is a padded comm and a tid, which would pass for a folded
/// stack.
fn has_only_tasks(lines: &[&[u8]]) -> bool {
    let is_task = |line: &&[u8]| {
        let comm_end = line.get(COMM_WIDTH - 1..=COMM_WIDTH);
        comm_end.is_some_and(|end| end[0] != b' ' && end[1] == b' ')
            && Heading::without_time(line.trim_ascii_end()).is_some_and(|heading| heading.has_tid)
    };
    lines.iter().all(is_task) && lines.iter().any(|line| line.starts_with(b"   "))
}

fn has_named_frame(heading: &Heading) -> bool {
    heading.frame.as_ref().is_some_and(|frame| frame.has_symbol_or_file)
}

/// Finds the first sample, if the text has times, call graphs or the padding of comms.
pub fn first_line(lines: &[&[u8]]) -> Option<usize> {
    let first_frame = lines.iter().position(|line| is_call_graph_frame(line));
    // Other tools write times too, but not with perf's ids or frames.
    let is_timed_sample = |line: &&[u8]| {
        timed_heading(line).is_some_and(|heading| {
            heading.has_tid || first_frame.is_some() || has_named_frame(&heading)
        })
    };
    if let Some(first) = lines.iter().position(is_timed_sample) {
        return Some(first);
    }
    if let Some(frame) = first_frame {
        // Samples with no frames may come before it. Each ends in a space, as a title does not.
        let is_sample = |line: &[u8]| {
            line.trim_ascii().is_empty() || line.ends_with(b" \n") || line.ends_with(b" \r\n")
        };
        let above = &lines[..frame.saturating_sub(1)];
        let title = above.iter().rposition(|line| !is_sample(line) || text::is_remark(line));
        return Some(title.map_or(0, |title| title + 1));
    }
    has_only_tasks(lines).then_some(0)
}

/// Finds the first sample of text that has only addresses and symbols to be known by. Many tables
/// have a wide column of numbers, so every line must fit, and a number is no symbol.
pub fn first_flat_line(lines: &[&[u8]]) -> Option<usize> {
    let is_sample = |line: &[u8]| {
        let frame = Heading::without_time(line).and_then(|heading| heading.frame);
        frame.is_some_and(|frame| frame.has_symbol_or_file && !frame.name[0].is_ascii_digit())
    };
    let fits = |line: &[u8]| {
        line.is_empty()
            || is_sample(line)
            || is_source_line(line)
            || is_trailer(line)
            || text::is_remark(line)
    };
    let lines = lines.iter().map(|line| without_memory_fields(line.trim_ascii_end()));
    let first = lines.clone().position(is_sample)?;
    lines.skip(first).all(fits).then_some(first)
}

impl Layout {
    /// Works out which fields the samples have, from the lines that begin with the first sample.
    pub fn of(lines: &[&[u8]]) -> Self {
        let has_times = lines.iter().any(|line| timed_heading(line).is_some());
        let layout = Self { has_times, has_tids: true, has_headings: true };
        let heading = |line: &&[u8]| match layout.classify(line.trim_ascii_end()) {
            Line::Heading(heading) if !text::is_remark(line) => Some(heading.has_tid),
            _ => None,
        };
        let tids: Vec<_> = lines.iter().filter_map(heading).collect();
        // If some samples have no tid, the number after the others' comms is a part of those.
        Self { has_tids: !tids.contains(&false), has_headings: !tids.is_empty(), ..layout }
    }

    /// Says what a line is. It has no space at its end.
    pub fn classify<'a>(&self, line: &'a [u8]) -> Line<'a> {
        if line.starts_with(b"\t") || (!self.has_times && is_call_graph_frame(line)) {
            return FrameText::of(line).map_or(Line::Unknown, Line::Frame);
        }
        if let Some((_, record)) = text::split_once(line, "PERF_RECORD_") {
            return Line::Record(record);
        }
        let line = without_memory_fields(line);
        if line.is_empty() {
            return Line::Gap;
        }
        if is_trailer(line) {
            return Line::Aside;
        }
        let heading = match self.has_times {
            true => Heading::with_time(line),
            false => Heading::without_time(line)
                .filter(|heading| heading.frame.is_some() || !is_source_line(line)),
        };
        if let Some(mut heading) = heading {
            if !self.has_tids {
                heading.comm = heading.comm_if_no_tid;
            }
            return Line::Heading(heading);
        }
        let is_lone_word = line.starts_with(b"  ") && text::words(line).count() == 1;
        if text::is_remark(line) || is_source_line(line) || is_lone_word {
            return Line::Aside;
        }
        // Beside times, a frame is known with any indent.
        FrameText::of(line)
            .filter(|frame| frame.has_symbol_or_file)
            .map_or(Line::Unknown, Line::Frame)
    }
}
