//! A confidence interval for a median. It assumes nothing of the noise, which has a long tail.

const WANTED: f64 = 0.95;

pub struct Interval {
    pub low: f64,
    pub high: f64,
    /// The chance that such an interval has the true median. It takes six values to reach 95%.
    pub confidence: f64,
}

impl Interval {
    /// Each value is below the true median with a chance of a half, so the binomial distribution
    /// says how many can be left off at each end.
    pub fn of(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        let mut left_off = 0;
        let mut chance = 0.5_f64.powf(count as f64);
        let mut tail = chance;
        loop {
            chance *= (count - left_off) as f64 / (left_off + 1) as f64;
            if 1.0 - 2.0 * (tail + chance) < WANTED || chance == 0.0 {
                break;
            }
            tail += chance;
            left_off += 1;
        }
        let confidence = 1.0 - 2.0 * tail;
        Self { low: sorted[left_off], high: sorted[count - 1 - left_off], confidence }
    }

    /// Says whether the median is at most `target`, as far as the interval decides that.
    pub fn verdict(&self, target: f64) -> &'static str {
        match (self.high <= target, self.low > target) {
            (true, _) => "met",
            (_, true) => "MISSED",
            _ => "undecided: run more rounds",
        }
    }
}

#[test]
fn its_ranks_are_those_of_the_sign_test() {
    for (count, ranks, percent) in
        [(1, (1, 1), 0), (5, (1, 5), 94), (7, (1, 7), 98), (15, (4, 12), 96), (20, (6, 15), 96)]
    {
        let interval = Interval::of(&Vec::from_iter((1..=count).rev().map(f64::from)));
        assert_eq!((interval.low as u32, interval.high as u32), ranks);
        assert_eq!((100.0 * interval.confidence).round() as u32, percent);
    }
}
