//! A Perfetto trace of track events.

mod messages;

use std::collections::HashMap;
use std::io::{self, Write};

use prost::Message;

use self::messages::{
    Annotation, INSTANT, Packet, ProcessDescriptor, SLICE_BEGIN, SLICE_END, ThreadDescriptor,
    Trace, TrackDescriptor, TrackEvent,
};
use super::streams::Streaming;
use crate::model::event::{Event, Op};
use crate::model::function::FlowEvent;
use crate::model::input::Input;
use crate::model::lifetimes::{Instances, Lifetimes};
use crate::output::report::{Document, Heading, NestedSpan, Shape, Span, SpanTree};

/// Slices on one track must nest, so each kind has a track of its own under its process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Process = 1,
    Thread,
    Flow,
    Spans,
    Notes,
    Tree,
}

#[derive(Default)]
pub struct Packets {
    packets: Vec<Packet>,
    /// By track: when its last slice ended.
    described: HashMap<u64, u64>,
    /// The name that each process track was last given.
    process_names: HashMap<u64, String>,
    lifetimes: Lifetimes,
    /// The language of the flow.
    language: &'static str,
}

fn number(name: &str, value: u64) -> Annotation {
    Annotation { name: name.into(), uint_value: Some(value), string_value: None }
}

fn text(name: &str, value: String) -> Annotation {
    Annotation { name: name.into(), uint_value: None, string_value: Some(value) }
}

/// Perfetto takes a known pid or tid on a new track for a new task.
fn uuid(track: Track, id: u32, instance: u64) -> u64 {
    instance << 36 | (track as u64) << 32 | u64::from(id)
}

impl Packets {
    fn describe(&mut self, descriptor: TrackDescriptor) {
        self.described.entry(descriptor.uuid).or_default();
        self.packets.push(Packet {
            track_descriptor: Some(descriptor),
            trusted_packet_sequence_id: 1,
            ..Packet::default()
        });
    }

    fn name_process(&mut self, pid: u32, instance: u64, name: &str) -> u64 {
        let uuid = uuid(Track::Process, pid, instance);
        if self.process_names.get(&uuid).is_none_or(|known| known != name && !name.is_empty()) {
            self.process_names.insert(uuid, name.into());
            let process = Some(ProcessDescriptor { pid, process_name: name.into() });
            self.describe(TrackDescriptor { uuid, process, ..TrackDescriptor::default() });
        }
        uuid
    }

    /// `title` names a track that is not the thread's own.
    fn track(
        &mut self,
        track: Track,
        title: &str,
        [pid, tid]: [u32; 2],
        instances: Instances,
    ) -> u64 {
        let id = uuid(track, tid, instances.thread);
        if !self.described.contains_key(&id) {
            let parent_uuid = self.name_process(pid, instances.process, "");
            let own = |name| TrackDescriptor { name, parent_uuid, ..TrackDescriptor::default() };
            let descriptor = match track {
                Track::Flow | Track::Spans => own(format!("{title} {tid}")),
                _ => TrackDescriptor {
                    thread: Some(ThreadDescriptor { pid, tid }),
                    ..TrackDescriptor::default()
                },
            };
            self.describe(TrackDescriptor { uuid: id, ..descriptor });
        }
        id
    }

    fn add(
        &mut self,
        track_uuid: u64,
        time: u64,
        kind: u32,
        name: String,
        debug_annotations: Vec<Annotation>,
    ) {
        let track_event = Some(TrackEvent { debug_annotations, kind, track_uuid, name });
        self.packets.push(Packet {
            timestamp: Some(time),
            track_event,
            trusted_packet_sequence_id: 1,
            ..Packet::default()
        });
    }

    fn add_event(&mut self, event: &Event) {
        let Event { wall_ns, pid, tid, comm, op } = *event;
        let instances = self.lifetimes.observe(event);
        self.name_process(pid, instances.process, &comm.text());
        let track = self.track(Track::Thread, "", [pid, tid], instances);
        match op {
            Op::Sched { cpu_ns } => {
                let previous_end = self.described.insert(track, wall_ns).unwrap_or(0);
                self.add(
                    track,
                    wall_ns.saturating_sub(cpu_ns).max(previous_end),
                    SLICE_BEGIN,
                    "on CPU".into(),
                    vec![number("cpu_ns", cpu_ns)],
                );
                self.add(track, wall_ns, SLICE_END, String::new(), Vec::new());
            }
            _ => self.add(
                track,
                wall_ns,
                INSTANT,
                op.name().into(),
                op.bytes().map(|bytes| number("bytes", bytes)).into_iter().collect(),
            ),
        }
    }

