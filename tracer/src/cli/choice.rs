//! Which collectors a command line asks for, and the outputs that are to hold them.

use anyhow::Result;

use super::Usage;
use super::reporting::{Reporting, Request};
use crate::backend::files::Contents;
use crate::collect::{self, IMPORTED_KINDS, Kind, Options};
use crate::model::report::Shape;
use crate::output::{DatedFolder, Format, Output, Style};
use crate::recording;
use crate::session::Session;
use crate::system::destination::unwritable;

pub struct Choice {
    pub kinds: Vec<&'static Kind>,
    /// No `-c` was given.
    is_implied: bool,
}

impl Choice {
    /// Chooses the collectors for live tracing: those of `-c`, or else those that the outputs
    /// imply. Fails if they do not suit the outputs, or if one is only for other tools' traces.
    pub fn for_tracing(reporting: &Reporting, requests: &[Request]) -> Result<Self, Usage> {
        let is_imported =
            |kind: &&&Kind| IMPORTED_KINDS.iter().any(|imported| imported.name == kind.name);
        if let Some(Kind { name, .. }) = reporting.collect.iter().find(is_imported) {
            return Err(Usage(format!(
                "{name} comes only from another tool's trace; give that to `tracer report`"
            )));
        }
        let implied = requests.iter().flat_map(|request| match request.format {
            Format::Csv | Format::Text | Format::Json if reporting.latency => &["syscall"],
            format => format.default_collectors(),
        });
        let for_folder = reporting.out_dir.as_ref().map(|_| "cpu");
        Self::new(reporting, implied.copied().chain(for_folder).filter_map(collect::find).collect())
            .check(reporting, requests)
    }

    /// Chooses the collectors for `tracer report`: those of `-c`, or else all that the input holds
    /// and the outputs can take. Rows that stream cannot be compared, so `is_diff` rules them out.
    pub fn for_input<'a>(
        reporting: &Reporting,
        requests: &[Request<'a>],
        contents: &Contents,
        is_diff: bool,
    ) -> Result<Self, Usage> {
        let streams = |kind: &Kind| is_diff && matches!(kind.shape, Shape::Timeline | Shape::Flow);
        for kind in &reporting.collect {
            contents.check(kind.name).map_err(Usage)?;
            if streams(kind) {
                return Err(Usage(format!(
                    "--diff cannot compare {}; leave it out of -c",
                    kind.name
                )));
            }
        }
        // All changes are one table.
        let as_text = |request: &Request<'a>| Request {
            format: if is_diff && request.format == Format::Csv {
                Format::Text
            } else {
                request.format
            },
            ..*request
        };
        let requests = &requests.iter().map(as_text).collect::<Vec<_>>();
        let usual = contents.usual.iter().filter_map(|name| collect::find(name));
        let held = Self { kinds: usual.filter(|kind| !streams(kind)).collect(), is_implied: true };
        let shapes = held.shapes();
        let is_written = |kind: &&&Kind| is_written(kind.shape, &shapes, reporting, requests);
        let taken: Vec<_> = held.kinds.iter().filter(is_written).copied().collect();
        Self::new(reporting, if taken.is_empty() { held.kinds } else { taken })
            .check(reporting, requests)
    }

    fn new(reporting: &Reporting, implied: Vec<&'static Kind>) -> Self {
        let is_implied = reporting.collect.is_empty();
        let mut kinds = if is_implied { implied } else { reporting.collect.clone() };
        let mut seen = std::collections::HashSet::new();
        kinds.retain(|kind| seen.insert(kind.name));
        Self { kinds, is_implied }
    }

    /// Opens the outputs, and returns a session with the chosen collectors. `hold` keeps standard
    /// output back until the end.
    pub fn session(&self, reporting: &Reporting, options: &Options, hold: bool) -> Result<Session> {
        let shapes = self.shapes();
        let profiles = self.profiles();
        // Nobody watches the rows of another tool's trace as they come, so the answer goes first.
        let style = Style {
            wide: options.wide,
            rows_last: options.is_imported,
            profile: profiles.first().copied(),
        };
        let output = |request: Request| {
            let destination = request.open(hold)?;
            if request.format != Format::Recording {
                return Ok(Output::new(request.format, destination, &shapes, style));
            }
            let names = self.kinds.iter().map(|kind| kind.name.into()).collect();
            Ok(Output::recording(destination, recording::Writer::new(names, options.clone(), None)))
        };
        let outputs = reporting.requests()?.into_iter().map(output).collect::<Result<_>>()?;
        let folder = reporting.out_dir.as_ref().map(|path| {
            DatedFolder::open(path.clone(), profiles)
                .map_err(|error| unwritable(&path.to_string_lossy(), &error))
        });
        let reported = self.kinds.iter().map(|kind| kind.name).collect();
        let options = Options { reported, ..options.clone() };
        let collectors = self.kinds.iter().map(|kind| kind.start(&options)).collect();
        Ok(Session::new(collectors, outputs, folder.transpose()?))
    }

    /// Returns the shape of each chosen collector's report, in the collectors' order.
    pub fn shapes(&self) -> Vec<Shape> {
        self.kinds.iter().map(|kind| kind.shape).collect()
    }

    /// Returns the names of the chosen collectors that make profiles. Without `-c` it returns at
    /// most one, `cpu` by preference: an output for one profile gets only one, whatever other
    /// outputs imply.
    pub fn profiles(&self) -> Vec<&'static str> {
        let profiles = self.kinds.iter().filter(|kind| kind.shape == Shape::Profile);
        let mut names: Vec<_> = profiles.map(|kind| kind.name).collect();
        if self.is_implied {
            names.sort_by_key(|name| *name != "cpu");
            names.truncate(1);
        }
        names
    }

    fn check(self, reporting: &Reporting, requests: &[Request]) -> Result<Self, Usage> {
        let shapes = self.shapes();
        let names = self.kinds.iter().map(|kind| kind.name).collect::<Vec<_>>().join(",");
        let takes_its_pick = |format: Format| {
            self.is_implied && shapes.iter().any(|shape| format.holds(*shape, &shapes))
        };
        for Request { format, .. } in
            requests.iter().filter(|request| !takes_its_pick(request.format))
        {
            format.check(&shapes).map_err(|holds| {
                Usage(format!(
                    "{holds}, but the collectors are {names}; pick one with -c, or write JSON"
                ))
            })?;
        }
        if let Some(Kind { name, .. }) =
            self.kinds.iter().find(|kind| !is_written(kind.shape, &shapes, reporting, requests))
        {
            return Err(Usage(format!(
                "no output can hold {name}; add one, such as -o report.txt"
            )));
        }
        let needs = |given: bool, option: &str, shape, hint: &str| match given
            && !shapes.contains(&shape)
        {
            true => Err(Usage(format!("{option} has no effect on {names}; add -c {hint}"))),
            false => Ok(()),
        };
        needs(reporting.latency, "--latency", Shape::Table, "syscall")?;
        needs(reporting.out_dir.is_some(), "--out-dir", Shape::Profile, "cpu")?;
        Ok(self)
    }
}

fn is_written(shape: Shape, shapes: &[Shape], reporting: &Reporting, requests: &[Request]) -> bool {
    let in_folder = reporting.out_dir.is_some() && shape == Shape::Profile;
    in_folder || requests.iter().any(|request| request.format.holds(shape, shapes))
}
