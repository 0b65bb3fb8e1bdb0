//! A session wires a backend's feed to the collectors, and those to the outputs.

pub mod command;
pub mod console;
mod progress;
pub mod signals;

use std::io;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

pub use self::progress::Progress;
use crate::backend::Feed;
use crate::collect::Collector;
use crate::model::input::{Input, Start};
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::report::{Document, Report};
use crate::output::Output;

const TICK: Duration = Duration::from_millis(250);

pub struct Session {
    collectors: Vec<(&'static str, Box<dyn Collector>)>,
    outputs: Vec<Output>,
    /// The first output that failed. The others carry on.
    failure: Option<anyhow::Error>,
}

impl Session {
    pub fn new(collectors: Vec<(&'static str, Box<dyn Collector>)>, outputs: Vec<Output>) -> Self {
        Self { collectors, outputs, failure: None }
    }

    pub fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        self.collectors.iter().for_each(|(_, collector)| collector.require(&mut needs));
        needs
    }

    /// Whether rows will appear on a terminal while the session runs.
    pub fn streams_to_terminal(&self) -> bool {
        self.needs().timeline && self.outputs.iter().any(|it| it.destination().is_terminal())
    }

    /// Returns once every probe is live.
    pub fn await_start(feed: &Feed) -> Result<Start> {
        match feed.inputs.recv() {
            Ok(Ok(Input::Started(start))) => Ok(start),
            Ok(Err(error)) => Err(error),
            _ => bail!("the backend failed to start"),
        }
    }

    /// Follows the feed to its end.
    pub fn collect(
        &mut self,
        feed: &Feed,
        start: Start,
        mut progress: Progress,
    ) -> Result<Document> {
        self.write_each(Output::begin);
        let mut quality = Quality::default();
        let duration_ns = loop {
            if self.outputs.is_empty() {
                feed.stop.request();
            }
            progress.refresh();
            let input = match feed.inputs.recv_timeout(TICK) {
                Ok(input) => input?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => bail!("the backend ended unexpectedly"),
            };
            progress.observe(&input);
            self.collectors.iter_mut().for_each(|(_, collector)| collector.fold(&input));
            match input {
                Input::Events(events) => self.write_each(|output| output.events(&events)),
                Input::Snapshot(snapshot) => quality = snapshot.quality,
                Input::Ended { duration_ns } => break duration_ns,
                Input::Started(_) | Input::Census(_) => {}
            }
        };
        quality.notes.extend(progress.finish());
        let reports =
            self.collectors.iter_mut().map(|(name, it)| Report { name, body: it.report() });
        Ok(Document { start, duration_ns, quality, reports: reports.collect() })
    }

    /// Completes the outputs, and gives the account of what they lack. `await_command` is called
    /// before those that share a stream with a command.
    pub fn finish(mut self, document: &Document, await_command: impl FnOnce()) -> Result<()> {
        let anyone_reads = !self.outputs.is_empty();
        let (held, free): (Vec<_>, _) =
            self.outputs.into_iter().partition(|output| output.destination().is_held());
        let mut complete = |output: Output| {
            let name = output.destination().name().to_owned();
            note_failure(&mut self.failure, &name, output.finish(document));
        };
        free.into_iter().for_each(&mut complete);
        await_command();
        held.into_iter().for_each(&mut complete);
        if anyone_reads {
            console::account(&document.quality);
        }
        self.failure.map_or(Ok(()), Err)
    }

    fn write_each(&mut self, mut write: impl FnMut(&mut Output) -> io::Result<()>) {
        self.outputs.retain_mut(|output| {
            let result = write(output);
            let written = result.is_ok();
            note_failure(&mut self.failure, output.destination().name(), result);
            written
        });
    }
}

fn note_failure(first: &mut Option<anyhow::Error>, name: &str, result: io::Result<()>) {
    // A reader that has seen enough, like `head`, is no failure.
    if let Err(error) = result
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        first.get_or_insert(unwritable(name, &error));
    }
}

pub fn unwritable(name: &str, error: &io::Error) -> anyhow::Error {
    let cure = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, or write elsewhere"
        }
        io::ErrorKind::NotFound => "create its folder, or give -o another path",
        _ => "give -o another path",
    };
    anyhow!("cannot write {name}: {}; {cure}", console::describe(error))
}
