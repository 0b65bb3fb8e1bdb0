//! Writing a session's inputs as they come.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use serde::Serialize;

use super::counters::{self, Counter, ThreadName, Values};
use super::{Header, Record, Slice, VERSION};
use crate::model::incident::Incident;
use crate::model::input::{Input, Snapshot, Start};
use crate::model::options::Options;
use crate::model::profile::Numbering;
use crate::model::python::Function;

/// A member ends with each slice, and sooner at this size.
const MEMBER_BYTES: usize = 1 << 20;

pub struct Writer {
    header: Header,
    lines: Vec<u8>,
    functions: Numbering<Function>,
    counters: Numbering<Counter>,
    /// As of the last slice, by number.
    totals: HashMap<u32, Values>,
    threads: HashMap<u64, ThreadName>,
    notes: Vec<String>,
}

impl Writer {
    /// Makes a writer whose header will have these collectors, options and incident.
    pub fn new(collectors: Vec<String>, options: Options, incident: Option<Incident>) -> Self {
        Self {
            header: Header {
                tracer_recording: VERSION,
                start: Start::default(),
                collectors,
                options,
                incident,
            },
            lines: Vec::new(),
            functions: Numbering::default(),
            counters: Numbering::default(),
            totals: HashMap::default(),
            threads: HashMap::default(),
            notes: Vec::new(),
        }
    }

    /// Writes the header, as a gzip member of its own.
    pub fn begin(&mut self, out: &mut dyn Write, start: &Start) -> io::Result<()> {
        self.header.start = start.clone();
        add_line(&mut self.lines, &self.header)?;
        self.end_member(out)
    }

    /// Records rows, a snapshot as a slice, or the end, and ignores other inputs. Rows reach `out`
    /// only when their gzip member ends.
    pub fn write(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        let mut last_ns = self.header.start.started_ns;
        let mut step = |time_ns: u64| {
            time_ns.wrapping_sub(std::mem::replace(&mut last_ns, time_ns)).cast_signed()
        };
        match input {
            Input::Events(events) => {
                let rows = events.iter().map(|event| {
                    (
                        step(event.wall_ns),
                        event.pid,
                        event.tid,
                        event.comm,
                        event.op.name(),
                        event.op.amount(),
                    )
                });
                self.add(out, &Record::Events(rows.collect()))
            }
            Input::Flow(events) => {
                let rows = events.iter().map(|event| {
                    let function = self.functions.number(event.function.clone());
                    (step(event.wall_ns), event.pid, event.tid, event.is_call, function, event.line)
                });
                let rows = rows.collect();
                for function in self.functions.take_new() {
                    self.add(out, &Record::Function(function))?;
                }
                self.add(out, &Record::Flow(rows))
            }
            Input::Snapshot(snapshot) => self.write_slice(out, snapshot),
            &Input::Ended { duration_ns } => {
                self.add(out, &Record::End { duration_ns })?;
                self.end_member(out)
            }
            _ => Ok(()),
        }
    }

    fn write_slice(&mut self, out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
        let Snapshot { stacks, threads, wakeups, quality, .. } = snapshot;
        stacks
            .new_frames
            .iter()
            .try_for_each(|frame| self.add(out, &Record::Frame(frame.clone())))?;
        stacks
            .new_stacks
            .iter()
            .try_for_each(|stack| self.add(out, &Record::Stack(stack.clone())))?;
        for name in threads.iter().map(ThreadName::of) {
            if self.threads.insert(name.serial, name) != Some(name) {
                self.add(out, &Record::Thread(name))?;
            }
        }
        let mut add = self.changes(snapshot);
        for &(profile, stack, value) in &stacks.values {
            add.push(vec![
                self.counters.number(Counter::Stack { profile, stack }).into(),
                value.cast_signed(),
            ]);
        }
        for counter in self.counters.take_new() {
            self.add(out, &Record::Counter(counter))?;
        }
        let notes = (self.notes != quality.notes).then(|| quality.notes.clone());
        self.notes.clone_from(&quality.notes);
        let longest_wait_ns = Some(wakeups.longest_ns).filter(|ns| *ns > 0);
        let slice = Slice {
            end_ns: snapshot.elapsed_ns,
            add,
            waits: wakeups.worst.clone(),
            longest_wait_ns,
            notes,
            weight: stacks.weight.clone(),
        };
        self.add(out, &Record::Slice(slice))?;
        self.end_member(out)
    }

    fn changes(&mut self, snapshot: &Snapshot) -> Vec<Vec<i64>> {
        let mut totals = HashMap::<u32, Values>::default();
        counters::flatten(snapshot, |counter, values| {
            let sums = totals.entry(self.counters.number(counter)).or_default();
            sums.iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum = sum.wrapping_add_unsigned(*value));
        });
        let before = std::mem::replace(&mut self.totals, totals);
        let gone = before.keys().filter(|number| !self.totals.contains_key(number));
        let change = |number: &u32| {
            let [now, then] = [&self.totals, &before]
                .map(|totals| totals.get(number).copied().unwrap_or_default());
            let length = 1 + (0..now.len()).rfind(|&index| now[index] != then[index])?;
            let steps = (0..length).map(|index| now[index].wrapping_sub(then[index]));
            Some([i64::from(*number)].into_iter().chain(steps).collect())
        };
        let mut rows: Vec<Vec<i64>> = self.totals.keys().chain(gone).filter_map(change).collect();
        rows.sort();
        rows
    }

    fn add(&mut self, out: &mut dyn Write, record: &Record) -> io::Result<()> {
        if self.lines.len() >= MEMBER_BYTES {
            self.end_member(out)?;
        }
        add_line(&mut self.lines, record)
    }

    fn end_member(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let mut member = GzEncoder::new(Vec::new(), Compression::fast());
        member.write_all(&self.lines)?;
        self.lines.clear();
        out.write_all(&member.finish()?)
    }
}

fn add_line(lines: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, line)?;
    lines.write_all(b"\n")
}
