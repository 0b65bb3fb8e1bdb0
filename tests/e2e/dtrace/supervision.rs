//! A stand-in for dtrace that fails in each way that the real one can.

use std::fs;

use rustix::process::Signal;

use super::DTRACE;
use crate::harness::*;

/// It finds the marker in the script, and has `say RECORD` to print one.
const PRELUDE: &str = r#"#!/bin/sh
echo $$ >"$0.pid"
M=$(grep -o '~[0-9a-f]\{16\}' "$2" | head -n 1)
say() { echo "$M$1$M."; }
"#;
const UNTIL_TOLD: &str = "trap 'say \"ended 9\"; exit' TERM; say 'began 1 1000'; while say 'tick 2'; do sleep 0.05; done";

fn with(folder: &Folder, script: &str, words: &str) -> std::process::Command {
    let mut tracer = tracer(words);
    tracer.env("TRACER_DTRACE", folder.script("dtrace", &format!("{PRELUDE}{script}\n")));
    tracer
}

fn attach_words(options: &str) -> String {
    format!("attach {} {DTRACE} -c syscall {options}", std::process::id())
}

#[test]
fn host_only_each_refusal_of_dtrace_gets_its_cure() {
    let refusals = [
        ("dtrace: failed to initialize dtrace: DTrace requires additional privileges", "sudo"),
        (
            "dtrace: failed to initialize dtrace: DTrace device not available on system",
            "kldload dtraceall",
        ),
        (
            "dtrace: system integrity protection is on, some features will not be available",
            "csrutil",
        ),
        ("dtrace: processing aborted: Abort due to systemic unresponsiveness", "do not suspend"),
        ("dtrace: something new", "exit status: 1): dtrace: something new"),
    ];
    for (complaint, cure) in refusals {
        finish(&mut with(
            &Folder::new(),
            &format!("echo '{complaint}' >&2; exit 1"),
            &attach_words(""),
        ))
        .exits(1, &[cure]);
    }
    finish(tracer(&attach_words("")).env("TRACER_DTRACE", "/nowhere"))
        .exits(1, &["install DTrace"]);
    finish(&mut with(&Folder::new(), "say 'began 1 1000'; kill -9 $$", &attach_words("")))
        .exits(1, &["signal: 9"]);
}

#[test]
fn host_only_drops_and_faults_are_lost() {
    let complaints = "3 drops on CPU 0\n1 drop on CPU 1\n20 aggregation drops on CPU 0\n\
                      5 dynamic variable drops with non-empty dirty list\nerror on enabled probe ID 7 (ID 9: a:b:c:d): invalid address";
    let script = format!("echo '{complaints}' | sed 's/^/dtrace: /' >&2; {UNTIL_TOLD}");
    let ended =
        finish(&mut with(&Folder::new(), &script, &attach_words("-d 100ms --strict -f json")))
            .exits(3, &["probe ID 7"]);
    let reasons = ["drops", "aggregation_drops", "variable_drops", "probe_errors"];
    assert_eq!(
        reasons.map(|it| Report::parse(&ended.stdout).lost(&format!("dtrace_{it}"))),
        [4, 20, 5, 1]
    );
}

#[test]
fn host_only_run_keeps_its_status_and_no_dtrace_outlives_tracer() {
    needs_root!();
    let folder = Folder::new();
    finish(with(&folder, UNTIL_TOLD, "run --backend dtrace -c syscall -- sh -c").arg("exit 7"))
        .exits(7, &["Tracing..."]);
    for signal in [Signal::INT, Signal::KILL] {
        let tracer = Process::tracing(&mut with(&folder, UNTIL_TOLD, &attach_words("")));
        tracer.signal(signal);
        assert_eq!(tracer.finish().status, if signal == Signal::INT { 0 } else { -9 });
        eventually("dtrace to end", || has_ended(&folder));
    }
}

/// Of the stand-in that last ran in this folder.
fn has_ended(folder: &Folder) -> bool {
    let pid = fs::read_to_string(folder.join("dtrace.pid")).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", pid.trim()));
    status.ok().is_none_or(|status| status.contains("zombie"))
}

