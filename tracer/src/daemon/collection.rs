//! The backends and the accumulator that they feed, as the configuration says.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::config::Config;
use super::log;
use super::pids::GivenPids;
use super::python::PythonGroup;
use super::source::Source;
use super::units::Names;
use crate::collect::accumulator::Accumulator;
use crate::model::glob::Glob;
use crate::model::group::{Count, GroupCounts, OTHER, Origin, SlowWait};
use crate::model::plan::{Needs, Rule, Rules, Selection};
use crate::model::quality::Quality;

pub const INCIDENT_NOT_SAVED: &str = "incident_not_saved";
/// Their counters begin at zero, so that an alert sees the first loss.
const LOSSES: [&str; 7] = [
    "group_table_full",
    INCIDENT_NOT_SAVED,
    "probe_skipped",
    "thread_table_full",
    "uncounted_io",
    "unreadable_memory",
    "wait_unexplained",
];
/// A Python session that is busy reading a new interpreter adds to a later scrape.
const PYTHON_PATIENCE: Duration = Duration::from_secs(1);

pub struct Collection {
    pub accumulator: Accumulator,
    pub config: Config,
    /// Of the groups in the configuration, by name.
    needs: HashMap<String, Needs>,
    needs_of_units: Needs,
    source: Source,
    python: BTreeMap<String, PythonGroup>,
    names: Names,
    /// The counts of containers that wait for their names.
    unnamed: Vec<GroupCounts>,
    pids: GivenPids,
    last_round: Instant,
}

impl Collection {
    /// Starts the backend, and a session for each group that collects Python calls. `on_slow_wait`
    /// is called on another thread with the waits that pass their group's threshold.
    pub fn start(
        config: &Config,
        on_slow_wait: impl Fn(SlowWait) + Send + 'static,
    ) -> Result<Self> {
        let mut pids = GivenPids::default();
        pids.watch(config);
        let plan = config.plan_of_counts(&pids.exited());
        let mut collection = Self {
            accumulator: Accumulator::new(config.limits),
            config: config.clone(),
            needs: HashMap::new(),
            needs_of_units: Needs::default(),
            source: Source::start(plan, on_slow_wait)?,
            python: BTreeMap::new(),
            names: Names::default(),
            unnamed: Vec::new(),
            pids,
            last_round: Instant::now(),
        };
        LOSSES.iter().for_each(|reason| collection.accumulator.lose(reason, 0));
        collection.python = collection.start_python(config)?;
        collection.adopt(config);
        Ok(collection)
    }

    /// Returns the name of the backend that is running.
    pub fn backend(&self) -> &str {
        &self.source.backend
    }

    /// Switches to a new configuration. What can be refused is tried first, so that a failure
    /// leaves the old configuration whole.
    pub fn reconfigure(&mut self, config: &Config) -> Result<()> {
        ensure!(config.backend == self.config.backend, "`backend` changes only at a restart");
        self.pids.keep_only(&self.config);
        self.pids.watch(config);
        let mut python = self.start_python(config)?;
        // Where a new session replaces an old one, both have counted the calls since it began.
        for (_, new) in python.iter_mut().filter(|(name, _)| self.python.contains_key(*name)) {
            new.forget_so_far()?;
        }
        self.refresh()?;
        self.source.regroup(config.rules(&self.pids.exited()))?;
        for (name, old) in std::mem::take(&mut self.python) {
            let is_wanted = config
                .groups
                .iter()
                .any(|group| group.name == name && old.serves(&group.collecting));
            match config.rules_for(&name, &self.pids.exited()).filter(|_| is_wanted) {
                Some(rules) => match old.source.regroup(rules) {
                    Ok(()) => drop(python.insert(name, old)),
                    Err(error) => self.give_up_python(&name, &error),
                },
                None => old.source.stop(),
            }
        }
        self.python = python;
        self.adopt(config);
        Ok(())
    }

    /// The sessions that `config` needs beside those that run.
    fn start_python(&self, config: &Config) -> Result<BTreeMap<String, PythonGroup>> {
        let mut started = BTreeMap::new();
        for group in config.groups.iter().filter(|group| group.collecting.wants_python()) {
            let name = &group.name;
            if self.python.get(name).is_none_or(|running| !running.serves(&group.collecting)) {
                let rules = config.rules_for(name, &self.pids.exited()).unwrap_or_default();
                let python = PythonGroup::start(config, rules, &group.collecting);
                started.insert(name.clone(), python.with_context(|| format!("group {name}"))?);
            }
        }
        Ok(started)
    }

