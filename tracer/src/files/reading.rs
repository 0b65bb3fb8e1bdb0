//! Where the readers put what they find: rows go on at once, and the rest adds up to one slice.

use std::ops::Range;
use std::rc::Rc;
use std::sync::mpsc::Receiver;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::Query;
use crate::backend::{Request, Sink};
use crate::collectors;
use crate::collectors::summary::account::ThreadAccount;
use crate::collectors::summary::tables::{Behind, BlockedOn, ThreadTimes, accounts, add_account};
use crate::model::annotation::Annotation;
use crate::model::event::Event;
use crate::model::function::FlowEvent;
use crate::model::input::{Input, Start};
use crate::model::profile::{Frame, Numbering, ProfileKind, Stack, StackValue};
use crate::model::quality::Quality;
use crate::model::slice::Slice;
use crate::model::stack_limits::{CUT_NAMES_NOTE, StacksSize, cut_names};
use crate::model::table::Tables;
use crate::model::tag::Tag;
use crate::model::units::brief;
use crate::model::weight::Weight;
use crate::output::report::Shape;

const ROWS_PER_BATCH: usize = 4096;
/// No time or total is greater, so their sums cannot overflow.
pub const MAX_VALUE: u64 = 1 << 62;

/// Nobody reads the reports any more.
#[derive(Debug)]
pub struct Stopped;

impl std::fmt::Display for Stopped {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("stopped")
    }
}

pub struct Reading<'a> {
    pub query: &'a Query,
    /// Those that the query wants.
    pub profiles: Rc<[ProfileKind]>,
    sink: &'a Sink,
    requests: Receiver<Request>,
    has_begun: bool,
    /// Of the input that is being read, in its own time.
    window: Range<u64>,
    rows: Vec<Event>,
    last_row_ns: u64,
    frames: Numbering<Frame>,
    stacks: Numbering<Stack>,
    values: HashMap<StackValue, u64>,
    size: StacksSize,
    total: u64,
    sum: Slice,
}

impl<'a> Reading<'a> {
    /// Creates an empty reading that sends to `sink`. Any request stops it when it next sends rows.
    pub fn new(query: &'a Query, sink: &'a Sink, requests: Receiver<Request>) -> Self {
        Self {
            query,
            profiles: collectors::wanted(&query.needs)
                .filter_map(|wanted| wanted.profile)
                .collect(),
            sink,
            requests,
            has_begun: false,
            window: query.window.clone(),
            rows: Vec::new(),
            last_row_ns: 0,
            frames: Numbering::default(),
            stacks: Numbering::default(),
            values: HashMap::default(),
            size: StacksSize::default(),
            total: 0,
            sum: Slice::default(),
        }
    }

    /// Begins an input at this Unix time, or at 0 if it has none, and returns the query's window in
    /// that time. The first input also starts the session.
    pub fn begin(&mut self, backend: &str, origin_ns: u64) -> Range<u64> {
        let Range { start, end } = self.query.window;
        self.window = origin_ns.saturating_add(start)..origin_ns.saturating_add(end);
        if !std::mem::replace(&mut self.has_begun, true) {
            let started_ns = if origin_ns == 0 { 0 } else { self.window.start };
            let _ =
                self.sink.send(Ok(Input::Started(Start { backend: backend.into(), started_ns })));
        }
        self.window.clone()
    }

    /// Ends an input that lasted this long, and adds its part of the window to the elapsed time.
    /// Fails if it ends before the window begins.
    pub fn end(&mut self, length_ns: u64) -> Result<()> {
        let Range { start, end } = self.query.window;
        ensure!(start <= length_ns, "it is only {} long; give an earlier --from", brief(length_ns));
        self.sum.end_ns = self.sum.end_ns.saturating_add(length_ns.min(end) - start);
        Ok(())
    }

    /// Returns the notes and losses of the final slice, for a reader to add to.
    pub fn quality(&mut self) -> &mut Quality {
        &mut self.sum.quality
    }

    /// Queues a row of the timeline if one is needed and the row is in the window, and sends a full
    /// batch. Fails if the row is earlier than the last, or the reading has been stopped.
    pub fn add_row(&mut self, row: Event) -> Result<()> {
        if !self.query.needs.has("timeline") || !self.window.contains(&row.wall_ns) {
            return Ok(());
        }
        ensure!(
            std::mem::replace(&mut self.last_row_ns, row.wall_ns) <= row.wall_ns,
            "its timeline begins before the last one ends; give the inputs in the order of time, or pick other collectors with -c"
        );
        self.rows.push(row);
        if self.rows.len() < ROWS_PER_BATCH { Ok(()) } else { self.send_rows() }
    }

    /// Sends the queued rows of the timeline, if any. Fails with [`Stopped`] if nobody wants them.
    pub fn send_rows(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        if rows.is_empty() { Ok(()) } else { self.send(Input::Events(rows)) }
    }

    /// Sends those annotations of the timeline that reach into the window, if the timeline is needed.
    pub fn add_annotations(&mut self, mut all: Vec<Annotation>) -> Result<()> {
        let is_wanted = self.query.needs.has("timeline");
        let Range { start, end } = self.window;
        all.retain(|annotation| {
            is_wanted && annotation.wall_ns >= start && annotation.began_ns() < end
        });
        if all.is_empty() { Ok(()) } else { self.send(Input::Annotations(all)) }
    }

    /// Sends those rows of a flow of calls that are in the window, if the flow is needed.
    pub fn add_flow(&mut self, mut rows: Vec<FlowEvent>) -> Result<()> {
        let is_wanted = collectors::wanted(&self.query.needs)
            .any(|collector| matches!(collector.shape, Shape::Flow(_)));
        rows.retain(|row| is_wanted && self.window.contains(&row.wall_ns));
        if rows.is_empty() { Ok(()) } else { self.send(Input::Flow(rows)) }
    }

