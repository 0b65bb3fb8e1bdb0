//! The backend and the accumulator that it feeds, as the configuration says.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::accumulator::Accumulator;
use super::config::{Collecting, Config};
use super::log;
use super::pids::GivenPids;
use super::source::Source;
use super::units::Names;
use crate::backend::{self, Control};
use crate::collectors;
use crate::model::incident::WAKEUP_TRIGGER;
use crate::model::input::SlowWait;
use crate::model::metric::{Count, Metric, OTHER, Series};
use crate::model::plan::Backend;
use crate::model::slice::{Group, Origin};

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

/// The daemon counts these itself.
pub const INCIDENTS: Metric = Metric {
    needs_threshold: true,
    ..Metric::counter("tracer_incidents_total", "Incidents saved.", |_| Vec::new())
        .by(&["trigger"], Series::Fixed(&[WAKEUP_TRIGGER]))
};

pub struct Collection {
    pub accumulator: Accumulator,
    pub config: Config,
    /// Those of the groups in the configuration, by name.
    metrics: HashMap<String, Vec<&'static Metric>>,
    metrics_of_units: Vec<&'static Metric>,
    source: Source,
    names: Names,
    /// The counts of containers that wait for their names.
    unnamed: Vec<(Origin, Group)>,
    pids: GivenPids,
    last_round: Instant,
}

/// Returns all metrics that a group can have.
pub fn all_metrics() -> Vec<&'static Metric> {
    collectors::all().flat_map(|collector| collector.metrics).chain([&INCIDENTS]).collect()
}

fn metrics_of(collecting: &Collecting) -> Vec<&'static Metric> {
    let needs = collecting.needs();
    let has_threshold = needs.options.wakeup.threshold_ns.is_some();
    let all =
        collectors::wanted(&needs).flat_map(|collector| collector.metrics).chain([&INCIDENTS]);
    all.filter(|metric| has_threshold || !metric.needs_threshold).collect()
}

/// Fails if the daemon lacks the capabilities to take stacks, which profiles and the probes of
/// functions need. `what` names the one that is asked for, in the message.
pub fn require_capabilities(backend: Backend, what: &str) -> Result<()> {
    let lacking = backend::lacking_for_stacks(backend).join(", ");
    ensure!(
        lacking.is_empty(),
        "the daemon lacks {lacking}, which {what} needs; under systemd, copy \
         /usr/share/tracer/stacks.conf to /etc/systemd/system/tracer.service.d/ and restart it"
    );
    Ok(())
}

fn require_capabilities_of(config: &Config) -> Result<()> {
    for group in &config.groups {
        if let Some(collector) = group.collecting.prober_of_functions() {
            require_capabilities(config.backend, &format!("the {collector} collector"))
                .with_context(|| format!("group {}", group.name))?;
        }
    }
    Ok(())
}

impl Collection {
    /// Starts the backend. `on_slow_wait` is called on another thread with the waits that pass
    /// their group's threshold.
    pub fn start(
        config: &Config,
        on_slow_wait: impl Fn(SlowWait) + Send + 'static,
    ) -> Result<Self> {
        require_capabilities_of(config)?;
        let mut pids = GivenPids::default();
        pids.watch(config);
        let mut collection = Self {
            accumulator: Accumulator::new(config.limits),
            config: config.clone(),
            metrics: HashMap::new(),
            metrics_of_units: Vec::new(),
            source: Source::start(config.plan(&pids.exited()), on_slow_wait)?,
            names: Names::default(),
            unnamed: Vec::new(),
            pids,
            last_round: Instant::now(),
        };
        LOSSES.iter().for_each(|reason| collection.accumulator.lose(reason, 0));
        collection.adopt(config);
        Ok(collection)
    }

    /// Returns the name of the backend that is running.
    pub fn backend(&self) -> &str {
        &self.source.backend
    }

