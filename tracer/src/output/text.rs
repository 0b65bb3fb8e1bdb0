//! Text for people: each report in its own layout, with an empty line between two.

use std::io::{self, Write};

use super::csv;
use super::streams::Streaming;
use crate::model::function::FlowEvent;
use crate::model::input::Input;
use crate::output::report::{Document, Heading, Shape};

/// The timeline is the same as in CSV.
pub struct Lines(pub csv::Timeline);

impl Streaming for Lines {
    fn open(&mut self, out: &mut dyn Write, stream: Heading, is_first: bool) -> io::Result<()> {
        if !is_first {
            writeln!(out)?;
        }
        if stream.shape == Shape::Timeline { self.0.heading(out) } else { Ok(()) }
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        match input {
            Input::Events(events) => self.0.rows(out, events),
            Input::Flow(events) => write_flow(out, events),
            _ => Ok(()),
        }
    }

    fn close(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the reports that do not stream. `streamed` says that rows have been written before.
pub fn write(out: &mut dyn Write, document: &Document, streamed: bool) -> io::Result<()> {
    let shown = document.sections.iter().filter(|section| !section.is_hidden);
    let reports = shown.filter_map(|section| Some((section.heading, section.report.as_deref()?)));
    for (index, (heading, report)) in reports.enumerate() {
        if (streamed || index > 0) && !report.begins_with_gap() {
            writeln!(out)?;
        }
        report.write_text(out, heading.name, document.duration_ns)?;
    }
    Ok(())
}

/// Writes a line for each event, which begins with `->` for a call and `<-` for a return.
fn write_flow(out: &mut dyn Write, events: &[FlowEvent]) -> io::Result<()> {
    events.iter().try_for_each(|FlowEvent { is_call, function, line, .. }| {
        writeln!(
            out,
            "{} {} ({}:{line})",
            if *is_call { "->" } else { "<-" },
            function.name,
            function.file
        )
    })
}
