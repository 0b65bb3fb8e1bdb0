//! The daemon's configuration.

mod collecting;
mod keys;
mod listen;
mod preset;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;

pub use self::collecting::Collecting;
pub use self::listen::Listen;
pub use self::preset::Preset;
use super::accumulator::Limits;
use crate::collector::Collector;
use crate::collectors::{self, cpu};
use crate::incidents::Retention;
use crate::model::name::printable;
use crate::model::options::Options;
use crate::model::plan::{Backend, Needs, Plan, Rule, Rules, Selection, Targets};
use crate::session::source;
use crate::system::console::describe;
use crate::system::units;
use crate::{backend, history};

const DEFAULT_PATH: &str = "/etc/tracer/tracer.toml";
const MAX_BYTES: u64 = 4 << 20;

/// What the command line says of the configuration.
#[derive(Clone, Default)]
pub struct Invocation {
    pub path: Option<PathBuf>,
    /// It holds unless the file names one.
    pub preset: Preset,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub backend: Backend,
    pub listen: Listen,
    pub state_dir: PathBuf,
    pub token_file: Option<PathBuf>,
    /// If there are none, each service and each container is a group.
    pub groups: Vec<Group>,
    /// The place of each among those, by name.
    indexes: BTreeMap<String, usize>,
    pub of_units: Collecting,
    pub limits: Limits,
    pub spare_threads: u32,
    pub incident_interval: Duration,
    pub retention: Retention,
    /// The share of CPU time that the probes may take.
    pub max_overhead: Option<f64>,
    pub history: Option<history::Limits>,
    /// How often the history, the triggers and the budget get a slice.
    pub slice: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub selection: Selection,
    pub collecting: Collecting,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            backend: Backend::default(),
            listen: Listen::loopback(9977),
            state_dir: "/var/lib/tracer".into(),
            token_file: None,
            groups: Vec::new(),
            indexes: BTreeMap::new(),
            of_units: Collecting::default(),
            limits: Limits::DEFAULT,
            spare_threads: 16_384,
            incident_interval: Duration::from_secs(60),
            retention: Retention::DEFAULT,
            max_overhead: None,
            history: None,
            slice: Duration::from_secs(5),
        }
    }
}

impl Invocation {
    /// Reads and checks the configuration. Without a path, the usual file is read if it is there, and
    /// otherwise the defaults apply.
    pub fn load(&self) -> Result<Config> {
        let usual = Some(Path::new(DEFAULT_PATH)).filter(|path| path.try_exists().unwrap_or(true));
        let Some(path) = self.path.as_deref().or(usual) else {
            return self.preset.config().checked();
        };
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = without_markup(&text);
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        let config = keys::read(&text, &folder, self.preset).map_err(|problem| {
            let line = line_at(&text, problem.place.start);
            anyhow!("{}, line {line}: {}", path.display(), printable(problem.message.as_bytes()))
        })?;
        config.checked().with_context(|| path.display().to_string())
    }
}

impl Config {
    fn checked(self) -> Result<Self> {
        ensure!(
            self.backend == Backend::Ebpf || !self.takes_slices(),
            "the preset, the history and max_overhead need the eBPF backend, which is only on \
             Linux"
        );
        source::check(&self.plan(&BTreeSet::new()))?;
        Ok(self)
    }

    /// Returns what is collected for the group of this name, which need not be configured.
    pub fn collecting(&self, group: &str) -> &Collecting {
        self.indexes.get(group).map_or(&self.of_units, |index| &self.groups[*index].collecting)
    }

    /// Returns what is collected for each configured group, or else for the units.
    pub fn all_collecting(&self) -> impl Iterator<Item = &Collecting> {
        let of_groups = self.groups.iter().map(|group| &group.collecting);
        of_groups.chain(self.groups.is_empty().then_some(&self.of_units))
    }

