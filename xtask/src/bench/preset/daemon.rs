//! A daemon under the benchmark's control, and what its metrics say.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::bench::sum_of;
use crate::bench::tool::Tracer;
use crate::drill::site::{curl, free_port};
use crate::shell::Run;

pub struct Daemon {
    tracer: Tracer,
    port: u16,
}

impl Daemon {
    /// Its state goes in `state` under `folder`. `settings` must have groups, or it would trace
    /// every service of the machine.
    pub fn start(folder: &Path, settings: &str) -> Result<Self> {
        let port = free_port()?;
        let path = folder.join("tracer.toml");
        fs::write(&path, format!("listen = '127.0.0.1:{port}'\nstate_dir = 'state'\n{settings}"))?;
        let line = format!("tracer daemon --config {}", path.display());
        Ok(Self { tracer: Tracer::start(&line, "serving", 0)?, port })
    }

    pub fn pid(&self) -> u32 {
        self.tracer.pid()
    }

    pub fn scrape(&self) -> Result<Scrape> {
        let reply =
            curl(self.port, "/metrics").args(["--compressed", "-w", "%{time_total}"]).read()?;
        let (text, seconds) = reply.rsplit_once('\n').context("no metrics")?;
        Ok(Scrape { text: text.into(), milliseconds: seconds.parse::<f64>()? * 1e3 })
    }

    pub fn stop(self) -> Result<()> {
        self.tracer.stop().map(drop)
    }
}

pub struct Scrape {
    text: String,
    pub milliseconds: f64,
}

impl Scrape {
    pub fn sum(&self, prefix: &str) -> f64 {
        sum_of(&self.text, prefix)
    }

    pub fn series(&self) -> usize {
        self.text.lines().filter(|line| !line.starts_with('#')).count()
    }

    pub fn lost(&self) -> f64 {
        self.sum("tracer_lost_events") - self.sum("tracer_lost_events_total{reason=\"probe_skipped")
    }

    /// Returns the collectors that the budget has turned off in any group.
    pub fn shed(&self) -> BTreeSet<String> {
        let lines = self.text.lines().filter(|line| line.starts_with("tracer_collector_shed{"));
        let on = lines.filter(|line| sum_of(line, "") > 0.0);
        on.filter_map(|line| Some(line.split_once("collector=\"")?.1.split('"').next()?.into()))
            .collect()
    }
}

/// Puts what was shed into words.
pub fn list(collectors: &BTreeSet<String>) -> String {
    if collectors.is_empty() {
        return "nothing".into();
    }
    Vec::from_iter(collectors.iter().map(String::as_str)).join(", ")
}
