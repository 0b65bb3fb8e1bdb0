//! `tracer report`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Usage;
use super::attach::parse_id;
use super::choice::Choice;
use super::reporting::Reporting;
use crate::files::{Contents, Inputs, Query};

use crate::collectors::summary::report::Diagnosis;
use crate::diagnosis;
use crate::model::name::shell_word;
use crate::model::options::{Options, Replay};
use crate::model::plan::Needs;
use crate::model::units::parse_duration;
use crate::session::{Progress, Session, diff};

/// Report on a recording, or on a trace that another tool made
///
/// An input is a recording, a folder with CTF traces (LTTng, perf), an rr trace or its dump,
/// DTrace's stacks, folded stacks, the text of `perf script`, or a timeline in CSV. The format is
/// detected from the content, which may be compressed with gzip, zstd, xz or bzip2. Several inputs
/// of one kind are added up.
#[derive(clap::Args, Default)]
#[command(after_help = EXAMPLES)]
pub struct Report {
    /// Files or folders; `-` is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Compare two inputs, and show what has changed from the first to the second
    #[arg(long, conflicts_with = "out_dir")]
    diff: bool,
    /// Leave out what came before this time, counted from the input's start
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// Leave out what came after this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
    /// Only these threads, of a CTF trace or of `perf script` (repeatable)
    #[arg(long, value_delimiter = ',', value_parser = parse_id)]
    tid: Vec<u32>,
    #[command(flatten)]
    reporting: Reporting,
}

const EXAMPLES: &str = "\
Examples:
  tracer report server.tracer -o report.html
  tracer report server.tracer --from 12.3s --to 12.6s -o hitch.svg
  tracer report --diff before.tracer after.tracer -o changes.svg
  tracer report ~/lttng-traces/run -c wakeup --explain 3
  rr dump | tracer report - -c syscall,futex
  perf script | tracer report - -o cpu.svg";

impl Report {
    /// Creates the command that reports on the whole of one input.
    pub fn of(input: PathBuf, reporting: Reporting) -> Self {
        Self { inputs: vec![input], reporting, ..Self::default() }
    }

    /// Adds up the inputs, or with `--diff` compares two, and writes the reports. Returns the exit
    /// status.
    pub fn execute(self) -> Result<u8> {
        self.check()?;
        let complete = if self.diff { self.compare()? } else { self.add_up()? };
        Ok(self.reporting.exit_status(complete))
    }

    fn check(&self) -> Result<()> {
        let from = self.from.unwrap_or_default();
        ensure!(self.to.is_none_or(|to| from < to), Usage("--to must be later than --from".into()));
        let from_stdin = self.inputs.iter().filter(|input| input.as_os_str() == "-").count();
        ensure!(
            from_stdin <= 1,
            Usage("standard input can be read only once; save it to a file".into())
        );
        let identity = |path: &PathBuf| {
            path.metadata()
                .ok()
                .filter(|metadata| metadata.is_file())
                .map(|metadata| (metadata.dev(), metadata.ino()))
        };
        for output in &self.reporting.output {
            if identity(output).is_some_and(|output| {
                self.inputs.iter().any(|input| identity(input) == Some(output))
            }) {
                bail!(Usage(format!(
                    "-o {} would replace an input; name another file",
                    output.display()
                )));
            }
        }
        Ok(())
    }

    fn add_up(&self) -> Result<bool> {
        let inputs = Inputs::open(&self.inputs)?;
        let replay = self.replay(&inputs.contents);
        self.write(inputs, replay, None)
    }

    /// Creates the command for inputs that are open already.
    pub fn with(reporting: Reporting, diff: bool) -> Self {
        Self { reporting, diff, ..Self::default() }
    }

    /// Returns the exit status, given whether the reports are complete.
    pub fn exit_status(&self, complete: bool) -> u8 {
        self.reporting.exit_status(complete)
    }

    /// Writes the reports on the inputs, and returns whether they are complete. A `diagnosis` takes
    /// the place of the one that they would have.
    pub fn write(
        &self,
        inputs: Inputs,
        replay: Option<Replay>,
        diagnosis: Option<Diagnosis>,
    ) -> Result<bool> {
        let (choice, mut options) = self.choose(&inputs.contents)?;
        options.replay = replay;
        let mut session = choice.session(&self.reporting, &options, false)?;
        let progress = Progress::of_reading(
            inputs.meter(),
            Progress::can_draw() && !session.streams_to_terminal(),
        );
        let mut query = self.query(session.needs());
        // A recording keeps the worst waits, as --explain expects of it.
        query.prefers_marker &= !session.is_recorded();
        let feed = inputs.read(query);
        let start = session.await_start(&feed)?;
        let mut document = session.collect(&feed, start, progress)?;
        diagnosis::replace(&mut document.sections, &mut document.quality, diagnosis);
        session.finish(&document, || {})
    }

