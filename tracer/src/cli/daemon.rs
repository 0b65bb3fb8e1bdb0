//! `tracer daemon`.

use std::path::PathBuf;

use anyhow::Result;

use super::status;
use crate::daemon;
use crate::daemon::config::{Invocation, Preset};
use crate::system::console;

/// Serve metrics to Prometheus, save incidents, and keep a history
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Daemon {
    /// The configuration; SIGHUP reads it again [default: /etc/tracer/tracer.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The preset, unless the configuration has a `preset` of its own
    #[arg(long, value_name = "NAME", value_enum, default_value_t)]
    preset: Preset,
    /// Only check the configuration, which takes no privileges
    #[arg(long)]
    check: bool,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer daemon                          each service and container, on 127.0.0.1:9977
  sudo tracer daemon --preset always-on       also requests, profiles and history
  tracer daemon --config tracer.toml --check
  curl -s 127.0.0.1:9977/metrics";

impl Daemon {
    /// Runs the daemon until it stops, or with `--check` only checks its configuration. Returns the
    /// exit status.
    pub fn execute(self) -> Result<u8> {
        let invocation = Invocation { path: self.config, preset: self.preset };
        if self.check {
            console::say(daemon::check(&invocation)?);
            return Ok(0);
        }
        Ok(if daemon::run(invocation) { 0 } else { status::FAILED })
    }
}

/// Returns the state directory that is given, or else that of the usual configuration.
pub fn state_dir(given: Option<PathBuf>) -> PathBuf {
    let warn = |error: &anyhow::Error| console::say(format_args!("warning: {error:#}"));
    given.unwrap_or_else(|| {
        Invocation::default().load().inspect_err(warn).unwrap_or_default().state_dir
    })
}
