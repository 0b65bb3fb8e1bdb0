//! tracer beside its peers. Contenders take turns within each round, so that a slow minute of
//! the machine hits all alike, and only ratios within one run mean anything.

mod baseline;
mod daemon;
mod footprint;
mod interval;
mod overhead;
mod preset;
mod report;
mod requests;
mod scale;
mod suites;
mod tool;
mod top;
mod usage;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::preset::saturated;
use crate::shell::{Run, as_root, cargo};
use crate::{packages, pythons, runtimes, scorecard, testing};

type Measurement = fn(&Options) -> Result<()>;

/// Those that are not in `suites::ALL`, as they measure something other than the time that is added.
const OTHER_SUITES: [(&str, Measurement); 15] = [
    (requests::PACED, |options| requests::measure_paced(options.rounds)),
    (requests::MEMORY, |_| requests::measure_memory()),
    (footprint::NAME, |options| footprint::measure(options.rounds)),
    (footprint::PROFILE, |_| footprint::measure_profile()),
    (report::NAME, |options| report::measure(options.rounds)),
    (scale::PROCESSES, |_| scale::measure_processes()),
    (scale::COMPILER, |_| scale::measure_compiler()),
    (scale::COLLECTORS, |_| scale::measure_collectors()),
    (scale::READERS, |_| scale::measure_readers()),
    (top::NAME, |_| top::measure()),
    (daemon::NAME, |options| daemon::measure(options.minutes)),
    (saturated::REDIS.0, |options| saturated::measure(saturated::REDIS, options.rounds)),
    (saturated::NGINX.0, |options| saturated::measure(saturated::NGINX, options.rounds)),
    (saturated::POSTGRES.0, |options| saturated::measure(saturated::POSTGRES, options.rounds)),
    (preset::services::NAME, |options| preset::services::measure(options.minutes)),
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only the suites whose names contain one of these.
    filters: Vec<String>,
    /// The binary to measure [default: a release build]
    #[arg(long, value_name = "PATH")]
    tracer: Option<PathBuf>,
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
        check_filters(&options.filters)?;
        prepare(options)?;
        // The peers need tracefs, and the machine should not be left with it mounted.
        let script = r#"folder=/sys/kernel/tracing
            mountpoint -q $folder || mount -t tracefs none $folder && exec "$@" --inside"#;
        return as_root("unshare")
            .args(["--mount", "sh", "-c", script, "sh", "env"])
            .arg(format!("{}={}", testing::POSTGRES_VARIABLE, testing::postgres()?.display()))
            .arg(std::env::current_exe()?)
            .args(std::env::args_os().skip(1))
            .run();
    }
    let _chosen = options.tracer.as_deref().map(tool::choose_tracer).transpose()?;
    let mut added = std::collections::HashMap::new();
    for suite in suites::ALL.iter().filter(|suite| options.wants(suite.name)) {
        overhead::measure(suite, options.rounds, &mut added)?;
    }
    let mut others = OTHER_SUITES.iter().filter(|(name, _)| options.wants(name));
    others.try_for_each(|(_, measure)| measure(options))
}

fn check_filters(filters: &[String]) -> Result<()> {
    let names = Vec::from_iter(
        suites::ALL.iter().map(|suite| suite.name).chain(OTHER_SUITES.map(|(name, _)| name)),
    );
    for filter in filters {
        let is_known = names.iter().any(|name| name.contains(filter));
        ensure!(is_known, "no suite has {filter} in its name; there are {}", names.join(", "));
    }
    Ok(())
}

/// Installs and builds what the chosen suites need.
fn prepare(options: &Options) -> Result<()> {
    packages::install(&["bsdutils", "curl", "procps", "redis-server", "time", "wrk"])?;
    packages::programs_of("nginx")?;
    if options.wants(preset::services::NAME) {
        scorecard::fetch()?;
    }
    let mut crates = Vec::from_iter(options.tracer.is_none().then_some("--package=tracer"));
    // The preset's suites have neither peers nor the tests' workload.
    let is_of_preset = |filter: &String| filter.starts_with("preset");
    if options.filters.is_empty() || !options.filters.iter().all(is_of_preset) {
        packages::install(&[
            "babeltrace2",
            "bpftrace",
            "mawk",
            "libbpf-tools",
            "linux-perf",
            "strace",
        ])?;
        packages::programs_of("prometheus-node-exporter")?;
        pythons::few()?;
        runtimes::install()?;
        pythons::with_packages(&["py-spy"])?;
        crates.push("--package=tracer-tests");
    }
    if crates.is_empty() {
        return Ok(());
    }
    cargo().args(["build", "--locked", "--release"]).args(crates).run()
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Adds up the series of a scrape that begin with `prefix`.
fn sum_of(metrics: &str, prefix: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(prefix));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

fn print_ratio(what: &str, ratio: f64, target: f64) {
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!("  {what}: {ratio:.3}x (target {target}x, {verdict})");
}
