//! Turning collectors off for a while: those that the budget sheds, and once a day all that take stacks.

use anyhow::Result;

use super::Collection;
use crate::collectors;
use crate::daemon::analyst::Message;
use crate::daemon::budget::Decision;
use crate::daemon::log;

/// The files of code that stacks have been through stay open and loaded until no stacks are taken. So
/// that those of old deploys are freed, none are taken for a moment after this long.
const RENEWAL_NS: u64 = 86_400_000_000_000;
const STACKS_RENEWED: &str = "stacks_renewed";

impl Collection {
    /// Acts on the cost of the time since the last call, which has ended at `end_ns`.
    pub(super) fn review(&mut self, end_ns: u64) {
        let slice_ns = end_ns - std::mem::replace(&mut self.last_slice_ns, end_ns);
        let config = &self.config;
        let collectors_of = |group: Option<&str>| match group {
            Some(name) => config
                .collecting(name)
                .collectors
                .iter()
                .filter_map(|one| collectors::find(one))
                .collect(),
            None => config.collectors().collect(),
        };
        let decisions = self.budget.review(config.max_overhead, [slice_ns, cpus()], collectors_of);
        decisions.iter().for_each(announce);
        let renews = self.is_detailed && end_ns > self.last_renewal_ns + RENEWAL_NS;
        let mut outcome = Ok(());
        if renews {
            self.last_renewal_ns = end_ns;
            self.accumulator.lose(STACKS_RENEWED, 1);
            self.hand_on(Message::Loss(STACKS_RENEWED));
            outcome = self.regroup(true);
        }
        if renews || !decisions.is_empty() {
            outcome = self.regroup(false).and(outcome);
        }
        outcome.unwrap_or_else(|error| {
            log::error(format_args!("cannot change the collectors: {error:#}"))
        });
    }

    fn regroup(&mut self, without_stacks: bool) -> Result<()> {
        let is_off = |group: Option<&str>, name: &str| {
            let takes_stacks = || collectors::find(name).is_some_and(|one| one.is_for_history);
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
    let online = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN);
    online.ok().flatten().map_or(1, |count| count as u64)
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
