//! Far more of everything than a session meets. `cargo xtask stress` runs these.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::*;

const NATIVE_COLLECTORS: &str = "summary,timeline,syscall,futex,fcntl,socketcall,cpu,offcpu,\
                                 syscall-stacks,io-stacks,wakeup";

/// The calls are exact, and the stacks of the calls are reported or lost.
#[track_caller]
fn assert_accounts_for(report: &Report, calls: u64) {
    assert_eq!(report.calls("getppid"), calls, "{}", report.0["quality"]);
    let all: u64 = report.counts("syscall").values().sum();
    let lost = report.0["quality"]["lost"].as_object().unwrap().values();
    let lost: u64 = lost.map(|count| count.as_u64().unwrap()).sum();
    let stacks = report.profile("syscall-stacks").total();
    assert!((stacks..=stacks + lost).contains(&all), "{stacks} of {all}: {}", report.0["quality"]);
    println!("lost: {}", report.0["quality"]["lost"]);
}

#[test]
#[ignore = "stress"]
fn all_collectors_at_once() {
    needs_root!(alone);
    let (report, _) = trace(&format!("-c {NATIVE_COLLECTORS} --latency"), "threads 8 100000");
    assert_accounts_for(&report, 2 * 8 * 100_000);

    let options = format!("-c {NATIVE_COLLECTORS},python,python-flow,gil");
    let report = run(&options, PYTHON, &[KNOWN_PY, "fib15"]).0;
    assert_eq!(report.row("python", "fib")["count"], 1973);
}

#[test]
#[ignore = "stress"]
fn ten_thousand_threads() {
    needs_root!(alone);
    let (report, _) = trace(&format!("-c {NATIVE_COLLECTORS}"), "threads 10000 10");
    assert_accounts_for(&report, 2 * 10_000 * 10);
    assert_eq!(report.calls("exit"), 2 * 10_000);
    if report.lost("ring_full") == 0 {
        assert_eq!(report.lifetimes().len(), 2 * 10_000 + 1);
    }
}

#[test]
#[ignore = "stress"]
fn a_fork_storm() {
    needs_root!(alone);
    let (report, _) = trace(&format!("-c {NATIVE_COLLECTORS}"), "forks 4 10000");
    assert_accounts_for(&report, 4 * 10_000 * 3);
    assert_eq!(report.calls("wait4"), 4 * 10_000);
}

#[test]
#[ignore = "stress"]
fn ten_sessions_side_by_side() {
    needs_root!(alone);
    let target = gated("threads 4 20000");
    let options = format!("{} -c {NATIVE_COLLECTORS}", target.pid());
    let tracers: Vec<_> = (0..10).map(|_| attach(&options)).collect();
    target.finish().success();
    for tracer in tracers {
        assert_accounts_for(&tracer.report(), 2 * 4 * 20_000);
    }
}

/// The programs and maps that a process holds, as `workload bpf-alive` takes them.
fn kernel_objects(pid: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten();
    let texts: String = descriptors.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
    let ids = texts.lines().filter(|it| it.starts_with("prog_id:") || it.starts_with("map_id:"));
    ids.map(|line| line.replace('\t', "")).collect()
}

fn assert_all_freed(objects: &[String]) {
    assert!(!objects.is_empty());
    eventually("the kernel to free all", || {
        finish(command(WORKLOAD, "bpf-alive").args(objects)).success().stdout.is_empty()
    });
}

#[test]
#[ignore = "stress"]
fn a_thousand_attaches() {
    needs_root!(alone);
    let mut target = gated("getppid-at-each-gate 1000");
    let mut objects = Vec::new();
    for _ in 0..1000 {
        let tracer = attach(&format!("{} -c syscall", target.pid()));
        objects.extend(kernel_objects(tracer.pid()));
        target.run_to_next_gate();
        assert_eq!(tracer.interrupt().complete().calls("getppid"), 7);
    }
    target.finish().success();
    assert_all_freed(&objects);
}

#[test]
#[ignore = "stress"]
fn sigkill_at_random_moments() {
    needs_root!(alone);
    let script = "import sys, threading\n\
                  def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n\
                  told = threading.Thread(target=sys.stdin.read); told.start(); print('ready', flush=True)\n\
                  while told.is_alive(): assert fib(12) == 144";
    let mut target = Process::at_gate(command(PYTHON, "-c").arg(script));
    let folder = Folder::new();
    let words = format!("attach {} -c {NATIVE_COLLECTORS},python,gil -o", target.pid());
    let (mut objects, mut seed) = (Vec::new(), 1u64);
    for _ in 0..60 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let tracer = Process::start(tracer(&words).arg(folder.join("report.json")));
        std::thread::sleep(Duration::from_millis((seed >> 33) % 2500));
        objects.extend(kernel_objects(tracer.pid()));
        tracer.signal(Signal::KILL);
        tracer.finish().exits(-9, &[]);
        assert!(target.is_running());
    }
    assert_eq!(crate::python_calls::breakpoints(&target.pid().to_string(), PYTHON), 0);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    target.finish().success();
    assert_all_freed(&objects);
}
