//! Each group's main counters over time, for the plots of the pages.
//!
//! The counters only grow, so a sample can be dropped and its neighbours still give the true mean
//! between them. Older samples are kept further apart, which bounds their number.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::metrics::{HELD_UP, REQUEST_ERRORS, REQUEST_TIME, REQUESTS};
use crate::collectors::calls::SYSCALLS;
use crate::collectors::summary::usage::{ON_CPU, RUNNABLE, THROTTLED};
use crate::collectors::{requests, summary};
use crate::model::metric::{GroupTotals, Metric, Totals};
use crate::model::quality::Quality;

/// Slices come every five seconds, and not to the millisecond.
const SPACING: Duration = Duration::from_millis(4500);
/// Two samples are at most one part in so many of their age apart.
const AGE_PARTS: u32 = 24;
const MAX_AGE: Duration = Duration::from_secs(7 * 86_400);
/// A current rate is over at least this long, as some counters move only with each slice.
const CURRENT: Duration = Duration::from_secs(14);

#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    /// These are nanoseconds.
    OnCpu,
    Runnable,
    Throttled,
    /// Blocked, and not idle.
    HeldUp,
    RequestTime,
    /// Those that were served.
    Requests,
    Errors,
    Syscalls,
}

impl Counter {
    const ALL: [Self; 8] = [
        Self::OnCpu,
        Self::Runnable,
        Self::Throttled,
        Self::HeldUp,
        Self::RequestTime,
        Self::Requests,
        Self::Errors,
        Self::Syscalls,
    ];

    fn collector(self) -> &'static str {
        match self {
            Self::OnCpu | Self::Runnable | Self::Throttled => summary::COLLECTOR.name,
            Self::HeldUp | Self::RequestTime | Self::Requests | Self::Errors => {
                requests::COLLECTOR.name
            }
            Self::Syscalls => "syscall",
        }
    }

    /// Returns a group's total, or `None` if it is not collected.
    pub fn read(self, group: &GroupTotals) -> Option<u64> {
        let sum = |metric: &Metric, is_counted: fn(&str) -> bool| {
            let series = group.series.get(metric.name)?.iter();
            Some(series.filter(|(key, _)| is_counted(&key.labels[0])).map(|(_, value)| value).sum())
        };
        let is_served = |role: &str| role == "server";
        match self {
            Self::OnCpu => sum(&ON_CPU, |_| true),
            Self::Runnable => sum(&RUNNABLE, |_| true),
            Self::Throttled => sum(&THROTTLED, |_| true),
            // No label of that metric says whether a thread was blocked, so the trends keep this total.
            Self::HeldUp => sum(&HELD_UP, |_| false),
            Self::RequestTime => sum(&REQUEST_TIME, is_served),
            Self::Requests => sum(&REQUESTS, is_served),
            Self::Errors => sum(&REQUEST_ERRORS, is_served),
            Self::Syscalls => sum(&SYSCALLS, |_| true),
        }
    }
}

#[derive(Clone, Copy)]
struct Sample {
    time: Instant,
    totals: [u64; Counter::ALL.len()],
    /// Whether each counter was missing events at this time, and at how many samples so far it has been.
    is_short: [bool; Counter::ALL.len()],
    times_short: [u16; Counter::ALL.len()],
}

/// What the counters gained between two samples.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: Instant,
    pub end: Instant,
    gains: [u64; Counter::ALL.len()],
    is_short: [bool; Counter::ALL.len()],
}

impl Interval {
    fn between(first: &Sample, last: &Sample) -> Self {
        // A reload can drop a group's series.
        let gains =
            std::array::from_fn(|index| last.totals[index].saturating_sub(first.totals[index]));
        let is_short = std::array::from_fn(|index| {
            first.is_short[index] || first.times_short[index] != last.times_short[index]
        });
        Self { start: first.time, end: last.time, gains, is_short }
    }

    /// Returns whether a counter has missed events, so that its rate is too low.
    pub fn is_short(&self, counter: Counter) -> bool {
        self.is_short[counter as usize]
    }

    /// Returns what a counter gained in each second.
    pub fn rate(&self, counter: Counter) -> f64 {
        self.gains[counter as usize] as f64 / (self.end - self.start).as_secs_f64().max(1e-3)
    }
}

pub struct Trends {
    /// The oldest sample first.
    groups: BTreeMap<String, Vec<Sample>>,
    held_up_ns: BTreeMap<String, u64>,
    last_time: Instant,
    /// All that had been lost by then.
    lost: Quality,
}

