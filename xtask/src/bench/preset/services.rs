//! What the preset takes of a machine with fifty services. Its floor is a second daemon beside it,
//! which has the same groups and collects nothing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::daemon::{Daemon, Scrape, list};
use super::fleet::{self, Fleet};
use super::{PRESET, history};
use crate::bench::usage::{cpu_seconds, megabytes};
use crate::bench::{median, print_ratio};

pub const NAME: &str = "preset-services";
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
/// The daemon first reads the code of all services, which is not what it costs from day to day.
const WARM_UP: Duration = Duration::from_secs(20);

/// One daemon's figures since its warm-up.
struct Watch {
    daemon: Daemon,
    began: Instant,
    cpu_at_start: f64,
    first: Scrape,
    scrape_times: Vec<f64>,
    sizes: Vec<f64>,
}

pub fn measure(minutes: u32) -> Result<()> {
    let mut fleet = Fleet::start(u64::from(minutes) * 60 + 300)?;
    let folder = tempfile::tempdir()?;
    let floor_folder = tempfile::tempdir()?;
    let floor = Daemon::start(floor_folder.path(), &format!("collect = []\n{}", fleet.groups()))?;
    // However long the run is, its files must stay as they were written.
    let settings = format!("{PRESET}[history]\nthin_after = '6d'\n{}", fleet.groups());
    let daemon = Daemon::start(folder.path(), &settings)?;
    let started = Instant::now();
    sleep(WARM_UP);

    let [mut floor, mut ours] = [Watch::begin(floor)?, Watch::begin(daemon)?];
    let mut shed = ours.first.shed();
    for round in 1..=minutes * 4 {
        sleep((ours.began + SCRAPE_INTERVAL * round).saturating_duration_since(Instant::now()));
        floor.look()?;
        shed.extend(ours.look()?.shed());
        fleet.check_alive()?;
    }

    let last = ours.daemon.scrape()?;
    let seconds = ours.began.elapsed().as_secs_f64();
    let rate = |prefix| (last.sum(prefix) - ours.first.sum(prefix)) / seconds;
    println!(
        "\n{NAME}: {} services with {} threads, and {:.0} requests and calls a second, for \
         {minutes} minutes",
        fleet::SIZE,
        last.sum("tracer_threads{"),
        rate("tracer_requests_total{"),
    );
    println!("  {} series; {} events lost; it shed {}", last.series(), last.lost(), list(&shed));
    floor.print("floor")?;
    let own = ours.print("preset")?;
    let probes = 100.0 * rate("tracer_probe_cpu_seconds_total");
    println!("  its probes, by its own measure, took {probes:.2}% of a core");
    println!("  its start and first {WARM_UP:?} took {:.1} s of CPU time", ours.cpu_at_start);
    print_ratio("its process / 1% of a core", own, 1.0);
    print_ratio("its process and its probes / 1% of a core", own + probes, 1.0);
    print_ratio("most memory / 150 MB", largest(&ours.sizes) / 150.0, 1.0);
    print_ratio("slowest scrape / 100 ms", largest(&ours.scrape_times) / 100.0, 1.0);

    let covered = started.elapsed();
    ours.daemon.stop()?;
    floor.daemon.stop()?;
    drop(fleet);
    history::measure(folder.path(), covered)
}

impl Watch {
    fn begin(daemon: Daemon) -> Result<Self> {
        Ok(Self {
            first: daemon.scrape()?,
            began: Instant::now(),
            cpu_at_start: cpu_seconds(daemon.pid())?,
            daemon,
            scrape_times: Vec::new(),
            sizes: Vec::new(),
        })
    }

    fn look(&mut self) -> Result<Scrape> {
        let scrape = self.daemon.scrape()?;
        self.scrape_times.push(scrape.milliseconds);
        self.sizes.push(megabytes(self.daemon.pid())?);
        Ok(scrape)
    }

    /// Prints its figures, and returns its process's percent of a core.
    fn print(&self, name: &str) -> Result<f64> {
        let cpu = cpu_seconds(self.daemon.pid())? - self.cpu_at_start;
        let share = 100.0 * cpu / self.began.elapsed().as_secs_f64();
        let (early, late) = self.sizes.split_at(self.sizes.len() / 2);
        println!(
            "  {name:8} {share:5.2}% of a core; {:.1} MB, then {:.1} MB; a scrape in {:.0} ms",
            median(early),
            median(late),
            median(&self.scrape_times)
        );
        Ok(share)
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}
