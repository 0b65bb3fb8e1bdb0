//! Writing a session's inputs as they come.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use serde::Serialize;

use super::{Header, Lost, Record, Slice, VERSION};
use crate::model::function::Function;
use crate::model::incident::Incident;
use crate::model::input::{Input, Start};
use crate::model::options::Options;
use crate::model::profile::Numbering;
use crate::model::slice;
use crate::model::table::Tables;

/// A member ends with each slice, and sooner at this size.
const MEMBER_BYTES: usize = 1 << 20;

pub struct Writer {
    header: Header,
    lines: Vec<u8>,
    functions: Numbering<Function>,
    /// Rows of tables, by their JSON.
    counters: Numbering<String>,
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
            notes: Vec::new(),
        }
    }

    /// Takes a collector out of the header, which has not been written yet.
    pub fn leave_out(&mut self, collector: &str) {
        self.header.collectors.retain(|name| name != collector);
    }

    /// Writes the header, as a gzip member of its own.
    pub fn begin(&mut self, out: &mut dyn Write, start: &Start) -> io::Result<()> {
        self.header.start = start.clone();
        add_line(&mut self.lines, &self.header)?;
        self.end_member(out)
    }

    /// Records rows, a slice, or the end, and ignores other inputs. Rows reach `out`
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
            Input::Slice(slice) => self.write_slice(out, slice),
            &Input::Ended { duration_ns } => {
                self.add(out, &Record::End { duration_ns })?;
                self.end_member(out)
            }
            _ => Ok(()),
        }
    }

    fn write_slice(&mut self, out: &mut dyn Write, slice: &slice::Slice) -> io::Result<()> {
        let slice::Slice { end_ns, groups, names, waits, quality } = slice;
        names.frames.iter().try_for_each(|frame| self.add(out, &Record::Frame(frame.clone())))?;
        names.stacks.iter().try_for_each(|stack| self.add(out, &Record::Stack(stack.clone())))?;
        names.threads.values().try_for_each(|name| self.add(out, &Record::Thread(*name)))?;
        let mut lost = Tables::default();
        quality.lost.iter().for_each(|(reason, events)| lost.add(Lost(reason.clone()), [*events]));
        let tables = groups.values().map(|group| &group.tables).chain([&lost]);
        let row = |(name, values): (String, &[i64])| {
            let length = values.iter().rposition(|value| *value != 0).map_or(0, |last| last + 1);
            [&[self.counters.number(name).into()], &values[..length]].concat()
        };
        let add = tables.flat_map(Tables::export).map(row).collect();
        for name in self.counters.take_new() {
            self.make_room(out)?;
            writeln!(self.lines, "{{\"counter\":{name}}}")?;
        }
        let slice = Slice {
            end_ns: *end_ns,
            add,
            waits: waits.clone(),
            longest_wait_ns: None,
            notes: (self.notes != quality.notes).then(|| quality.notes.clone()),
            weight: names.weight.clone(),
        };
        self.notes.clone_from(&quality.notes);
        self.add(out, &Record::Slice(slice))?;
        self.end_member(out)
    }

    fn make_room(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.lines.len() >= MEMBER_BYTES { self.end_member(out) } else { Ok(()) }
    }

    fn add(&mut self, out: &mut dyn Write, record: &Record) -> io::Result<()> {
        self.make_room(out)?;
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
