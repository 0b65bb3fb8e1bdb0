//! Text for people: each report in its own layout, with an empty line between two.

mod calls;
mod change;
mod profile;
mod python;
mod summary;
mod wakeup;

use std::io::{self, Write};

pub use self::wakeup::{blame, chronology_text, share_rows};
use super::csv;
use super::streams::Streaming;
use crate::model::input::Input;
use crate::model::report::{Body, Document, Shape};

/// The timeline is the same as in CSV.
pub struct Lines(pub csv::Timeline);

impl Streaming for Lines {
    fn open(&mut self, out: &mut dyn Write, shape: Shape, is_first: bool) -> io::Result<()> {
        if !is_first {
            writeln!(out)?;
        }
        if shape == Shape::Timeline { self.0.heading(out) } else { Ok(()) }
    }

    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        match input {
            Input::Events(events) => self.0.rows(out, events),
            Input::Flow(events) => python::write_flow(out, events),
            _ => Ok(()),
        }
    }

    fn close(&mut self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the reports that do not stream. `streamed` says that rows have been written before.
pub fn write(out: &mut dyn Write, document: &Document, streamed: bool) -> io::Result<()> {
    let reports = document.reports.iter().filter(|report| !matches!(report.body, Body::Streamed));
    for (index, report) in reports.enumerate() {
        // The Python tables begin with an empty line of their own.
        if (streamed || index > 0) && !matches!(report.body, Body::Functions(_)) {
            writeln!(out)?;
        }
        match &report.body {
            Body::Streamed => {}
            Body::Table(table) => calls::write(out, table)?,
            Body::Profile(stacks) => profile::write(out, report.name, stacks)?,
            Body::Functions(rows) => python::write_tables(out, rows)?,
            Body::Gil(rows) => python::write_gil(out, rows)?,
            Body::Summary(account) => summary::write(out, account, document.duration_ns)?,
            Body::Wakeups(wakeups) => wakeup::write(out, wakeups)?,
            Body::Changes(changes) => change::write(out, report.name, changes)?,
        }
    }
    Ok(())
}