    /// Returns a handle on the backend, by which a profile can be taken.
    pub fn control(&self) -> Control {
        self.source.control.clone()
    }

    /// Switches to a new configuration. A failure leaves the old one whole.
    pub fn reconfigure(&mut self, config: &Config) -> Result<()> {
        ensure!(config.backend == self.config.backend, "`backend` changes only at a restart");
        require_capabilities_of(config)?;
        self.pids.keep_only(&self.config);
        self.pids.watch(config);
        self.refresh()?;
        self.source.control.regroup(config.rules(&self.pids.exited()))?;
        self.adopt(config);
        Ok(())
    }

    fn adopt(&mut self, config: &Config) {
        let groups = config.groups.iter();
        self.metrics =
            groups.map(|group| (group.name.clone(), metrics_of(&group.collecting))).collect();
        self.metrics_of_units = metrics_of(&config.of_units);
        self.accumulator.limits = config.limits;
        self.accumulator
            .keep_metrics(|name| self.metrics.get(name).unwrap_or(&self.metrics_of_units));
        self.pids.keep_only(config);
        self.config = config.clone();
    }

    /// Returns the time since the last refresh, or since the start if there has been none.
    pub fn age(&self) -> Duration {
        self.last_round.elapsed()
    }

    /// Brings the accumulator up to now.
    pub fn refresh(&mut self) -> Result<()> {
        let slices = self.source.take_slices()?;
        let now = Instant::now();
        self.accumulator.begin_round(now);
        self.names.begin_round(std::mem::replace(&mut self.last_round, now));
        for (name, metrics) in &self.metrics {
            self.accumulator.see(name, metrics, 0, now);
        }
        let mut groups = std::mem::take(&mut self.unnamed);
        for slice in slices {
            slice
                .quality
                .lost
                .iter()
                .for_each(|(reason, events)| self.accumulator.lose(reason, *events));
            groups.extend(slice.groups);
        }
        for (origin, group) in groups {
            match self.name_of(&origin, true) {
                Some(name) => self.add(&name, &group, now),
                None => self.unnamed.push((origin, Group { threads: 0, ..group })),
            }
        }
        self.pids.report_exits(&self.config);
        Ok(())
    }

    fn add(&mut self, name: &str, group: &Group, now: Instant) {
        group
            .failures
            .iter()
            .for_each(|failure| log::warning(format_args!("group {name}: {failure}")));
        let metrics = self.metrics.get(name).unwrap_or(&self.metrics_of_units);
        self.accumulator.see(name, metrics, group.threads, now);
        for metric in metrics {
            self.accumulator.add(name, metric, (metric.read)(&group.tables));
        }
    }

    /// Counts an incident that has been saved.
    pub fn count_incident(&mut self, group: &str) {
        self.add(group, &Group::default(), Instant::now());
        self.accumulator.add(group, &INCIDENTS, vec![Count::new([WAKEUP_TRIGGER], 1)]);
    }

    /// Returns the name of the group that `origin` counts under. If `can_wait`, this is `None` for
    /// a container whose name may still come.
    pub fn name_of(&mut self, origin: &Origin, can_wait: bool) -> Option<String> {
        match origin {
            Origin::Rule(name) => Some(name.clone()),
            Origin::Unit(folder) => Some(
                self.accumulator.admit(&self.names.of(folder, Instant::now(), can_wait)?).into(),
            ),
            Origin::Unknown | Origin::Targets => Some(OTHER.into()),
        }
    }

    /// Returns the names by which the backend knows a group: none if there is no such group now.
    pub fn names_in_backend(&self, name: &str) -> Vec<String> {
        match self.config.groups.is_empty() {
            true => self.names.folders_of(name).map(String::from).collect(),
            false => self.metrics.contains_key(name).then(|| name.into()).into_iter().collect(),
        }
    }

    /// Stops the backend, and returns when its probes are off.
    pub fn stop(&mut self) {
        self.source.stop();
    }
}
