//! The daemon's totals: what the groups count, added up in a bounded number of series.
//!
//! Only increments come in. A series is given to the first that asks for it and is never taken
//! back, and the rest add to `other`, so no counter goes down.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::model::metric::{Count, GroupTotals, Metric, OTHER, Series, SeriesKey, Totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Beside those of the configuration, and `other`.
    pub groups: usize,
    /// For each metric of each group, beside `other`.
    pub label_values: usize,
    pub functions: usize,
    /// A group that has had no thread for this long is dropped.
    pub expire_after: Duration,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        groups: 512,
        label_values: 128,
        functions: 1000,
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

    /// Adds threads to a group. It creates the group if that is new, and the first series of any of
    /// these metrics that it lacks.
    pub fn see(&mut self, name: &str, metrics: &[&Metric], threads: u64, now: Instant) {
        self.last_seen.insert(name.into(), now);
        let group = self.totals.groups.entry(name.into()).or_default();
        group.threads += threads;
        for metric in metrics {
            if !group.series.contains_key(metric.name) {
                add_to(group, metric, first_series(metric), usize::MAX);
            }
        }
    }

    /// Drops the series of the metrics that a group no longer has.
    pub fn keep_metrics<'a>(&mut self, metrics_of: impl Fn(&str) -> &'a [&'a Metric]) {
        for (name, group) in &mut self.totals.groups {
            let metrics = metrics_of(name);
            group.series.retain(|series, _| metrics.iter().any(|metric| metric.name == *series));
        }
    }

    /// Adds increments to a group that has been seen. Label values beyond the limits are `other`.
    pub fn add(&mut self, name: &str, metric: &Metric, counts: Vec<Count>) {
        let limit = match metric.series {
            Series::Functions => self.limits.functions,
            Series::LabelValues => self.limits.label_values,
            Series::Fixed(_) | Series::Histogram(_) => usize::MAX,
        };
        if let Some(group) = self.totals.groups.get_mut(name) {
            add_to(group, metric, counts, limit);
        }
    }
}

fn add_to(group: &mut GroupTotals, metric: &Metric, counts: Vec<Count>, limit: usize) {
    if counts.is_empty() {
        return;
    }
    let series = group.series.entry(metric.name).or_default();
    for Count { key, amount } in counts {
        if let Some(total) = series.get_mut(&key) {
            *total += amount;
        } else if series.len() < limit {
            series.insert(key, amount);
        } else {
            let labels =
                key.labels.map(|label| if label.is_empty() { label } else { OTHER.into() });
            *series.entry(SeriesKey { labels, ..key }).or_default() += amount;
        }
    }
}

/// Returns the series that a metric has from the start.
fn first_series(metric: &Metric) -> Vec<Count> {
    match metric.series {
        Series::Fixed(values) => values.iter().map(|value| Count::new([value], 0)).collect(),
        Series::Histogram(bounds) => {
            (0..bounds.len() + 2).map(|slot| Count::in_slot(slot, 0)).collect()
        }
        Series::LabelValues | Series::Functions => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::collectors::calls::SYSCALLS;

    const LIMITS: Limits = Limits { groups: 3, label_values: 2, ..Limits::DEFAULT };

    fn call(accumulator: &mut Accumulator, group: &str, name: &str, amount: u64, now: Instant) {
        let group = accumulator.admit(group);
        accumulator.see(group, &[], 0, now);
        accumulator.add(group, &SYSCALLS, vec![Count::new([name], amount)]);
    }

    #[test]
    fn a_group_that_is_gone_makes_room_for_another() {
        let mut accumulator = Accumulator::new(LIMITS);
        let start = Instant::now();
        ["a", "b"].iter().for_each(|group| call(&mut accumulator, group, "read", 1, start));
        accumulator.see("idle", &[], 1, start);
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
                        totals.series[SYSCALLS.name].iter().map(move |entry| (group, entry))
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
