//! What the daemon costs with `preset = "always-on"`.

mod daemon;
mod fleet;
mod history;
pub mod saturated;
pub mod services;

const PRESET: &str = "preset = 'always-on'\n";
