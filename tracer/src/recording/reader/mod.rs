//! Reading a recording: its rows as they come, and then the sum of its slices.

mod periods;

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashMap;

pub use self::periods::Slices;
use super::lines::Lines;
use super::{Header, Lost, MAX_VALUE, Record, SIGNATURE, Slice, VERSION};
use crate::model::annotation::Annotation;
use crate::model::event::{Event, Op};
use crate::model::function::{FlowEvent, Function};
use crate::model::options::WakeupNeeds;
use crate::model::profile::StackValue;
use crate::model::slice::{self, ThreadName};
use crate::model::stack_limits::{CUT_NAMES_NOTE, MAX_DEPTH, StacksSize, cut_names};
use crate::model::table::{Declaration, Place, Tables};
use crate::model::units::brief;
use crate::model::worst::Worst;

/// Recordings can have these, which no report reads.
const RETIRED_TABLES: [&str; 1] = ["resident"];
/// Definitions are kept to the end, and a compressed file can hold any number of them.
const MAX_DEFINED_BYTES: u64 = 2 << 30;

/// About what a row takes in its table, beside the text of its key.
const BYTES_PER_ROW: usize = 192;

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
    known_tables: Vec<Declaration>,
    /// The first has no name, and is the only one outside of the history.
    groups: Vec<(Option<String>, Tables)>,
    indexes: HashMap<Option<String>, usize>,
    is_chosen: Box<dyn Fn(&str) -> bool + Send>,
    /// The index of the group of the next counter, unless that is not chosen.
    group: Option<usize>,
    /// By the number of the counter, its group and its place there.
    rows: Vec<Option<(usize, Place)>>,
    has_ended: bool,
    worst: Worst,
    sum: slice::Slice,
    /// What the slices that were taken cover.
    covered: Option<Range<u64>>,
    slices: u64,
}

pub enum Piece {
    Events(Vec<Event>),
    Annotations(Vec<Annotation>),
    Flow(Vec<FlowEvent>),
    /// The last: the sum of the slices in the window. Its `end_ns` is the whole recording's.
    Sum(Box<slice::Slice>),
}

