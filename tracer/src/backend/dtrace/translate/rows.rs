//! Putting rows in order. They come a CPU at a time, so they wait here until none that is earlier
//! can be expected.

use std::collections::BTreeMap;

use crate::backend::dtrace::records::Record;

/// Forty of dtrace's rounds over the CPUs.
const DELAY_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub struct Rows {
    /// By time, and then in the order in which they came.
    waiting: BTreeMap<(i64, u64), Record>,
    count: u64,
    passed_until: i64,
}

impl Rows {
    /// Queues a record whose first number is its time. Returns false, and drops it, if later rows
    /// have already been passed on.
    pub fn add(&mut self, record: Record) -> bool {
        let [time] = record.numbers();
        self.count += 1;
        time >= self.passed_until && self.waiting.insert((time, self.count), record).is_none()
    }

    /// Removes and returns, in order, the rows that are more than `DELAY_NS` older than `now`. With
    /// no `now`, it returns all that are left.
    pub fn pass_on(&mut self, now: Option<i64>) -> Vec<Record> {
        self.passed_until = now.map_or(i64::MAX, |now| now - DELAY_NS).max(self.passed_until);
        let later = self.waiting.split_off(&(self.passed_until, 0));
        std::mem::replace(&mut self.waiting, later).into_values().collect()
    }
}
