//! The time that each contender adds to one operation of a workload.

use anyhow::{Context, Result};

use super::suites::Suite;
use super::tool::{Tracer, Workload};
use super::{median, print_ratio};

/// Noise only ever adds time, so a turn is the fastest of a few tries.
const TRIES: usize = 5;

pub fn measure(suite: &Suite, rounds: usize) -> Result<()> {
    let mut workload = Workload::start(suite.workload)?;
    let decoy = suite.bystander.then(|| Workload::start(suite.workload)).transpose()?;
    let target = decoy.as_ref().unwrap_or(&workload).pid();
    let mut turn =
        || (0..TRIES).try_fold(f64::MAX, |best, _| workload.nanoseconds().map(|it| best.min(it)));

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
    }
    let added = |name: &str| -> Result<f64> {
        let index = suite.contenders.iter().position(|contender| contender.name == name);
        Ok(median(&traced[index.with_context(|| format!("no contender {name}"))?]) - base)
    };
    for &(ours, peer, target) in suite.targets {
        let scale = if peer == "untraced" { base } else { added(peer)? };
        print_ratio(&format!("added by {ours} / {peer}"), added(ours)? / scale, target);
    }
    Ok(())
}
