//! Reading a recording: its rows as they come, and then the sum of its slices.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::counters::{self, Counter, MAX_VALUE, ThreadName, Values};
use super::lines::Lines;
use super::{Header, Record, SIGNATURE, Slice, VERSION};
use crate::model::event::{Event, Op};
use crate::model::input::Snapshot;
use crate::model::plan::WakeupNeeds;
use crate::model::python::{FlowEvent, Function};
use crate::model::stack_limits::{CUT_NAMES_NOTE, MAX_DEPTH, StacksSize, cut_names};
use crate::model::units::brief;
use crate::model::worst::Worst;

/// Definitions are kept to the end, and a compressed file can hold any number of them.
const MAX_DEFINED_BYTES: u64 = 2 << 30;

pub struct Reader {
    pub header: Header,
    lines: Lines,
    /// The chosen part of the recording, in nanoseconds from its start.
    window: Range<u64>,
    /// The number of frames that the caller keeps of a stack.
    depth: usize,
    size: StacksSize,
    has_cut_names: bool,
    /// The size of the lines that have defined functions and counters.
    defining_bytes: u64,
    functions: Vec<Function>,
    sums: Vec<(Counter, Values)>,
    threads: BTreeMap<u64, ThreadName>,
    worst: Worst,
    snapshot: Snapshot,
    /// What the slices that were taken cover.
    covered: Option<Range<u64>>,
    slices: u64,
}

pub enum Piece {
    Events(Vec<Event>),
    Flow(Vec<FlowEvent>),
    /// The last: the sum of the slices in the window. Its `elapsed_ns` is the whole recording's.
    Sum(Box<Snapshot>),
}

impl Reader {
    /// Reads and checks the header. Fails if the file is no recording, or is of another version.
    pub fn open(file: impl Read + Send + 'static) -> Result<Self> {
        let mut lines = Lines::new(Box::new(file))?;
        let line =
            lines.next().context("its header is damaged")?.context("it ends within its header")?;
        let version = line.as_bytes().strip_prefix(SIGNATURE).context("it is no recording")?;
        ensure!(
            version.starts_with(format!("{VERSION},").as_bytes()),
            "it is from a later release of tracer; read it with that"
        );
        let header: Header = serde_json::from_str(&line).context("its header is damaged")?;
        ensure!(
            header.start.started_ns < MAX_VALUE && header.options.frequency != Some(0),
            "its header is damaged"
        );
        Ok(Self {
            worst: Worst::new(header.options.wakeup),
            header,
            lines,
            window: 0..u64::MAX,
            depth: MAX_DEPTH,
            size: StacksSize::default(),
            has_cut_names: false,
            defining_bytes: 0,
            functions: Vec::new(),
            sums: Vec::new(),
            threads: BTreeMap::new(),
            snapshot: Snapshot::default(),
            covered: None,
            slices: 0,
        })
    }

    /// Chooses the slices and the waits. Rows are the caller's to choose. A stack that is deeper
    /// than `depth` keeps one frame more than that, so that the caller can tell and mark it.
    pub fn choose(&mut self, window: Range<u64>, waits: WakeupNeeds, depth: usize) {
        self.window = window;
        self.worst = Worst::new(waits);
        self.depth = depth;
    }

    /// Returns whether what has been read has its counts by time, as the recordings of all but
    /// brief sessions do.
    pub fn is_sliced(&self) -> bool {
        self.slices > 1 || self.header.incident.is_some()
    }

    /// Returns the next batch of rows, or at the end the sum of the slices. The error for a damaged
    /// file says at which byte the damage begins.
    pub fn next(&mut self) -> Result<Piece> {
        loop {
            match self.take_record() {
                Ok(Some(piece)) => return Ok(piece),
                Ok(None) => {
                    self.size.check()?;
                    ensure!(
                        self.defined_bytes() <= MAX_DEFINED_BYTES,
                        "its stacks, functions, counters and threads take more than 2 GiB"
                    );
                }
                Err(error) => {
                    let offset = self.lines.offset;
                    bail!(
                        "damaged at byte {offset}: {error:#}; `head -c {offset}` gives the part before that"
                    )
                }
            }
        }
    }

    fn defined_bytes(&self) -> u64 {
        let records = size_of_val(&self.snapshot.stacks.new_stacks[..])
            + size_of_val(&self.functions[..])
            + size_of_val(&self.sums[..])
            + self.threads.len() * size_of::<ThreadName>();
        self.defining_bytes + records as u64
    }

