//! JSON: one document, of which the parts that stream are written as they happen.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

use super::report::{Document, Heading};
use super::streams::Streaming;
use crate::model::event::Event;
use crate::model::function::FlowEvent;
use crate::model::input::Input;

const OPENING: &str = "{\"schema\":1,\n\"reports\":{";

#[derive(Default)]
pub struct Events {
    /// Whether the timeline has had a row, and whether the flow has.
    has_begun: [bool; 2],
}

fn write_each<T>(
    out: &mut dyn Write,
    has_begun: &mut bool,
    events: &[T],
    write: fn(&mut Vec<u8>, &T) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = Vec::with_capacity(events.len() * 128);
    for event in events {
        text.extend(std::mem::replace(has_begun, true).then_some(b','));
        text.push(b'\n');
        write(&mut text, event)?;
    }
    out.write_all(&text)
}

impl Streaming for Events {
    fn open(&mut self, out: &mut dyn Write, stream: Heading, is_first: bool) -> io::Result<()> {
        write!(out, "{}\n\"{}\":{{\"events\":[", if is_first { OPENING } else { "," }, stream.name)
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        let [timeline, flow] = &mut self.has_begun;
        match input {
            Input::Events(events) => write_each(out, timeline, events, write_event),
            Input::Flow(events) => write_each(out, flow, events, write_flow_event),
            _ => Ok(()),
        }
    }

    fn close(&mut self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "\n]}}")
    }
}

fn write_event(out: &mut Vec<u8>, Event { wall_ns, pid, tid, comm, op }: &Event) -> io::Result<()> {
    write!(out, "{{\"wall_ns\":\"{wall_ns}\",\"op\":\"{}\",", op.name())?;
    if let Some(bytes) = op.bytes() {
        write!(out, "\"bytes\":{bytes},")?;
    }
    if let Some(cpu_ns) = op.cpu_ns() {
        write!(out, "\"cpu_ns\":{cpu_ns},")?;
    }
    write!(out, "\"pid\":{pid},\"tid\":{tid},\"comm\":")?;
    serde_json::to_writer(&mut *out, &comm.text())?;
    write!(out, "}}")
}

fn write_flow_event(out: &mut Vec<u8>, event: &FlowEvent) -> io::Result<()> {
    let FlowEvent { wall_ns, pid, tid, is_call, function, line } = event;
    let op = if *is_call { "call" } else { "return" };
    write!(
        out,
        "{{\"wall_ns\":\"{wall_ns}\",\"op\":\"{op}\",\"pid\":{pid},\"tid\":{tid},\"name\":"
    )?;
    serde_json::to_writer(&mut *out, &function.name)?;
    write!(out, ",\"file\":")?;
    serde_json::to_writer(&mut *out, &function.file)?;
    write!(out, ",\"line\":{line},\"qualname\":")?;
    serde_json::to_writer(&mut *out, &function.qualname)?;
    write!(out, "}}")
}

/// An array whose rows are made one by one as it is written. As a whole value, it would take twenty
/// times the memory of its text.
pub struct LazyArray<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for LazyArray<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Writes the reports that do not stream, the session and its quality, and closes the document.
/// `streamed` says that a stream has opened it already.
pub fn write(out: &mut dyn Write, document: &Document, streamed: bool) -> io::Result<()> {
    if !streamed {
        write!(out, "{OPENING}")?;
    }
    for (index, (Heading { name, .. }, report)) in document.reports().enumerate() {
        write!(out, "{}\n\"{name}\":", if streamed || index > 0 { "," } else { "" })?;
        report.write_json(out, name)?;
    }
    let Document { start, duration_ns, quality, .. } = document;
    let session = json!({
        "backend": start.backend,
        "started_ns": start.started_ns.to_string(),
        "duration_ns": duration_ns,
    });
    let quality =
        json!({"complete": quality.is_complete(), "lost": quality.lost, "notes": quality.notes});
    writeln!(out, "\n}},\n\"session\":{session},\n\"quality\":{quality}}}")
}
