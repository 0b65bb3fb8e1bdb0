//! How large the history of a run is, as written and as thinned, and how fast it is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

use super::PRESET;
use super::daemon::Daemon;
use crate::bench::footprint::medians;
use crate::bench::print_ratio;
use crate::shell::files_under;

const HOUR: Duration = Duration::from_secs(3600);
/// Files that are this many times as old as `thin_after` are thinned once more.
const SECOND_THINNING: u32 = 12;
/// The hours of a first day that are as written, in minutes and in ten minutes, by default.
const HOURS_OF_A_DAY: [f64; 3] = [1.0, 11.0, 12.0];
/// Thinning is taken to be over when it has replaced no file for this long.
const QUIET: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(40);
const READINGS: usize = 3;

/// `folder` is that of a daemon that has just stopped, after running for `covered`.
pub fn measure(folder: &Path, covered: Duration) -> Result<()> {
    let stopped = Instant::now();
    let written = total(&sizes(folder)?);
    ensure!(written > 0.0, "the daemon wrote no history");
    measure_reading(folder, covered)?;

    // Every file must be old enough for the first thinning, and none for the second.
    let age = (covered + stopped.elapsed() + 2 * PATIENCE) / (SECOND_THINNING - 1);
    let age = Duration::from_secs(age.as_secs() + 1);
    sleep(age.saturating_sub(stopped.elapsed()));
    let in_minutes = thin(folder, age)?;
    sleep((SECOND_THINNING * Duration::from_secs(1)).saturating_sub(stopped.elapsed()));
    let in_ten_minutes = thin(folder, Duration::from_secs(1))?;

    let hours = covered.div_duration_f64(HOUR);
    let mut day = 0.0;
    println!("  the history of {} s:", covered.as_secs());
    let levels =
        [("as written", written), ("in minutes", in_minutes), ("in ten minutes", in_ten_minutes)];
    for ((level, megabytes), hours_of_day) in levels.into_iter().zip(HOURS_OF_A_DAY) {
        let hourly = megabytes / hours;
        println!("    {level:16}{megabytes:8.3} MB, or {hourly:6.2} MB an hour");
        day += hourly * hours_of_day;
    }
    let [first, second, third] = HOURS_OF_A_DAY;
    println!(
        "  A first day is extrapolated as {first}, {second} and {third} hours at those rates: \
         {day:.1} MB. Each later day adds {:.1} MB.",
        24.0 * in_ten_minutes / hours
    );
    if covered < HOUR / 2 {
        println!("  That is too high: what each file has once is spread over under 30 minutes.");
    }
    print_ratio("a first day, extrapolated / 100 MB", day / 100.0, 1.0);
    Ok(())
}

/// The files are in the page cache, as those of the last hour usually are.
fn measure_reading(folder: &Path, covered: Duration) -> Result<()> {
    let length = covered.min(HOUR);
    let to = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let from = to - length.as_secs();
    let all = format!("tracer history --state-dir state --from {from} --to {to} -f json");
    let one = format!("{all} --group shop-0");
    let lines = ["find state/history -type f -exec cksum {} +", "tracer --version", &one, &all];
    let results = medians(&lines, folder, READINGS)?;

    let scale = HOUR.div_duration_f64(length);
    println!("  reading {} s of history (median of {READINGS} rounds):", length.as_secs());
    let names = ["floor, a checksum", "starting tracer", "one group", "all groups"];
    for (name, (time, size)) in names.iter().zip(&results) {
        println!("    {name:20}{time:7.0} ms {size:7.1} MiB");
    }
    let how = if length < HOUR { "extrapolated" } else { "measured" };
    // All but the start is taken to grow with the window, though stacks repeat in a longer one.
    let start = results[1].0;
    for (name, (time, _)) in names.iter().zip(&results).skip(2) {
        let hour = start + (time - start).max(0.0) * scale;
        print_ratio(&format!("an hour of {name}, {how} / 2 s"), hour / 2000.0, 1.0);
    }
    Ok(())
}

/// Runs a daemon that traces nothing until it has thinned the files, and returns their megabytes.
/// The little that it writes itself is among them.
fn thin(folder: &Path, thin_after: Duration) -> Result<f64> {
    let mut untouched = sizes(folder)?;
    let settings = format!(
        "{PRESET}slice = '1s'\n[history]\nthin_after = '{}s'\n\
         [[group]]\nname = 'nothing'\npid = {}\ncollect = []\n",
        thin_after.as_secs(),
        std::process::id()
    );
    let daemon = Daemon::start(folder, &settings)?;
    let began = Instant::now();
    let mut changed = None;
    while changed.map_or(began.elapsed() < PATIENCE, |at: Instant| at.elapsed() < QUIET) {
        sleep(Duration::from_millis(250));
        let count = untouched.len();
        untouched.retain(|path, size| path.metadata().is_ok_and(|file| file.len() == *size));
        if untouched.len() < count {
            changed = Some(Instant::now());
        }
    }
    daemon.stop()?;
    if changed.is_none() {
        println!("  NOTHING WAS THINNED with thin_after = {thin_after:?}");
    }
    Ok(total(&sizes(folder)?))
}

fn sizes(folder: &Path) -> Result<BTreeMap<PathBuf, u64>> {
    let files = files_under(&folder.join("state/history"))?;
    files.into_iter().map(|path| Ok((path.clone(), path.metadata()?.len()))).collect()
}

fn total(sizes: &BTreeMap<PathBuf, u64>) -> f64 {
    sizes.values().sum::<u64>() as f64 / 1e6
}
