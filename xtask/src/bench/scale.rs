//! tracer's own time and memory on large jobs, and at ten times the usual size of a job.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::print_ratio;
use super::tool::shell;
use super::usage::Usage;
use crate::shell::{Run, command, root};

pub const PROCESSES: &str = "scale-processes";
pub const COMPILER: &str = "scale-compiler";
pub const COLLECTORS: &str = "scale-collectors";
pub const READERS: &str = "scale-readers";

/// Nothing here may need more of a heap than this.
const CAPPED: &str = "prlimit --data=2000000000";
/// Ten times the job may take so many times the CPU time, and the memory.
const LINEAR: f64 = 11.0;
/// Two runs of one job can differ by this much.
const NOISE: Usage = Usage { seconds: 0.1, megabytes: 4.0 };
const NATIVE_COLLECTORS: &str =
    "summary timeline syscall futex cpu offcpu syscall-stacks faults memory wakeup requests";
/// The samples that stay valid when they are repeated.
const SAMPLES: [&str; 3] = ["folded/stacks.folded", "dtrace/stacks.txt", "perf/script.txt"];

fn print_usage(what: &str, usage: &Usage) {
    println!("  {what:44} {:6.2} s of CPU {:7.1} MB", usage.seconds, usage.megabytes);
}

/// Traces a command with each of the `options` side by side, and returns what each tracer has taken.
/// They attach, so that none of the command's time counts as theirs.
fn trace(job: &str, options: &[String], folder: &Path) -> Result<Vec<Usage>> {
    let mut target = shell(&format!("sh -c 'read _; {job} >/dev/null'"), folder)?;
    let mut target = target.stdin(Stdio::piped()).spawn()?;
    let mut tracers = Vec::new();
    for (index, options) in options.iter().enumerate() {
        let own = folder.join(index.to_string());
        fs::create_dir_all(&own)?;
        let line = format!("{CAPPED} {} tracer attach {} {options}", Usage::MEASURED, target.id());
        let mut tracer =
            shell(&line, &own)?.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let mut said = BufReader::new(tracer.stderr.take().context("no stderr")?).lines();
        ensure!(said.any(|line| line.is_ok_and(|line| line.contains("Tracing"))), "{line} failed");
        tracers.push((tracer, said, own));
    }
    drop(target.stdin.take());
    ensure!(target.wait()?.success(), "{job} failed");
    let usages = tracers.into_iter().map(|(mut tracer, said, own)| {
        let warnings = said.map_while(Result::ok).filter(|line| !line.contains("note:"));
        warnings.for_each(|line| println!("    {line}"));
        ensure!(tracer.wait()?.success(), "tracer failed");
        Usage::read(&own)
    });
    usages.collect()
}

/// Prints what an empty job, a usual one and one of ten times that size have taken. The first is no
/// part of the growth.
fn print_growth(what: &str, usages: [&Usage; 3]) {
    let [seconds, megabytes] =
        [usages.map(|usage| usage.seconds), usages.map(|usage| usage.megabytes)];
    let growth =
        |[empty, usual, large]: [f64; 3], noise: f64| (large - empty) / (usual - empty).max(noise);
    let growth = growth(seconds, NOISE.seconds).max(growth(megabytes, NOISE.megabytes));
    let verdict = if growth <= LINEAR { "" } else { ", FASTER THAN THE JOB" };
    println!(
        "  {what:24} {seconds:5.2?} s of CPU, {megabytes:5.1?} MB: growth {growth:.1}x{verdict}"
    );
}

/// 50,000 short processes, one after the other.
pub fn measure_processes() -> Result<()> {
    let options = ["-c summary -o a.json", "-o a.json", "-o a.html -o a.tracer"].map(String::from);
    println!("\n{PROCESSES}: 50,000 runs of /bin/true");
    // Side by side, each tracer would be one more process for the targets to wait behind.
    for options in options {
        let job = "seq 50000 | xargs -n 1 /bin/true";
        let usage =
            trace(job, std::slice::from_ref(&options), tempfile::tempdir()?.path())?.remove(0);
        print_usage(&options, &usage);
        print_ratio("memory / 150 MB", usage.megabytes / 150.0, 1.0);
        print_ratio("CPU time / 3 s", usage.seconds / 3.0, 1.0);
    }
    Ok(())
}

