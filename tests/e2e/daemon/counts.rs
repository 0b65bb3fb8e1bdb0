//! What the metrics count, and for which group.

use std::os::unix::net::UnixDatagram;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Program;
use crate::harness::*;

#[test]
fn a_task_counts_exactly_and_in_the_first_group_that_selects_it() {
    needs_root!();
    let program = Program::new('a');
    let (early, by_name) = (program.gated("threads 2 500"), program.gated("getppid 70"));
    let all = "collect = ['summary', 'syscall', 'futex', 'fcntl', 'socketcall']";
    let config = group("first", &format!("pid = {}", early.pid())) + &program.group("second", all);
    let daemon = Daemon::start(&config);
    assert_eq!(get(&daemon.address, "/healthz", "").text(200), "ok\n");
    assert_eq!(daemon.metrics().sum("threads", &["first"]), 3.0);

    // A session beside it takes nothing away, and misses nothing.
    let beside = attach(&format!("{} -c syscall", early.pid()));
    [early, by_name].into_iter().for_each(|it| drop(it.finish().success()));
    assert_eq!(beside.report().complete().calls("getppid"), 2000);
    program.run("operations");
    program.run("datagrams 123");
    program.run("odd-numbers");

    let metrics = daemon.metrics().complete();
    assert_eq!([metrics.calls("first", "getppid"), metrics.calls("second", "getppid")], [2000, 70]);
    assert_eq!(metrics.calls("second", "???"), 15);
    assert_eq!(metrics.sum("socket_bytes_total", &["second", "write"]), 123.0);
    assert_eq!(metrics.sum("futex_ops_total", &["second", "FUTEX_WAIT"]), 300.0);
    assert_eq!(metrics.sum("fcntl_ops_total", &["second", "F_GET_SEALS"]), 2.0);
    assert_eq!(metrics.sum("socket_ops_total", &["second", "SYS_SENDTO"]), 123.0);
    assert_eq!(metrics.series("futex_ops_total", &["first"]).count(), 0);
    assert_eq!(metrics.series("wakeup_latency_seconds_count", &["second"]).count(), 0);
}

#[test]
fn descendants_follow_until_an_earlier_group_takes_them() {
    needs_root!();
    let (program, ignored) = (Program::new('b'), Program::new('c'));
    let script = format!(
        "echo ready; read x; $WORKLOAD getppid 5; {} getppid 60; {} getppid 700; $WORKLOAD rename {} 1000",
        program.path, ignored.path, program.name
    );
    let parent = Process::at_gate(&mut shell("-u GATED", &script));
    let config = [
        ignored.group("ignored", "collect = []"),
        program.group("child", ""),
        group("parent", &format!("pid = [{}]", parent.pid())),
    ];
    let daemon = Daemon::start(&config.concat());
    parent.finish().success();
    let metrics = daemon.metrics().complete();
    assert_eq!(
        ["parent", "child", "ignored"].map(|it| metrics.calls(it, "getppid")),
        [2005, 2060, 0]
    );
}

#[test]
fn host_only_times_include_the_run_and_the_block_in_progress() {
    needs_root!(alone);
    let (spinner, sleeper) =
        (Process::start(&mut command(WORKLOAD, "spin 1 60000 0")), gated("getppid 1"));
    let by_pid = |name, process: &Process| group(name, &format!("pid = {}", process.pid()));
    let daemon = Daemon::start(&(by_pid("spins", &spinner) + &by_pid("sleeps", &sleeper)));
    let cpu_ns = || {
        let times = std::fs::read_to_string(format!("/proc/{}/sched", spinner.pid())).unwrap();
        let line = times.lines().find(|line| line.contains("sum_exec_runtime")).unwrap();
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() * 1e6
    };
    let (before, began, cpu_before) = (daemon.metrics(), Instant::now(), cpu_ns());
    sleep(Duration::from_secs(1));
    let (after, elapsed, cpu_after) = (daemon.metrics().after(&before), began.elapsed(), cpu_ns());
    let added_ns =
        |metric, values| ((after.sum(metric, values) - before.sum(metric, values)) * 1e9) as u64;
    assert_within(3.0, added_ns("cpu_seconds_total", &["spins"]), (cpu_after - cpu_before) as u64);
    assert_within(
        3.0,
        added_ns("blocked_seconds_total", &["sleeps", "read"]),
        elapsed.as_nanos() as u64,
    );
    assert_eq!(added_ns("cpu_seconds_total", &["sleeps"]), 0);
}

