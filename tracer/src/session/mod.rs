//! A session adds up the slices of a feed, and gives the collectors' reports to the outputs.

pub mod command;
pub mod diff;
pub mod elevated;
mod progress;
pub mod signals;
pub mod source;

use std::io::{self, IsTerminal};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::progress::Progress;
use crate::backend::Feed;
use crate::collector::Collector;
use crate::model::cost::account_for_shedding;
use crate::model::input::{Input, Start};
use crate::model::options::Options;
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::slice::{Slice, Sum};
use crate::model::worst::Worst;
use crate::output::report::{Document, Section};
use crate::output::{DatedFolder, Output};
use crate::system::console;
use crate::system::destination::unwritable;
use crate::{diagnosis, runtimes};

const TICK: Duration = Duration::from_millis(250);

pub struct Session {
    collectors: Vec<&'static Collector>,
    options: Options,
    outputs: Vec<Output>,
    folder: Option<DatedFolder>,
    /// Its caller wants the document, so it goes on without outputs.
    is_unattended: bool,
    /// A note on each optional collector that cannot run.
    skipped: Vec<String>,
    /// Whether a part of the session before its last cut has lost events.
    incomplete: bool,
    /// Whether an output has failed. The others carry on.
    has_failed: bool,
}

/// The slices since the start, or since the last cut.
struct Part {
    sum: Sum,
    worst: Worst,
    quality: Quality,
}

impl Part {
    fn new(options: &Options) -> Self {
        Self { sum: Sum::default(), worst: Worst::new(options.wakeup), quality: Quality::default() }
    }

    fn add(&mut self, slice: Slice) {
        self.sum.add(slice.groups, slice.names);
        slice.waits.into_iter().for_each(|wait| self.worst.offer(wait));
        slice.quality.lost.iter().for_each(|(reason, events)| self.quality.lose(reason, *events));
        self.quality.notes = slice.quality.notes;
    }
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
    pub fn new(
        collectors: Vec<&'static Collector>,
        options: Options,
        outputs: Vec<Output>,
        folder: Option<DatedFolder>,
    ) -> Self {
        Self {
            collectors,
            options,
            outputs,
            folder,
            is_unattended: false,
            skipped: Vec::new(),
            incomplete: false,
            has_failed: false,
        }
    }

    /// Runs a whole session with no outputs, and returns its document. `start` starts a backend for
    /// what the collectors need.
    pub fn unattended(
        collectors: Vec<&'static Collector>,
        options: Options,
        progress: Progress,
        start: impl FnOnce(Needs) -> Feed,
    ) -> Result<Document> {
        let mut session =
            Self { is_unattended: true, ..Self::new(collectors, options, Vec::new(), None) };
        let feed = start(session.needs());
        let start = session.await_start(&feed)?;
        session.collect(&feed, start, progress)
    }

    /// Returns what all the collectors together need from the backend.
    pub fn needs(&self) -> Needs {
        Needs::of(self.collectors.iter().map(|collector| collector.name), self.options.clone())
    }

    /// Returns whether rows will appear on a terminal while the session runs.
    pub fn streams_to_terminal(&self) -> bool {
        self.outputs.iter().any(Output::streams_to_terminal)
    }

    /// Returns whether one of the outputs is a recording.
    pub fn is_recorded(&self) -> bool {
        self.outputs.iter().any(Output::is_recording)
    }

    /// Returns once every probe is live, or the first input has been reached. The collectors
    /// that the backend has skipped are then out of the session.
    pub fn await_start(&mut self, feed: &Feed) -> Result<Start> {
        feed.await_start(|name, reason| {
            self.collectors.retain(|collector| collector.name != name);
            self.options.reported.retain(|reported| *reported != name);
            self.outputs.iter_mut().for_each(|output| output.leave_out(name));
            self.skipped.push(format!("{name} was skipped: {reason}"));
        })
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
        let mut part = Part::new(&self.options);
        let duration_ns = loop {
            if !self.anyone_reads() {
                feed.control.stop();
            }
            progress.refresh();
            let mut input = match feed.inputs.recv_timeout(TICK) {
                Ok(input) => input?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => bail!(crate::backend::Ended),
            };
            progress.observe(&input, &self.collectors);
            if let Input::Slice(slice) = &mut input {
                slice.quality.notes.extend(self.skipped.iter().cloned().chain(progress.note()));
            }
            self.write_each(&progress, |output| output.stream(&input));
            match input {
                Input::Slice(slice) => part.add(*slice),
                Input::Cut { duration_ns } => {
                    let ended = std::mem::replace(&mut part, Part::new(&self.options));
                    let document = self.document(&start, duration_ns, ended);
                    self.incomplete |= !self.is_complete(&document.quality);
                    progress.erase();
                    self.write_dated_files(&document);
                    console::account(&document.quality.notes, &document.losses);

                    start.started_ns += duration_ns;
                }
                Input::Ended { duration_ns } => break duration_ns,
                _ => {}
            }
        };
        Ok(self.document(&start, duration_ns, part))
    }

