//! What the preset takes from a saturated server, with the budget and without it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::PRESET;
use super::daemon::{Daemon, list};
use crate::bench::baseline::Baseline;
use crate::bench::interval::Interval;
use crate::bench::suites::{self, PRESET_FLOOR};
use crate::bench::tool::{Tracer, Workload};
use crate::bench::usage::{cpu_seconds, idle_seconds};
use crate::bench::{median, print_ratio};

/// The name of a suite, and its workload.
type Server = (&'static str, &'static str);

pub const REDIS: Server = ("preset-redis", "sh xtask/src/bench/redis.sh 50000");
pub const NGINX: Server = ("preset-nginx", suites::NGINX);
pub const POSTGRES: Server = ("preset-postgres", suites::POSTGRES);
const SERVER_CPU: u32 = 1;
const SATURATED_PERCENT: f64 = 80.0;
/// A turn is the median of these. The fastest would hide what the daemon does now and then.
const TRIES: usize = 5;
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
    /// The CPU time of the tracer's own process, and all that of the server's CPU, in percent.
    own_cpu: f64,
    server_cpu: f64,
    lost: f64,
    shed: BTreeSet<String>,
}

pub fn measure((suite, workload): Server, rounds: usize) -> Result<()> {
    ensure!(rounds > 0, "there must be a round");
    let mut server = Workload::start(workload)?;
    let pid = server.pid();
    let mut untraced = Baseline::new(take_turn(&mut server, pid)?.nanoseconds);
    let mut busy = Vec::new();
    let mut results = BTreeMap::<_, Vec<(f64, Turn)>>::new();
    let mut order = Contender::ALL;
    for _ in 0..rounds {
        for contender in order {
            let turn = traced_turn(contender, &mut server)?;
            let after = take_turn(&mut server, pid)?;
            let added = 100.0 * (turn.nanoseconds / untraced.around(after.nanoseconds) - 1.0);
            busy.push(after.server_cpu);
            results.entry(contender).or_default().push((added, turn));
        }
        order.rotate_left(1);
    }

    println!(
        "\n{suite}: time added to a request to a saturated server (median of {rounds} rounds)"
    );
    let time = untraced.median();
    let busy = median(&busy);
    println!(
        "  {:20} {time:.0} ns, with the server's CPU busy for {busy:.0}% of the time",
        "untraced"
    );
    if busy < SATURATED_PERCENT {
        println!(
            "  The server was NOT SATURATED: its clients set the pace, so these figures are theirs."
        );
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

fn traced_turn(contender: Contender, server: &mut Workload) -> Result<Turn> {
    if contender == Contender::Floor {
        let floor = Tracer::start(PRESET_FLOOR.command, PRESET_FLOOR.ready, server.pid())?;
        let turn = take_turn(server, floor.pid())?;
        floor.stop()?;
        return Ok(turn);
    }
    let has_budget = contender == Contender::WithBudget;
    let budget = if has_budget { "" } else { "max_overhead = 'off'\n" };
    let group = format!("[[group]]\nname = 'server'\npid = {}\n", server.pid());
    let folder = tempfile::tempdir()?;
    let daemon = Daemon::start(folder.path(), &format!("{PRESET}{budget}{group}"))?;
    // Without a budget, only the reading of the server's code must be over.
    wait_until_stable(&daemon, server, if has_budget { SETTLED } else { Duration::from_secs(2) })?;
    let before = daemon.scrape()?;
    let turn = take_turn(server, daemon.pid())?;
    let after = daemon.scrape()?;
    daemon.stop()?;
    Ok(Turn { lost: after.lost() - before.lost(), shed: after.shed(), ..turn })
}

/// Keeps the server saturated until what the daemon has shed has been the same for `calm`.
fn wait_until_stable(daemon: &Daemon, server: &mut Workload, calm: Duration) -> Result<()> {
    let began = Instant::now();
    let mut changed = began;
    let mut shed = BTreeSet::new();
    while changed.elapsed() < calm && began.elapsed() < LONGEST_SETTLING {
        server.nanoseconds()?;
        let now = daemon.scrape()?.shed();
        if now != shed {
            shed = now;
            changed = Instant::now();
        }
    }
    Ok(())
}

/// Times the server, and meanwhile the CPU time of the process `watched`.
fn take_turn(server: &mut Workload, watched: u32) -> Result<Turn> {
    let began = Instant::now();
    let before = cpu_seconds(watched)?;
    let idle_before = idle_seconds(SERVER_CPU)?;
    let tries = (0..TRIES).map(|_| server.nanoseconds()).collect::<Result<Vec<_>>>()?;
    let own_cpu = 100.0 * (cpu_seconds(watched)? - before) / began.elapsed().as_secs_f64();
    let idle = (idle_seconds(SERVER_CPU)? - idle_before) / began.elapsed().as_secs_f64();
    let server_cpu = 100.0 * (1.0 - idle);
    Ok(Turn { nanoseconds: median(&tries), own_cpu, server_cpu, ..Turn::default() })
}
