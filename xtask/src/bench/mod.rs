//! tracer beside its peers. Contenders take turns within each round, so that a slow minute of
//! the machine hits all alike, and only ratios within one run mean anything.

mod daemon;
mod footprint;
mod overhead;
mod report;
mod requests;
mod suites;
mod tool;
mod usage;

use anyhow::Result;

use crate::shell::{Run, as_root, cargo};
use crate::{packages, pythons, runtimes};

#[derive(clap::Args)]
pub struct Options {
    /// Run only the suites whose names contain one of these.
    filters: Vec<String>,
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// How long the daemon is watched.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Set by the benchmark itself, once it is root in a mount namespace of its own.
    #[arg(long, hide = true)]
    inside: bool,
}

impl Options {
    fn wants(&self, suite: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| suite.contains(filter))
    }
}

pub fn run(options: &Options) -> Result<()> {
    if !options.inside {
        packages::install(&[
            "babeltrace2",
            "bpftrace",
            "mawk",
            "libbpf-tools",
            "linux-perf",
            "redis-server",
            "strace",
            "time",
        ])?;
        packages::programs_of("prometheus-node-exporter")?;
        pythons::few()?;
        runtimes::install()?;
        pythons::with_packages(&["py-spy"])?;
        cargo()
            .args(["build", "--locked", "--release", "-p", "tracer", "-p", "tracer-tests"])
            .run()?;
        // The peers need tracefs, and the machine should not be left with it mounted.
        let script = r#"folder=/sys/kernel/tracing
            mountpoint -q $folder || mount -t tracefs none $folder && exec "$@" --inside"#;
        return as_root("unshare")
            .args(["--mount", "sh", "-c", script, "sh"])
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .run();
    }
    let mut added = std::collections::HashMap::new();
    for suite in suites::ALL.iter().filter(|suite| options.wants(suite.name)) {
        overhead::measure(suite, options.rounds, &mut added)?;
    }
    if options.wants(requests::PACED) {
        requests::measure_paced(options.rounds)?;
    }
    if options.wants(requests::MEMORY) {
        requests::measure_memory()?;
    }
    if options.wants(footprint::NAME) {
        footprint::measure(options.rounds)?;
    }
    if options.wants(footprint::PROFILE) {
        footprint::measure_profile()?;
    }
    if options.wants(report::NAME) {
        report::measure(options.rounds)?;
    }
    if options.wants(daemon::NAME) {
        daemon::measure(options.minutes)?;
    }
    Ok(())
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn print_ratio(what: &str, ratio: f64, target: f64) {
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!("  {what}: {ratio:.3}x (target {target}x, {verdict})");
}
