//! Ids that are reused, and tasks that run on after their probes of exit.
//!
//! Linux's dialect has the machine's own pids, so in a pid namespace only the others can run.

use super::{DTRACE, dialects};
use crate::harness::*;
use crate::identity::{processes_named, with_own_pids};

#[test]
fn host_only_dtrace_tells_apart_processes_that_had_one_pid() {
    needs_root!(alone);
    for dialect in dialects().filter(|name| *name != "linux") {
        let script = format!(
            "$TRACER run {DTRACE} --dialect {dialect} -c summary -f json -- $WORKLOAD one-pid 5"
        );
        let report = Report::parse(&with_own_pids(&Folder::new(), &script)).complete();
        assert_eq!(processes_named(&report, "child"), 5, "{dialect}");
    }
}

#[test]
fn host_only_dtrace_does_not_pass_a_given_tid_to_the_next_thread() {
    needs_root!(alone);
    for dialect in dialects().filter(|name| *name != "linux") {
        let script = format!(
            "mkfifo gate ready said
             GATED=1 $WORKLOAD one-tid <gate >ready & exec 3>gate 4<ready; read _ <&4
             $TRACER attach $! --tid $!,500 {DTRACE} --dialect {dialect} -c syscall -f json 2>said &
             exec 5<said; read _ <&5; echo >&3; wait"
        );
        assert_eq!(
            Report::parse(&with_own_pids(&Folder::new(), &script)).calls("getppid"),
            1,
            "{dialect}"
        );
    }
}

/// As on macOS and illumos, tracer's own dtrace has the probes of exit before the last switch.
#[test]
fn host_only_dtrace_does_not_adopt_an_exiting_process_again() {
    needs_root!(alone);
    let folder = Folder::new();
    let name = unique_name('x');
    let program = folder.copy_program(WORKLOAD, &name);
    let script = folder.join("script.d");
    for dialect in dialects() {
        let words = format!("attach --comm {name} -c summary --print-script --dialect {dialect}");
        std::fs::write(&script, finish(&mut tracer(&words)).success().stdout).unwrap();
        let dtrace = real_dtrace().unwrap_or_else(own_dtrace);
        let mut tracing = Process::start(&mut command(dtrace, &format!("-s {script}")));
        tracing.prints("began");
        for _ in 0..20 {
            finish(&mut command(&program, "getppid 1")).success();
        }
        // A process can be waited for before its last switch.
        std::thread::sleep(std::time::Duration::from_millis(200));
        tracing.signal(rustix::process::Signal::TERM);
        let printed = tracing.finish().success().stdout;
        // A timer's probe that interrupts an adoption repeats its record, which does no harm.
        let mut records: Vec<_> = printed.lines().collect();
        records.dedup();
        let count = |kind| records.iter().filter(|record| record.contains(kind)).count();
        let counts = ["member ", "gone "].map(count);
        assert_eq!(counts, [20, 20], "{dialect}");
    }
}

#[test]
fn host_only_dtrace_ends_the_id_that_a_thread_had_before_its_exec() {
    needs_root!(alone);
    for dialect in dialects().filter(|name| ["illumos", "linux"].contains(name)) {
        let options = format!("{DTRACE} --dialect {dialect} -c summary");
        let (report, _) = run(&options, "sh -c", &["$WORKLOAD exec-in-thread 5; sleep 1"]);
        let threads = report.list("summary", "threads").iter();
        let lifetimes: Vec<_> = threads
            .filter(|thread| thread["comm"] == "workload")
            .map(|thread| thread["lifetime_ns"].as_u64().unwrap())
            .collect();
        assert!(
            !lifetimes.is_empty() && lifetimes.iter().all(|ns| *ns < 900_000_000),
            "{dialect}: {lifetimes:?}"
        );
    }
}
