//! The history of a perf map, in which a JIT names its code: `START SIZE name`, in hex.
//!
//! A JIT reuses memory, so an address has the name of the last line that was written before the
//! sample. Lines have no times, but a sample says how large the file was and when it had last
//! changed. Where that leaves more than one name, all are given.

use std::collections::BTreeMap;
use std::ops::Range;

use bstr::ByteSlice;
use tracer_ebpf::stack::FileVersion;

use super::perf_map_file::Reading;
use crate::model::demangle::demangle;

const MAX_LINE_BYTES: usize = 64 << 10;
/// Roughly what a line takes in memory, beside its name.
const LINE_OVERHEAD_BYTES: u64 = 128;
/// The times of files lag by up to a tick of the kernel's clock.
const TICK_NS: u64 = 10_000_000;

/// A place in all that the file has ever held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// Counts the times that the file has begun anew.
    edition: u32,
    offset: u64,
}

const END_OF_TIME: Position = Position { edition: u32::MAX, offset: 0 };

/// How a reading found the file. The times are Unix nanoseconds.
struct State {
    end: Position,
    changed: u64,
    read_at: u64,
}

/// When a stack was taken, and in which process. The times are Unix nanoseconds.
pub struct Sample {
    /// Zeros if the file was not open yet.
    pub version: FileVersion,
    pub session_began: u64,
    pub process_began: u64,
    /// When its pid, and with it the path of the file, went to another process.
    pub pid_reused: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum JitName {
    /// With how far into the function the address is.
    Known(String, u64),
    /// Two of the names that the address may have had.
    Ambiguous([String; 2]),
    /// The file is an earlier process's, and nothing since has named the address.
    Stale,
    /// Not all that had been written by then was read.
    Unread,
    Unknown,
}

#[derive(Default)]
pub struct PerfMap {
    states: Vec<State>,
    /// The kernel could not be given the file, so no sample has a version.
    pub is_unwatched: bool,
    /// The lines for each start and end, in order. Those of a size up to 2^n are at position n,
    /// which bounds how far before an address they can start.
    lines: Vec<BTreeMap<(u64, u64), Vec<Line>>>,
    /// The start of a line whose end has not been read yet, and where that line begins.
    partial: Vec<u8>,
    partial_offset: u64,
    /// For each edition that was not read to its end, where the reading stopped.
    gaps: Vec<Position>,
    cost: u64,
}

struct Line {
    position: Position,
    name: Box<[u8]>,
}

impl PerfMap {
    /// Adds what was read at this Unix time, as far as that adds no more than about `room` to the
    /// [cost](Self::cost).
    pub fn add(&mut self, reading: &Reading, read_at: u64, room: u64) {
        let mut position = self.states.last().map(|state| state.end).unwrap_or_default();
        if reading.is_from_start {
            position = Position { edition: position.edition + 1, offset: 0 };
            self.partial.clear();
            self.partial_offset = 0;
        }
        let end = Position { offset: position.offset + reading.text.size(), ..position };
        self.states.push(State { end, changed: reading.changed, read_at });
        if self.gaps.last().is_some_and(|gap| gap.edition == end.edition) {
            return;
        }
        if reading.text.size() <= room {
            let max_cost = self.cost.saturating_add(room);
            for piece in reading.text.pieces() {
                self.add_piece(&piece, &mut position);
                if self.cost > max_cost {
                    break;
                }
            }
        }
        self.gaps.extend((position < end).then_some(position));
    }

    /// Returns the bytes that have been read, plus what their lines take in memory beyond that.
    pub fn cost(&self) -> u64 {
        self.cost
    }

    /// Moves `position` from the start of the piece to its end.
    fn add_piece(&mut self, piece: &[u8], position: &mut Position) {
        self.cost += piece.len() as u64;
        let mut line = std::mem::take(&mut self.partial);
        for part in piece.lines_with_terminator() {
            line.extend_from_slice(&part[..part.len().min(MAX_LINE_BYTES - line.len())]);
            self.add_line(&line, Position { offset: self.partial_offset, ..*position });
            position.offset += part.len() as u64;
            if part.ends_with(b"\n") {
                line.clear();
                self.partial_offset = position.offset;
            }
        }
        self.partial = line;
    }

