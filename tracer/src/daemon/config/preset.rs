//! The sets of defaults that the configuration's keys then change.

use std::time::Duration;

use super::{Collecting, Config};
use crate::history;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Preset {
    /// Times, system calls, and an incident for each long wait for a CPU
    #[default]
    None,
    /// Times, requests, CPU profiles, memory, all incidents and a history, within a budget
    AlwaysOn,
}

impl Preset {
    /// Returns the configuration of a file that has nothing but this preset.
    pub fn config(self) -> Config {
        match self {
            Self::None => Config::default(),
            Self::AlwaysOn => Config {
                of_units: Collecting {
                    collectors: vec!["summary", "wakeup", "faults", "requests", "cpu", "memory"],
                    request_threshold: Some(Duration::from_secs(1)),
                    stall_threshold: Some(Duration::from_secs(5)),
                    ..Collecting::default()
                },
                max_overhead: Some(0.03),
                history: Some(history::Limits::DEFAULT),
                ..Config::default()
            },
        }
    }
}
