//! The time to start and stop, and the peak memory, around a command that does nothing.

use std::fs;

use anyhow::{Result, ensure};

use super::tool::shell;
use super::{median, print_ratio};

pub const NAME: &str = "footprint";
const TARGET: f64 = 0.5;

/// The peer comes first.
const CONTENDERS: &[(&str, &str)] = &[
    (
        "bpftrace",
        "bpftrace -e 'tracepoint:raw_syscalls:sys_enter /pid == cpid/ { @[args->id] = count(); }' -c /bin/true",
    ),
    ("syscall", "tracer run -c syscall -- /bin/true"),
    ("timeline", "tracer run -c timeline -- /bin/true"),
];

pub fn measure(rounds: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut results = vec![(Vec::new(), Vec::new()); CONTENDERS.len()];
    for _ in 0..rounds {
        for ((name, line), (times, sizes)) in CONTENDERS.iter().zip(&mut results) {
            let began = std::time::Instant::now();
            let output = shell(&format!("time -o peak -f %M {line}"), folder.path())?.output()?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
            sizes.push(
                fs::read_to_string(folder.path().join("peak"))?.trim().parse::<f64>()? / 1024.0,
            );
        }
    }
    println!("\n{NAME}: start plus stop, and peak resident memory (median of {rounds} rounds)");
    let medians: Vec<_> =
        results.iter().map(|(times, sizes)| (median(times), median(sizes))).collect();
    for ((name, _), (time, size)) in CONTENDERS.iter().zip(&medians) {
        println!("  {name:28} {time:7.0} ms {size:7.1} MiB");
    }
    for ((name, _), (time, size)) in CONTENDERS.iter().zip(&medians).skip(1) {
        print_ratio(&format!("time of {name} / bpftrace"), time / medians[0].0, TARGET);
        print_ratio(&format!("memory of {name} / bpftrace"), size / medians[0].1, TARGET);
    }
    Ok(())
}