    fn send(&self, input: Input) -> Result<()> {
        if self.sink.send(Ok(input)).is_err() || self.requests.try_recv().is_ok() {
            bail!(Stopped);
        }
        Ok(())
    }

    /// Gives the number of a frame.
    pub fn frame(&mut self, mut frame: Frame) -> u32 {
        if cut_names(&mut frame) {
            self.quality().note(CUT_NAMES_NOTE);
        }
        let known = self.frames.count();
        let number = self.frames.number(frame.clone());
        if self.frames.count() > known {
            self.size.add_frame(&frame);
        }
        number
    }

    /// Gives the number of a stack, which loses its root if it is too deep.
    pub fn stack(&mut self, mut stack: Stack) -> u32 {
        let excess = stack.frames.len().saturating_sub(self.query.depth());
        if excess > 0 {
            let marker = self.frame(Frame::marker(Frame::TRUNCATED));
            stack.frames =
                [marker].into_iter().chain(stack.frames[excess..].iter().copied()).collect();
        }
        let known = self.stacks.count();
        let frames = stack.frames.clone();
        let number = self.stacks.number(stack);
        if self.stacks.count() > known {
            self.size.add_stack(&frames);
        }
        number
    }

    /// Fails if the frames and stacks so far are more than tracer takes.
    pub fn check_size(&self) -> Result<()> {
        self.size.check()
    }

    /// Prepares for values of this weight, and gives the factor that brings them to the unit of
    /// those that have been counted.
    pub fn weigh_as(&mut self, weight: &Weight) -> Result<u64> {
        let shared = &mut self.sum.names.weight;
        if self.values.is_empty() {
            shared.clone_from(weight);
            return Ok(1);
        }
        let (new, [old_factor, factor]) = shared.shared_with(weight).map_err(anyhow::Error::msg)?;
        *shared = new;
        if old_factor > 1 {
            let counted: u64 = self.values.values().sum();
            self.count_towards_total(counted.saturating_mul(old_factor - 1))?;
            self.values.values_mut().for_each(|value| *value *= old_factor);
        }
        Ok(factor)
    }

    /// Adds to the value of the stack that has this number.
    pub fn count_stack(&mut self, profile: Tag, stack: u32, value: u64) -> Result<()> {
        self.check_size()?;
        self.count_towards_total(value)?;
        *self.values.entry(StackValue { profile, stack }).or_default() += value;
        Ok(())
    }

    fn count_towards_total(&mut self, value: u64) -> Result<()> {
        self.total = self.total.saturating_add(value);
        ensure!(
            self.total < MAX_VALUE,
            "its values add up to more than 2^62, which cannot be true"
        );
        Ok(())
    }

    /// Adds a slice to the sum, renumbering its frames, stacks and threads.
    pub fn add(&mut self, mut slice: Slice) -> Result<()> {
        let mut tables = std::mem::take(slice.tables());
        let Slice { names, waits, quality, .. } = slice;
        let frames: Vec<_> = names.frames.into_iter().map(|frame| self.frame(frame)).collect();
        let renumber = |stack: Stack| {
            let frames = stack.frames.iter().map(|frame| frames[*frame as usize]).collect();
            self.stack(Stack { frames, ..stack })
        };
        let numbers: Vec<_> = names.stacks.into_iter().map(renumber).collect();
        let has_stacks = tables.rows::<StackValue, 1>().next().is_some();
        let factor = if has_stacks { self.weigh_as(&names.weight)? } else { 1 };
        for (&StackValue { profile, stack }, [value]) in tables.rows() {
            self.count_stack(profile, numbers[stack as usize], value.saturating_mul(factor))?;
        }
        self.add_accounts(accounts(&tables, &names.threads))?;
        tables.remove::<StackValue>();
        tables.remove::<ThreadTimes>();
        tables.remove::<BlockedOn>();
        tables.remove::<Behind>();
        tables.renumber_stacks(|stack| numbers.get(stack as usize).copied());
        self.count_towards_total(tables.magnitude())?;
        self.sum.tables().merge(&tables);
        self.sum.waits.extend(waits);
        self.sum.quality.merge(&quality);
        Ok(())
    }

    /// Adds rows that have no numbers of stacks or threads.
    pub fn add_tables(&mut self, tables: Tables) -> Result<()> {
        let mut slice = Slice::default();
        *slice.tables() = tables;
        self.add(slice)
    }

    /// Adds the accounts of threads, which get serial numbers of their own.
    pub fn add_accounts(&mut self, threads: Vec<ThreadAccount>) -> Result<()> {
        for thread in threads {
            self.count_towards_total(thread.times.lifetime_ns)?;
            let serial = self.sum.names.threads.len() as u64;
            let name = add_account(self.sum.tables(), ThreadAccount { serial, ..thread });
            self.sum.names.threads.insert(serial, name);
        }
        Ok(())
    }

    /// Sends the remaining rows, the slice that sums all inputs, and the end of the session.
    pub fn finish(mut self) {
        let _ = self.send_rows();
        self.sum.names.frames = self.frames.take_new();
        self.sum.names.stacks = self.stacks.take_new();
        let mut values: Vec<_> = self.values.into_iter().collect();
        values.sort_unstable();
        let tables = self.sum.tables();
        values.into_iter().for_each(|(key, value)| tables.add(key, [value]));
        let ended = Input::Ended { duration_ns: self.sum.end_ns };
        for input in [Input::Slice(self.sum.into()), ended] {
            let _ = self.sink.send(Ok(input));
        }
    }
}
