//! A real Prometheus that scrapes the daemon, and is asked about the past.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use super::site::{Process, Site, curl};
use super::window::Window;
use crate::packages;
use crate::shell::Run;

/// How a metric is expected to differ between the calm and an incident.
pub struct Rise {
    pub selector: &'static str,
    /// A counter's rate, or a gauge's highest value, must reach this.
    pub least: f64,
    /// It must also be this multiple of what it was in the calm.
    pub factor: f64,
}

impl Rise {
    pub fn query(&self) -> String {
        let is_counter = self.selector.contains("_total{");
        let function = if is_counter { "rate" } else { "max_over_time" };
        format!("sum({function}({}[{}s]))", self.selector, Window::SECONDS)
    }

    /// A series need not exist before there is something to count.
    pub fn is_seen(&self, calm: Option<f64>, during: Option<f64>) -> bool {
        during.is_some_and(|value| value >= self.least.max(self.factor * calm.unwrap_or(0.0)))
    }
}

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    /// Returns once it has scraped the daemon, which it begins some seconds after its start.
    pub fn scraping(site: &mut Site, daemon_port: u16) -> Result<Self> {
        let config = format!(
            "global: {{scrape_interval: 1s}}\n\
             scrape_configs:\n\
             - {{job_name: tracer, static_configs: [{{targets: ['127.0.0.1:{daemon_port}']}}]}}\n"
        );
        fs::write(site.folder("prometheus")?.join("prometheus.yml"), config)?;
        site.set("PROMETHEUS", packages::programs_of("prometheus")?.join("prometheus"));
        let line = r#""$PROMETHEUS" --config.file=prometheus.yml --storage.tsdb.path=data \
            --web.listen-address=127.0.0.1:$PORT"#;
        let (mut process, port) = site.serve("prometheus", line)?;
        process.wait_for_page(port, "/-/ready")?;
        let up = || value(port, "up", super::window::now().as_secs());
        process.wait_until(|| matches!(up(), Ok(Some(1.0))))?;
        Ok(Self { port, _process: process })
    }

    /// Returns the metric's figure for a window, or none if it had no series then.
    pub fn figure(&self, rise: &Rise, window: Window) -> Result<Option<f64>> {
        value(self.port, &rise.query(), window.to)
    }
}

fn value(port: u16, query: &str, time: u64) -> Result<Option<f64>> {
    let reply = curl(port, "/api/v1/query")
        .args(["--data-urlencode", &format!("query={query}"), "--data", &format!("time={time}")])
        .read()?;
    let reply: Value = serde_json::from_str(&reply)?;
    let text = reply["data"]["result"][0]["value"][1].as_str();
    text.map(str::parse).transpose().context("Prometheus gave no number")
}
