//! `tracer daemon`.

use std::path::PathBuf;

use anyhow::Result;

use super::status;
use crate::daemon;
use crate::system::console;

/// Serve metrics to Prometheus, and save an incident for each long wait for a CPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Daemon {
    /// The configuration; SIGHUP reads it again [default: /etc/tracer/tracer.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only check the configuration, which takes no privileges
    #[arg(long)]
    check: bool,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer daemon                          each service and container, on 127.0.0.1:9977
  tracer daemon --config tracer.toml --check
  curl -s 127.0.0.1:9977/metrics";

impl Daemon {
    /// Runs the daemon until it stops, or with `--check` only checks its configuration. Returns the
    /// exit status.
    pub fn execute(self) -> Result<u8> {
        if self.check {
            console::say(daemon::check(self.config.as_deref())?);
            return Ok(0);
        }
        Ok(if daemon::run(self.config) { 0 } else { status::FAILED })
    }
}