    fn add_line(&mut self, line: &[u8], position: Position) -> Option<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (start, rest) = take_hex(line)?;
        let (size, name) = take_hex(rest)?;
        let end = start.checked_add(size).filter(|end| *end > start)?;
        let class = size.checked_next_power_of_two()?.ilog2() as usize;
        self.lines.resize_with(self.lines.len().max(class + 1), BTreeMap::new);
        let lines = self.lines[class].entry((start, end)).or_insert_with(|| Vec::with_capacity(1));
        // It was added before, when only its start had been written.
        lines.pop_if(|last| last.position == position);
        lines.push(Line { position, name: name.trim_ascii().into() });
        self.cost += LINE_OVERHEAD_BYTES;
        Some(())
    }

    /// Returns the name that `address` had when the sample was taken.
    pub fn name(&self, address: u64, sample: &Sample) -> JitName {
        let own = self.written_by_process(sample);
        let Some(Range { start: earliest, end: latest }) = self.time_of(sample) else {
            return JitName::Unknown;
        };
        let first_gap = self.gaps.partition_point(|gap| gap.edition < earliest.edition);
        if self.gaps.get(first_gap).is_some_and(|gap| *gap < latest) {
            return JitName::Unread;
        }
        let between = |from: Position, to: Position| {
            self.lines_around(address, from.max(own.start)..to.min(own.end))
        };
        let before = between(Position { offset: 0, ..earliest }, earliest);
        let last = before.filter_map(|(start, lines)| Some((start, lines.last()?)));
        let held = last.max_by_key(|(_, line)| line.position);
        let each = |from, to| {
            between(from, to).flat_map(|(start, lines)| lines.iter().map(move |line| (start, line)))
        };
        // Some JITs list their code only after it has run.
        let name = agreed(address, held.into_iter().chain(each(earliest, latest)))
            .or_else(|| agreed(address, each(latest, END_OF_TIME)));
        let is_stale = self.states.last().is_some_and(|last| last.end == own.start);
        name.unwrap_or(if is_stale { JitName::Stale } else { JitName::Unknown })
    }

    /// Leaves out what the pid's earlier owner left, and what its next one may have written.
    fn written_by_process(&self, sample: &Sample) -> Range<Position> {
        let end_of = |count: usize| self.states[..count].last().map(|state| state.end);
        let stale = self
            .states
            .partition_point(|state| state.changed.saturating_add(TICK_NS) < sample.process_began);
        let reused = sample.pid_reused.unwrap_or(u64::MAX);
        let own = self.states.partition_point(|state| {
            state.read_at < reused || state.changed.saturating_add(TICK_NS) < reused
        });
        end_of(stale).unwrap_or_default()..end_of(own).unwrap_or_default()
    }

    /// The least and the most that can have been written when the sample was taken.
    fn time_of(&self, sample: &Sample) -> Option<Range<Position>> {
        let first = self.states.first()?;
        if sample.version == FileVersion::default() {
            let is_older = first.changed.saturating_add(TICK_NS) < sample.session_began;
            let earliest = if is_older { first.end } else { Position::default() };
            return Some(earliest..if self.is_unwatched { END_OF_TIME } else { first.end });
        }
        let FileVersion { size, changed } = sample.version;
        let within = |state: &State| Position { offset: size, ..state.end };
        let (older, rest) =
            self.states.split_at(self.states.partition_point(|state| state.changed < changed));
        let same = &rest[..rest.partition_point(|state| state.changed == changed)];
        match (older.last(), rest.first(), same.last()) {
            (_, Some(first), Some(last)) => Some(within(first)..within(last)),
            (Some(older), Some(newer), _) if older.end.edition == newer.end.edition => {
                Some(within(older)..within(older))
            }
            // The file began anew at about that time.
            (older, Some(newer), _) => {
                Some(older.map(|state| state.end).unwrap_or_default()..newer.end)
            }
            // It was deleted, or has grown since it was last read.
            (older, None, _) => older
                .filter(|state| size <= state.end.offset)
                .map(|state| within(state)..within(state)),
        }
    }

    /// For each start of a function that covers `address`, its lines at these `positions`.
    fn lines_around(
        &self,
        address: u64,
        positions: Range<Position>,
    ) -> impl Iterator<Item = (u64, &[Line])> {
        let near = (0..).zip(&self.lines).flat_map(move |(class, lines): (u32, _)| {
            lines.range((address.saturating_sub(1 << class), 0)..=(address, u64::MAX))
        });
        near.filter(move |((_, end), _)| address < *end).map(move |((start, _), lines)| {
            let count_before = |position| lines.partition_point(|line| line.position < position);
            let wanted = count_before(positions.start)..count_before(positions.end);
            (*start, lines.get(wanted).unwrap_or_default())
        })
    }
}

