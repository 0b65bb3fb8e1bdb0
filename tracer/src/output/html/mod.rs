//! One page that needs no network. The data is in it as inert text, and a script draws it.

use std::io::{self, Write};

use super::json;
use super::streams::Streaming;
use crate::model::event::Event;
use crate::model::function::FlowEvent;
use crate::model::input::Input;
use crate::model::lifetimes::Lifetimes;
use crate::model::name::Comm;
use crate::model::profile::Numbering;
use crate::output::report::{Document, Heading, Shape};

pub const STYLE_SHEET: &str = include_str!("page.css");

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ",
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n",
    "<title>tracer</title>\n<style>\n",
    include_str!("page.css"),
    "</style>\n<body>\n<noscript>This report is drawn by a script.</noscript>\n",
);

const SCRIPT: &str = concat!(
    "<script>\n\"use strict\";\n",
    include_str!("parts.js"),
    include_str!("flame.js"),
    include_str!("timeline.js"),
    include_str!("requests.js"),
    include_str!("page.js"),
    "</script>\n",
);

/// Keeps JSON from closing the element that it is in.
struct Inert<'a>(&'a mut dyn Write);

impl Write for Inert<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for (index, part) in bytes.split(|&byte| byte == b'<').enumerate() {
            self.0.write_all(if index > 0 { b"\\u003c" } else { b"" })?;
            self.0.write_all(part)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A stream is one flat JSON array, a fifth of the size of the JSON format's. Each event is four
/// numbers, and before its first use a name is defined by an array.
#[derive(Default)]
pub struct Rows {
    lifetimes: Lifetimes,
    /// The tid, which of its holders it is, and the name.
    threads: Numbering<(u32, u64, Comm)>,
    places: Numbering<String>,
    /// By stream: times are written as steps, the first from the session's start.
    last_times: [Option<u64>; 2],
}

impl Rows {
    fn step(&mut self, stream: usize, time: u64) -> String {
        match self.last_times[stream].replace(time) {
            Some(last) => (time as i64 - last as i64).to_string(),
            None => format!("\"{time}\""),
        }
    }

    fn event(&mut self, out: &mut Vec<u8>, event: &Event) -> io::Result<()> {
        let Event { wall_ns, tid, comm, op, .. } = *event;
        let instance = self.lifetimes.observe(event).thread;
        let thread = self.threads.number((tid, instance, comm));
        if !self.threads.take_new().is_empty() {
            writeln!(out, "{},", serde_json::json!([tid, instance, comm.text()]))?;
        }
        let kind =
            ["START", "SCHED", "EXIT", "READ", "WRITE"].iter().position(|name| *name == op.name());
        writeln!(out, "{},{thread},{},{},", self.step(0, wall_ns), kind.unwrap_or(0), op.amount())
    }

    fn flow(&mut self, out: &mut Vec<u8>, event: &FlowEvent) -> io::Result<()> {
        let place = self.places.number(format!(
            "{} ({}:{})",
            event.function.full_name(),
            event.function.file,
            event.line
        ));
        for text in self.places.take_new() {
            writeln!(out, "{},", serde_json::json!([text]))?;
        }
        writeln!(
            out,
            "{},{place},{},{},",
            self.step(1, event.wall_ns),
            u8::from(event.is_call),
            event.tid
        )
    }
}

impl Streaming for Rows {
    fn open(&mut self, out: &mut dyn Write, stream: Heading, is_first: bool) -> io::Result<()> {
        let id = if stream.shape == Shape::Timeline { "timeline-data" } else { "flow-data" };
        write!(
            out,
            "{}<script type=\"application/json\" id=\"{id}\">[",
            if is_first { HEAD } else { "" }
        )
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        let mut text = Vec::new();
        match input {
            Input::Events(events) => {
                events.iter().try_for_each(|event| self.event(&mut text, event))?
            }
            Input::Flow(events) => {
                events.iter().try_for_each(|event| self.flow(&mut text, event))?
            }
            _ => {}
        }
        Inert(out).write_all(&text)
    }

    fn close(&mut self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "null]</script>")
    }
}

/// Writes the reports' data and the script that draws them. The page's head comes first, unless
/// `streamed` says that a stream has written it.
pub fn write(out: &mut dyn Write, document: &Document, streamed: bool) -> io::Result<()> {
    write!(
        out,
        "{}<script type=\"application/json\" id=\"report-data\">",
        if streamed { "" } else { HEAD }
    )?;
    json::write(&mut Inert(out), document, false)?;
    write!(out, "</script>\n<script type=\"application/json\" id=\"loss-data\">")?;
    serde_json::to_writer(Inert(out), &document.losses)?;
    write!(out, "</script>\n<script type=\"application/json\" id=\"section-data\">")?;
    let section = |Heading { name, title, shape }| serde_json::json!({"name": name, "title": title, "is_flow": matches!(shape, Shape::Flow(_))});
    let shown = document.sections.iter().filter(|part| !part.is_hidden);
    let sections: Vec<_> = shown.map(|part| section(part.heading)).collect();
    serde_json::to_writer(Inert(out), &sections)?;
    write!(out, "</script>\n{SCRIPT}")
}
