//! What is lost is counted.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn rows_reported_plus_rows_lost_are_the_truth() {
    needs_root!(alone);
    const DATAGRAMS: u64 = 150_000;
    let mut target = gated(&format!("datagrams {DATAGRAMS}"));
    let switches = |pid: u32| -> u64 {
        let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        eventually("the workload to block", || status().contains("S (sleeping)"));
        std::thread::sleep(std::time::Duration::from_millis(100));
        let status = status();
        let counts = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
        counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum()
    };
    let switches_before = switches(target.pid());
    let tracer = attach(&format!("{} -c timeline --strict", target.pid()));
    tracer.signal(Signal::STOP);
    target.run_to_next_gate();
    let truth = 1 + DATAGRAMS + switches(target.pid()) - switches_before;
    tracer.signal(Signal::CONT);
    tracer.signal(Signal::INT);

    let report = Report::parse(&tracer.finish().exits(3, &["incomplete", "ring_full"]).stdout);
    assert_eq!(report.0["quality"]["complete"], false);
    assert_eq!(report.events().len() as u64 + report.lost("ring_full"), truth);
}

#[test]
fn calls_counted_plus_calls_lost_are_the_truth() {
    needs_root!();
    let (report, _) = trace("-c syscall", "distinct-numbers 10000");
    assert!(report.lost("call_table_full") > 0);
    assert_eq!(report.calls("???") + report.lost("call_table_full"), 10_000);
    assert_eq!(report.calls("exit_group"), 1);
}

#[test]
fn io_uring_marks_the_timeline_incomplete() {
    needs_root!();
    assert_eq!(run("-c timeline", WORKLOAD, &["io-uring"]).0.lost("uncounted_io"), 1);
    run("-c syscall", WORKLOAD, &["io-uring"]).0.complete();
}

#[test]
fn a_commands_failure_wins_over_strict() {
    needs_root!();
    let status = |ending: &str| {
        let script =
            format!("$TRACER run --strict -c timeline -- sh -c '$WORKLOAD io-uring; {ending}'");
        finish(&mut shell("", &script)).status
    };
    assert_eq!(["exit 0", "exit 7"].map(status), [3, 7]);
}
