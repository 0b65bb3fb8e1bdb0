//! The options that `attach` and `run` share, and the plan that comes of them.

use std::time::Duration;

use crate::model::glob::Glob;
use crate::model::plan::{Needs, Plan, Targets};
use crate::model::units::parse_positive_duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Tracing")]
pub struct Tracing {
    /// Stop after this long: 10s, 500ms, 2m; a bare number is seconds
    #[arg(short, long, value_name = "TIME", value_parser = parse_positive_duration)]
    #[arg(allow_hyphen_values = true)]
    duration: Option<Duration>,
    /// Do not follow descendants
    #[arg(long)]
    no_children: bool,
    /// Record READ and WRITE rows for these processes only (repeatable)
    #[arg(long, value_name = "GLOB", value_parser = Glob::of_name)]
    io_comm: Vec<Glob>,
    /// What does the tracing
    #[arg(long, value_parser = ["ebpf"], default_value = "ebpf")]
    backend: String,
}

impl Tracing {
    pub fn plan(self, targets: Targets, needs: Needs) -> Plan {
        Plan {
            targets: Targets {
                follow_children: !self.no_children,
                io_comms: self.io_comm,
                ..targets
            },
            needs,
            duration: self.duration,
            snapshot_interval: None,
        }
    }
}
