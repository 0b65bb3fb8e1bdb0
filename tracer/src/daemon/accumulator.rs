//! The daemon's totals: what the groups count, added up in a bounded number of series.
//!
//! Only increments come in. A series is given to the first that asks for it, and the rest add to
//! `other`, so no counter goes down. Only that of a function can end, to make room for another.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::model::metric::{Count, Metric, OTHER, Series, SeriesKey, Totals};

/// Code that runs only as a program starts must not keep the series from the rest for long.
const IDLE_FUNCTION: Duration = Duration::from_secs(60);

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
    /// By group and labels, when each function that has series was last called.
    last_called: HashMap<String, HashMap<SeriesKey, Instant>>,
}

impl Accumulator {
    /// Makes an accumulator that has no groups yet.
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            totals: Totals::default(),
            last_seen: HashMap::new(),
            last_called: HashMap::new(),
        }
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
        self.last_called.retain(|name, _| self.totals.groups.contains_key(name));
    }

    /// Adds threads to a group. It creates the group if that is new, and the first series of any of
    /// these metrics that it lacks.
    pub fn see(&mut self, name: &str, metrics: &[&Metric], threads: u64, now: Instant) {
        self.last_seen.insert(name.into(), now);
        let group = self.totals.groups.entry(name.into()).or_default();
        group.threads += threads;
        for metric in metrics {
            if !group.series.contains_key(metric.name) {
                add_to(
                    group.series.entry(metric.name).or_default(),
                    first_series(metric),
                    usize::MAX,
                );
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
        let Some(group) = self.totals.groups.get_mut(name) else { return };
        // The group's collectors may have changed since these were counted.
        let Some(series) = group.series.get_mut(metric.name) else { return };
        match metric.series {
            Series::Gauge => {
                series.extend(counts.into_iter().map(|count| (count.key, count.amount)))
            }
            Series::Functions if !counts.is_empty() => {
                let now = self.last_seen[name];
                let called = self.last_called.entry(name.into()).or_default();
                called.extend(counts.iter().map(|count| (count.key.clone(), now)));
                let new = counts.iter().filter(|count| !series.contains_key(&count.key)).count();
                let idle = IDLE_FUNCTION.min(self.limits.expire_after);
                called.retain(|_, last| now - *last < idle);
                // The series of the rest takes no function's place.
                let has_other = series.keys().any(|key| &*key.labels[1] == OTHER);
                let limit = self.limits.functions + usize::from(has_other);
                if series.len() + new > limit {
                    series.retain(|key, _| called.contains_key(key) || &*key.labels[1] == OTHER);
                }
                add_to(series, counts, limit);
            }
            Series::LabelValues => add_to(series, counts, self.limits.label_values),
            _ => add_to(series, counts, usize::MAX),
        }
    }
}

fn add_to(series: &mut BTreeMap<SeriesKey, u64>, counts: Vec<Count>, limit: usize) {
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
        Series::Gauge => vec![Count::new([], 0)],
        Series::Histogram(bounds) if metric.labels.is_empty() => {
            (0..bounds.len() + 2).map(|slot| Count::in_slot(slot, 0)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::collectors::calls::SYSCALLS;

    const LIMITS: Limits = Limits { groups: 3, label_values: 2, ..Limits::DEFAULT };

    fn call(accumulator: &mut Accumulator, group: &str, name: &str, amount: u64, now: Instant) {
        let group = accumulator.admit(group);
        accumulator.see(group, &[&SYSCALLS], 0, now);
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

    #[test]
    fn functions_that_are_not_called_any_more_make_room_for_those_that_are() {
        let metric = &crate::collectors::find("python").unwrap().metrics[0];
        let mut accumulator = Accumulator::new(Limits { functions: 2, ..LIMITS });
        let start = Instant::now();
        let mut call = |functions: &[&str], seconds| {
            accumulator.see("web", &[metric], 1, start + Duration::from_secs(seconds));
            let counts = functions.iter().map(|name| Count::new(["app.py", name], 1));
            accumulator.add("web", metric, counts.collect());
            let series = accumulator.totals().groups["web"].series[metric.name].iter();
            Vec::from_iter(series.map(|(key, calls)| format!("{} {calls}", key.labels[1])))
        };
        call(&["start", "serve"], 0);
        assert_eq!(call(&["serve", "render"], 30), ["serve 2", "start 1", "other 1"]);
        assert_eq!(call(&["serve"], 70), ["serve 3", "start 1", "other 1"]);
        assert_eq!(call(&["render"], 80), ["render 1", "serve 3", "other 1"]);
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
