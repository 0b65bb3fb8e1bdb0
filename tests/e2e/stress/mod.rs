//! Far more of everything than a session meets. `cargo xtask stress` runs these.

mod soak;

use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::*;

const NATIVE_COLLECTORS: &str = "summary,timeline,syscall,futex,fcntl,socketcall,cpu,offcpu,\
                                 syscall-stacks,io-stacks,wakeup,requests,memory,faults";

/// The calls are exact, and the stacks of the calls are reported or lost.
#[track_caller]
fn assert_accounts_for(report: &Report, calls: u64) {
    assert_eq!(report.calls("getppid"), calls, "{}", report.0["quality"]);
    assert_stacks_add_up(report, 0);
}

/// `without_stacks` calls began before they could have any.
#[track_caller]
fn assert_stacks_add_up(report: &Report, without_stacks: u64) -> u64 {
    let all = report.counts("syscall").values().sum::<u64>() - without_stacks;
    let lost = report.0["quality"]["lost"].as_object().unwrap().values();
    let lost: u64 = lost.map(|count| count.as_u64().unwrap()).sum();
    let stacks = report.profile("syscall-stacks").total();
    assert!((stacks..=stacks + lost).contains(&all), "{stacks} of {all}: {}", report.0["quality"]);
    println!("lost: {}", report.0["quality"]["lost"]);
    all - stacks
}

#[test]
#[ignore = "stress"]
fn all_collectors_at_once() {
    needs_root!(alone);
    let calls = unless_emulated(100_000, 2_000);
    let options = format!("-c {NATIVE_COLLECTORS} --latency");
    assert_accounts_for(&trace(&options, &format!("threads 8 {calls}")).0, 2 * 8 * calls);

    let options = format!("-c {NATIVE_COLLECTORS},python,python-flow,gil");
    let report = run(&options, PYTHON, &[KNOWN_PY, "fib15"]).0;
    assert_eq!(report.row("python", "fib")["count"], 1973);
}

#[test]
#[ignore = "stress"]
fn thousands_of_threads() {
    needs_root!(alone);
    let threads = unless_emulated(10_000, 500);
    let (report, _) = trace(&format!("-c {NATIVE_COLLECTORS}"), &format!("threads {threads} 10"));
    assert_accounts_for(&report, 2 * threads * 10);
    assert_eq!(report.calls("exit"), 2 * threads);
    if report.lost("ring_full") == 0 {
        assert_eq!(report.lifetimes().len() as u64, 2 * threads + 1);
    }
}

#[test]
#[ignore = "stress"]
fn a_fork_storm() {
    needs_root!(alone);
    let (parents, children) = unless_emulated((4, 10_000), (16, 50));
    let storm = format!("forks {parents} {children}");
    let (report, _) = trace(&format!("-c {NATIVE_COLLECTORS}"), &storm);
    assert_accounts_for(&report, parents * children * 3);
    assert_eq!(report.calls("wait4"), parents * children);
}

const GO: &str = "package main\nimport (\"os\"; \"sync\")\nfunc main() {
    var all sync.WaitGroup
    for i := 0; i < 1000; i++ {
        all.Add(1)
        go func() { for j := 0; j < 100; j++ { os.Getppid() }; all.Done() }()
    }
    all.Wait()
}";
const JAVA: &str = "class Main { public static void main(String[] words) {
    java.util.stream.IntStream.range(0, 100_000).parallel().forEach(i -> new java.io.File(\"/\").exists());
} }";

#[test]
#[ignore = "stress"]
fn host_only_all_collectors_on_go_java_and_node() {
    needs_root!(alone);
    let folder = Folder::new();
    let options = format!("-c {NATIVE_COLLECTORS}");
    let program = folder.join("program");
    let mut build = command("/usr/bin/go", &format!("build -o {program}"));
    build.arg(folder.script("main.go", GO)).env("GOCACHE", folder.join("cache"));
    finish(&mut build).success();
    // The `execve` with which `run` starts a command is counted, but has none of its stacks.
    let launches = 1;
    let script = "for (let i = 0; i < 100000; i++) process.ppid";
    for (program, arguments) in [(&*program, &[][..]), ("/usr/bin/node", &["-e", script])] {
        let report = run(&options, program, arguments).0;
        assert_eq!(report.calls("getppid"), 100_000, "{}", report.0["quality"]);
        assert_stacks_add_up(&report, launches);
    }

    let report = run(&options, "/usr/bin/java", &[&folder.script("Main.java", JAVA)]).0;
    let lost = assert_stacks_add_up(&report, launches);
    let stacks = report.profile("syscall-stacks").names();
    let checks = stacks.through(&["java.io.File.exists"]);
    let unknown = lost + stacks.through(&["[incomplete]"]);
    assert!(checks + unknown >= 100_000 && unknown < 1000, "{checks}: {}", report.0["quality"]);
}

#[test]
#[ignore = "stress"]
fn host_only_ten_sessions_side_by_side() {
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
fn host_only_a_thousand_attaches() {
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
fn host_only_sigkill_at_random_moments() {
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