/// `None` if there are no lines.
fn agreed<'a>(address: u64, mut lines: impl Iterator<Item = (u64, &'a Line)>) -> Option<JitName> {
    let (start, first) = lines.next()?;
    Some(match lines.find(|(_, other)| other.name != first.name) {
        Some((_, other)) => JitName::Ambiguous([first, other].map(|line| demangle(&line.name))),
        None => JitName::Known(demangle(&first.name), address - start),
    })
}

fn take_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    Some((u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::perf_map_file::Text;

    const ROOM: u64 = 1000;
    const SECOND: u64 = 1_000_000_000;

    /// Each reading is its text, whether that starts the file, and the second of the change.
    fn history(readings: &[(&str, bool, u64)]) -> PerfMap {
        let mut map = PerfMap::default();
        for &(text, is_from_start, second) in readings {
            let changed = second * SECOND;
            let reading = Reading { text: Text::Read(text.into()), is_from_start, changed };
            map.add(&reading, changed + 1, ROOM);
        }
        map
    }

    fn sample(size: u64, second: u64) -> Sample {
        let version = FileVersion { size, changed: second * SECOND };
        Sample { version, session_began: 0, process_began: 0, pid_reused: None }
    }

    fn known(name: &str, within: u64) -> JitName {
        JitName::Known(name.into(), within)
    }

    fn either(first: &str, second: &str) -> JitName {
        JitName::Ambiguous([first.into(), second.into()])
    }

    #[test]
    fn reads_the_usual_variants_and_lines_that_come_in_pieces() {
        let map = history(&[
            ("\u{feff}1000 20 first\r\n\njunk\n0x2000\t0x40  sec", true, 1),
            ("ond\n3010 10 LazyCompile:*f a.js:1", false, 2),
        ]);
        assert_eq!(
            [0x101f, 0x1020, 0x2000, 0x3011].map(|address| map.name(address, &sample(0, 0))),
            [
                known("first", 31),
                JitName::Unknown,
                known("second", 0),
                known("LazyCompile:*f a.js:1", 1)
            ]
        );
    }

    #[test]
    fn a_sample_has_the_name_of_the_last_line_before_it() {
        let map = history(&[
            ("10 8 a\n", true, 1),
            ("10 8 b\n14 4 c\n", false, 3),
            ("10 8 d\n", true, 5),
        ]);
        let name = |size, second| map.name(0x14, &sample(size, second));
        assert_eq!(name(7, 1), known("a", 4));
        assert_eq!(name(14, 2), known("b", 4));
        assert_eq!(name(21, 3), known("c", 0));
        assert_eq!(name(7, 4), either("c", "d"), "that state of the file was never read");
        assert_eq!(name(7, 5), known("d", 4));
        assert_eq!(name(7, 6), known("d", 4), "the file was deleted");
        assert_eq!(name(70, 6), JitName::Unknown, "the rest was not read");
    }

    #[test]
    fn a_sample_from_before_the_file_was_open_may_have_any_of_its_names() {
        let map = history(&[("10 8 a\n10 8 b\n", true, 1), ("10 8 c\n", false, 5)]);
        assert_eq!(map.name(0x10, &sample(0, 0)), either("a", "b"));
        let attached_later = Sample { session_began: 2 * SECOND, ..sample(0, 0) };
        assert_eq!(map.name(0x10, &attached_later), known("b", 0));
    }

    #[test]
    fn no_name_is_given_where_a_line_may_have_been_missed() {
        let long = "10 8 b\n".repeat(200);
        let map = history(&[
            ("10 8 a\n", true, 1),
            (&long, false, 2),
            ("20 8 c\n", false, 3),
            ("10 8 d\n", true, 4),
        ]);
        let name = |size, second| map.name(0x10, &sample(size, second));
        assert_eq!(name(7, 1), known("a", 0));
        assert_eq!([name(1407, 2), name(1414, 3)], [JitName::Unread, JitName::Unread]);
        assert_eq!(name(7, 4), known("d", 0));
        assert_eq!(map.cost(), 2 * (7 + LINE_OVERHEAD_BYTES));
    }

    #[test]
    fn the_lines_of_other_owners_of_the_pid_name_nothing() {
        let map = history(&[("10 8 a\n", true, 5)]);
        let later_owner = Sample { process_began: 6 * SECOND, ..sample(7, 5) };
        assert_eq!(map.name(0x10, &later_owner), JitName::Stale);
        let earlier_owner = Sample { pid_reused: Some(4 * SECOND), ..sample(0, 0) };
        assert_eq!(map.name(0x10, &earlier_owner), JitName::Unknown);
    }
}
