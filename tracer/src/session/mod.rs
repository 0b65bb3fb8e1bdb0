//! A session wires a backend's feed to the collectors, and those to the outputs.

pub mod command;
mod progress;
pub mod signals;

use std::io;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub use self::progress::Progress;
use crate::backend::Feed;
use crate::collect::Named;
use crate::model::input::{Input, Start};
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::report::{Document, Report};
use crate::output::{DatedFolder, Output};
use crate::system::console;
use crate::system::destination::unwritable;

const TICK: Duration = Duration::from_millis(250);

pub struct Session {
    collectors: Vec<Named>,
    outputs: Vec<Output>,
    folder: Option<DatedFolder>,
    /// Its caller wants the document, so it goes on without outputs.
    is_unattended: bool,
    /// Whether a part of the session before its last cut has lost events.
    incomplete: bool,
    /// Whether an output has failed. The others carry on.
    has_failed: bool,
}

/// An output has failed, and the user was told why when it did.
#[derive(Debug)]
pub struct OutputFailed;

impl std::fmt::Display for OutputFailed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an output could not be written")
    }
}

impl std::error::Error for OutputFailed {}

impl Session {
    /// Makes a session that writes to `outputs`, and also to dated files if there is a `folder`.
    pub fn new(collectors: Vec<Named>, outputs: Vec<Output>, folder: Option<DatedFolder>) -> Self {
        Self {
            collectors,
            outputs,
            folder,
            is_unattended: false,
            incomplete: false,
            has_failed: false,
        }
    }

    /// Runs a whole session with no outputs, and returns its document. `start` starts a backend for
    /// what the collectors need.
    pub fn unattended(
        collectors: Vec<Named>,
        progress: Progress,
        start: impl FnOnce(Needs) -> Feed,
    ) -> Result<Document> {
        let mut session = Self { is_unattended: true, ..Self::new(collectors, Vec::new(), None) };
        let feed = start(session.needs());
        session.collect(&feed, Self::await_start(&feed)?, progress)
    }

    /// Returns what all the collectors together need from the backend.
    pub fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        self.collectors.iter().for_each(|(_, collector)| collector.require(&mut needs));
        needs
    }

    /// Returns whether rows will appear on a terminal while the session runs.
    pub fn streams_to_terminal(&self) -> bool {
        self.outputs.iter().any(Output::streams_to_terminal)
    }

    /// Returns whether one of the outputs is a recording.
    pub fn is_recorded(&self) -> bool {
        self.outputs.iter().any(Output::is_recording)
    }

    /// Returns once every probe is live, or the first input has been reached.
    pub fn await_start(feed: &Feed) -> Result<Start> {
        loop {
            // The first probes can report while the last go in. That is before the session.
            if let Input::Started(start) =
                feed.inputs.recv().context("the backend failed to start")??
            {
                return Ok(start);
            }
        }
    }

    /// Passes the feed to the collectors and outputs until it ends, and returns the reports on the
    /// time since the last cut, or on the whole session if there was none.
    pub fn collect(
        &mut self,
        feed: &Feed,
        mut start: Start,
        mut progress: Progress,
    ) -> Result<Document> {
        self.write_each(&progress, |output| output.begin(&start));
        let mut quality = Quality::default();
        let mut at_last_cut = Quality::default();
        let duration_ns = loop {
            if !self.anyone_reads() {
                feed.control.stop();
            }
            progress.refresh();
            let mut input = match feed.inputs.recv_timeout(TICK) {
                Ok(input) => input?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => bail!("the backend ended unexpectedly"),
            };
            progress.observe(&input);
            if let Input::Snapshot(snapshot) = &mut input {
                snapshot.quality.notes.extend(progress.note());
            }
            self.collectors.iter_mut().for_each(|(_, collector)| collector.fold(&input));
            self.write_each(&progress, |output| output.stream(&input));
            match input {
                Input::Snapshot(snapshot) => quality = snapshot.quality,
                Input::Cut { duration_ns } => {
                    let document = self.document(&start, duration_ns, quality.since(&at_last_cut));
                    self.incomplete |= !document.quality.is_complete();
                    progress.erase();
                    self.write_dated_files(&document);
                    console::account(&document.quality);
                    at_last_cut = quality.clone();
                    start.started_ns += duration_ns;
                }
                Input::Ended { duration_ns } => break duration_ns,
                _ => {}
            }
        };
        Ok(self.document(&start, duration_ns, quality.since(&at_last_cut)))
    }

    fn anyone_reads(&self) -> bool {
        !self.outputs.is_empty() || self.folder.is_some() || self.is_unattended
    }

    fn document(&mut self, start: &Start, duration_ns: u64, mut quality: Quality) -> Document {
        let collectors = self.collectors.iter_mut();
        let reports = collectors
            .map(|(name, collector)| Report { name, body: collector.report(&mut quality) })
            .collect();
        Document { start: start.clone(), duration_ns, quality, reports }
    }

    /// Completes the outputs, and gives the account of what they lack. `await_command` is called
    /// before those that share a stream with a command. True if nothing was lost.
    pub fn finish(mut self, document: &Document, await_command: impl FnOnce()) -> Result<bool> {
        let anyone_reads = self.anyone_reads();
        let outputs = std::mem::take(&mut self.outputs).into_iter();
        let (held, free): (Vec<_>, _) = outputs.partition(|output| output.destination().is_held());
        self.complete(free, document);
        self.write_dated_files(document);
        await_command();
        self.complete(held, document);
        if anyone_reads {
            console::account(&document.quality);
        }
        ensure!(!self.has_failed, OutputFailed);
        Ok(!self.incomplete && document.quality.is_complete())
    }

    fn complete(&mut self, outputs: Vec<Output>, document: &Document) {
        for output in outputs {
            let name = output.destination().name().to_owned();
            if let Err(error) = output.finish(document) {
                self.has_failed |= report_failure(&name, &error);
            }
        }
    }

    fn write_dated_files(&mut self, document: &Document) {
        let Some(folder) = self.folder.take() else { return };
        match folder.outputs(document.start.started_ns) {
            Ok(outputs) => {
                let names: Vec<_> =
                    outputs.iter().map(|output| output.destination().name().to_owned()).collect();
                self.complete(outputs, document);
                if !self.has_failed {
                    names.iter().for_each(|name| console::say(format_args!("wrote {name}")));
                    self.folder = Some(folder);
                }
            }
            Err(error) => self.has_failed |= report_failure(&folder.path.to_string_lossy(), &error),
        }
    }

    /// Drops the outputs that fail.
    fn write_each(
        &mut self,
        progress: &Progress,
        mut write: impl FnMut(&mut Output) -> io::Result<()>,
    ) {
        self.outputs.retain_mut(|output| {
            let Err(error) = write(output) else { return true };
            progress.erase();
            self.has_failed |= report_failure(output.destination().name(), &error);
            false
        });
    }
}

/// Says so at once, since the session or its command may go on for hours. A reader that has seen
/// enough, like `head`, is no failure, and the result is then false.
fn report_failure(name: &str, error: &io::Error) -> bool {
    let is_failure = error.kind() != io::ErrorKind::BrokenPipe;
    if is_failure {
        console::say(format_args!("error: {}", unwritable(name, error)));
    }
    is_failure
}
