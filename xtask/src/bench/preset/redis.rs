//! What the preset takes from a saturated Redis, with the budget and without it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::PRESET;
use super::daemon::{Daemon, list};
use crate::bench::interval::Interval;
use crate::bench::suites::PRESET_FLOOR;
use crate::bench::tool::{Tracer, Workload};
use crate::bench::usage::cpu_seconds;
use crate::bench::{median, print_ratio};

pub const NAME: &str = "preset-redis";
const WORKLOAD: &str = "sh xtask/src/bench/redis.sh 50000";
/// A turn is the median of these. The fastest would hide what the daemon does now and then.
const TRIES: usize = 7;
/// The percent of the time for which a saturated Redis is on its CPU.
const SATURATED: f64 = 85.0;
/// The budget has settled when it has changed nothing for this long, which is over two slices.
const SETTLED: Duration = Duration::from_secs(12);
const LONGEST_SETTLING: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contender {
    Floor,
    WithoutBudget,
    WithBudget,
}

impl Contender {
    const ALL: [Self; 3] = [Self::Floor, Self::WithoutBudget, Self::WithBudget];

    fn name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::WithoutBudget => "preset, budget off",
            Self::WithBudget => "preset, budget on",
        }
    }
}

#[derive(Default)]
struct Turn {
    nanoseconds: f64,
    /// The CPU time of the tracer's own process, or of Redis if there is none, in percent of a core.
    own_cpu: f64,
    lost: f64,
    shed: BTreeSet<String>,
}

pub fn measure(rounds: usize) -> Result<()> {
    ensure!(rounds > 0, "there must be a round");
    let mut redis = Workload::start(WORKLOAD)?;
    let pid = redis.pid();
    let mut untraced = vec![take_turn(&mut redis, pid)?];
    let mut results = BTreeMap::<_, Vec<(f64, Turn)>>::new();
    let mut order = Contender::ALL;
    for _ in 0..rounds {
        // The machine's speed drifts, so a turn is set against the untraced ones on both sides.
        for contender in order {
            let turn = traced_turn(contender, &mut redis)?;
            let before = untraced[untraced.len() - 1].nanoseconds;
            let after = take_turn(&mut redis, pid)?;
            let added = 100.0 * (turn.nanoseconds / before.midpoint(after.nanoseconds) - 1.0);
            untraced.push(after);
            results.entry(contender).or_default().push((added, turn));
        }
        order.rotate_left(1);
    }

    println!("\n{NAME}: time added to a request to a saturated Redis (median of {rounds} rounds)");
    let time = median(&Vec::from_iter(untraced.iter().map(|turn| turn.nanoseconds)));
    let busy = median(&Vec::from_iter(untraced.iter().map(|turn| turn.own_cpu)));
    println!("  {:20} {time:.0} ns, with Redis on its CPU for {busy:.0}% of the time", "untraced");
    if busy < SATURATED {
        println!("  REDIS WAS NOT SATURATED: its clients, or other programs, set the pace");
    }
    let mut floor = 0.0;
    for (contender, turns) in results {
        let added = Vec::from_iter(turns.iter().map(|(added, _)| *added));
        let Interval { low, high, confidence } = Interval::of(&added);
        let added = median(&added);
        let name = contender.name();
        let percent = 100.0 * confidence;
        println!(
            "  {name:20} {added:+.1}%, from {low:+.1} to {high:+.1} at {percent:.0}% confidence"
        );
        if contender == Contender::Floor {
            floor = added;
            continue;
        }
        print_details(&Vec::from_iter(turns.iter().map(|(_, turn)| turn)));
        let target = f64::max(3.0, floor + 1.0);
        print_ratio(&format!("  added / {target:.1}%"), added / target, 1.0);
        if (low..=high).contains(&target) {
            println!("    The target is inside the interval, so these rounds do not decide it.");
        }
    }
    Ok(())
}

fn print_details(turns: &[&Turn]) {
    let own = median(&Vec::from_iter(turns.iter().map(|turn| turn.own_cpu)));
    let lost = turns.iter().fold(0.0, |sum, turn| sum + turn.lost);
    println!("    its own process took {own:.1}% of a core, and {lost} events were lost");
    let mut counts = BTreeMap::<_, usize>::new();
    turns.iter().for_each(|turn| *counts.entry(list(&turn.shed)).or_default() += 1);
    for (shed, count) in counts {
        println!("    in {count} of the rounds it had shed {shed}");
    }
}

fn traced_turn(contender: Contender, redis: &mut Workload) -> Result<Turn> {
    if contender == Contender::Floor {
        let floor = Tracer::start(PRESET_FLOOR.command, PRESET_FLOOR.ready, redis.pid())?;
        let turn = take_turn(redis, floor.pid())?;
        floor.stop()?;
        return Ok(turn);
    }
    let has_budget = contender == Contender::WithBudget;
    let budget = if has_budget { "" } else { "max_overhead = 'off'\n" };
    let group = format!("[[group]]\nname = 'redis'\npid = {}\n", redis.pid());
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path(), &format!("{PRESET}{budget}{group}"))?;
    // Without a budget, only the reading of Redis's code must be over.
    wait_until_stable(&daemon, redis, if has_budget { SETTLED } else { Duration::from_secs(2) })?;
    let before = daemon.scrape()?;
    let turn = take_turn(redis, daemon.pid())?;
    let after = daemon.scrape()?;
    daemon.stop()?;
    Ok(Turn { lost: after.lost() - before.lost(), shed: after.shed(), ..turn })
}

/// Keeps Redis saturated until what the daemon has shed has been the same for `calm`.
fn wait_until_stable(daemon: &Daemon, redis: &mut Workload, calm: Duration) -> Result<()> {
    let began = Instant::now();
    let mut changed = began;
    let mut shed = BTreeSet::new();
    while changed.elapsed() < calm && began.elapsed() < LONGEST_SETTLING {
        redis.nanoseconds()?;
        let now = daemon.scrape()?.shed();
        if now != shed {
            shed = now;
            changed = Instant::now();
        }
    }
    Ok(())
}

/// Times Redis, and meanwhile the CPU time of the process `watched`.
fn take_turn(redis: &mut Workload, watched: u32) -> Result<Turn> {
    let began = Instant::now();
    let before = cpu_seconds(watched)?;
    let tries = (0..TRIES).map(|_| redis.nanoseconds()).collect::<Result<Vec<_>>>()?;
    let own_cpu = 100.0 * (cpu_seconds(watched)? - before) / began.elapsed().as_secs_f64();
    Ok(Turn { nanoseconds: median(&tries), own_cpu, ..Turn::default() })
}