    fn adopt(&mut self, config: &Config) {
        self.needs = config
            .groups
            .iter()
            .map(|group| (group.name.clone(), group.collecting.needs()))
            .collect();
        self.needs_of_units = config.of_units.needs();
        self.accumulator.limits = config.limits;
        self.pids.keep_only(config);
        self.config = config.clone();
    }

    /// Returns the time since the last refresh, or since the start if there has been none.
    pub fn age(&self) -> Duration {
        self.last_round.elapsed()
    }

    /// Brings the accumulator up to now.
    pub fn refresh(&mut self) -> Result<()> {
        self.source.ask();
        self.python.values_mut().for_each(|python| python.source.ask());
        let snapshot = self.source.receive(Duration::MAX)?.context("no snapshot")?;
        let now = Instant::now();
        self.accumulator.begin_round(now);
        self.names.begin_round(std::mem::replace(&mut self.last_round, now));
        self.account(&snapshot.quality);
        for (name, needs) in &self.needs {
            self.accumulator.add(name, needs, 0, Vec::new(), now);
        }
        for group in std::mem::take(&mut self.unnamed).into_iter().chain(snapshot.groups) {
            match self.name_of(&group.origin, true) {
                Some(name) => self.add(&name, group.threads, group.counts),
                None => self.unnamed.push(GroupCounts { threads: 0, ..group }),
            }
        }
        self.refresh_python(now + PYTHON_PATIENCE);
        self.pids.report_exits(&self.config);
        Ok(())
    }

    fn refresh_python(&mut self, deadline: Instant) {
        for (name, mut python) in std::mem::take(&mut self.python) {
            match python.source.receive(deadline.saturating_duration_since(Instant::now())) {
                Ok(Some(snapshot)) => {
                    self.account(&snapshot.quality);
                    for failure in &snapshot.quality.failures {
                        log::warning(format_args!("group {name}: {failure}"));
                    }
                    self.add(&name, 0, python.counts(snapshot.python));
                }
                Ok(None) => {}
                Err(error) => {
                    self.give_up_python(&name, &error);
                    continue;
                }
            }
            self.python.insert(name, python);
        }
    }

    fn give_up_python(&mut self, group: &str, error: &anyhow::Error) {
        log::error(format_args!(
            "group {group}: {error:#}; its Python calls are not counted until a reload"
        ));
        self.accumulator.lose("python_not_traced", 1);
    }

    fn account(&mut self, news: &Quality) {
        news.lost.iter().for_each(|(reason, events)| self.accumulator.lose(reason, *events));
    }

    /// Returns the name of the group that `origin` counts under. If `can_wait`, this is `None` for
    /// a container whose name may still come.
    pub fn name_of(&mut self, origin: &Origin, can_wait: bool) -> Option<String> {
        match origin {
            Origin::Rule(name) => Some(name.clone()),
            Origin::Unit(folder) => Some(
                self.accumulator.admit(&self.names.of(folder, Instant::now(), can_wait)?).into(),
            ),
            Origin::Unknown => Some(OTHER.into()),
        }
    }

    /// Adds threads and increments to the totals of the named group.
    pub fn add(&mut self, name: &str, threads: u64, counts: Vec<Count>) {
        let needs = self.needs.get(name).unwrap_or(&self.needs_of_units);
        self.accumulator.add(name, needs, threads, counts, Instant::now());
    }

    /// Returns the rules for a session that traces one group, or `None` if there is no such group
    /// now.
    pub fn rules_for(&self, name: &str) -> Option<Rules> {
        if !self.config.groups.is_empty() {
            return self.config.rules_for(name, &self.pids.exited());
        }
        let folders = self.names.folders_of(name);
        let cgroups: Vec<_> =
            folders.filter_map(|folder| Glob::of_cgroups_named("**", folder).ok()).collect();
        let is_service = name.ends_with(".service");
        let selection = Selection { name: Some(name.into()), cgroups, ..Selection::default() };
        let mut rules = self.config.rules(&self.pids.exited());
        // A service does not include its containers.
        rules.in_order.truncate(is_service.into());
        if is_service {
            // Nor a user's service of the same name, which counts in the service around it.
            let cgroups = Glob::of_cgroups_named("**/*.service/**", name).into_iter().collect();
            let selection = Selection { cgroups, ..Selection::default() };
            rules.in_order.push(Rule { selection, needs: None });
        }
        rules.in_order.iter_mut().for_each(|rule| rule.needs = None);
        (!selection.cgroups.is_empty()).then(|| {
            rules.in_order.push(Rule { selection, needs: Some(Needs::default()) });
            rules
        })
    }

    /// Stops every session, and returns when their probes are off.
    pub fn stop(&mut self) {
        self.python.values().for_each(|python| python.source.stop());
        self.source.stop();
    }
}