impl Reader {
    /// Reads and checks the header. Fails if the file is no recording, or is of another version.
    pub fn open(file: impl Read + Send + 'static) -> Result<Self> {
        let mut lines = Lines::new(Box::new(file))?;
        let line =
            lines.next().context("its header is damaged")?.context("it ends within its header")?;
        let version = line.as_bytes().strip_prefix(SIGNATURE).context(
            "it is not a tracer \
            recording",
        )?;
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
            known_tables: vec![Declaration::of::<Lost>()],
            groups: vec![Default::default()],
            indexes: HashMap::from_iter([(None, 0)]),
            is_chosen: Box::new(|_| true),
            group: Some(0),
            has_ended: false,
            rows: Vec::new(),
            sum: slice::Slice::default(),
            covered: None,
            slices: 0,
        })
    }

    /// Chooses the slices and the waits. Rows are the caller's to choose. A stack that is deeper
    /// than `depth` keeps one frame more than that, so that the caller can tell and mark it.
    /// `tables` are all that the recording may have.
    pub fn choose(
        &mut self,
        window: Range<u64>,
        waits: WakeupNeeds,
        depth: usize,
        tables: &[Declaration],
    ) {
        self.known_tables.extend(tables);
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
        while !self.has_ended {
            if let Some(rows) = self.advance()? {
                return Ok(rows);
            }
        }
        self.sum()
    }

    /// Takes one record, and returns its rows if it has any.
    fn advance(&mut self) -> Result<Option<Piece>> {
        let rows = self.take_record().map_err(|error| {
            let offset = self.lines.offset;
            anyhow!(
                "damaged at byte {offset}: {error:#}; `head -c {offset}` gives the part before that"
            )
        })?;
        self.size.check()?;
        ensure!(
            self.defined_bytes() <= MAX_DEFINED_BYTES,
            "its stacks, functions, counters and threads take more than 2 GiB"
        );
        Ok(rows)
    }

    fn defined_bytes(&self) -> u64 {
        let records = size_of_val(&self.sum.names.stacks[..])
            + size_of_val(&self.functions[..])
            + self.rows.len() * BYTES_PER_ROW
            + self.sum.names.threads.len() * size_of::<ThreadName>();
        self.defining_bytes + records as u64
    }

    fn take_record(&mut self) -> Result<Option<Piece>> {
        let Some(line) = self.lines.next()?.map(String::from) else {
            self.sum.quality.lose("recording_cut_short", 1);
            self.has_ended = true;
            return Ok(None);
        };
        if self.group.is_none() && line.starts_with("{\"counter\":") {
            self.rows.push(None);
            return Ok(None);
        }
        let mut time_ns = self.header.start.started_ns;
        let mut after = |step: i64| {
            time_ns = time_ns.wrapping_add_signed(step);
            if time_ns < MAX_VALUE { Ok(time_ns) } else { Err(anyhow!("a time is out of range")) }
        };
        let names = &mut self.sum.names;
        let record = serde_json::from_str(&line)?;
        if matches!(record, Record::Function(_) | Record::Counter(_) | Record::Group(_)) {
            self.defining_bytes += line.len() as u64;
        }
        match record {
            Record::Frame(mut frame) => {
                self.has_cut_names |= cut_names(&mut frame);
                self.size.add_frame(&frame);
                names.frames.push(frame);
            }
            Record::Stack(mut stack) => {
                if let Some(excess @ 1..) = stack.frames.len().checked_sub(self.depth + 1) {
                    stack.frames = stack.frames[excess..].into();
                }
                let is_known = |frame: &u32| (*frame as usize) < names.frames.len();
                ensure!(stack.frames.iter().all(is_known), "a stack has an unknown frame");
                self.size.add_stack(&stack.frames);
                names.stacks.push(stack);
            }
            Record::Function(function) => self.functions.push(function),
            Record::Group(name) => self.group = self.index_of(name),
            Record::Counter(counter) => {
                let row = self.define(counter)?;
                self.rows.push(row);
            }
            Record::Thread(name) => {
                if self.sum.end_ns < self.window.end {
                    self.sum.names.threads.insert(name.serial, name);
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
            Record::Annotations(all) => {
                let times = |annotation: &Annotation| {
                    let wait = annotation.wait.as_ref();
                    annotation.wall_ns
                        | annotation.cpu_ns
                        | wait.map_or(0, |wait| wait.blocked_ns | wait.runnable_ns)
                };
                ensure!(
                    all.iter().all(|annotation| times(annotation) < MAX_VALUE),
                    "a time is out of range"
                );
                return Ok(Some(Piece::Annotations(all)));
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
                    "there is more data after the end of the recording; give each recording as a \
                     file of its own"
                );
                self.sum.end_ns = duration_ns.min(MAX_VALUE);
                self.has_ended = true;
            }
        }
        Ok(None)
    }

    fn add(&mut self, slice: Slice) -> Result<()> {
        let span = self.sum.end_ns..slice.end_ns;
        ensure!(span.start <= span.end && span.end < MAX_VALUE, "a slice is out of order");
        self.sum.end_ns = span.end;
        self.slices += 1;
        if let Some(notes) = slice.notes.filter(|_| span.start < self.window.end) {
            self.sum.quality.notes = notes;
        }
        self.sum.names.weight = slice.weight;
        if !overlap_by_half(&span, &self.window) {
            return Ok(());
        }
        self.covered.get_or_insert(span.clone()).end = span.end;
        self.groups.iter_mut().for_each(|(_, tables)| tables.clear_snapshots());
        for row in slice.add {
            let (number, steps) = row.split_first().context("a counter is missing")?;
            let row = self.rows.get(*number as usize).context("a counter is unknown")?;
            self.add_at(*row, steps);
        }
        for wait in slice.waits {
            ensure!(
                (wait.woken_ns | wait.delay_ns | wait.marked_after_ns) < MAX_VALUE,
                "a time is out of range"
            );
            self.worst.offer(wait);
        }
        if let Some(ns) = slice.longest_wait_ns {
            let row = self.define(serde_json::json!({"longest_wait": null}))?;
            self.add_at(row, &[ns.min(MAX_VALUE).cast_signed()]);
        }
        Ok(())
    }

    fn index_of(&mut self, name: Option<String>) -> Option<usize> {
        if name.as_ref().is_some_and(|name| !(self.is_chosen)(name)) {
            return None;
        }
        let next = self.groups.len();
        let index = *self.indexes.entry(name.clone()).or_insert(next);
        self.groups.extend((index == next).then(|| (name, Tables::default())));
        Some(index)
    }

    fn define(&mut self, counter: serde_json::Value) -> Result<Option<(usize, Place)>> {
        let is_retired = RETIRED_TABLES.iter().any(|name| counter.get(name).is_some());
        let Some(group) = self.group.filter(|_| !is_retired) else { return Ok(None) };
        let (_, tables) = &mut self.groups[group];
        Ok(Some((group, tables.define(&self.known_tables, counter).map_err(anyhow::Error::msg)?)))
    }

    fn add_at(&mut self, row: Option<(usize, Place)>, values: &[i64]) {
        row.into_iter().for_each(|(group, place)| self.groups[group].1.add_at(place, values));
    }

    fn check(&self, tables: &Tables) -> Result<()> {
        ensure!(tables.magnitude() < MAX_VALUE, "its counts are too large to be true");
        for (StackValue { stack, .. }, [_]) in tables.rows() {
            ensure!((*stack as usize) < self.sum.names.stacks.len(), "there is no stack {stack}");
        }
        Ok(())
    }

    fn sum(&mut self) -> Result<Piece> {
        let mut groups = std::mem::take(&mut self.groups).into_iter().map(|(_, tables)| tables);
        let mut tables = groups.next().unwrap_or_default();
        groups.for_each(|other| tables.merge(&other));
        self.check(&tables)?;
        let mut sum = std::mem::take(&mut self.sum);
        tables.rows().for_each(|(Lost(reason), [events])| sum.quality.lose(reason, events));
        tables.remove::<Lost>();
        *sum.tables() = tables;
        sum.waits = self.worst.take(&mut sum.quality);
        if self.has_cut_names {
            sum.quality.note(CUT_NAMES_NOTE);
        }
        if let Some(covered) = self.covered.take().filter(|_| self.window != (0..u64::MAX)) {
            let [from, to] = [covered.start, covered.end].map(brief);
            sum.quality.note(format!(
                "counts and stacks cover whole slices of the recording, from \
                {from} to {to}"
            ));
        }
        Ok(Piece::Sum(sum.into()))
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