    fn add_flow(&mut self, event: &FlowEvent) {
        let instances = self.lifetimes.at(event.pid, event.tid, event.wall_ns);
        let track = self.track(Track::Flow, self.language, [event.pid, event.tid], instances);
        if event.is_call {
            let place = vec![
                text("file", event.function.file.to_string()),
                number("line", event.line.into()),
                text("qualname", event.function.full_name().into()),
            ];
            self.add(track, event.wall_ns, SLICE_BEGIN, event.function.name.to_string(), place);
        } else {
            self.add(track, event.wall_ns, SLICE_END, String::new(), Vec::new());
        }
    }

    /// Trees can overlap in time, so each has a track of its own, which `index` numbers.
    fn add_tree(&mut self, index: u32, tree: SpanTree, lifetimes: &Lifetimes) {
        let SpanTree { track, process, root } = tree;
        let parent_uuid = process.id.map_or(0, |pid| {
            let instance = lifetimes.at(pid, pid, root.times.start).process;
            self.name_process(pid, instance, &process.comm.text())
        });
        let uuid = uuid(Track::Tree, index, 0);
        let name = track.into();
        self.describe(TrackDescriptor { uuid, name, parent_uuid, ..TrackDescriptor::default() });
        self.add_nested(uuid, root);
    }

    fn add_nested(&mut self, track: u64, span: NestedSpan) {
        let NestedSpan { name, times, annotations, inner } = span;
        let annotations = annotations.into_iter().map(|(name, value)| text(name, value));
        self.add(track, times.start, SLICE_BEGIN, name, annotations.collect());
        inner.into_iter().for_each(|span| self.add_nested(track, span));
        self.add(track, times.end, SLICE_END, String::new(), Vec::new());
    }

    /// Traces that follow each other in a file are one trace.
    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&Trace { packet: std::mem::take(&mut self.packets) }.encode_to_vec())
    }
}

impl Streaming for Packets {
    fn open(&mut self, _: &mut dyn Write, stream: Heading, _: bool) -> io::Result<()> {
        if let Shape::Flow(language) = stream.shape {
            self.language = language;
        }
        Ok(())
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        match input {
            Input::Events(events) => events.iter().for_each(|event| self.add_event(event)),
            Input::Flow(events) => events.iter().for_each(|event| self.add_flow(event)),
            _ => {}
        }
        self.flush(out)
    }

    fn close(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn take_lifetimes(&mut self) -> Lifetimes {
        std::mem::take(&mut self.lifetimes)
    }
}

/// Writes the reports' spans, and the account of loss. `lifetimes` are those of the timeline.
pub fn write(out: &mut dyn Write, document: &Document, lifetimes: Lifetimes) -> io::Result<()> {
    let mut packets = Packets::default();
    for span in document.reports().flat_map(|(_, report)| report.spans()) {
        let Span { track, pid, tid, times, name, story: (label, story) } = span;
        let instances = lifetimes.at(pid, tid, times.start);
        let track = packets.track(Track::Spans, track, [pid, tid], instances);
        packets.add(track, times.start, SLICE_BEGIN, name.into(), vec![text(label, story)]);
        packets.add(track, times.end, SLICE_END, String::new(), Vec::new());
    }
    for (index, tree) in (0..).zip(document.reports().flat_map(|(_, report)| report.span_trees())) {
        packets.add_tree(index, tree, &lifetimes);
    }
    let notes = uuid(Track::Notes, 0, 0);
    packets.describe(TrackDescriptor {
        uuid: notes,
        name: "tracer".into(),
        ..TrackDescriptor::default()
    });
    let losses = document.losses.iter().map(|loss| format!("INCOMPLETE: {loss}"));
    for remark in ["session begins".into()]
        .into_iter()
        .chain(losses)
        .chain(document.quality.notes.iter().cloned())
    {
        packets.add(notes, document.start.started_ns, INSTANT, remark, Vec::new());
    }
    packets.flush(out)
}