    fn take_record(&mut self) -> Result<Option<Piece>> {
        let Some(line) = self.lines.next()?.map(String::from) else {
            self.snapshot.quality.lose("recording_cut_short", 1);
            return self.sum().map(Some);
        };
        let mut time_ns = self.header.start.started_ns;
        let mut after = |step: i64| {
            time_ns = time_ns.wrapping_add_signed(step);
            if time_ns < MAX_VALUE { Ok(time_ns) } else { Err(anyhow!("a time is out of range")) }
        };
        let stacks = &mut self.snapshot.stacks;
        let record = serde_json::from_str(&line)?;
        if matches!(record, Record::Function(_) | Record::Counter(_)) {
            self.defining_bytes += line.len() as u64;
        }
        match record {
            Record::Frame(mut frame) => {
                self.has_cut_names |= cut_names(&mut frame);
                self.size.add_frame(&frame);
                stacks.new_frames.push(frame);
            }
            Record::Stack(mut stack) => {
                if let Some(excess @ 1..) = stack.frames.len().checked_sub(self.depth + 1) {
                    stack.frames = stack.frames[excess..].into();
                }
                let is_known = |frame: &u32| (*frame as usize) < stacks.new_frames.len();
                ensure!(stack.frames.iter().all(is_known), "a stack has an unknown frame");
                self.size.add_stack(&stack.frames);
                stacks.new_stacks.push(stack);
            }
            Record::Function(function) => self.functions.push(function),
            Record::Counter(counter) => self.sums.push((counter, Values::default())),
            Record::Thread(name) => {
                if self.snapshot.elapsed_ns < self.window.end {
                    self.threads.insert(name.serial, name);
                }
            }
            Record::Events(rows) => {
                let event = |(step, pid, tid, comm, op, amount): (_, _, _, _, &str, _)| {
                    let op = Op::named(op.as_bytes(), amount).context("a row has an unknown op")?;
                    Ok(Event { wall_ns: after(step)?, pid, tid, comm, op })
                };
                return Ok(Some(Piece::Events(
                    rows.into_iter().map(event).collect::<Result<_>>()?,
                )));
            }
            Record::Flow(rows) => {
                let event = |(step, pid, tid, is_call, function, line): (_, _, _, _, u32, _)| {
                    let function = self
                        .functions
                        .get(function as usize)
                        .context("a function is unknown")?
                        .clone();
                    Ok(FlowEvent { wall_ns: after(step)?, pid, tid, is_call, function, line })
                };
                return Ok(Some(Piece::Flow(rows.into_iter().map(event).collect::<Result<_>>()?)));
            }
            Record::Slice(slice) => self.add(slice)?,
            Record::End { duration_ns } => {
                ensure!(
                    self.lines.next()?.is_none(),
                    "more follows its end; give each recording as a file of its own"
                );
                self.snapshot.elapsed_ns = duration_ns.min(MAX_VALUE);
                return self.sum().map(Some);
            }
        }
        Ok(None)
    }

    fn add(&mut self, slice: Slice) -> Result<()> {
        let span = self.snapshot.elapsed_ns..slice.end_ns;
        ensure!(span.start <= span.end && span.end < MAX_VALUE, "a slice is out of order");
        (self.snapshot.elapsed_ns, self.slices) = (span.end, self.slices + 1);
        if let Some(notes) = slice.notes.filter(|_| span.start < self.window.end) {
            self.snapshot.quality.notes = notes;
        }
        self.snapshot.stacks.weight = slice.weight;
        if !overlap_by_half(&span, &self.window) {
            return Ok(());
        }
        self.covered.get_or_insert(span.clone()).end = span.end;
        for row in slice.add {
            let (number, steps) = row.split_first().context("a counter is missing")?;
            let (_, sums) = self.sums.get_mut(*number as usize).context("a counter is unknown")?;
            sums.iter_mut().zip(steps).for_each(|(sum, step)| *sum = sum.saturating_add(*step));
        }
        for wait in slice.waits {
            ensure!(
                (wait.woken_ns | wait.delay_ns | wait.marked_after_ns) < MAX_VALUE,
                "a time is out of range"
            );
            self.worst.offer(wait);
        }
        let longest_ns = &mut self.snapshot.wakeups.longest_ns;
        *longest_ns = slice.longest_wait_ns.unwrap_or(0).max(*longest_ns);
        Ok(())
    }

    fn sum(&mut self) -> Result<Piece> {
        let mut snapshot = std::mem::take(&mut self.snapshot);
        counters::restore(self.sums.drain(..), &self.threads, &mut snapshot)?;
        snapshot.wakeups.worst = self.worst.take(&mut snapshot.quality);
        if self.has_cut_names {
            snapshot.quality.note(CUT_NAMES_NOTE);
        }
        if let Some(covered) = self.covered.take().filter(|_| self.window != (0..u64::MAX)) {
            let [from, to] = [covered.start, covered.end].map(brief);
            snapshot
                .quality
                .note(format!("counts and stacks are of whole slices, from {from} to {to}"));
        }
        Ok(Piece::Sum(snapshot.into()))
    }
}

/// Whether half of the shorter one is within the other.
fn overlap_by_half(a: &Range<u64>, b: &Range<u64>) -> bool {
    let shorter = (a.end - a.start).min(b.end - b.start);
    a.end
        .min(b.end)
        .checked_sub(a.start.max(b.start))
        .is_some_and(|shared| shared >= shorter.div_ceil(2))
}
