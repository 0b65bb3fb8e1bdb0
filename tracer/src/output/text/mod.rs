//! Text for people: each report in its own layout, with an empty line between two.

mod calls;
mod profile;

use std::io::{self, Write};

use super::{Renderer, csv};
use crate::model::event::Event;
use crate::model::report::{Body, Document};

pub struct Text {
    pub timeline: Option<csv::Timeline>,
}

impl Renderer for Text {
    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.begin(out))
    }

    fn events(&mut self, out: &mut dyn Write, events: &[Event]) -> io::Result<()> {
        self.timeline.as_mut().map_or(Ok(()), |timeline| timeline.events(out, events))
    }

    fn end(&mut self, out: &mut dyn Write, document: &Document) -> io::Result<()> {
        let mut follows = self.timeline.is_some();
        for report in document.reports.iter().filter(|it| !matches!(it.body, Body::Timeline)) {
            if std::mem::replace(&mut follows, true) {
                writeln!(out)?;
            }
            match &report.body {
                Body::Timeline => {}
                Body::Table(table) => calls::write(out, table)?,
                Body::Profile(stacks) => profile::write(out, report.name, stacks)?,
            }
        }
        Ok(())
    }
}
