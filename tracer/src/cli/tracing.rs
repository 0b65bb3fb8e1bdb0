//! The options that `attach` and `run` share, and the plan that comes of them.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::choice::Choice;
use super::reporting::{Reporting, parse_frequency};
use super::requests::RequestOptions;
use super::{Usage, prompt};
use crate::backend::dtrace::Dialect;
use crate::model::glob::Glob;
use crate::model::options::Options;
use crate::model::plan::{Backend, Needs, Plan, Targets};
use crate::model::units::parse_positive_duration;
use crate::output::Format;
use crate::session::{Session, source};

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct Tracing {
    /// Stop after this long: 10s, 500ms, 2m; a bare number is seconds
    #[arg(short, long, value_name = "TIME", value_parser = parse_positive_duration)]
    #[arg(allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// With --out-dir, keep writing one set of files per duration, with no gap, until interrupted
    #[arg(long, requires = "out_dir", conflicts_with = "output")]
    repeat: bool,
    /// The time resolution of a recording [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_slice)]
    slice: Option<Duration>,
    /// Ask for the sampling rate, the duration and the pid, and confirm before tracing
    #[arg(long)]
    prompt: bool,
    /// Do not follow descendants
    #[arg(long)]
    no_children: bool,
    /// Show full command lines, which may contain passwords, instead of only program and file
    /// names
    #[arg(long)]
    command_lines: bool,
    #[command(flatten)]
    request_options: RequestOptions,
    /// Record READ and WRITE rows for these processes only (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    io_comm: Vec<Glob>,
    /// Put Python's probes in the interpreter's file instead of in each process. New processes are
    /// then counted exactly, but every other user of that interpreter is slowed too
    #[arg(long)]
    probe_file: bool,
    /// What does the tracing
    #[arg(long, value_enum, default_value_t)]
    backend: Backend,
    /// Only print the D program that the DTrace backend would run
    #[arg(long, conflicts_with = "prompt")]
    pub print_script: bool,
    /// The system whose D the DTrace backend writes [default: this system's]
    #[arg(long, value_parser = Dialect::ALL.map(|dialect| dialect.name))]
    dialect: Option<String>,
}

/// The duration of a set of dated files, and the one that `--prompt` offers.
const USUAL_DURATION: Duration = Duration::from_secs(60);

const USUAL_SLICE: Duration = Duration::from_millis(100);

fn parse_slice(text: &str) -> Result<Duration, String> {
    let slice =
        Some(parse_positive_duration(text)?).filter(|slice| *slice >= Duration::from_millis(10));
    slice.ok_or_else(|| "a slice must be 10ms or more".into())
}

impl Tracing {
    /// Asks the questions of `--prompt`, if it was given; `ask_more` adds the command's own.
    /// Returns false if the user declines.
    pub fn confirm(
        &mut self,
        reporting: &mut Reporting,
        ask_more: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        if !self.prompt {
            return Ok(true);
        }
        reporting.sample_by_default();
        let rate = reporting.frequency.unwrap_or(Options::FREQUENCY).to_string();
        let rate = *reporting.frequency.insert(prompt::ask(
            "Sampling rate in Hz",
            Some(&rate),
            parse_frequency,
        )?);
        let seconds = self.duration.unwrap_or(USUAL_DURATION).as_secs_f64().to_string();
        let duration = prompt::ask("Duration in seconds", Some(&seconds), parse_positive_duration)?;
        self.duration = Some(duration);
        ask_more()?;
        prompt::confirm(&format!("Trace for {} s at {rate} Hz?", duration.as_secs_f64(),))
    }

    /// Builds the plan, refuses what cannot work, and opens the outputs. `command` is that of
    /// `run`.
    pub fn prepare(
        self,
        reporting: &Reporting,
        targets: Targets,
        command: Option<String>,
    ) -> Result<(Session, Plan)> {
        let (choice, plan) = self.plan(reporting, targets, command)?;
        source::check(&plan).map_err(|error| Usage(format!("{error:#}")))?;
        let options = &plan.needs.options;
        Ok((choice.session(reporting, options, options.command.is_some())?, plan))
    }

    /// Prints the D program that the DTrace backend would run, and returns the exit status.
    pub fn print(self, reporting: &Reporting, targets: Targets) -> Result<u8> {
        let script = source::dtrace_script(&self.plan(reporting, targets, None)?.1);
        match io::stdout()
            .write_all(script.map_err(|error| Usage(format!("{error:#}")))?.as_bytes())
        {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(0),
        }
    }

    fn plan(
        self,
        reporting: &Reporting,
        targets: Targets,
        command: Option<String>,
    ) -> Result<(Choice, Plan)> {
        let duration = self.duration.or(reporting.out_dir.as_ref().map(|_| USUAL_DURATION));
        ensure!(
            !self.repeat || duration >= Some(Duration::from_secs(1)),
            Usage("--repeat names its files by the second; give a duration of 1s or more".into())
        );
        ensure!(
            self.dialect.is_none() || self.print_script || self.backend == Backend::Dtrace,
            Usage("--dialect is for DTrace; add --backend dtrace, or --print-script".into())
        );
        let requests = reporting.requests()?;
        let choice = Choice::for_tracing(reporting, &requests)?;
        let optional = choice.optional();
        let options = reporting.options(Options { command, optional, ..Options::DEFAULT });
        let is_recorded = requests.iter().any(|request| request.format == Format::Recording);
        ensure!(
            is_recorded || self.slice.is_none(),
            Usage("--slice is for a recording; add -o FILE.tracer".into())
        );
        let names = choice.collectors.iter().map(|collector| collector.name);
        let mut needs = Needs {
            filter: reporting.filter(),
            command_lines: self.command_lines,
            for_page: is_recorded || requests.iter().any(|request| request.format == Format::Html),
            ..Needs::of(names, options)
        };
        needs.for_diagnosis = needs.has("summary") && needs.has("requests");
        ensure!(
            !self.command_lines || needs.has("summary"),
            Usage("--command-lines is for the summary; add -c summary".into())
        );
        ensure!(
            !self.command_lines || (self.backend == Backend::Ebpf && !self.print_script),
            Usage("DTrace cannot give --command-lines: tracer has it only for eBPF".into())
        );
        let mut plan = Plan {
            backend: if self.print_script { Backend::Dtrace } else { self.backend },
            dialect: self.dialect,
            targets: Targets {
                follow_children: !self.no_children,
                io_comms: self.io_comm,
                probe_files: self.probe_file,
                ..targets
            },
            needs,
            duration,
            repeat: self.repeat,
            is_recorded,
            slice_interval: is_recorded.then(|| self.slice.unwrap_or(USUAL_SLICE)),
            ..Plan::default()
        };
        self.request_options.apply(&mut plan)?;
        Ok((choice, plan))
    }
}
