//! Outputs: one file for each format.

pub mod changes;
mod csv;
mod dated;
mod format;
pub mod grid;
pub mod html;
pub mod incidents;
pub mod json;
pub mod metrics;
mod perfetto;
mod profile;
pub mod report;
mod streams;
mod text;

use std::io::{self, BufWriter, Write};

pub use self::dated::DatedFolder;
pub use self::format::Format;
use self::report::{Document, Heading, Shape};
use self::streams::{Streaming, Streams};
use crate::model::input::{Input, Start};
use crate::model::lifetimes::Lifetimes;
use crate::recording;
use crate::system::destination::Destination;
use crate::system::spool::Spool;

const BUFFER_BYTES: usize = 256 << 10;

/// The options that change how a format looks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub wide: bool,
    /// Whether text has the reports that sum up before the rows that stream.
    pub rows_last: bool,
    /// For a format that holds one profile, which of several.
    pub profile: Option<&'static str>,
}

/// One format on its way to one destination.
pub struct Output {
    format: Format,
    style: Style,
    streams: Streams,
    /// Rows that are to come last wait here.
    postponed: Option<Spool>,
    recorder: Option<recording::Writer>,
    writer: BufWriter<Destination>,
}

impl Output {
    /// Makes an output that has written nothing yet. `headings` are those of the session's
    /// collectors.
    pub fn new(
        format: Format,
        destination: Destination,
        headings: &[Heading],
        style: Style,
    ) -> Self {
        let streaming: Box<dyn Streaming> = match format {
            Format::Json => Box::new(json::Events::default()),
            Format::Html => Box::new(html::Rows::default()),
            Format::Perfetto => Box::new(perfetto::Packets::default()),
            _ => Box::new(text::Lines(csv::Timeline { wide: style.wide })),
        };
        let shapes: Vec<_> = headings.iter().map(|heading| heading.shape).collect();
        let is_streamed =
            |heading: &Heading| heading.shape.is_streamed() && format.holds(heading.shape, &shapes);
        let mut streamed: Vec<_> = headings.iter().copied().filter(is_streamed).collect();
        streamed.sort_by_key(|heading| heading.shape != Shape::Timeline);
        let has_both = !streamed.is_empty() && streamed.len() < shapes.len();
        let postponed =
            (style.rows_last && format == Format::Text && has_both).then(Spool::default);
        let streams = Streams::new(streaming, streamed);
        let writer = BufWriter::with_capacity(BUFFER_BYTES, destination);
        Self { format, style, streams, postponed, recorder: None, writer }
    }

    /// Makes an output that passes the session's inputs to `recorder`.
    pub fn recording(destination: Destination, recorder: recording::Writer) -> Self {
        Self {
            recorder: Some(recorder),
            ..Self::new(Format::Recording, destination, &[], Style::default())
        }
    }

    /// Returns whether this output records the session's inputs.
    pub fn is_recording(&self) -> bool {
        self.recorder.is_some()
    }

    /// Returns whether this output writes rows to a terminal as they come.
    pub fn streams_to_terminal(&self) -> bool {
        !self.streams.is_empty() && self.postponed.is_none() && self.destination().is_terminal()
    }

    /// Returns the file or stream that this output writes to.
    pub fn destination(&self) -> &Destination {
        self.writer.get_ref()
    }

    /// Takes note, before it begins, that the session goes without one of its collectors.
    pub fn leave_out(&mut self, collector: &str) {
        self.recorder.iter_mut().for_each(|recorder| recorder.leave_out(collector));
    }

    /// Writes what comes before the first row. A recording is put in place at once, so that it can
    /// be read while it grows.
    pub fn begin(&mut self, start: &Start) -> io::Result<()> {
        if let Some(recorder) = &mut self.recorder {
            recorder.begin(self.writer.get_mut(), start)?;
            return self.writer.get_mut().place();
        }
        match &mut self.postponed {
            Some(rows) => self.streams.begin(rows)?,
            None => self.streams.begin(&mut self.writer)?,
        }
        self.writer.flush()
    }

    /// Writes what this output takes of `input` as it comes.
    pub fn stream(&mut self, input: &Input) -> io::Result<()> {
        match (&mut self.recorder, &mut self.postponed) {
            (Some(recorder), _) => recorder.write(&mut self.writer, input)?,
            (None, Some(rows)) => self.streams.write(rows, input)?,
            (None, None) => self.streams.write(&mut self.writer, input)?,
        }
        self.writer.flush()
    }

    /// Writes the rest, and puts the result in place.
    pub fn finish(mut self, document: &Document) -> io::Result<()> {
        let out = &mut self.writer;
        let streamed = !self.streams.is_empty();
        if let Some(mut rows) = self.postponed {
            self.streams.end(&mut rows)?;
            text::write(out, document, false)?;
            writeln!(out)?;
            rows.drain_into(out)?;
        } else {
            self.streams.end(out)?;
            render(
                out,
                self.format,
                self.style,
                document,
                streamed,
                self.streams.take_lifetimes(),
            )?;
        }
        self.writer.into_inner().map_err(io::IntoInnerError::into_error)?.commit()
    }
}

/// Renders a document that has no streamed reports into memory. `header` is the HTML that a page
/// begins with.
pub fn to_bytes(format: Format, document: &Document, header: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match format {
        Format::Html => html::write(&mut bytes, document, false, header)?,
        _ => render(&mut bytes, format, Style::default(), document, false, Lifetimes::default())?,
    }
    Ok(bytes)
}

/// `streamed` says that rows have been written before it.
fn render(
    out: &mut dyn Write,
    format: Format,
    style: Style,
    document: &Document,
    streamed: bool,
    lifetimes: Lifetimes,
) -> io::Result<()> {
    match (format, profile::find_changes(document, style.profile)) {
        (Format::Folded, Some(changes)) => return profile::folded::write_changes(out, changes),
        (Format::Svg, Some(changes)) => return profile::svg::write_changes(out, changes, document),
        _ => {}
    }
    let stacks = format.holds_one_profile().then(|| profile::find(document, style.profile));
    match (format, stacks.flatten().as_deref()) {
        (Format::Text, _) => text::write(out, document, streamed),
        (Format::Json, _) => json::write(out, document, streamed),
        (Format::Html, _) => html::write(out, document, streamed, ""),
        (Format::Perfetto, _) => perfetto::write(out, document, lifetimes),
        (Format::Csv, _) if streamed => Ok(()),
        (Format::Csv, _) => csv::write_table(out, document),
        (Format::Folded, Some(stacks)) => profile::folded::write(out, stacks),
        (Format::Stacks, Some(stacks)) => profile::stacks::write(out, stacks),
        (Format::Svg, Some(stacks)) => profile::svg::write(out, stacks, document),
        (Format::Pprof, Some(stacks)) => profile::pprof::write(out, stacks, document),
        (Format::Recording, _) | (_, None) => Ok(()),
    }
}
