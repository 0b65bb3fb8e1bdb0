//! The options that say what to collect and where to write it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Usage, status};
use crate::collect::{self, KINDS, Kind};
use crate::model::report::{Document, Shape};
use crate::output::{Destination, Format, Output, Style};
use crate::session::{Session, unwritable};

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Reporting {
    /// Collectors, separated by commas [default: what the outputs imply]
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', value_parser = collector())]
    collect: Vec<&'static Kind>,
    /// Write here and not to stdout; the extension picks the format (repeatable)
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The format for stdout, or for a file whose extension says nothing [default: text]
    #[arg(short, long)]
    format: Option<Format>,
    /// Add errors, total time and percentiles to the call tables
    #[arg(long)]
    latency: bool,
    /// Keep the N largest rows; totals still cover all
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Name the task in every row of the timeline, and add a column `tid`
    #[arg(long)]
    wide: bool,
    /// Exit with status 3 if anything was lost
    #[arg(long)]
    strict: bool,
}

fn collector() -> impl TypedValueParser<Value = &'static Kind> {
    PossibleValuesParser::new(
        KINDS.iter().map(|kind| PossibleValue::new(kind.name).help(kind.about)),
    )
    .try_map(|name| collect::find(&name).ok_or("no such collector"))
}

/// A file, or standard output.
struct Request<'a> {
    path: Option<&'a PathBuf>,
    format: Format,
}

impl Reporting {
    /// Refuses what cannot work, and opens the outputs. `hold_stdout` is for a shared stream.
    pub fn session(&self, hold_stdout: bool) -> Result<Session> {
        let requests = self.requests()?;
        let kinds = self.kinds(&requests);
        let shapes: Vec<_> = kinds.iter().map(|kind| kind.shape).collect();
        self.check(&requests, &kinds, &shapes)?;

        let style = Style { wide: self.wide };
        let outputs = requests.iter().map(|request| {
            let destination = match request.path {
                Some(path) => {
                    Destination::file(path).map_err(|it| unwritable(&path.to_string_lossy(), &it))
                }
                None => Destination::stdout(hold_stdout)
                    .map_err(|it| unwritable("a file in $TMPDIR", &it)),
            };
            Ok(Output::new(request.format, destination?, &shapes, style))
        });
        let options =
            collect::Options { latency: self.latency, top: self.top.map(NonZeroUsize::get) };
        let collectors = kinds.iter().map(|kind| (kind.name, (kind.new)(&options))).collect();
        Ok(Session::new(collectors, outputs.collect::<Result<_>>()?))
    }

    pub fn exit_status(&self, document: &Document) -> u8 {
        if self.strict && !document.quality.is_complete() { status::INCOMPLETE } else { 0 }
    }

    fn requests(&self) -> Result<Vec<Request<'_>>> {
        let fallback = self.format.unwrap_or(Format::Text);
        if self.output.is_empty() {
            return Ok(vec![Request { path: None, format: fallback }]);
        }
        let mut requests = Vec::new();
        for (index, path) in self.output.iter().enumerate() {
            if self.output[..index].contains(path) {
                bail!(Usage(format!("-o {} is given twice; name another file", path.display())));
            }
            let format = Format::of_path(path).unwrap_or(fallback);
            requests.push(Request { path: (path.as_os_str() != "-").then_some(path), format });
        }
        Ok(requests)
    }

    fn kinds(&self, requests: &[Request]) -> Vec<&'static Kind> {
        let mut wanted = self.collect.clone();
        if wanted.is_empty() {
            let implied = requests.iter().flat_map(|request| match request.format {
                Format::Csv if self.latency => &["syscall"],
                format => format.default_collectors(),
            });
            wanted.extend(implied.filter_map(|name| collect::find(name)));
        }
        let mut seen = std::collections::HashSet::new();
        wanted.retain(|kind| seen.insert(kind.name));
        wanted
    }

    fn check(&self, requests: &[Request], kinds: &[&Kind], shapes: &[Shape]) -> Result<(), Usage> {
        let names = kinds.iter().map(|kind| kind.name).collect::<Vec<_>>().join(",");
        for request in requests {
            request.format.check(shapes).map_err(|holds| {
                Usage(format!(
                    "{holds}, but the collectors are {names}; pick one with -c, or write JSON"
                ))
            })?;
        }
        let is_written =
            |kind: &&&Kind| requests.iter().any(|it| it.format.holds(kind.shape, shapes));
        if let Some(Kind { name, .. }) = kinds.iter().find(|kind| !is_written(kind)) {
            return Err(Usage(format!(
                "no output can hold {name}; add one, such as -o report.txt"
            )));
        }
        let needs = |given: bool, option: &str, shape, cure: &str| match given
            && !shapes.contains(&shape)
        {
            true => Err(Usage(format!("{option} has no effect on {names}; add -c {cure}"))),
            false => Ok(()),
        };
        needs(self.latency, "--latency", Shape::Table, "syscall")
    }
}