#[test]
fn switches_are_those_that_the_kernel_counts() {
    needs_root!();
    let mut target = gated("sleep-and-fail 2");
    let switches = |pid: u32| -> f64 {
        let asleep = || {
            std::fs::read_to_string(format!("/proc/{pid}/syscall"))
                .unwrap()
                .starts_with(&format!("{} ", libc::SYS_read))
        };
        eventually("the target to block", asleep);
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let counts = status.lines().filter(|line| line.contains("voluntary_ctxt_switches"));
        counts.map(|line| line.rsplit('\t').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let before = switches(target.pid());
    let daemon = Daemon::start(&group("web", &format!("pid = {}", target.pid())));
    target.run_to_next_gate();
    let (expected, metrics) = (switches(target.pid()) - before, daemon.metrics());
    assert_eq!(metrics.sum("context_switches_total", &["web"]), expected);
    assert!(metrics.sum("context_switches_total", &["web", "voluntary"]) >= 11.0);
    assert!(metrics.sum("blocked_seconds_total", &["web", "clock_nanosleep"]) >= 0.19);
    // A switch that the kernel does not report makes no sample.
    assert!(
        (expected - 2.0..=expected)
            .contains(&metrics.sum("wakeup_latency_seconds_count", &["web"]))
    );
}

#[test]
fn label_values_beyond_the_limit_add_up_under_other() {
    needs_root!();
    let program = Program::new('d');
    let limited =
        Daemon::start(&format!("[limits]\nlabel_values = 3\n{}", program.group("web", "")));
    let whole = Daemon::start(&program.group("web", ""));
    program.run("threads 2 10");
    let (limited, whole) = (limited.metrics(), whole.metrics());
    assert_eq!(limited.series("syscalls_total", &[]).count(), 4);
    assert!(limited.calls("web", "other") > 0);
    assert_eq!(limited.sum("syscalls_total", &[]), whole.sum("syscalls_total", &[]));
}

#[test]
fn a_python_group_counts_calls() {
    needs_root!();
    let targets =
        [0, 1].map(|_| Process::at_gate(&mut command(PYTHON, &format!("{KNOWN_PY} fib15"))));
    let pids = targets.each_ref().map(Process::pid);
    let python = format!("pid = {pids:?}\ncollect = ['python']\npy_file = 'known.py'");
    let daemon =
        Daemon::start(&(group("earlier", &format!("pid = {}", pids[0])) + &group("app", &python)));
    targets.into_iter().for_each(|it| drop(it.finish().success()));
    eventually("the calls", || {
        daemon.metrics().sum("python_calls_total", &["app", KNOWN_PY, "fib"]) > 0.0
    });
    let metrics = daemon.metrics().complete();
    assert_eq!(metrics.sum("python_calls_total", &["fib"]), 1973.0);
    assert!(metrics.sum("python_cpu_seconds_total", &["app", "fib"]) > 0.0);
    assert_eq!(metrics.series("syscalls_total", &["app"]).count(), 0);
}

#[test]
fn systemd_hears_of_readiness_life_and_the_end() {
    needs_root!();
    let folder = Folder::new();
    let socket = UnixDatagram::bind(folder.join("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let hear = |wanted: &str| loop {
        let mut message = [0; 256];
        let length = socket.recv(&mut message).unwrap();
        if message[..length].starts_with(wanted.as_bytes()) {
            break;
        }
    };
    let mut supervised = shell("", "WATCHDOG_PID=$$ exec $TRACER \"$@\"");
    supervised.arg("sh").env("NOTIFY_SOCKET", folder.join("notify")).env("WATCHDOG_USEC", "900000");
    let daemon = Daemon::start_in(folder, &Program::new('e').group("web", ""), &mut supervised);
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    daemon.process.signal(Signal::TERM);
    hear("STOPPING=1");
    daemon.process.finish().exits(0, &["stopped"]);
}

#[test]
fn host_only_starvation_counts_while_it_goes_on() {
    needs_root!(alone);
    let program = Program::new('r');
    let daemon = Daemon::start(&program.group("web", ""));
    let runnable = || daemon.metrics().sum("runnable_seconds_total", &["web"]);
    // The hog can hold a scrape up too, so that it comes only afterwards.
    let is_seen_midway = |_| {
        let victim = program.gated("victim");
        let before = runnable();
        let mut hog = Process::start(&mut command(WORKLOAD, &format!("long-hog {}", victim.pid())));
        let mut is_seen = false;
        while hog.is_running() {
            is_seen |= (0.15..0.45).contains(&(runnable() - before));
        }
        victim.finish().success();
        is_seen
    };
    assert!((0..5).any(is_seen_midway));
}
