//! `tracer top`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Usage;
use super::attach::parse_id;
use super::daemon::state_dir;
use super::requests::parse_route;
use crate::history::{Folder, times};
use crate::model::glob::Glob;
use crate::model::units::parse_positive_duration;
use crate::top::{self, Settings, Targets};

/// Watch processes or services live: where their time goes, their requests, and why
///
/// With no PID, --comm or --cgroup it watches the whole machine. Press ? for the keys.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Top {
    /// Processes to watch, with their descendants
    #[arg(value_name = "PID", value_parser = parse_id)]
    pids: Vec<u32>,
    /// Processes whose name or executable matches, now or later (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    comm: Vec<Glob>,
    /// Processes in or under a matching cgroup, now or later (repeatable)
    #[arg(long, value_name = "PATH", value_parser = Glob::of_cgroup)]
    cgroup: Vec<Glob>,
    /// How often the screen is refreshed
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_interval)]
    interval: Duration,
    /// The length of time that the figures cover
    #[arg(long, value_name = "TIME", default_value = "12s", value_parser = parse_positive_duration)]
    window: Duration,
    /// Trace nothing, and begin at this time of the daemon's history, such as -10m or 14:05
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,
    /// The daemon's state_dir [default: that of /etc/tracer/tracer.toml, or /var/lib/tracer]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Do not read the contents of requests; they are still timed, and named by port and peer
    #[arg(long, conflicts_with = "route")]
    no_payload: bool,
    /// Group the HTTP paths that match a pattern, such as /users/{name} (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = parse_route)]
    route: Vec<String>,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer top                      the whole machine
  sudo tracer top 812                  one process and its descendants
  sudo tracer top --comm 'gunicorn*' --comm redis-server
  sudo tracer top --from 14:05         a past time, from the daemon's history";

/// A live window is kept in memory, slice by slice.
const MAX_SLICES: u32 = 300;

fn parse_interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(200)..=Duration::from_secs(10);
    let interval =
        Some(parse_positive_duration(text)?).filter(|interval| allowed.contains(interval));
    interval.ok_or_else(|| "the interval can be from 200ms to 10s".into())
}

impl Top {
    /// Runs the screen until the user quits, and returns the exit status.
    pub fn execute(self) -> Result<u8> {
        let start = self.from.map(|text| times::at(&text, "--from")).transpose().map_err(Usage)?;
        ensure!(
            start.is_some() || self.window <= self.interval * MAX_SLICES,
            Usage(format!(
                "a window can have up to {MAX_SLICES} intervals; shorten --window, or lengthen --interval"
            ))
        );
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            Usage("top needs a terminal; for a file or a pipe, use `tracer attach` or `tracer history`".into())
        );
        ensure!(
            cfg!(target_os = "linux") || start.is_some(),
            Usage("top needs eBPF, which is only on Linux; use `tracer attach`".into())
        );
        let signal = top::run(Settings {
            targets: Targets {
                pids: self.pids.into_iter().collect(),
                comms: self.comm,
                cgroups: self.cgroup,
            },
            interval: self.interval,
            window: self.window,
            routes: self.route,
            no_payload: self.no_payload,
            history: Folder::under(&state_dir(self.state_dir)),
            past: start.map(|start| start..start + self.window.as_nanos() as u64),
        })?;
        Ok(signal.map_or(0, |signal| 128 + signal as u8))
    }
}
