//! The reports whose rows are written as they happen. A file can take only one at a time, so a
//! second waits in a spool until the first has ended.

use std::io::{self, BufWriter, Write};

use crate::model::input::Input;
use crate::model::lifetimes::Lifetimes;
use crate::output::report::Heading;
use crate::system::spool::Spool;

/// How a format writes the rows of the shapes that stream.
pub trait Streaming {
    /// `is_first` is false if another stream comes before it in the file.
    fn open(&mut self, out: &mut dyn Write, stream: Heading, is_first: bool) -> io::Result<()>;
    fn rows(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()>;
    fn close(&mut self, out: &mut dyn Write) -> io::Result<()>;
    /// Who had which id when, for a format that puts the other reports beside the timeline's rows.
    fn take_lifetimes(&mut self) -> Lifetimes {
        Lifetimes::default()
    }
}

pub struct Streams {
    format: Box<dyn Streaming>,
    streams: Vec<Heading>,
    second: Option<BufWriter<Spool>>,
}

impl Streams {
    /// Prepares to write up to two streams, in the order of `streams`.
    pub fn new(format: Box<dyn Streaming>, streams: Vec<Heading>) -> Self {
        Self { format, streams, second: None }
    }

    /// Returns whether the output has no report that streams.
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// Opens the first stream in `out`, and the second, if there is one, in a spool.
    pub fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(&stream) = self.streams.get(1) {
            self.format.open(
                self.second.insert(BufWriter::new(Spool::default())),
                stream,
                false,
            )?;
        }
        self.streams.first().map_or(Ok(()), |&stream| self.format.open(out, stream, true))
    }

    /// Writes the rows of `input` to their stream. An input that belongs to none is ignored.
    pub fn write(&mut self, out: &mut dyn Write, input: &Input) -> io::Result<()> {
        match (self.streams.iter().position(|stream| stream.shape.streams(input)), &mut self.second)
        {
            (Some(0), _) => self.format.rows(out, input),
            (Some(_), Some(second)) => self.format.rows(second, input),
            _ => Ok(()),
        }
    }

    /// Takes the format's record of who had which id when. See [`Streaming::take_lifetimes`].
    pub fn take_lifetimes(&mut self) -> Lifetimes {
        self.format.take_lifetimes()
    }

    /// Closes the first stream, and then copies the second from its spool and closes that.
    pub fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if !self.is_empty() {
            self.format.close(out)?;
        }
        if let Some(second) = self.second.take() {
            second.into_inner()?.drain_into(out)?;
            self.format.close(out)?;
        }
        Ok(())
    }
}
