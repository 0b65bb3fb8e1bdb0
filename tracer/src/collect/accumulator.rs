//! The daemon's totals: what the groups count, added up in a bounded number of series.
//!
//! Only increments come in. A series is given to the first that asks for it and is never taken
//! back, and the rest add to `other`, so no counter goes down.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracer_ebpf::group::WAIT_BOUNDS_US;

use crate::model::group::{Count, GroupTotals, Metric, OTHER, Totals, WAKEUP_TRIGGER};
use crate::model::plan::Needs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Beside those of the configuration, and `other`.
    pub groups: usize,
    /// For each metric of each group, beside `other`.
    pub label_values: usize,
    pub python_functions: usize,
    /// A group that has had no thread for this long is dropped.
    pub expire_after: Duration,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        groups: 512,
        label_values: 128,
        python_functions: 1000,
        expire_after: Duration::from_secs(300),
    };
}

pub struct Accumulator {
    pub limits: Limits,
    totals: Totals,
    last_seen: HashMap<String, Instant>,
}

impl Accumulator {
    /// Makes an accumulator that has no groups yet.
    pub fn new(limits: Limits) -> Self {
        Self { limits, totals: Totals::default(), last_seen: HashMap::new() }
    }

    /// Returns all that has been counted, for the groups that have not expired.
    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Counts `events` as lost for `reason`. A count of 0 makes the counter appear at zero.
    pub fn lose(&mut self, reason: &str, events: u64) {
        *self.totals.lost.entry(reason.into()).or_default() += events;
    }

    /// Returns the name under which a group that is not in the configuration counts: its own, or
    /// `other` if it is new and the limit on groups has been reached.
    pub fn admit<'a>(&self, name: &'a str) -> &'a str {
        let groups = &self.totals.groups;
        let listed = groups.len() - usize::from(groups.contains_key(OTHER));
        if groups.contains_key(name) || listed < self.limits.groups { name } else { OTHER }
    }

    /// Drops the groups that are gone. The threads of the rest are then counted anew.
    pub fn begin_round(&mut self, now: Instant) {
        let expire_after = self.limits.expire_after;
        self.totals.groups.retain(|name, group| {
            std::mem::take(&mut group.threads) > 0
                || now.duration_since(self.last_seen[name]) < expire_after
        });
        self.last_seen.retain(|name, _| self.totals.groups.contains_key(name));
    }

    /// Adds threads and increments to a group, and creates the group if it is new. Label values
    /// beyond the limits count as `other`.
    pub fn add(
        &mut self,
        name: &str,
        needs: &Needs,
        threads: u64,
        counts: Vec<Count>,
        now: Instant,
    ) {
        self.last_seen.insert(name.into(), now);
        let group = self.totals.groups.entry(name.into()).or_default();
        group.threads += threads;
        begin_at_zero(group, needs);
        for Count { metric, labels, amount } in counts {
            let limit = match metric {
                Metric::PythonCalls | Metric::PythonCpu => self.limits.python_functions,
                Metric::Blocked | Metric::Calls(_) => self.limits.label_values,
                // The kernel counts waits for either of two collectors.
                _ if !group.series.contains_key(&metric) => continue,
                _ => usize::MAX,
            };
            let series = group.series.entry(metric).or_default();
            if let Some(total) = series.get_mut(&labels) {
                *total += amount;
            } else {
                let other = || {
                    labels.clone().map(|label| if label.is_empty() { label } else { OTHER.into() })
                };
                let labels = if series.len() < limit { labels } else { other() };
                *series.entry(labels).or_default() += amount;
            }
        }
    }
}

/// Creates the series that `needs` implies, at zero. Prometheus sees no increase in a series that
/// first appears with its first event.
fn begin_at_zero(group: &mut GroupTotals, needs: &Needs) {
    let mut begin = |metric, labels: &[&str]| {
        let zero = |label: &&str| (Count::new(metric, [*label], 0).labels, 0);
        group.series.entry(metric).or_insert_with(|| labels.iter().map(zero).collect());
    };
    if needs.summary {
        [Metric::Cpu, Metric::Runnable, Metric::Throttled]
            .into_iter()
            .for_each(|metric| begin(metric, &[""]));
        begin(Metric::Switches, &["voluntary", "involuntary"]);
        begin(Metric::SocketBytes, &["read", "write"]);
    }
    if let Some(wakeup) = needs.wakeup {
        (0..=WAIT_BOUNDS_US.len() as u8).for_each(|bucket| begin(Metric::Waits(bucket), &[""]));
        begin(Metric::WaitTime, &[""]);
        if wakeup.threshold_ns.is_some() {
            begin(Metric::SlowWaits, &[""]);
            begin(Metric::Incidents, &[WAKEUP_TRIGGER]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::model::calls::CallTable;

    const CALLS: Metric = Metric::Calls(CallTable::Syscall);
    const LIMITS: Limits = Limits { groups: 3, label_values: 2, ..Limits::DEFAULT };

    fn call(accumulator: &mut Accumulator, group: &str, name: &str, amount: u64, now: Instant) {
        let counts = vec![Count::new(CALLS, [name], amount)];
        accumulator.add(accumulator.admit(group), &Needs::default(), 0, counts, now);
    }

    #[test]
    fn a_group_that_is_gone_makes_room_for_another() {
        let mut accumulator = Accumulator::new(LIMITS);
        let start = Instant::now();
        ["a", "b"].iter().for_each(|group| call(&mut accumulator, group, "read", 1, start));
        accumulator.add("idle", &Needs::default(), 1, Vec::new(), start);
        assert_eq!(accumulator.admit("d"), OTHER);
        accumulator.begin_round(start + LIMITS.expire_after);
        assert_eq!(accumulator.totals().groups.keys().collect::<Vec<_>>(), ["idle"]);
        assert_eq!(accumulator.admit("d"), "d");
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn series_are_bounded_add_up_and_never_go_down(
            calls in prop::collection::vec(("[a-e]|other", "[p-t]|other", 0..100u64), 0..80),
        ) {
            let mut accumulator = Accumulator::new(LIMITS);
            let mut before = BTreeMap::new();
            for (group, name, amount) in &calls {
                call(&mut accumulator, group, name, *amount, Instant::now());
                let groups = accumulator.totals().groups.iter();
                let now: BTreeMap<_, _> = groups
                    .flat_map(|(group, totals)| {
                        totals.series[&CALLS].iter().map(move |entry| (group, entry))
                    })
                    .map(|(group, (labels, total))| ((group.clone(), labels.clone()), *total))
                    .collect();
                prop_assert!(before.iter().all(|(series, total)| now.get(series) >= Some(total)));
                before = now;
            }
            prop_assert!(before.len() <= (LIMITS.groups + 1) * (LIMITS.label_values + 1));
            let called: u64 = calls.iter().map(|(_, _, amount)| amount).sum();
            prop_assert_eq!(before.values().sum::<u64>(), called);
        }
    }
}
