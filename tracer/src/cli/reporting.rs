//! The options that say what to collect and where to write it.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tracer_ebpf::schedule::MAX_EXPLAINED;

use super::{Usage, status};
use crate::collector::Collector;
use crate::collectors;
use crate::model::function::FunctionFilter;
use crate::model::glob::Glob;
use crate::model::options::Options;
use crate::model::options::WakeupNeeds;
use crate::model::units::parse_positive_duration;
use crate::output::Format;
use crate::system::console;
use crate::system::destination::{Destination, unwritable};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Reports")]
pub struct Reporting {
    /// What to collect, separated by commas [default: what the output formats need]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = collector())]
    pub collect: Vec<&'static Collector>,
    /// Write to this file instead of stdout; its extension picks the format (repeatable)
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// The format for stdout, or for a file with an unknown extension [default: text]
    #[arg(short, long)]
    format: Option<Format>,
    /// Write DIR/DATE_TIME.{user_stacks,fold,svg}; the duration defaults to 60s
    #[arg(long, value_name = "DIR")]
    pub out_dir: Option<PathBuf>,
    /// CPU samples per second [default: 997]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = parse_frequency)]
    pub frequency: Option<u32>,
    /// The maximum depth of a stack; a deeper one is marked [truncated] [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub frames: Option<u32>,
    /// Split profiles by thread name
    #[arg(long)]
    pub threads: bool,
    /// Split profiles by source line
    #[arg(long)]
    lines: bool,
    /// Report Python calls only in files whose path or base name matches (repeatable). Other calls
    /// still pay for the probes
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    py_file: Vec<Glob>,
    /// Report Python calls only of functions whose name or qualified name matches (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    py_function: Vec<Glob>,
    /// Explain the N slowest requests and the N longest waits for a CPU, step by step [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=MAX_EXPLAINED as i64))]
    explain: Option<u32>,
    /// Also explain every request and every wait for a CPU that takes longer than this
    #[arg(long, value_name = "TIME", value_parser = parse_positive_duration)]
    threshold: Option<Duration>,
    /// Add errors, total time and percentiles to the call tables
    #[arg(long)]
    pub latency: bool,
    /// Show only the N largest rows of each table; totals still include every row
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Name the task in every row of the timeline, and add a column `tid`
    #[arg(long)]
    wide: bool,
    /// Exit with status 3 if anything was lost, except by collectors that tracer chose by default
    #[arg(long)]
    strict: bool,
}

/// Parses a sampling rate in Hz, from 1 to 100000.
pub fn parse_frequency(text: &str) -> Result<u32, String> {
    let rate = text.parse().ok().filter(|rate| (1..=100_000).contains(rate));
    rate.ok_or_else(|| "expected a rate from 1 to 100000".into())
}

fn collector() -> impl TypedValueParser<Value = &'static Collector> {
    let mut all: Vec<_> = collectors::all().collect();
    all.sort_by_key(|collector| collector.is_imported);
    PossibleValuesParser::new(
        all.iter().map(|collector| PossibleValue::new(collector.name).help(collector.about)),
    )
    .try_map(|name| collectors::find(&name).ok_or("no such collector"))
}

/// A file, or standard output.
pub struct Request<'a> {
    pub path: Option<&'a PathBuf>,
    pub format: Format,
    /// The file's extension promises a format that tracer does not write, and `-f` gave none.
    pub is_misnamed: bool,
}

impl Request<'_> {
    /// Opens the destination, and warns if the file's extension names no format that tracer writes.
    /// `hold` keeps standard output back until the end.
    pub fn open(&self, hold: bool) -> Result<Destination> {
        // A recording holds more than any report of it shows, and tends to stay on the server.
        let is_private = self.format == Format::Recording;
        let file = if is_private { Destination::private_file } else { Destination::file };
        if let Some(path) = self.path.filter(|_| self.is_misnamed) {
            console::say(format_args!(
                "warning: {} will be plain text, since its extension names no format; \
                 use one of {}, or give -f",
                path.display(),
                Format::extensions().join(" ")
            ));
        }
        match self.path {
            Some(path) => file(path).map_err(|error| unwritable(&path.to_string_lossy(), &error)),
            None => {
                Destination::stdout(hold).map_err(|error| unwritable("standard output", &error))
            }
        }
    }
}

