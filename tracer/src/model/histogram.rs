//! Distributions of durations, in the buckets that the kernel programs count in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracer_ebpf::histogram::bounds;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram(BTreeMap<u16, Bucket>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Bucket {
    count: u64,
    total_ns: u64,
}

/// Refuses a bucket, from a file, that no duration is in.
pub fn check_bucket(bucket: u16) -> Result<(), String> {
    match bucket <= tracer_ebpf::histogram::bucket(1 << 62) {
        true => Ok(()),
        false => Err(format!("there is no bucket {bucket}")),
    }
}

impl Histogram {
    /// Adds `count` durations, whose sum is `total_ns`, to a bucket. A count of 0 adds nothing.
    pub fn add(&mut self, bucket: u16, count: u64, total_ns: u64) {
        if count > 0 {
            let bucket = self.0.entry(bucket).or_default();
            bucket.count += count;
            bucket.total_ns += total_ns;
        }
    }

    /// Adds all durations of `other` to this histogram.
    pub fn merge(&mut self, other: &Self) {
        other.buckets().for_each(|(bucket, count, total_ns)| self.add(bucket, count, total_ns));
    }

    /// Adds one duration to the bucket that it belongs in.
    pub fn record(&mut self, ns: u64) {
        self.add(tracer_ebpf::histogram::bucket(ns), 1, ns);
    }

    /// Returns the index, count and total nanoseconds of each bucket in use, the shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (u16, u64, u64)> {
        self.0.iter().map(|(index, bucket)| (*index, bucket.count, bucket.total_ns))
    }

    /// Returns how many durations have been added.
    pub fn count(&self) -> u64 {
        self.0.values().map(|bucket| bucket.count).sum()
    }

    /// Returns each power of two, in nanoseconds, from the shortest duration to the longest, with
    /// the count of the durations from there to the next power.
    pub fn octaves(&self) -> Vec<(u64, u64)> {
        let octave = |index: &u16| bounds(*index).0.max(1).ilog2();
        let (Some(first), Some(last)) = (self.0.keys().next(), self.0.keys().last()) else {
            return Vec::new();
        };
        let count = |power| {
            self.0
                .iter()
                .filter(|(index, _)| octave(index) == power)
                .map(|(_, bucket)| bucket.count)
                .sum()
        };
        (octave(first)..=octave(last)).map(|power| (1 << power, count(power))).collect()
    }

    /// Does as [`Self::octaves`] with two steps to each power of two, and with an empty one at the end,
    /// which gives the last its upper bound.
    pub fn half_octaves(&self) -> Vec<(u64, u64)> {
        const BUCKETS: u16 = 8;
        let (Some(first), Some(last)) = (self.0.keys().next(), self.0.keys().last()) else {
            return Vec::new();
        };
        let step = |step: u16| {
            let own = self.0.range(step * BUCKETS..(step + 1) * BUCKETS);
            (bounds(step * BUCKETS).0, own.map(|(_, bucket)| bucket.count).sum())
        };
        (first / BUCKETS..=last / BUCKETS + 1).map(step).collect()
    }

    /// Returns the exact sum of all durations.
    pub fn total_ns(&self) -> u64 {
        self.0.values().map(|bucket| bucket.total_ns).sum()
    }

    /// Returns the nanoseconds that this many percent of the durations do not exceed: exact if that
    /// duration is alone in its bucket, and otherwise within 5%. Returns `None` if there are no
    /// durations.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let rank = (u128::from(self.count()) * u128::from(percent)).div_ceil(100).max(1);
        let mut seen = 0;
        let (&index, bucket) = self.0.iter().find(|(_, bucket)| {
            seen += u128::from(bucket.count);
            seen >= rank
        })?;
        let mean = bucket.total_ns / bucket.count;
        if bucket.count == 1 {
            return Some(mean);
        }
        let (least, greatest) = bounds(index);
        let margin = (greatest - least) / 4;
        Some(mean.clamp(least + margin, greatest - margin))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tracer_ebpf::histogram::bucket;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_value_lies_in_its_bucket(value: u64, shift in 0..64u32) {
            let value = value >> shift;
            let (least, greatest) = bounds(bucket(value));
            prop_assert!((least..=greatest).contains(&value));
        }

        #[test]
        fn percentiles_are_within_five_percent(
            raw in prop::collection::vec((0..1u64 << 40, 0..40u32), 1..300),
            percent in 1..=100u64,
        ) {
            let mut values: Vec<_> = raw.iter().map(|(value, shift)| value >> shift).collect();
            let mut histogram = Histogram::default();
            values.iter().for_each(|&value| histogram.record(value));
            values.sort();
            let exact = values[(values.len() * percent as usize).div_ceil(100) - 1];
            let estimate = histogram.percentile(percent).unwrap();
            prop_assert!(estimate.abs_diff(exact) <= exact / 20 + 1, "{estimate} for {exact}");
        }
    }
}
