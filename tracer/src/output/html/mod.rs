//! One page that needs no network. The data is in it as inert text, and a script draws it.
//!
//! A page is sent around and opened in a browser, so its size has a limit whatever was traced. Each
//! part of it says what it has left out.

pub mod flame;
mod flow;
pub mod rows;
pub mod script;
mod timeline;

use std::collections::VecDeque;
use std::io::{self, Write};

use serde_json::{Value, json};

use self::flow::Flow;
use self::timeline::Timeline;
use super::streams::Streaming;
use crate::model::input::Input;
use crate::output::report::{Document, Heading, Shape};

/// Of the reports that add up, of the timeline and of the flow. A page stays under 10 MB.
pub const REPORT_BYTES: usize = 4_000_000;
const TIMELINE_BYTES: usize = 4_000_000;
const FLOW_BYTES: usize = 1_500_000;
/// Of each table, as long as the bytes allow.
const MAX_ROWS: usize = 5000;

const HEAD: &str = concat!(
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ",
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n",
    "<title>tracer</title>\n<style>\n",
    include_str!("page.css"),
    "</style>\n<body>\n<noscript>This report is drawn by a script.</noscript>\n",
);

/// Returns the text of the data that `make` gives for the largest number of rows that fits.
pub fn fit(max_bytes: usize, mut make: impl FnMut(usize) -> Value) -> String {
    let mut rows = MAX_ROWS;
    loop {
        let text = script::inert(&make(rows));
        if text.len() <= max_bytes || rows == 0 {
            return text;
        }
        rows = (rows * 3 / 4).min(rows * max_bytes / text.len());
    }
}

/// Writes the text of data as the element with this id.
pub fn write_data(out: &mut dyn Write, id: &str, text: &str) -> io::Result<()> {
    writeln!(out, "<script type=\"application/json\" id=\"{id}\">{text}</script>")
}

/// The rows that stream are gathered within a limit, and written when they have ended.
#[derive(Default)]
pub struct Rows {
    timeline: Timeline,
    flow: Flow,
    /// They are closed in the order in which they were opened.
    open: VecDeque<Heading>,
}

impl Streaming for Rows {
    fn open(&mut self, out: &mut dyn Write, stream: Heading, is_first: bool) -> io::Result<()> {
        self.open.push_back(stream);
        out.write_all(if is_first { HEAD.as_bytes() } else { b"" })
    }

    fn rows(&mut self, _: &mut dyn Write, input: &Input) -> io::Result<()> {
        match input {
            Input::Events(events) => events.iter().for_each(|event| self.timeline.add(event)),
            Input::Annotations(all) => {
                all.iter().for_each(|annotation| self.timeline.annotate(annotation))
            }
            Input::Flow(events) => events.iter().for_each(|event| self.flow.add(event)),
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(Heading { name, shape, .. }) = self.open.pop_front() else { return Ok(()) };
        let text = match shape {
            Shape::Timeline => fit(TIMELINE_BYTES, |rows| self.timeline.page_data(rows)),
            _ => fit(FLOW_BYTES, |rows| self.flow.page_data(rows)),
        };
        write_data(out, &format!("{name}-data"), &text)
    }
}

/// Writes the reports' data and the script that draws them. The page's head comes first, unless
/// `streamed` says that a stream has written it. `header` is HTML that goes above the report.
pub fn write(
    out: &mut dyn Write,
    document: &Document,
    streamed: bool,
    header: &str,
) -> io::Result<()> {
    write!(out, "{}{header}", if streamed { "" } else { HEAD })?;
    let shown = Vec::from_iter(document.sections.iter().filter(|section| !section.is_hidden));
    let mut bytes_left = REPORT_BYTES;
    for (index, section) in shown.iter().enumerate() {
        if let Some(report) = &section.report {
            let text = fit(bytes_left / (shown.len() - index), |rows| report.page_data(rows));
            bytes_left = bytes_left.saturating_sub(text.len());
            write_data(out, &format!("{}-data", section.heading.name), &text)?;
        }
    }
    let headings = shown
        .iter()
        .map(|section| json!({"name": section.heading.name, "title": section.heading.title}));
    let session = json!({
        "started_ns": document.start.started_ns.to_string(),
        "duration_ns": document.duration_ns,
        "losses": document.losses,
        "notes": Vec::from_iter(document.quality.notes.iter().take(MAX_ROWS)),
        "sections": Vec::from_iter(headings),
    });
    write_data(out, "session-data", &script::inert(&session))?;
    writeln!(out, "{}", script::element(&[script::BASICS, script::FLAME, script::REPORT]))
}
