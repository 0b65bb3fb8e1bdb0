//! A stretch of the past that the drill asks about.

use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Its ends are whole Unix seconds, so that they are easy to type again.
#[derive(Clone, Copy)]
pub struct Window {
    pub from: u64,
    pub to: u64,
}

impl Window {
    /// This is a whole number of the preset's slices, so that any two windows have as many.
    pub const SECONDS: u64 = 15;

    /// Waits for the next whole second, and returns the window that begins then.
    pub fn begin() -> Self {
        let from = now().as_secs() + 1;
        sleep_until(from);
        Self { from, to: from + Self::SECONDS }
    }

    pub fn wait_for_end(self) {
        sleep_until(self.to);
    }

    pub fn options(self) -> String {
        format!("--from {} --to {}", self.from, self.to)
    }
}

pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn sleep_until(second: u64) {
    sleep(Duration::from_secs(second).saturating_sub(now()));
}