    /// `None` if an input cannot be read again, as standard input and a pipe cannot.
    fn replay(&self, contents: &Contents) -> Option<Replay> {
        let stays = |path: &PathBuf| path.as_os_str() != "-" && (path.is_file() || path.is_dir());
        if !self.inputs.iter().all(stays) {
            return None;
        }
        let mut words = vec!["tracer report".into()];
        words.extend(
            self.inputs.iter().map(|input| shell_word(input.as_os_str().as_encoded_bytes())),
        );
        for (flag, time) in [("--from", self.from), ("--to", self.to)] {
            words.extend(time.map(|time| format!("{flag} {}s", time.as_secs_f64())));
        }
        Some(Replay {
            command: words.join(" "),
            collectors: contents.usual.clone(),
            is_excerpt: self.from.or(self.to).is_some(),
        })
    }

    fn compare(&self) -> Result<bool> {
        let [before, after] = &self.inputs[..] else {
            bail!(Usage("--diff takes two inputs: BEFORE and AFTER".into()));
        };
        let open = |path| Inputs::open(std::slice::from_ref(path));
        self.write_changes(|| Ok([open(before)?, open(after)?]))
    }

    /// Writes what has changed from the first of two inputs to the second, and returns whether that is
    /// complete.
    pub fn write_changes(&self, open: impl FnOnce() -> Result<[Inputs; 2]>) -> Result<bool> {
        ensure!(
            self.reporting.requests()?.iter().all(|request| request.format.holds_changes()),
            Usage("--diff writes text, json, csv, html, svg or folded".into())
        );
        let [before, after] = open()?;
        let (choice, options) = self.choose(&after.contents.shared_with(&before.contents)?)?;
        let session = choice.session(&self.reporting, &options, false)?;
        let read = |inputs: Inputs| {
            let all_rows = Options { top: None, ..options.clone() };
            let progress = Progress::of_reading(inputs.meter(), Progress::can_draw());
            Session::unattended(choice.collectors.clone(), all_rows, progress, |needs| {
                inputs.read(self.query(needs))
            })
        };
        let mut before = read(before)?;
        let mut after = read(after)?;
        diff::share_units(&mut before, &mut after).map_err(anyhow::Error::msg)?;
        session.finish(&diff::between(before, after, options.top), || {})
    }

    fn choose(&self, contents: &Contents) -> Result<(Choice, Options)> {
        let reporting = &self.reporting;
        let what = contents.what;
        let mut options = reporting.options(contents.options.clone());
        if !reporting.collect.is_empty() {
            options.optional.clear();
        }
        for (is_given, works, option, lacking) in [
            (
                self.from.or(self.to).is_some(),
                contents.has_times,
                "--from and --to",
                "has no times",
            ),
            (
                !self.tid.is_empty(),
                contents.has_tids,
                "--tid",
                "does not keep its counts by thread",
            ),
            (reporting.latency, contents.has_latency, "--latency", "has no times of calls"),
            (
                reporting.threads,
                contents.has_thread_names,
                "--threads",
                "was recorded without \
                that option",
            ),
            (
                reporting.frequency.is_some(),
                contents.options.frequency.is_none(),
                "-F",
                "already has a sampling rate",
            ),
            (
                reporting.filter() != Default::default(),
                false,
                "--py-file and --py-function",
                "can only be filtered while it is being recorded",
            ),
        ] {
            ensure!(works || !is_given, Usage(format!("leave out {option}: {what} {lacking}")));
        }
        Ok((Choice::for_input(reporting, &reporting.requests()?, contents, self.diff)?, options))
    }

    fn query(&self, needs: Needs) -> Query {
        let [from, to] = [self.from, self.to].map(|time| time.map(|time| time.as_nanos() as u64));
        Query {
            needs,
            window: from.unwrap_or(0)..to.unwrap_or(u64::MAX),
            tids: self.tid.iter().copied().collect(),
            frames: self.reporting.frames,
            prefers_marker: !self.reporting.chooses_waits(),
        }
    }
}
