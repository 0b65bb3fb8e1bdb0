//! JSON: one document, of which the parts that stream are written as they happen.

mod schedule;

use std::io::{self, Write};

use serde_json::{Value, json};

use super::grid::Grid;
use super::streams::Streaming;
use crate::model::change::Changes;
use crate::model::event::Event;
use crate::model::input::Input;
use crate::model::profile::Profile;
use crate::model::python::FlowEvent;
use crate::model::report::{Body, Document, Report, Shape};

const OPENING: &str = "{\"schema\":1,\n\"reports\":{";

#[derive(Default)]
pub struct Events {
    /// The streams that have had a row.
    begun: Vec<Option<Shape>>,
}

impl Events {
    fn each<T>(
        &mut self,
        out: &mut dyn Write,
        input: &Input,
        events: &[T],
        write: fn(&mut Vec<u8>, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut text = Vec::with_capacity(events.len() * 128);
        for event in events {
            if self.begun.contains(&Shape::of_streamed(input)) {
                text.push(b',');
            } else {
                self.begun.push(Shape::of_streamed(input));
            }
            text.push(b'\n');
            write(&mut text, event)?;
        }
        out.write_all(&text)
    }
}

impl Streaming for Events {
    fn open(&mut self, out: &mut dyn Write, shape: Shape, is_first: bool) -> io::Result<()> {
        let name = if shape == Shape::Flow { "python-flow" } else { "timeline" };
        write!(out, "{}\n\"{name}\":{{\"events\":[", if is_first { OPENING } else { "," })
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        match input {
            Input::Events(events) => self.each(out, input, events, write_event),
            Input::Flow(events) => self.each(out, input, events, write_flow_event),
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

/// Writes the reports that do not stream, the session and its quality, and closes the document.
/// `streamed` says that a stream has opened it already.
pub fn write(out: &mut dyn Write, document: &Document, streamed: bool) -> io::Result<()> {
    if !streamed {
        write!(out, "{OPENING}")?;
    }
    let reports = document.reports.iter().filter(|report| !matches!(report.body, Body::Streamed));
    for (index, report) in reports.enumerate() {
        write!(out, "{}\n\"{}\":", if streamed || index > 0 { "," } else { "" }, report.name)?;
        match &report.body {
            Body::Profile(profile) => write_profile(out, profile)?,
            Body::Summary(summary) => write!(out, "{}", schedule::summary(summary))?,
            Body::Wakeups(wakeups) => write!(out, "{}", schedule::wakeups(wakeups))?,
            Body::Changes(changes) => write!(out, "{}", of_changes(changes, report))?,
            table => write!(out, "{}", json!(Grid::of(table).map(Grid::into_json)))?,
        }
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

fn of_changes(changes: &Changes, report: &Report) -> Value {
    let totals = changes.measures.iter().filter_map(|measure| {
        let total = measure.total.as_ref()?;
        Some((
            measure.name,
            json!({"before": total.before, "after": total.after, "change": total.amount()}),
        ))
    });
    let rows =
        Grid::of_changes(std::slice::from_ref(report)).map(|grid| grid.into_json()["rows"].take());
    let mut report = json!({"rows": rows, "totals": totals.collect::<Value>()});
    if let Some(stacks) = &changes.stacks {
        let row = |(labels, [before, after]): &(Vec<u32>, [u64; 2])| {
            let frames: Vec<_> =
                labels.iter().map(|&label| &stacks.labels[label as usize].text).collect();
            json!({"frames": frames, "before": before, "after": after})
        };
        report["unit"] = stacks.unit.into();
        report["qualnames"] = json!(stacks.qualnames);
        report["stacks"] = stacks.rows.iter().map(row).collect();
    }
    report
}

/// Row by row: as one value, a large profile would take several times the memory.
fn write_profile(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write!(out, "{{\"unit\":\"{}\",\"total\":{},\"stacks\":[", profile.unit(), profile.total())?;
    let folded = profile.folded();
    for (index, (row, value)) in
        folded.rows.iter().take(profile.top.unwrap_or(usize::MAX)).enumerate()
    {
        write!(out, "{}\n{{\"frames\":", if index > 0 { "," } else { "" })?;
        serde_json::to_writer(&mut *out, &folded.texts(row).collect::<Vec<_>>())?;
        write!(out, ",\"value\":{value}}}")?;
    }
    write!(out, "],\"qualnames\":{}}}", json!(profile.qualnames()))
}
