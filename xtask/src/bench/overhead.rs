//! The time that each contender adds to one operation of a workload.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::interval::Interval;
use super::median;
use super::suites::Suite;
use super::tool::{Tracer, Workload};

/// Noise only ever adds time, so a turn is the fastest of a few tries.
const TRIES: usize = 5;

/// `added` has what each contender so far has added in each round, by `SUITE/NAME`.
pub fn measure(suite: &Suite, rounds: usize, added: &mut HashMap<String, Vec<f64>>) -> Result<()> {
    let mut workload = Workload::start(suite.workload)?;
    let decoy = suite.bystander.then(|| Workload::start(suite.workload)).transpose()?;
    let target = decoy.as_ref().unwrap_or(&workload).pid();
    let mut turn =
        || (0..TRIES).try_fold(f64::MAX, |best, _| workload.nanoseconds().map(|ns| best.min(ns)));

    let mut untraced = Vec::new();
    let mut traced = vec![Vec::new(); suite.contenders.len()];
    let mut lossy = vec![0; suite.contenders.len()];
    for _ in 0..rounds {
        untraced.push(turn()?);
        for (index, contender) in suite.contenders.iter().enumerate() {
            let tracer = Tracer::start(contender.command, contender.ready, target)?;
            traced[index].push(turn()?);
            lossy[index] += usize::from(tracer.stop()?);
        }
    }

    let base = median(&untraced);
    println!("\n{}: {}, in ns (median of {rounds} rounds)", suite.name, suite.operation);
    println!("  {:28} {base:10.1}", "untraced");
    for ((contender, times), lossy) in suite.contenders.iter().zip(&traced).zip(lossy) {
        let time = median(times);
        let loss =
            if lossy > 0 { format!("  LOST EVENTS in {lossy} rounds") } else { String::new() };
        println!("  {:28} {time:10.1} {:+10.1}{loss}", contender.name, time - base);
        let by_round = times.iter().zip(&untraced).map(|(traced, untraced)| traced - untraced);
        added.insert(format!("{}/{}", suite.name, contender.name), by_round.collect());
    }
    added.insert("untraced".into(), untraced);
    added.insert("1 µs".into(), vec![1000.0; rounds]);
    let find = |name: &str| {
        let found = added.get(&format!("{}/{name}", suite.name)).or(added.get(name));
        found.with_context(|| format!("{name} has not been measured"))
    };
    for &(ours, peer, target) in suite.targets {
        let ratios = find(ours)?.iter().zip(find(peer)?).map(|(ours, peer)| ours / peer);
        let ratios = Vec::from_iter(ratios);
        let interval = Interval::of(&ratios);
        println!(
            "  added by {ours} / {peer}: {:.3}x, {:.0}% interval {:.3} to {:.3} (target {target}x, {})",
            median(&ratios),
            100.0 * interval.confidence,
            interval.low,
            interval.high,
            interval.verdict(target),
        );
    }
    Ok(())
}