    fn anyone_reads(&self) -> bool {
        !self.outputs.is_empty() || self.folder.is_some() || self.is_unattended
    }

    /// Returns whether all losses, if there are any, are those of optional collectors alone.
    fn is_complete(&self, quality: &Quality) -> bool {
        quality.lost.keys().all(|reason| {
            let mut losers =
                self.collectors.iter().filter(|collector| collector.can_lose(reason)).peekable();
            losers.peek().is_some() && losers.all(|loser| self.options.is_optional(loser.name))
        })
    }

    fn document(&self, start: &Start, duration_ns: u64, part: Part) -> Document {
        let Part { mut sum, mut worst, mut quality } = part;
        sum.waits = worst.take(&mut quality);
        account_for_shedding(&sum.tables, &mut quality);
        let section = |collector: &&Collector| {
            let report =
                collector.report.map(|make| make(collector, &sum, &self.options, &mut quality));
            // A profile that nobody has asked for is there for the diagnosis, which may show it.
            let says_little = collector.profile.is_some()
                || report.as_ref().is_some_and(|report| report.is_empty());
            let is_hidden = says_little && self.options.is_optional(collector.name);
            Section { heading: collector.heading(), report, is_hidden }
        };
        let mut sections: Vec<_> = self.collectors.iter().map(section).collect();
        diagnosis::improve(&mut sections, &sum, &self.options, &mut quality, duration_ns);
        let losses = quality.losses(&runtimes::losses());
        Document { start: start.clone(), duration_ns, quality, losses, sections }
    }

    /// Completes the outputs, and gives the account of what they lack. `await_command` is called
    /// before those that share a stream with a command. True if nothing that was asked for was lost.
    pub fn finish(mut self, document: &Document, await_command: impl FnOnce()) -> Result<bool> {
        let anyone_reads = self.anyone_reads();
        let outputs = std::mem::take(&mut self.outputs).into_iter();
        let (held, free): (Vec<_>, _) = outputs.partition(|output| output.destination().is_held());
        // Scripts may take anything on standard error for a problem.
        self.complete(free, document, io::stderr().is_terminal());
        self.write_dated_files(document);
        await_command();
        self.complete(held, document, false);
        if anyone_reads {
            console::account(&document.quality.notes, &document.losses);
        }
        ensure!(!self.has_failed, OutputFailed);
        Ok(!self.incomplete && self.is_complete(&document.quality))
    }

    /// Returns whether all of these outputs have succeeded. With `names_files`, it says which files it
    /// has written.
    fn complete(&mut self, outputs: Vec<Output>, document: &Document, names_files: bool) -> bool {
        let mut has_failed = false;
        for output in outputs {
            let name = output.destination().name().to_owned();
            let is_named = names_files && output.destination().is_file();
            match output.finish(document) {
                Ok(()) if is_named => console::say(format_args!("wrote {name}")),
                Ok(()) => {}
                Err(error) => has_failed |= report_failure(&name, &error),
            }
        }
        self.has_failed |= has_failed;
        !has_failed
    }

    fn write_dated_files(&mut self, document: &Document) {
        let Some(folder) = self.folder.take() else { return };
        match folder.outputs(document.start.started_ns) {
            Ok(outputs) => {
                if self.complete(outputs, document, true) {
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

#[test]
fn only_the_losses_of_what_was_asked_for_make_a_session_incomplete() {
    let is_complete = |names: &[&str], optional: &[&str], reason: &str| {
        let collectors = names.iter().filter_map(|name| crate::collectors::find(name)).collect();
        let optional = optional.iter().map(|name| name.to_string()).collect();
        let options = Options { optional, ..Options::DEFAULT };
        let mut quality = Quality::default();
        quality.lose(reason, 1);
        Session::new(collectors, options, Vec::new(), None).is_complete(&quality)
    };
    for reason in ["request_ring_full", "stack_table_full"] {
        assert!(is_complete(&["summary", "requests"], &["requests"], reason));
        assert!(!is_complete(&["summary", "requests"], &[], reason));
    }
    assert!(is_complete(&["cpu", "requests"], &["requests"], "request_ring_full"));
    assert!(!is_complete(&["cpu", "requests"], &["requests"], "stack_table_full"));
    assert!(!is_complete(&["summary", "requests"], &["requests"], "thread_table_full"));
}
