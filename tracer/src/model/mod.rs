//! Plain data that flows between backends, collectors and outputs. No I/O.

pub mod activity;
pub mod annotation;
pub mod blame;
pub mod calls;
pub mod chronology;
pub mod cost;
pub mod demangle;
pub mod event;
pub mod function;
pub mod gathering;
pub mod glob;
pub mod histogram;
pub mod incident;
pub mod input;
pub mod lifetimes;
pub mod metric;
pub mod name;
pub mod options;
pub mod period;
pub mod plan;
pub mod profile;
pub mod quality;
pub mod recent;
pub mod slice;
pub mod stack_limits;
pub mod table;
pub mod tag;
pub mod task;
pub mod units;
pub mod weight;
pub mod worst;

/// Returns a configuration with which property tests draw the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
