//! Which collectors a command line asks for, and the outputs that are to hold them.

use anyhow::Result;

use super::Usage;
use super::reporting::{Reporting, Request};
use crate::collector::Collector;
use crate::collectors;
use crate::files::Contents;
use crate::model::options::Options;
use crate::output::report::Shape;
use crate::output::{DatedFolder, Format, Output, Style};
use crate::recording;
use crate::session::Session;
use crate::system::destination::unwritable;

pub struct Choice {
    pub collectors: Vec<&'static Collector>,
    /// No `-c` was given.
    is_implied: bool,
}

impl Choice {
    /// Chooses the collectors for live tracing: those of `-c`, or else those that the outputs
    /// imply. Fails if they do not suit the outputs, or if one is only for other tools' traces.
    pub fn for_tracing(reporting: &Reporting, requests: &[Request]) -> Result<Self, Usage> {
        if let Some(Collector { name, .. }) =
            reporting.collect.iter().find(|collector| collector.is_imported)
        {
            return Err(Usage(format!(
                "{name} comes only from another tool's trace; give that to `tracer report`"
            )));
        }
        let implied = requests.iter().flat_map(|request| match request.format {
            Format::Csv | Format::Text | Format::Json if reporting.latency => &["syscall"],
            format => format.default_collectors(),
        });
        let for_folder = reporting.out_dir.as_ref().map(|_| "cpu");
        Self::new(
            reporting,
            implied.copied().chain(for_folder).filter_map(collectors::find).collect(),
        )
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
        let streams = |collector: &Collector| is_diff && collector.shape.is_streamed();
        for collector in &reporting.collect {
            contents.check(collector.name).map_err(Usage)?;
            if streams(collector) {
                return Err(Usage(format!(
                    "--diff cannot compare {}; leave it out of -c",
                    collector.name
                )));
            }
        }
        let as_text = |request: &Request<'a>| Request {
            format: if is_diff { request.format.for_diff() } else { request.format },
            ..*request
        };
        let requests = &requests.iter().map(as_text).collect::<Vec<_>>();
        let usual = contents.usual.iter().filter_map(|name| collectors::find(name));
        let held = Self {
            collectors: usual.filter(|collector| !streams(collector)).collect(),
            is_implied: true,
        };
        let shapes = held.shapes();
        let is_written =
            |collector: &&&Collector| is_written(collector.shape, &shapes, reporting, requests);
        let taken: Vec<_> = held.collectors.iter().filter(is_written).copied().collect();
        Self::new(reporting, if taken.is_empty() { held.collectors } else { taken })
            .check(reporting, requests)
    }

    fn new(reporting: &Reporting, implied: Vec<&'static Collector>) -> Self {
        let is_implied = reporting.collect.is_empty();
        let mut collectors = if is_implied { implied } else { reporting.collect.clone() };
        let mut seen = std::collections::HashSet::new();
        collectors.retain(|collector| seen.insert(collector.name));
        Self { collectors, is_implied }
    }

    /// Opens the outputs, and returns a session with the chosen collectors. `hold` keeps standard
    /// output back until the end.
    pub fn session(&self, reporting: &Reporting, options: &Options, hold: bool) -> Result<Session> {
        let headings: Vec<_> =
            self.collectors.iter().map(|collector| collector.heading()).collect();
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
                return Ok(Output::new(request.format, destination, &headings, style));
            }
            let names = self.collectors.iter().map(|collector| collector.name.into()).collect();
            Ok(Output::recording(destination, recording::Writer::new(names, options.clone(), None)))
        };
        let outputs = reporting.requests()?.into_iter().map(output).collect::<Result<_>>()?;
        let folder = reporting.out_dir.as_ref().map(|path| {
            DatedFolder::open(path.clone(), profiles)
                .map_err(|error| unwritable(&path.to_string_lossy(), &error))
        });
        let reported = self.collectors.iter().map(|collector| collector.name).collect();
        let options = Options { reported, ..options.clone() };
        Ok(Session::new(self.collectors.clone(), options, outputs, folder.transpose()?))
    }

    /// Returns the names of the chosen collectors that are only implied, and can be done without.
    pub fn optional(&self) -> Vec<String> {
        let optional =
            self.collectors.iter().filter(|collector| self.is_implied && collector.is_optional);
        optional.map(|collector| collector.name.into()).collect()
    }

    /// Returns the shape of each chosen collector's report, in the collectors' order.
    pub fn shapes(&self) -> Vec<Shape> {
        self.collectors.iter().map(|collector| collector.shape).collect()
    }

    /// Returns the names of the chosen collectors that make profiles. Without `-c` it returns at
    /// most one, `cpu` by preference: an output for one profile gets only one, whatever other
    /// outputs imply.
    pub fn profiles(&self) -> Vec<&'static str> {
        let profiles = self.collectors.iter().filter(|collector| collector.shape == Shape::Profile);
        let mut names: Vec<_> = profiles.map(|collector| collector.name).collect();
        if self.is_implied {
            names.sort_by_key(|name| *name != "cpu");
            names.truncate(1);
        }
        names
    }

    fn check(self, reporting: &Reporting, requests: &[Request]) -> Result<Self, Usage> {
        let shapes = self.shapes();
        let names =
            self.collectors.iter().map(|collector| collector.name).collect::<Vec<_>>().join(",");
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
        if let Some(Collector { name, .. }) = self
            .collectors
            .iter()
            .find(|collector| !is_written(collector.shape, &shapes, reporting, requests))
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
