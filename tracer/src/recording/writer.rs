//! Writing a session's inputs as they come.

use std::hash::{BuildHasher, RandomState};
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
use crate::model::recent::Recent;
use crate::model::slice::{self, Origin};
use crate::model::table::Tables;

/// A member ends with each slice, and sooner at this size.
const MEMBER_BYTES: usize = 1 << 20;
/// A row is forgotten once at least so many others have been used since. Most are of processes that
/// have ended.
pub(super) const REMEMBERED_COUNTERS: usize = 50_000;

pub struct Writer {
    header: Header,
    lines: Vec<u8>,
    functions: Numbering<Function>,
    /// The numbers of the rows of tables, by a digest of their group and their JSON, which takes a
    /// tenth of the room. Its keys are random, so a target cannot choose names that collide.
    /// A row that has been forgotten is defined again if it comes back.
    counters: Recent<[u64; 2], u32, REMEMBERED_COUNTERS>,
    counter_count: u32,
    digests: [RandomState; 2],
    /// That of the last counter.
    group: Option<String>,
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
                thinned_to_ns: None,
            },
            lines: Vec::new(),
            functions: Numbering::default(),
            counters: Recent::default(),
            counter_count: 0,
            digests: Default::default(),
            group: None,
            notes: Vec::new(),
        }
    }

    /// Takes a collector out of the header, which has not been written yet.
    pub fn leave_out(&mut self, collector: &str) {
        self.header.collectors.retain(|name| name != collector);
    }

    /// Has the header say that the slices have been added up to this length.
    pub fn mark_as_thinned(&mut self, slice_ns: u64) {
        self.header.thinned_to_ns = Some(slice_ns);
    }

    /// Returns how many rows of tables have been defined.
    pub fn counter_count(&self) -> usize {
        self.counter_count as usize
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
            Input::Annotations(all) => self.add(out, &Record::Annotations(all.clone())),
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

    /// Returns the bytes of a whole recording that has only this slice.
    pub fn encode(mut self, start: &Start, slice: slice::Slice) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.begin(&mut bytes, start)?;
        self.write_slice(&mut bytes, &slice)?;
        self.write(&mut bytes, &Input::Ended { duration_ns: slice.end_ns })?;
        Ok(bytes)
    }

    fn write_slice(&mut self, out: &mut dyn Write, slice: &slice::Slice) -> io::Result<()> {
        let slice::Slice { end_ns, groups, names, waits, quality, .. } = slice;
        names.frames.iter().try_for_each(|frame| self.add(out, &Record::Frame(frame.clone())))?;
        names.stacks.iter().try_for_each(|stack| self.add(out, &Record::Stack(stack.clone())))?;
        names.threads.values().try_for_each(|name| self.add(out, &Record::Thread(*name)))?;
        let mut lost = Tables::default();
        quality.lost.iter().for_each(|(reason, events)| lost.add(Lost(reason.clone()), [*events]));
        let of_groups = groups.iter().map(|(origin, group)| match origin {
            Origin::Rule(name) => (Some(name.clone()), &group.tables),
            _ => (None, &group.tables),
        });
        let mut add = Vec::new();
        for (group, tables) in of_groups.chain([(None, &lost)]) {
            for (name, values) in tables.export() {
                let length =
                    values.iter().rposition(|value| *value != 0).map_or(0, |last| last + 1);
                add.push([&[self.counter(out, &group, name)?.into()], &values[..length]].concat());
            }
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
        self.counters.forget_old();
        self.add(out, &Record::Slice(slice))?;
        self.end_member(out)
    }

    /// Returns the number of a row, after defining it if it is new.
    fn counter(
        &mut self,
        out: &mut dyn Write,
        group: &Option<String>,
        name: String,
    ) -> io::Result<u32> {
        let digest = self.digests.each_ref().map(|keys| keys.hash_one((group, &name)));
        if let Some(&number) = self.counters.get(&digest) {
            self.counters.insert(digest, number);
            return Ok(number);
        }
        if self.group != *group {
            self.group.clone_from(group);
            self.add(out, &Record::Group(group.clone()))?;
        }
        self.make_room(out)?;
        writeln!(self.lines, "{{\"counter\":{name}}}")?;
        let number = self.counter_count;
        self.counter_count += 1;
        self.counters.insert(digest, number);
        Ok(number)
    }

    fn make_room(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if self.lines.len() >= MEMBER_BYTES { self.end_member(out) } else { Ok(()) }
    }

    fn add(&mut self, out: &mut dyn Write, record: &Record) -> io::Result<()> {
        self.make_room(out)?;
        add_line(&mut self.lines, record)
    }

    fn end_member(&mut self, out: &mut dyn Write) -> io::Result<()> {
        // History is small and kept for long, where a timeline comes in a flood.
        let is_history = self.header.options.is_history;
        let level = if is_history { Compression::default() } else { Compression::fast() };
        let mut member = GzEncoder::new(Vec::new(), level);
        member.write_all(&self.lines)?;
        self.lines.clear();
        out.write_all(&member.finish()?)
    }
}

fn add_line(lines: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *lines, line)?;
    lines.write_all(b"\n")
}