impl Reporting {
    /// Returns the options of a command line that has only `-o` and `-f`.
    pub fn to(output: Vec<PathBuf>, format: Option<Format>) -> Self {
        Self { output, format, ..Self::default() }
    }

    /// Returns the collectors' options: those on the command line, and for the rest those of
    /// `usual`.
    pub fn options(&self, usual: Options) -> Options {
        let threshold_ns = self.threshold.map(|threshold| threshold.as_nanos() as u64);
        Options {
            latency: self.latency || usual.latency,
            top: self.top.map(NonZeroUsize::get).or(usual.top),
            frequency: self.frequency.or(usual.frequency),
            frames: self.frames.unwrap_or(usual.frames),
            threads: self.threads || usual.threads,
            lines: self.lines || usual.lines,
            wide: self.wide || usual.wide,
            wakeup: match self.chooses_waits() {
                true => WakeupNeeds {
                    explain: self.explain.unwrap_or(usual.wakeup.explain),
                    threshold_ns,
                },
                false => usual.wakeup,
            },
            ..usual
        }
    }

    /// Returns the filter of `--py-file` and `--py-function`.
    pub fn filter(&self) -> FunctionFilter {
        FunctionFilter { files: self.py_file.clone(), names: self.py_function.clone() }
    }

    /// Tells whether `--explain` or `--threshold` says which waits get a chronology.
    pub fn chooses_waits(&self) -> bool {
        self.explain.is_some() || self.threshold.is_some()
    }

    /// Selects the `cpu` collector unless `-c`, `-o` or `-f` was given. This is for `--prompt`,
    /// whose rate would mean nothing to the default report.
    pub fn sample_by_default(&mut self) {
        if self.collect.is_empty() && self.output.is_empty() && self.format.is_none() {
            self.collect.extend(collectors::find("cpu"));
        }
    }

    /// Returns the exit status after a report: 0, unless something was lost and `--strict` is set.
    pub fn exit_status(&self, complete: bool) -> u8 {
        if self.strict && !complete { status::INCOMPLETE } else { 0 }
    }

    /// Returns each output with its format; without `-o` or `--out-dir`, that is standard output.
    /// Fails if a file is given twice, or if a binary format would go to a terminal.
    pub fn requests(&self) -> Result<Vec<Request<'_>>> {
        let fallback = self.format.unwrap_or(Format::Text);
        let mut requests = Vec::new();
        if self.output.is_empty() && self.out_dir.is_none() {
            requests.push(Request { path: None, format: fallback, is_misnamed: false });
        }
        for (index, path) in self.output.iter().enumerate() {
            if self.output[..index]
                .iter()
                .any(|earlier| path::absolute(earlier).ok() == path::absolute(path).ok())
            {
                bail!(Usage(format!("-o {} is given twice; name another file", path.display())));
            }
            let format = Format::of_path(path).unwrap_or(fallback);
            let is_stdout =
                ["-", "/dev/stdout", "/dev/fd/1"].iter().any(|name| path.as_os_str() == *name);
            let is_misnamed = self.format.is_none() && Format::is_foreign(path);
            requests.push(Request { path: (!is_stdout).then_some(path), format, is_misnamed });
        }
        let garbles = |request: &Request| request.path.is_none() && request.format.is_binary();
        if std::io::stdout().is_terminal() && requests.iter().any(garbles) {
            bail!(Usage("that format is not for a terminal; write it to a file with -o".into()));
        }
        Ok(requests)
    }
}
