//! Keeping the incidents of one kind apart, so that a long trouble does not fill the folder.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// By group and trigger, when the last incident was and how long.
#[derive(Default)]
pub struct Spacing(HashMap<(String, &'static str), (Instant, u64)>);

impl Spacing {
    /// Forgets the incidents that are `interval` old.
    pub fn expire(&mut self, interval: Duration) {
        self.0.retain(|_, (time, _)| time.elapsed() < interval);
    }

    /// Returns whether there has been no such incident of late, or this one is twice as long.
    pub fn admits(&self, group: &str, trigger: &'static str, ns: u64) -> bool {
        self.0.get(&(group.into(), trigger)).is_none_or(|(_, last_ns)| ns >= 2 * last_ns.max(&1))
    }

    /// Notes an incident that is being saved.
    pub fn note(&mut self, group: &str, trigger: &'static str, ns: u64) {
        self.0.insert((group.into(), trigger), (Instant::now(), ns));
    }
}