    /// Returns the collectors that any group has.
    pub fn collectors(&self) -> impl Iterator<Item = &'static Collector> {
        let is_used =
            |name| self.all_collecting().any(|collecting| collecting.collectors.contains(&name));
        collectors::all().filter(move |collector| is_used(collector.name))
    }

    /// Returns whether the groups' slices have the tables of reports, beside those of metrics.
    pub fn is_detailed(&self) -> bool {
        self.history.is_some() || self.collectors().any(|collector| collector.is_for_history)
    }

    /// Returns whether anything needs whole slices at regular times.
    pub fn takes_slices(&self) -> bool {
        self.is_detailed() || self.max_overhead.is_some()
    }

    /// Returns what the header of a file of the history says.
    pub fn description(&self) -> history::Description {
        // Its metric is all that the daemon has of `faults`.
        let has_report =
            |collector: &&Collector| collector.profile.is_none() || collector.is_for_history;
        let routes = BTreeSet::from_iter(
            self.all_collecting()
                .flat_map(|collecting| &collecting.routes)
                .map(|route| route.to_string()),
        );
        let options = Options {
            frequency: Some(cpu::STEADY_FREQUENCY),
            routes: routes.into_iter().collect(),
            optional: ["requests", "memory"].map(String::from).into(),
            is_history: true,
            ..Options::DEFAULT
        };
        let collectors =
            self.collectors().filter(has_report).map(|collector| collector.name.into()).collect();
        history::Description { collectors, options }
    }

    /// Returns all that a reload or a profile may ask of the backend with the daemon's capabilities.
    /// The maps of the history are large, so only a daemon that starts with it has them.
    fn reserve(&self) -> Vec<Needs> {
        let takes_stacks = backend::lacking_for_stacks(self.backend).is_empty();
        let is_detailed = self.is_detailed();
        let names = |is_wanted: &dyn Fn(&Collector) -> bool| -> Vec<_> {
            collectors::all().filter(|found| is_wanted(found)).map(|found| found.name).collect()
        };
        let can_run = |found: &Collector| {
            found.runs_in_daemon()
                && (takes_stacks || !found.probes_functions)
                && (is_detailed || !found.is_for_history)
        };
        // Alone, the summary counts bytes in another way.
        let metrics = [vec!["summary"], names(&can_run)].map(|collectors| {
            Collecting { collectors, ..Collecting::default() }.needs(is_detailed)
        });
        let profiles = names(&|found| takes_stacks && found.profiles_groups());
        [Needs::of(profiles, Options::DEFAULT)].into_iter().chain(metrics).collect()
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
            targets: Targets {
                rules: Some(self.rules(exited, |_, _| false)),
                ..Targets::default()
            },
            reserve: self.reserve(),
            measures_cost: self.takes_slices(),
            spare_threads: Some(self.spare_threads),
            ..Plan::default()
        }
    }

    /// Returns a rule for each configured group, or those for containers and services if there is
    /// none. `exited` has the configured pids whose processes are gone. `is_off` says whether a
    /// collector is to be left out for now, in the group of a name or else in all units.
    pub fn rules(
        &self,
        exited: &BTreeSet<u32>,
        is_off: impl Fn(Option<&str>, &str) -> bool,
    ) -> Rules {
        let is_detailed = self.is_detailed();
        let rule = |selection: Selection, collecting: &Collecting| {
            let running = collecting.without(|name| is_off(selection.name.as_deref(), name));
            let needs = (!collecting.collectors.is_empty()).then(|| running.needs(is_detailed));
            Rule { selection, needs }
        };
        let in_order = match self.groups.is_empty() {
            true => units::selections().map(|selection| rule(selection, &self.of_units)).into(),
            false => self
                .groups
                .iter()
                .map(|group| rule(group.selection.clone(), &group.collecting))
                .collect(),
        };
        Rules {
            in_order,
            incident_interval: self.incident_interval,
            exited: exited.clone(),
            reduced: BTreeMap::new(),
            slice_interval: self.takes_slices().then_some(self.slice),
        }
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
    let config = keys::read(&lines.collect::<Vec<_>>().join("\n"), Path::new("/"), Preset::None);
    assert_eq!(config.ok(), Some(Config::default()));
}
