//! The time that each contender adds to one operation of a workload.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::baseline::Baseline;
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

    let mut untraced = Baseline::new(turn()?);
    let mut by_contender = vec![Vec::new(); suite.contenders.len()];
    let mut lossy = vec![0; suite.contenders.len()];
    for _ in 0..rounds {
        for (index, contender) in suite.contenders.iter().enumerate() {
            let tracer = Tracer::start(contender.command, contender.ready, target)?;
            let traced = turn()?;
            lossy[index] += usize::from(tracer.stop()?);
            by_contender[index].push(traced - untraced.around(turn()?));
        }
    }

    let base = untraced.median();
    println!("\n{}: {}, in ns (median of {rounds} rounds)", suite.name, suite.operation);
    println!("  {:32} {base:10.1}", "untraced");
    for ((contender, by_round), lossy) in suite.contenders.iter().zip(by_contender).zip(lossy) {
        let loss =
            if lossy > 0 { format!("  LOST EVENTS in {lossy} rounds") } else { String::new() };
        println!("  {:32} {:+10.1}{loss}", contender.name, median(&by_round));
        added.insert(format!("{}/{}", suite.name, contender.name), by_round);
    }
    added.insert("untraced".into(), vec![base; rounds]);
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
