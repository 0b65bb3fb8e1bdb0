//! What the daemon's own process takes, with 500 groups on a busy machine.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::tool::{Tracer, shell};
use super::usage::{cpu_seconds, megabytes};
use super::{median, print_ratio, sum_of};
use crate::shell::{Run, command, scratch};

pub const NAME: &str = "daemon";
const GROUPS: usize = 500;
const SWITCHES_PER_SECOND: u32 = 100_000;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const OURS: &str = "127.0.0.1:46381";
const PEERS: &str = "127.0.0.1:46382";

struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn measure(minutes: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let name = |number: usize| format!("b{}x{number}", std::process::id());
    let mut config = format!("listen = '{OURS}'\nstate_dir = 'state'\n");
    for number in 0..GROUPS {
        symlink(scratch("release/workload"), folder.path().join(name(number)))?;
        config += &format!("[[group]]\nname = 'service-{number}'\ncomm = '{}'\n", name(number));
    }
    let path = folder.path().join("tracer.toml");
    fs::write(&path, config)?;
    let daemon =
        Tracer::start(&format!("tracer daemon --config {}", path.display()), "serving", 0)?;
    let line = format!("prometheus-node-exporter --web.listen-address={PEERS}");
    let peer = Tracer::start(&line, "Listening on", 0)?;
    let run = |number, words: &str| shell(&format!("./{} {words}", name(number)), folder.path());
    let _busy = Busy(run(0, &format!("paced-switches {SWITCHES_PER_SECOND}"))?.spawn()?);

    let exporters = [("daemon", daemon.pid(), OURS), ("node-exporter", peer.pid(), PEERS)];
    let (began, cpu_before) = (Instant::now(), exporters.map(|exporter| cpu_seconds(exporter.1)));
    let mut scrapes = [vec![], vec![]];
    let mut sizes = [vec![], vec![]];
    let mut metrics = String::new();
    for round in 1..=minutes * 4 {
        // Every group has a new process, so that every counter moves between two scrapes.
        for number in 1..GROUPS {
            run(number, "threads 2 10")?.stdout(Stdio::null()).run()?;
        }
        sleep((began + SCRAPE_INTERVAL * round).saturating_duration_since(Instant::now()));
        for (index, (_, pid, address)) in exporters.iter().enumerate().rev() {
            let mut curl = command("curl");
            let reply = curl
                .args(["-sf", "--compressed", "-w", "%{time_total}"])
                .arg(format!("{address}/metrics"))
                .read()?;
            let (text, seconds) = reply.rsplit_once('\n').context("no metrics")?;
            scrapes[index].push(seconds.parse::<f64>()? * 1e3);
            sizes[index].push(megabytes(*pid)?);
            metrics = text.into();
        }
    }

    let (elapsed, sum) = (began.elapsed().as_secs_f64(), |prefix| sum_of(&metrics, prefix));
    let (series, rate) = (
        metrics.lines().filter(|line| !line.starts_with('#')).count(),
        sum("tracer_context_switches") / elapsed,
    );
    let lost = sum("tracer_lost_events") - sum("tracer_lost_events_total{reason=\"probe_skipped");
    println!(
        "\n{NAME}: {GROUPS} groups, {series} series, {rate:.0} switches a second for {minutes} minutes; {lost} events lost"
    );
    let mut shares = Vec::new();
    for (index, ((name, pid, _), before)) in exporters.into_iter().zip(cpu_before).enumerate() {
        shares.push(100.0 * (cpu_seconds(pid)? - before?) / elapsed);
        let (first, last) = sizes[index].split_at(sizes[index].len() / 2);
        let first = median(first);
        let last = median(last);
        let scrape = median(&scrapes[index]);
        println!(
            "  {name:14} {:5.2}% of a core; {first:.1} MB, then {last:.1} MB; a scrape in {scrape:.0} ms",
            shares[index]
        );
    }
    let largest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    print_ratio("CPU / 1% of a core", shares[0], 1.0);
    print_ratio("most memory / 60 MB", largest(&sizes[0]) / 60.0, 1.0);
    print_ratio("slowest scrape / 100 ms", largest(&scrapes[0]) / 100.0, 1.0);
    ensure!(!daemon.stop()?, "the daemon failed");
    Ok(())
}
