//! Adding slices to the metrics, and handing them on to the analyst.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::Collection;
use crate::collectors::cpu;
use crate::collectors::requests::tables::{Role, Totals};
use crate::daemon::analyst::{Findings, Message};
use crate::daemon::log;
use crate::daemon::metrics::{BEHIND, HELD_UP, INCIDENTS, RESIDENT, STALLED};
use crate::model::gathering::NamedSlice;
use crate::model::incident::trigger;
use crate::model::input::Input;
use crate::model::metric::{Count, OTHER};
use crate::model::slice::{Group, Origin, Slice};

/// The processes that serve requests are forgotten when there are so many. Each comes again with its
/// next request.
const MAX_SERVERS: usize = 1 << 16;

impl Collection {
    /// Counts the inputs of one round. Returns whether a whole slice has ended.
    pub(super) fn count(&mut self, inputs: Vec<Input>) -> Result<bool> {
        let now = Instant::now();
        self.accumulator.begin_round(now);
        self.labels.retain(|name, _| self.accumulator.totals().groups.contains_key(name));
        self.names.begin_round(std::mem::replace(&mut self.last_round, now));
        for name in Vec::from_iter(self.metrics.keys().cloned()) {
            self.add(&name, &Group::default(), now);
        }
        for (origin, group) in std::mem::take(&mut self.unnamed) {
            match self.name_of(&origin, true) {
                Some(name) => self.add(&name, &group, now),
                None => self.unnamed.push((origin, group)),
            }
        }
        let mut has_ended = false;
        for input in inputs {
            match input {
                Input::Slice(slice) => self.count_slice(*slice, now)?,
                Input::WholeSlice { end_ns, unix_ns } => {
                    let shed =
                        self.budget.shed().map(|(group, name)| (group.map(String::from), name));
                    let config = self.config.clone();
                    self.hand_on(Message::End { end_ns, unix_ns, shed: shed.collect(), config })?;
                    has_ended = true;
                }
                _ => {}
            }
        }
        Ok(has_ended)
    }

    /// Waits while the analyst is far behind, and fails if it has ended.
    pub(super) fn hand_on(&self, message: Message) -> Result<()> {
        let analyst = self.analyst.as_ref().filter(|_| self.is_detailed);
        let is_taken = analyst.is_none_or(|analyst| analyst.send(message).is_ok());
        ensure!(is_taken, "the thread that makes the history and the incidents has ended");
        Ok(())
    }

    fn count_slice(&mut self, slice: Slice, now: Instant) -> Result<()> {
        let Slice { end_ns, mut groups, names, quality, refused_programs, .. } = slice;
        quality.lost.iter().for_each(|(reason, events)| self.accumulator.lose(reason, *events));
        self.cannot_sample |= refused_programs.iter().any(|name| name == cpu::STEADY_PROGRAM);
        groups.remove(&Origin::Targets).inspect(|rest| self.budget.add(None, &rest.tables));
        let mut named = Vec::new();
        for (origin, group) in groups {
            let name = self.name_of(&origin, true);
            match &name {
                // It takes its place within the limit before the next one is named.
                Some(name) => self.accumulator.see(name, &[], 0, now),
                None => {
                    let tables = group.tables.clone();
                    self.unnamed.push((origin.clone(), Group { tables, ..Group::default() }));
                }
            }
            // The numbers of its stacks cannot wait, so for now the history has it by its id.
            let has_name = name.is_some();
            let name = name.or_else(|| self.name_of(&origin, false)).unwrap_or_default();
            self.note_servers(&name, &group);
            named.push((name, group, has_name));
        }
        for (name, group, _) in named.iter().filter(|(.., has_name)| *has_name) {
            self.add(name, group, now);
        }
        let groups = named.into_iter().map(|(name, group, _)| (name, group.tables)).collect();
        self.hand_on(Message::Slice(NamedSlice { end_ns, groups, names, quality }))
    }

    fn note_servers(&mut self, name: &str, group: &Group) {
        if self.servers.len() > MAX_SERVERS {
            self.servers.clear();
        }
        let kinds = group.tables.rows::<Totals, 0>().map(|(Totals(kind), _)| kind);
        let served = kinds.filter(|kind| kind.role == Role::Server);
        self.servers.extend(served.map(|kind| (kind.process.identity(), name.into())));
    }

    fn add(&mut self, name: &str, Group { threads, tables, failures }: &Group, now: Instant) {
        failures.iter().for_each(|failure| log::warning(format_args!("group {name}: {failure}")));
        let metrics = self.metrics.get(name).unwrap_or(&self.metrics_of_units);
        self.accumulator.see(name, metrics, *threads, now);
        for metric in metrics {
            self.accumulator.add(name, metric, (metric.read)(tables));
        }
        // Prometheus sees no increase in a series that first appears with its first event.
        let collecting = self.config.collecting(name);
        let triggers =
            trigger::ALL.into_iter().filter(|name| self.is_detailed || *name == trigger::WAKEUP);
        let triggers = triggers.filter(|trigger| collecting.threshold_ns(trigger).is_some());
        self.accumulator.add(
            name,
            &INCIDENTS,
            triggers.map(|trigger| Count::new([trigger], 0)).collect(),
        );
        if self.is_detailed || self.config.max_overhead.is_some() {
            // The kernel does not know this group, so nothing can be turned off in it alone.
            self.budget.add(Some(name).filter(|name| *name != OTHER), tables);
        }
        if collecting.collectors.contains(&"requests") {
            let labels = self.labels.entry(name.into()).or_default();
            let max_names = self.config.limits.label_values.div_ceil(2);
            for (metric, counts) in
                labels.count(tables, &self.servers, &collecting.routes, max_names)
            {
                self.accumulator.add(name, metric, counts);
            }
        }
    }

    /// Adds what the analyst has found of a group in a whole slice.
    pub fn add_findings(&mut self, name: &str, findings: Findings) {
        let Findings { holdups, behind, stalled_threads, resident_bytes } = findings;
        let blocked = holdups.iter().filter(|(holdup, _)| holdup.is_blocked);
        self.trends.add_held_up(name, blocked.map(|(holdup, _)| holdup.ns).sum());
        let labels = self.labels.entry(name.into()).or_default();
        let held_up = holdups.iter().map(|(holdup, group)| {
            let peer = labels.callee(holdup.address.as_ref(), group.as_ref());
            Count::new([holdup.cause, peer.as_deref().unwrap_or_default()], holdup.ns)
        });
        self.accumulator.add(name, &HELD_UP, held_up.collect());
        self.accumulator.add(
            name,
            &BEHIND,
            behind.iter().map(|(by, ns)| Count::new([by], *ns)).collect(),
        );
        self.accumulator.add(name, &STALLED, vec![Count::new([], stalled_threads)]);
        self.accumulator.add(name, &RESIDENT, vec![Count::new([], resident_bytes)]);
    }

    /// Puts the gauges of all groups at 0, ahead of the findings of those that have any thread.
    pub fn clear_findings(&mut self) {
        for name in Vec::from_iter(self.accumulator.totals().groups.keys().cloned()) {
            self.add_findings(&name, Findings::default());
        }
    }

    /// Counts an incident that has been saved.
    pub fn count_incident(&mut self, group: &str, trigger: &str) {
        self.add(group, &Group::default(), Instant::now());
        self.accumulator.add(group, &INCIDENTS, vec![Count::new([trigger], 1)]);
    }
}
