//! What tracer's own process takes: time to start and to finish, and memory.

use std::fs;

use anyhow::{Result, ensure};

use super::tool::{Workload, shell};
use super::usage::Usage;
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
    (
        "a D script",
        "tracer dtrace -n 'syscall:::entry /pid == $target/ { @[probefunc] = count(); }' -c /bin/true",
    ),
];

pub const PROFILE: &str = "profile-writing";

/// How long after its end a ten-second profile of Python is on the disk, and in how much memory.
pub fn measure_profile() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut python = Workload::start("/usr/bin/python3 tests/python/speed.py library")?;
    let line =
        format!("{} tracer attach {} -d 10 -o cpu.svg -o cpu.json", Usage::MEASURED, python.pid());
    let mut tracer = shell(&line, folder.path())?.stderr(std::process::Stdio::null()).spawn()?;
    while tracer.try_wait()?.is_none() {
        python.nanoseconds()?;
    }
    let report: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("cpu.json"))?)?;
    let began: f64 = report["session"]["started_ns"].as_str().unwrap_or_default().parse()?;
    let written = fs::metadata(folder.path().join("cpu.json"))?
        .modified()?
        .duration_since(std::time::UNIX_EPOCH)?;
    let delay = written.as_secs_f64() - began / 1e9 - 10.0;
    let size = Usage::read(folder.path())?.megabytes;
    println!("\n{PROFILE}: written {delay:.2} s after its end, in {size:.0} MB");
    print_ratio("delay / 1 s", delay, 1.0);
    print_ratio("memory / 150 MB", size / 150.0, 1.0);
    Ok(())
}

/// The median milliseconds and megabytes of each command, which take turns in `folder`.
pub fn medians(lines: &[&str], folder: &std::path::Path, rounds: usize) -> Result<Vec<(f64, f64)>> {
    let mut results = vec![(Vec::new(), Vec::new()); lines.len()];
    for _ in 0..rounds {
        for (line, (times, sizes)) in lines.iter().zip(&mut results) {
            let began = std::time::Instant::now();
            let output = shell(&format!("{} {line}", Usage::MEASURED), folder)?.output()?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            sizes.push(Usage::read(folder)?.megabytes);
        }
    }
    Ok(results.iter().map(|(times, sizes)| (median(times), median(sizes))).collect())
}

pub fn measure(rounds: usize) -> Result<()> {
    let lines: Vec<_> = CONTENDERS.iter().map(|(_, line)| *line).collect();
    let medians = medians(&lines, tempfile::tempdir()?.path(), rounds)?;
    println!("\n{NAME}: start plus stop, and peak resident memory (median of {rounds} rounds)");
    for ((name, _), (time, size)) in CONTENDERS.iter().zip(&medians) {
        println!("  {name:28} {time:7.0} ms {size:7.1} MB");
    }
    for ((name, _), (time, size)) in CONTENDERS.iter().zip(&medians).skip(1) {
        print_ratio(&format!("time of {name} / bpftrace"), time / medians[0].0, TARGET);
        print_ratio(&format!("memory of {name} / bpftrace"), size / medians[0].1, TARGET);
    }
    Ok(())
}
