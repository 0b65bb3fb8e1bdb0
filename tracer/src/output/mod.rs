//! Outputs: one file for each format, and the places that they are written to.

mod csv;
mod dated;
mod destination;
mod format;
mod json;
mod profile;
mod replace;
mod text;

use std::io::{self, BufWriter, Write};

pub use self::dated::DatedFolder;
pub use self::destination::{Destination, abandon_stuck_streams};
pub use self::format::Format;
use crate::model::event::Event;
use crate::model::report::{Document, Shape};

const BUFFER_BYTES: usize = 256 << 10;

/// A format. Rows that stream come first, and everything else at the end.
trait Renderer {
    fn begin(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn events(&mut self, _out: &mut dyn Write, _events: &[Event]) -> io::Result<()> {
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write, document: &Document) -> io::Result<()>;
}

/// The options that change how a format looks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub wide: bool,
    /// For a format that holds one profile, which of several.
    pub profile: Option<&'static str>,
}

/// One format on its way to one destination.
pub struct Output {
    renderer: Box<dyn Renderer>,
    writer: BufWriter<Destination>,
}

impl Output {
    /// `shapes` are those of the session's collectors.
    pub fn new(format: Format, destination: Destination, shapes: &[Shape], style: Style) -> Self {
        let timeline = shapes.contains(&Shape::Timeline);
        let rows = timeline.then_some(csv::Timeline { wide: style.wide });
        let one_profile = |write| Box::new(profile::OneProfile { name: style.profile, write });
        let renderer: Box<dyn Renderer> = match (format, rows) {
            (Format::Text, rows) => Box::new(text::Text { timeline: rows }),
            (Format::Json, _) => Box::new(json::Json::new(timeline)),
            (Format::Csv, Some(rows)) => Box::new(rows),
            (Format::Csv, None) => Box::new(csv::OneTable),
            (Format::Folded, _) => one_profile(profile::folded::write),
            (Format::Svg, _) => one_profile(profile::svg::write),
            (Format::Stacks, _) => one_profile(profile::stacks::write),
            (Format::Pprof, _) => one_profile(profile::pprof::write),
        };
        Self { renderer, writer: BufWriter::with_capacity(BUFFER_BYTES, destination) }
    }

    pub fn destination(&self) -> &Destination {
        self.writer.get_ref()
    }

    pub fn begin(&mut self) -> io::Result<()> {
        self.renderer.begin(&mut self.writer)?;
        self.writer.flush()
    }

    pub fn events(&mut self, events: &[Event]) -> io::Result<()> {
        self.renderer.events(&mut self.writer, events)?;
        self.writer.flush()
    }

    /// Writes the rest, and puts the result in place.
    pub fn finish(mut self, document: &Document) -> io::Result<()> {
        self.renderer.end(&mut self.writer, document)?;
        self.writer.into_inner().map_err(io::IntoInnerError::into_error)?.commit()
    }
}
