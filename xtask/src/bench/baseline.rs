//! The untraced time of a workload. The machine's speed drifts, so a traced turn is set against the
//! untraced ones on both sides of it.

use super::median;

pub struct Baseline(Vec<f64>);

impl Baseline {
    /// Begins with the time of the first untraced turn.
    pub fn new(first: f64) -> Self {
        Self(vec![first])
    }

    /// Takes the untraced turn that follows a traced one, and returns the time to set that against.
    pub fn around(&mut self, after: f64) -> f64 {
        let before = self.0[self.0.len() - 1];
        self.0.push(after);
        before.midpoint(after)
    }

    pub fn median(&self) -> f64 {
        median(&self.0)
    }
}
