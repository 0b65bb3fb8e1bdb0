//! Turning collectors off for a while: those that the budget sheds, and once a day all that take stacks.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Collection;
use crate::collectors;
use crate::daemon::analyst::Message;
use crate::daemon::budget::Decision;
use crate::daemon::log;

/// The files of code that stacks have been through stay open and loaded until no stacks are taken. So
/// that those of old deploys are freed, none are taken for a moment after this long.
const RENEWAL: Duration = Duration::from_secs(86_400);
const STACKS_RENEWED: &str = "stacks_renewed";

/// The collectors that are off, each with the backend's names for its group unless it is off in all.
type Off = Vec<(Option<BTreeSet<String>>, &'static str)>;

pub struct Shedding {
    last_review: Instant,
    last_renewal: Instant,
    /// What the backend has accepted. After a failure it is `None`, so that each slice tries again.
    pub in_force: Option<Off>,
}

impl Shedding {
    /// Begins with all collectors on.
    pub fn new() -> Self {
        let now = Instant::now();
        Self { last_review: now, last_renewal: now, in_force: Some(Vec::new()) }
    }
}

impl Collection {
    /// Acts on the cost of the time since the last review.
    pub(super) fn review(&mut self) {
        // The ends of slices can be late and then come together, while costs are counted at once.
        let elapsed = self.shedding.last_review.elapsed();
        if elapsed < self.config.slice / 2 {
            return;
        }
        self.shedding.last_review += elapsed;
        let config = &self.config;
        let collectors_of = |group: Option<&str>| match group {
            Some(name) => config
                .collecting(name)
                .collectors
                .iter()
                .filter_map(|name| collectors::find(name))
                .collect(),
            None => config.collectors().collect(),
        };
        let room = [elapsed.as_nanos() as u64, cpus()];
        self.budget.review(config.max_overhead, room, collectors_of).iter().for_each(announce);
        for outcome in [self.renew_if_due(), self.follow_budget()] {
            outcome.unwrap_or_else(|error| {
                log::error(format_args!("cannot change the collectors: {error:#}"))
            });
        }
    }

    fn renew_if_due(&mut self) -> Result<()> {
        let has_stacks = self.config.collectors().any(|collector| collector.is_for_history);
        if !has_stacks || self.shedding.last_renewal.elapsed() < RENEWAL {
            return Ok(());
        }
        self.shedding.last_renewal = Instant::now();
        self.shedding.in_force = None;
        self.accumulator.lose(STACKS_RENEWED, 1);
        self.hand_on(Message::Loss(STACKS_RENEWED))?;
        self.regroup(true)
    }

    /// A container that starts again has another cgroup, so the rules can change with no decision.
    fn follow_budget(&mut self) -> Result<()> {
        let names = |group| BTreeSet::from_iter(self.names_in_backend(group));
        let off = Off::from_iter(self.budget.shed().map(|(group, name)| (group.map(names), name)));
        if self.shedding.in_force.take().is_none_or(|in_force| in_force != off) {
            self.regroup(false)?;
        }
        self.shedding.in_force = Some(off);
        Ok(())
    }

    fn regroup(&mut self, without_stacks: bool) -> Result<()> {
        let is_off = |group: Option<&str>, name: &str| {
            let takes_stacks =
                || collectors::find(name).is_some_and(|collector| collector.is_for_history);
            self.budget.is_off(group, name) || (without_stacks && takes_stacks())
        };
        let mut rules = self.config.rules(&self.pids.exited(), is_off);
        let units = self.budget.shed().filter_map(|(group, _)| group);
        for unit in units.filter(|_| self.config.groups.is_empty()) {
            let needs = self
                .config
                .of_units
                .without(|name| is_off(Some(unit), name))
                .needs(self.is_detailed);
            rules
                .reduced
                .extend(self.names.folders_of(unit).map(|folder| (folder.into(), needs.clone())));
        }
        self.source.control.regroup(rules)
    }
}

/// The daemon's own cgroup may have fewer than the machine.
fn cpus() -> u64 {
    // SAFETY: the call takes a number, and touches no memory. nix lacks this name on FreeBSD.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    online.max(1) as u64
}

fn announce(Decision { scope, collector, overhead }: &Decision) {
    let groups = scope.as_deref().unwrap_or("all groups");
    let whole =
        if scope.is_some() { "its CPU time, or of a CPU" } else { "the machine's CPU time" };
    match overhead {
        Some(share) => log::warning(format_args!(
            "shedding {collector} in {groups}: the probes took {:.1}% of {whole}, which is over max_overhead",
            100.0 * share
        )),
        None => log::info(format_args!("trying {collector} again in {groups}")),
    }
}
