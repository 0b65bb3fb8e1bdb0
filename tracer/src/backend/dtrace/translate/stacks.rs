//! Stacks as `%k` prints them: a line for each frame, the leaf first.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::amount;
use super::totals::Totals;
use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::setup::Setup;
use crate::model::demangle::demangle;
use crate::model::name::{Comm, printable};
use crate::model::profile::{Frame, FrameKind, Measure, Numbering, ProfileKind, Stack, StackValue};
use crate::model::quality::Quality;
use crate::model::slice::Names;
use crate::model::table::Tables;

const UNNAMED_NOTE: &str =
    "some frames have no names: DTrace names them afterwards, and only while their process lives";

#[derive(Default)]
pub struct Stacks {
    depth: usize,
    has_threads: bool,
    /// By the number of the profile.
    kinds: BTreeMap<i64, ProfileKind>,
    frames: Numbering<Frame>,
    of_line: HashMap<(FrameKind, Vec<u8>), u32>,
    stacks: Numbering<Stack>,
    /// Since the last slice.
    values: Tables,
    /// Since the start, by the number of the profile.
    sums: BTreeMap<i64, u64>,
    has_unnamed: bool,
}

impl Stacks {
    /// Creates an empty table for the setup's profiles.
    pub fn new(setup: &Setup) -> Self {
        Self {
            depth: setup.options().frames as usize,
            has_threads: setup.options().threads,
            kinds: setup.profiles().map(|(number, stacks)| (number, stacks.kind)).collect(),
            ..Self::default()
        }
    }

    /// Forgets the numbers of all frames and stacks, so that the next part numbers its own.
    pub fn begin_anew(&mut self) {
        (self.frames, self.of_line, self.stacks) = Default::default();
    }

    /// Adds the value of a `stack` record to its stack, which is cut if it is too deep.
    pub fn add(&mut self, record: &Record) {
        let [profile, value] = record.numbers();
        let Some(&kind) = self.kinds.get(&profile) else { return };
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
            thread: thread.filter(|_| self.has_threads).map(Into::into),
            frames: frames.into_iter().rev().collect(),
        };
        let key = StackValue { profile: kind.tag, stack: self.stacks.number(stack) };
        self.values.add(key, [amount(value)]);
        *self.sums.entry(profile).or_default() += amount(value);
    }

    fn number(&mut self, line: (FrameKind, Vec<u8>)) -> u32 {
        *self.of_line.entry(line).or_insert_with_key(|(kind, line)| {
            let frame = frame(*kind, &printable(line));
            self.has_unnamed |= frame.function.is_none() && frame.module.is_empty();
            self.frames.number(frame)
        })
    }

    /// Returns the values since the last slice, and puts the new frames and stacks in `names`.
    pub fn take(&mut self, names: &mut Names) -> Tables {
        names.frames = self.frames.take_new();
        names.stacks = self.stacks.take_new();
        std::mem::take(&mut self.values)
    }

    /// Adds what the stacks lack to the session's quality. At the end, that is also whatever the
    /// script's totals have beyond them.
    pub fn assess(&self, totals: &Totals, quality: &mut Quality) {
        if self.has_unnamed {
            quality.note(UNNAMED_NOTE);
        }
        for [profile, total] in totals.of("stacked").filter(|_| totals.is_last) {
            let missing =
                amount(total).saturating_sub(self.sums.get(&profile).copied().unwrap_or(0));
            // How many waits a missing time was is not known.
            let is_time =
                self.kinds.get(&profile).is_some_and(|kind| kind.measure == Measure::TimeBlocked);
            let events = if is_time { missing.min(1) } else { missing };
            let counted = quality.lost.get("dtrace_aggregation_drops").copied().unwrap_or(0);
            quality.lose("dtrace_aggregation_drops", events.saturating_sub(counted));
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