impl Trends {
    /// Makes the trends of a daemon whose counters start now.
    pub fn new(now: Instant) -> Self {
        Self {
            groups: BTreeMap::new(),
            held_up_ns: BTreeMap::new(),
            last_time: now,
            lost: Quality::default(),
        }
    }

    /// Adds to a group's time that is blocked and not idle.
    pub fn add_held_up(&mut self, group: &str, ns: u64) {
        *self.held_up_ns.entry(group.into()).or_default() += ns;
    }

    /// Takes a sample of each group, unless the last is recent. `is_off` says whether the budget has a
    /// collector off in a group.
    pub fn sample(&mut self, totals: &Totals, now: Instant, is_off: impl Fn(&str, &str) -> bool) {
        if now - self.last_time < SPACING {
            return;
        }
        self.groups.retain(|name, _| totals.groups.contains_key(name));
        self.held_up_ns.retain(|name, _| totals.groups.contains_key(name));
        let time = std::mem::replace(&mut self.last_time, now);
        let empty = Sample { time, totals: [0; _], is_short: [false; _], times_short: [0; _] };
        // Losses are not counted by group.
        let lost = Quality { lost: totals.lost.clone(), ..Quality::default() };
        let lacks_requests = requests::lacks_transfers(&lost.since(&self.lost));
        self.lost = lost;
        for (name, group) in &totals.groups {
            let samples = self.groups.entry(name.clone()).or_insert_with(|| vec![empty]);
            let is_short = Counter::ALL.map(Counter::collector).map(|collector| {
                is_off(name, collector) || (lacks_requests && collector == requests::COLLECTOR.name)
            });
            let mut totals = Counter::ALL.map(|counter| counter.read(group).unwrap_or(0));
            totals[Counter::HeldUp as usize] = self.held_up_ns.get(name).copied().unwrap_or(0);
            let earlier = samples.last().unwrap_or(&empty).times_short;
            samples.push(Sample {
                time: now,
                totals,
                is_short,
                times_short: std::array::from_fn(|index| {
                    earlier[index].wrapping_add(is_short[index].into())
                }),
            });
            thin(samples, now);
        }
    }

    /// Returns a group's intervals, the oldest first.
    pub fn intervals(&self, group: &str) -> impl Iterator<Item = Interval> {
        let pairs = self.groups.get(group).into_iter().flat_map(|samples| samples.windows(2));
        pairs.map(|pair| Interval::between(&pair[0], &pair[1]))
    }

    /// Returns a group's last quarter of a minute, or `None` until it has been sampled.
    pub fn current(&self, group: &str) -> Option<Interval> {
        let samples = self.groups.get(group)?;
        let last = samples.last()?;
        let first = samples.iter().rfind(|sample| last.time - sample.time >= CURRENT);
        Some(Interval::between(first.unwrap_or(&samples[0]), last))
    }
}

fn thin(samples: &mut Vec<Sample>, now: Instant) {
    let mut kept = Vec::<Sample>::with_capacity(samples.len());
    for (index, sample) in samples.iter().enumerate() {
        let age = now - sample.time;
        let neighbours = kept.last().zip(samples.get(index + 1));
        let is_needed =
            neighbours.is_none_or(|(before, after)| after.time - before.time > age / AGE_PARTS);
        kept.extend((is_needed && age <= MAX_AGE).then_some(*sample));
    }
    *samples = kept;
}

#[test]
fn a_day_of_samples_takes_little_room_and_keeps_its_rates() {
    use crate::model::metric::Count;

    let start = Instant::now();
    let mut trends = Trends::new(start);
    let mut totals = Totals::default();
    for seconds in (5..=86_400).step_by(5) {
        let series = [(Count::new([], 0).key, seconds * 250_000_000)].into();
        totals.groups.entry("web".into()).or_default().series.insert(ON_CPU.name, series);
        trends.sample(&totals, start + Duration::from_secs(seconds), |_, _| seconds == 50_000);
    }
    let intervals = Vec::from_iter(trends.intervals("web"));
    assert!((100..400).contains(&intervals.len()), "{}", intervals.len());
    assert_eq!(intervals[0].start, start);
    assert!(intervals.iter().all(|interval| interval.rate(Counter::OnCpu) == 250e6));
    let short =
        Vec::from_iter(intervals.iter().filter(|interval| interval.is_short(Counter::OnCpu)));
    assert!(
        short.len() <= 2
            && (short[0].start..=short[0].end).contains(&(start + Duration::from_secs(50_000)))
    );
    let current = trends.current("web").unwrap();
    assert_eq!(current.end - current.start, Duration::from_secs(15));
}
