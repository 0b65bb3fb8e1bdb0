//! The daemon's configuration.

mod keys;
mod listen;
mod table;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;

pub use self::listen::Listen;
use super::accumulator::Limits;
use super::units;
use crate::backend;
use crate::collector::Collector;
use crate::collectors;
use crate::incidents::Retention;
use crate::model::function::FunctionFilter;
use crate::model::options::{Options, WakeupNeeds};
use crate::session::source;

use crate::model::name::printable;
use crate::model::plan::{Backend, Needs, Plan, Rule, Rules, Selection, Targets};
use crate::system::console::describe;

const DEFAULT_PATH: &str = "/etc/tracer/tracer.toml";
const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub backend: Backend,
    pub listen: Listen,
    pub state_dir: PathBuf,
    pub token_file: Option<PathBuf>,
    /// If there are none, each service and each container is a group.
    pub groups: Vec<Group>,
    pub of_units: Collecting,
    pub limits: Limits,
    pub spare_threads: u32,
    pub incident_interval: Duration,
    pub retention: Retention,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub selection: Selection,
    pub collecting: Collecting,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Collecting {
    pub collectors: Vec<&'static str>,
    pub threshold: Option<Duration>,
    pub filter: FunctionFilter,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backend: Backend::default(),
            listen: Listen::loopback(9977),
            state_dir: "/var/lib/tracer".into(),
            token_file: None,
            groups: Vec::new(),
            of_units: Collecting {
                collectors: vec!["summary", "syscall", "wakeup"],
                threshold: Some(Duration::from_millis(50)),
                filter: FunctionFilter::default(),
            },
            limits: Limits::DEFAULT,
            spare_threads: 16_384,
            incident_interval: Duration::from_secs(60),
            retention: Retention::DEFAULT,
        }
    }
}

impl Collecting {
    /// Returns the name of any of the collectors that probes every call of a function.
    pub fn prober_of_functions(&self) -> Option<&'static str> {
        let probes =
            |name: &&str| collectors::find(name).is_some_and(|found| found.probes_functions);
        self.collectors.iter().copied().find(probes)
    }

    /// Returns what is needed for the metrics and the incidents of these collectors.
    pub fn needs(&self) -> Needs {
        let threshold = self.threshold.filter(|_| self.collectors.contains(&"wakeup"));
        let threshold_ns = threshold.map(|threshold| threshold.as_nanos() as u64);
        let options =
            Options { wakeup: WakeupNeeds { explain: 0, threshold_ns }, ..Options::DEFAULT };
        let needs = Needs::of(self.collectors.iter().copied(), options);
        Needs { filter: self.filter.clone(), for_metrics: true, ..needs }
    }
}

/// Returns all that a reload or a profile may ask of this backend with the daemon's capabilities.
fn reserve(backend: Backend) -> Vec<Needs> {
    let takes_stacks = backend::lacking_for_stacks(backend).is_empty();
    let names = |is_wanted: &dyn Fn(&Collector) -> bool| -> Vec<_> {
        collectors::all().filter(|found| is_wanted(found)).map(|found| found.name).collect()
    };
    let collectors =
        names(&|found| !found.metrics.is_empty() && (takes_stacks || !found.probes_functions));
    let profiles = names(&|found| takes_stacks && found.profiles_groups());
    let metrics = Collecting { collectors, ..Config::default().of_units };
    vec![metrics.needs(), Needs::of(profiles, Options::DEFAULT)]
}

impl Config {
    /// Reads and checks a configuration file. Without a path, the usual file is read if it is
    /// there, and otherwise the defaults apply.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let usual = Some(Path::new(DEFAULT_PATH)).filter(|path| path.try_exists().unwrap_or(true));
        let Some(path) = path.or(usual) else { return Ok(Self::default()) };
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = without_markup(&text);
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let config = keys::read(&text, &folder).map_err(|problem| {
            let line = line_at(&text, problem.place.start);
            anyhow!("{}, line {line}: {}", path.display(), printable(problem.message.as_bytes()))
        })?;
        source::check(&config.plan(&BTreeSet::new()))
            .with_context(|| path.display().to_string())?;
        Ok(config)
    }

    /// Returns a sentence on each selector that is unlikely ever to match.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.groups.iter().flat_map(|group| {
            let patterns = group.selection.comms.iter().map(|glob| &glob.text);
            // The names of kernel threads have slashes, and those of a few programs have spaces.
            let is_command = |text: &&String| {
                text.starts_with(['/', '.', '~']) && text.contains('/')
                    || [" -", " /"].iter().any(|argument| text.contains(argument))
            };
            patterns.filter(is_command).map(|text| {
                let text = printable(text.as_bytes());
                format!(
                    "group {}: `comm` is matched with a program's name, and \"{text}\" has a path or \
                     arguments; give the name alone, or select by `cgroup`",
                    group.name
                )
            })
        })
    }

    /// Returns those of the keys that only a restart applies which differ from those of `first`.
    pub fn fixed_keys_changed(&self, first: &Self) -> Vec<&'static str> {
        let keys = [
            ("`listen`", self.listen != first.listen),
            ("`state_dir`", self.state_dir != first.state_dir),
            ("`limits.threads`", self.spare_threads != first.spare_threads),
        ];
        keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }

    /// Returns the plan of the session that lasts as long as the daemon.
    pub fn plan(&self, exited: &BTreeSet<u32>) -> Plan {
        Plan {
            backend: self.backend,
            targets: Targets { rules: Some(self.rules(exited)), ..Targets::default() },
            reserve: reserve(self.backend),
            spare_threads: Some(self.spare_threads),
            ..Plan::default()
        }
    }

    /// Returns a rule for each configured group, or those for containers and services if there is
    /// none. `exited` has the configured pids whose processes are gone.
    pub fn rules(&self, exited: &BTreeSet<u32>) -> Rules {
        let rule = |selection, collecting: &Collecting| Rule {
            selection,
            needs: (!collecting.collectors.is_empty()).then(|| collecting.needs()),
        };
        let in_order = match self.groups.is_empty() {
            true => units::selections().map(|selection| rule(selection, &self.of_units)).into(),
            false => self
                .groups
                .iter()
                .map(|group| rule(group.selection.clone(), &group.collecting))
                .collect(),
        };
        Rules { in_order, incident_interval: self.incident_interval, exited: exited.clone() }
    }
}

/// Reads a text file of up to 4 MiB, and turns all line ends into LF. A byte order mark picks the
/// encoding, which is otherwise UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.strip_bom(true).build(file).take(MAX_BYTES + 1).read_to_end(&mut bytes)
    });
    ensure!(
        read.map_err(|error| anyhow!(describe(&error)))? as u64 <= MAX_BYTES,
        "it is larger than 4 MiB"
    );
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        anyhow!("line {} is not UTF-8; save the file as that", valid.split_str("\n").count())
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Takes off what comes along with text that is copied from a web page: the code fence, and
/// no-break spaces outside quotes. Each line keeps its number.
fn without_markup(text: &str) -> String {
    let clean = |line: &str| {
        let (key, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
        if key.starts_with("```") { String::new() } else { key.replace('\u{a0}', " ") + quoted }
    };
    text.split('\n').map(clean).collect::<Vec<_>>().join("\n")
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

#[test]
fn the_packaged_file_shows_the_defaults() {
    let text = std::fs::read_to_string("../packaging/tracer.toml").unwrap();
    let lines = text
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    let config = keys::read(&lines.collect::<Vec<_>>().join("\n"), Path::new("/"));
    assert_eq!(config.ok(), Some(Config::default()));
}
