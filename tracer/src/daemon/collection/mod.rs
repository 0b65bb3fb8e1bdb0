//! The backend and the accumulator that it feeds, as the configuration says.

mod counting;
mod shedding;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::shedding::Shedding;
use super::accumulator::Accumulator;
use super::analyst::Message;
use super::budget::Budget;
use super::config::Config;
use super::metrics::labels::{Labels, Servers};
use super::pids::GivenPids;
use super::source::Source;
use super::trends::Trends;
use super::{log, metrics};
use crate::backend::{self, Control};
use crate::model::input::SlowWait;
use crate::model::metric::{Metric, OTHER};
use crate::model::plan::Backend;
use crate::model::slice::{Group, Origin};
use crate::system::units::Names;

pub const INCIDENT_NOT_SAVED: &str = "incident_not_saved";
pub const HISTORY_NOT_SAVED: &str = "history_not_saved";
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
const DROP_IN: &str = "under systemd, copy /usr/share/tracer/stacks.conf to \
                       /etc/systemd/system/tracer.service.d/ and restart it";

pub struct Collection {
    pub accumulator: Accumulator,
    pub trends: Trends,
    pub config: Arc<Config>,
    pub budget: Budget,
    /// The kernel has refused the timer of `cpu`.
    pub cannot_sample: bool,
    /// The one with which the probes were loaded.
    first_config: Arc<Config>,
    is_detailed: bool,
    /// Those of the groups in the configuration, by name.
    metrics: HashMap<String, Vec<&'static Metric>>,
    metrics_of_units: Vec<&'static Metric>,
    labels: HashMap<String, Labels>,
    servers: Servers,
    source: Source,
    /// It is dropped at the stop, which ends the analyst.
    analyst: Option<SyncSender<Message>>,
    names: Names,
    /// The counts of containers that wait for their names.
    unnamed: Vec<(Origin, Group)>,
    pids: GivenPids,
    last_round: Instant,
    shedding: Shedding,
}

/// Fails if the daemon lacks the capabilities to take stacks, which profiles and the probes of
/// functions need. `what` names the one that is asked for, in the message.
pub fn require_capabilities(backend: Backend, what: &str) -> Result<()> {
    let lacking = backend::lacking_for_stacks(backend).join(", ");
    ensure!(lacking.is_empty(), "the daemon lacks {lacking}, which {what} needs; {DROP_IN}");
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
    /// Starts the backend. The two functions are as for [`Source::start`], and the second is to have
    /// [`Self::refresh`] called.
    pub fn start(
        config: &Config,
        analyst: SyncSender<Message>,
        on_slow_wait: impl Fn(SlowWait) + Send + 'static,
        on_whole_slice: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        require_capabilities_of(config)?;
        let lacking = backend::lacking_for_stacks(config.backend).join(", ");
        if config.is_detailed() && !lacking.is_empty() {
            log::info(format_args!(
                "without {lacking} there may be no CPU profiles, and stacks have function names \
                 only for files that every user can read; to get both, {DROP_IN}"
            ));
        }
        let mut pids = GivenPids::default();
        pids.watch(config);
        let config = Arc::new(config.clone());
        let mut collection = Self {
            accumulator: Accumulator::new(config.limits),
            config: config.clone(),
            budget: Budget::default(),
            cannot_sample: false,
            first_config: config.clone(),
            is_detailed: false,
            metrics: HashMap::new(),
            metrics_of_units: Vec::new(),
            labels: HashMap::new(),
            servers: Servers::default(),
            source: Source::start(config.plan(&pids.exited()), on_slow_wait, on_whole_slice)?,
            analyst: Some(analyst),
            names: Names::default(),
            unnamed: Vec::new(),
            pids,
            last_round: Instant::now(),
            trends: Trends::new(Instant::now()),
            shedding: Shedding::new(),
        };
        let of_history = config.history.map(|_| HISTORY_NOT_SAVED);
        LOSSES
            .into_iter()
            .chain(of_history)
            .for_each(|reason| collection.accumulator.lose(reason, 0));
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
        let first = &self.first_config;
        ensure!(config.backend == first.backend, "`backend` changes only at a restart");
        ensure!(
            config.is_detailed() <= first.is_detailed()
                && config.takes_slices() <= first.takes_slices(),
            "the preset, the history, max_overhead and their collectors can be turned on only at \
             a restart; restart the daemon"
        );
        require_capabilities_of(config)?;
        self.pids.keep_only(&self.config);
        self.pids.watch(config);
        self.refresh()?;
        self.source.control.regroup(config.rules(&self.pids.exited(), |_, _| false))?;
        self.budget.forget_pauses();
        self.shedding.in_force = Some(Vec::new());
        let was_detailed = self.is_detailed;
        self.adopt(Arc::new(config.clone()));
        if was_detailed { Ok(()) } else { self.hand_on(Message::Resume) }
    }

    fn adopt(&mut self, config: Arc<Config>) {
        self.is_detailed = config.is_detailed();
        let metrics_of = |name: &str| metrics::of(&config.collecting(name).needs(self.is_detailed));
        let groups = config.groups.iter();
        self.metrics = groups.map(|group| (group.name.clone(), metrics_of(&group.name))).collect();
        self.metrics_of_units = metrics_of(OTHER);
        self.accumulator.limits = config.limits;
        self.accumulator
            .keep_metrics(|name| self.metrics.get(name).unwrap_or(&self.metrics_of_units));
        self.pids.keep_only(&config);
        self.config = config;
    }

    /// Returns the time since the last refresh, or since the start if there has been none.
    pub fn age(&self) -> Duration {
        self.last_round.elapsed()
    }

    /// Brings the accumulator up to now, and hands the slices on.
    pub fn refresh(&mut self) -> Result<()> {
        // A whole slice can still be announced after the stop.
        if self.analyst.is_some() {
            let inputs = self.source.take_slices()?;
            if self.count(inputs)? {
                self.review();
            }
            let is_off = |group: &str, collector: &str| self.budget.is_off(Some(group), collector);
            self.trends.sample(self.accumulator.totals(), self.last_round, is_off);
            self.pids.report_exits(&self.config);
        }
        Ok(())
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

    /// Stops the backend, and returns when its probes are off and its last slice has been handed on.
    pub fn stop(&mut self) {
        let inputs = self.source.stop();
        let _ = self.count(inputs);
        self.analyst = None;
    }
}
