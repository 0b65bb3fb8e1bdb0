//! The time that each contender adds to one operation of a workload.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::suites::Suite;
use super::tool::{Tracer, Workload};
use super::{median, print_ratio};

/// Noise only ever adds time, so a turn is the fastest of a few tries.
const TRIES: usize = 5;

/// `added` has what each contender so far has added, by `SUITE/NAME`.
pub fn measure(suite: &Suite, rounds: usize, added: &mut HashMap<String, f64>) -> Result<()> {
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
        added.insert(format!("{}/{}", suite.name, contender.name), time - base);
    }
    added.insert("untraced".into(), base);
    added.insert("1 µs".into(), 1000.0);
    let find = |name: &str| {
        let found = added.get(&format!("{}/{name}", suite.name)).or(added.get(name));
        found.copied().with_context(|| format!("{name} has not been measured"))
    };
    for &(ours, peer, target) in suite.targets {
        print_ratio(&format!("added by {ours} / {peer}"), find(ours)? / find(peer)?, target);
    }
    Ok(())
}