#[test]
fn host_only_a_tracer_that_is_killed_while_dtrace_compiles_leaves_nothing() {
    needs_root!();
    let folder = Folder::new();
    // It outlasts the test's patience, and like the real one it has no write to fail at.
    let compiling = r#"echo "$2" >"$0.new"; mv "$0.new" "$0.script"; exec sleep 60"#;
    let tracer = Process::start(&mut with(&folder, compiling, &attach_words("")));
    eventually("dtrace to start", || fs::exists(folder.join("dtrace.script")).unwrap());
    tracer.signal(Signal::KILL);
    eventually("dtrace to end", || has_ended(&folder));
    let script = fs::read_to_string(folder.join("dtrace.script")).unwrap();
    assert!(!fs::exists(script.trim()).unwrap());
}

#[test]
fn host_only_dtrace_is_read_while_an_output_is_stuck() {
    needs_root!();
    let folder = Folder::new();
    // Many times what the pipes and the queues between them hold, with a tick after each hundred
    // rows.
    let flood = r#"trap 'say "ended 9"; exit' TERM; say 'began 1 1000'
        awk -v M=$M 'BEGIN { for (i = 1; i <= 300000; i++) {
            print M "read " i "00000000 7 7 1" M "."; if (i % 100 == 0) print M "tick " i "00000000" M "." } }'
        touch "$0.done"; while kill -0 $PPID; do sleep 0.05; done"#;
    let words = format!(
        "attach {} {DTRACE} -c timeline -f csv -o {}",
        std::process::id(),
        folder.join("pipe")
    );
    finish(&mut command("mkfifo", &folder.join("pipe"))).success();
    let reading = "exec <pipe; read -r line <&3; grep -c ,READ,";
    let reader =
        Process::start(shell("", &format!("exec 3<&0; {reading}")).current_dir(folder.path()));
    let tracer = Process::tracing(&mut with(&folder, flood, &words));
    eventually("dtrace to have written everything", || {
        fs::exists(folder.join("dtrace.done")).unwrap()
    });
    tracer.signal(Signal::INT);
    assert_eq!(reader.finish().success().stdout, "300000\n");
    tracer.finish().success();
}

#[test]
fn host_only_a_user_who_is_not_root_is_not_told_of_capabilities() {
    needs_root!();
    let folder = Folder::new();
    let tracer = folder.copy_program(tracer_path(), "tracer");
    let words = format!("--reuid {NOBODY} {tracer} run {DTRACE} -- /bin/true");
    let refused = finish(command("/usr/bin/setpriv", &words).env("PATH", "/nowhere"));
    assert!(!refused.exits(125, &["run tracer as root"]).stderr.contains("CAP_"));
}

#[test]
fn host_only_a_note_says_that_mach_traps_are_not_counted() {
    needs_root!();
    let notes = |dialect: &str| {
        let words = attach_words(&format!("-d 50ms -f json --dialect {dialect}"));
        let ended = finish(&mut with(&Folder::new(), UNTIL_TOLD, &words)).success();
        Report::parse(&ended.stdout).notes()
    };
    assert!(notes("macos").contains("Mach traps") && !notes("freebsd").contains("Mach"));
}

#[test]
fn host_only_an_implied_collector_that_dtrace_lacks_is_skipped_with_a_note() {
    needs_root!();
    let folder = Folder::new();
    let recording = folder.join("run.tracer");
    let words = format!("attach {} {DTRACE} -d 50ms --strict", std::process::id());
    let live = finish(&mut with(&folder, UNTIL_TOLD, &format!("{words} -f json"))).success();
    finish(&mut with(&folder, UNTIL_TOLD, &format!("{words} -o {recording}"))).success();
    let replayed = finish(&mut tracer(&format!("report {recording} -f json"))).success();
    for report in [live, replayed].map(|finished| Report::parse(&finished.stdout)) {
        assert!(report.notes().contains("requests was skipped"), "{}", report.notes());
        let reports = &report.0["reports"];
        assert!(reports["summary"].is_object() && reports["requests"].is_null());
    }
}

#[test]
fn a_script_is_printed_or_refused_without_dtrace() {
    let print = |words: &str| {
        finish(tracer(&format!("attach {words} --print-script")).env("TRACER_DTRACE", "/nowhere"))
    };
    assert!(
        print("812 -c timeline --dialect macos")
            .success()
            .stdout
            .contains("syscall::read_nocancel:entry")
    );
    assert!(
        print("812 -c cpu --threads --dialect freebsd")
            .success()
            .stdout
            .contains("curthread->td_name")
    );
    print("812 -c futex --dialect illumos").exits(2, &["only Linux has that call"]);
    print("--cgroup /x").exits(2, &["by pid or by name"]);
    print("--comm a?c").exits(2, &["START*END"]);
}
