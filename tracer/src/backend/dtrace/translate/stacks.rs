//! Stacks as `%k` prints them: a line for each frame, the leaf first.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::amount;
use super::totals::Totals;
use crate::backend::dtrace::records::Record;
use crate::model::demangle::demangle;
use crate::model::input::Snapshot;
use crate::model::name::{Comm, printable};
use crate::model::plan::Needs;
use crate::model::profile::{Frame, FrameKind, Numbering, ProfileKind, Stack};

const UNNAMED_NOTE: &str =
    "some frames have no names: DTrace names them afterwards, and only while their process lives";

#[derive(Default)]
pub struct Stacks {
    depth: usize,
    has_threads: bool,
    frames: Numbering<Frame>,
    of_line: HashMap<(FrameKind, Vec<u8>), u32>,
    stacks: Numbering<Stack>,
    /// Since the last snapshot.
    values: BTreeMap<(ProfileKind, u32), u64>,
    /// Since the start, by the number of the profile.
    sums: BTreeMap<i64, u64>,
    has_unnamed: bool,
}

impl Stacks {
    /// Creates an empty table, with the depth and the split by thread that `needs` asks for.
    pub fn new(needs: &Needs) -> Self {
        Self { depth: needs.frames as usize, has_threads: needs.split_threads, ..Self::default() }
    }

    /// Forgets the numbers of all frames and stacks, so that the next part numbers its own.
    pub fn begin_anew(&mut self) {
        (self.frames, self.of_line, self.stacks) = Default::default();
    }

    /// Adds the value of a `stack` record to its stack, which is cut if it is too deep.
    pub fn add(&mut self, record: &Record) {
        let [profile, value] = record.numbers();
        let Some(&kind) = ProfileKind::TRACED.get(profile as usize) else { return };
        let lines = |index, kind| {
            let lines = record.text(index).split_str("\n").map(<[u8]>::trim_ascii);
            lines.filter(|line| !line.is_empty()).map(move |line| (kind, line.to_vec()))
        };
        let mut frames: Vec<_> = lines(3, FrameKind::Kernel)
            .chain(lines(2, FrameKind::Native))
            .map(|line| self.number(line))
            .collect();
        if frames.len() > self.depth {
            frames.truncate(self.depth);
            frames.push(self.frames.number(Frame::marker(Frame::TRUNCATED)));
        }
        let [process, thread] = [0, 1].map(|index| Some(Comm::new(record.text(index))));
        let stack = Stack {
            process,
            thread: thread.filter(|_| self.has_threads),
            frames: frames.into_iter().rev().collect(),
        };
        *self.values.entry((kind, self.stacks.number(stack))).or_default() += amount(value);
        *self.sums.entry(profile).or_default() += amount(value);
    }

    fn number(&mut self, line: (FrameKind, Vec<u8>)) -> u32 {
        *self.of_line.entry(line).or_insert_with_key(|(kind, line)| {
            let frame = frame(*kind, &printable(line));
            self.has_unnamed |= frame.function.is_none() && frame.module.is_empty();
            self.frames.number(frame)
        })
    }

    /// Moves the frames, stacks and values since the last snapshot into `snapshot`. The last
    /// snapshot has `totals`, and what the stacks lack of those is counted as lost.
    pub fn fill(&mut self, snapshot: &mut Snapshot, totals: Option<&Totals>) {
        (snapshot.stacks.new_frames, snapshot.stacks.new_stacks) =
            (self.frames.take_new(), self.stacks.take_new());
        let values = std::mem::take(&mut self.values).into_iter();
        snapshot.stacks.values =
            values.map(|((kind, stack), value)| (kind, stack, value)).collect();
        snapshot.quality.notes.extend(self.has_unnamed.then(|| UNNAMED_NOTE.into()));
        for [profile, total] in totals.into_iter().flat_map(|totals| totals.of("stacked")) {
            let missing =
                amount(total).saturating_sub(self.sums.get(&profile).copied().unwrap_or(0));
            // How many waits a missing time was is not known.
            let is_time = ProfileKind::TRACED.get(profile as usize) == Some(&ProfileKind::OffCpu);
            let counted =
                snapshot.quality.lost.get("dtrace_aggregation_drops").copied().unwrap_or(0);
            snapshot.quality.lose(
                "dtrace_aggregation_drops",
                if is_time { missing.min(1) } else { missing }.saturating_sub(counted),
            );
        }
    }
}

/// Parses ``module`function+0x1f``, ``module`0x401000`` or `0x401000`.
fn frame(kind: FrameKind, line: &str) -> Frame {
    let hex = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
    let (module, place) = line.split_once('`').unwrap_or(("", line));
    if let Some(address) = hex(place) {
        return Frame::unnamed(kind, module, address);
    }
    let (function, offset) = place
        .rsplit_once('+')
        .and_then(|(name, offset)| Some((name, hex(offset)?)))
        .unwrap_or((place, 0));
    Frame::named(kind, module, &demangle(function.as_bytes()), offset)
}