/// A profile of rustc, whose two libraries have 350 MB and are not known ahead.
pub fn measure_compiler() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let calls = String::from_iter((1..=50).map(|size| format!("sort::<{size}>();")));
    let source = format!(
        "fn sort<const N: usize>() {{
            let pairs = std::env::args().map(|word| ([word.len() as u8; N], word));
            let mut all = Vec::from_iter(std::collections::BTreeMap::from_iter(pairs));
            all.sort();
            println!(\"{{all:?}}\");
        }}
        fn main() {{ {calls} }}"
    );
    fs::write(folder.path().join("large.rs"), source)?;
    let toolchain = command("rustc").args(["--print", "sysroot"]).read()?;
    let job =
        format!("{}/bin/rustc --edition 2024 -O -C codegen-units=1 large.rs", toolchain.trim());
    let usages = trace(&job, &["-c cpu -o cpu.folded".into()], folder.path())?;
    let stacks = fs::read_to_string(folder.path().join("0/cpu.folded"))?;
    let samples = |part: &str| -> f64 {
        let lines = stacks.lines().filter(|line| line.contains(part));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    };
    println!("\n{COMPILER}: {} samples of rustc at 997 Hz", samples(""));
    print_usage("-c cpu", &usages[0]);
    print_ratio("memory / 200 MB", usages[0].megabytes / 200.0, 1.0);
    print_ratio("incomplete stacks / 1%", 100.0 * samples("[incomplete]") / samples(""), 1.0);
    Ok(())
}

/// Each collector, on a job with processes and threads that make system calls, fault and switch.
pub fn measure_collectors() -> Result<()> {
    let names = Vec::from_iter(NATIVE_COLLECTORS.split(' '));
    let options = Vec::from_iter(names.iter().map(|name| format!("-c {name} -o a.json")));
    println!("\n{COLLECTORS}: side by side, on 0, 400 and 4,000 processes and as many threads");
    let job = |size| format!("workload forks 2 {size}; workload threads {size} 20");
    let of_size = |size| trace(&job(size), &options, tempfile::tempdir()?.path());
    let usages = [of_size(0)?, of_size(200)?, of_size(2000)?];
    for (index, name) in names.iter().enumerate() {
        print_growth(name, usages.each_ref().map(|all| &all[index]));
    }
    Ok(())
}

/// Returns a timeline of a thousand processes that has about so many bytes.
fn timeline(bytes: usize) -> String {
    const ROW_BYTES: usize = 40;
    let row = |index| format!("18{:017},SCHED,,500,{},app\n", 1000 * index, 1000 + index % 1000);
    let rows = (0..=bytes / ROW_BYTES).map(row);
    String::from_iter(
        ["wall_nsec,op,nbytes,cpu_nsec,pid,execname\n".into()].into_iter().chain(rows),
    )
}

/// The readers that the suite `report` leaves out, as they have no peer.
pub fn measure_readers() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let read = |input: &str| {
        shell(&format!("{CAPPED} {} tracer report {input}", Usage::MEASURED), folder)?.read()?;
        Usage::read(folder)
    };
    println!("\n{READERS}: 0, 5 and 50 MB of text, and recordings of 0, 400 and 4,000 processes");
    let measure_text = |what, text: &dyn Fn(usize) -> String| -> Result<()> {
        let of_size = |bytes| {
            fs::write(folder.join("input"), text(bytes))?;
            read("input -o a.json")
        };
        print_growth(what, [&of_size(0)?, &of_size(5_000_000)?, &of_size(50_000_000)?]);
        Ok(())
    };
    for sample in SAMPLES {
        let text = fs::read_to_string(root().join("fuzz/samples").join(sample))?;
        measure_text(sample, &|bytes| text.repeat(1 + bytes / text.len()))?;
    }
    measure_text("a timeline", &timeline)?;
    let recorded = |size| {
        trace(&format!("workload forks 2 {size}"), &["-o a.tracer".into()], folder)?;
        read("0/a.tracer -o a.json")
    };
    print_growth("a recording", [&recorded(0)?, &recorded(200)?, &recorded(2000)?]);
    Ok(())
}
