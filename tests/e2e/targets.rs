//! Who is traced, and who is not.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

fn getppid_calls(report: Report) -> u64 {
    report.complete().calls("getppid")
}

#[test]
fn threads_old_and_new_are_traced_and_a_bystander_is_not() {
    needs_root!();
    let (target, bystander) = (gated("threads 20 100"), gated("getppid 7"));
    let tracer = attach(&format!("{} -c syscall", target.pid()));
    bystander.finish().success();
    target.finish().success();
    assert_eq!(getppid_calls(tracer.report()), 4000);
}

#[test]
fn hundreds_of_brief_children_are_all_counted() {
    needs_root!();
    let script = "i=0; while [ $i -lt 300 ]; do $WORKLOAD getppid 7; i=$((i+1)); done";
    let baseline = getppid_calls(run("-c syscall", "sh", &["-c", ":"]).0);
    let (report, _) = run("-c syscall,timeline", "sh", &["-c", script]);
    assert_eq!(report.lifetimes().len(), 301);
    assert_eq!(getppid_calls(report), baseline + 2100);
    assert_eq!(getppid_calls(run("-c syscall --no-children", "sh", &["-c", script]).0), baseline);
}

#[test]
fn descendants_that_exist_at_the_attach_are_traced() {
    needs_root!();
    let target = Process::at_gate(&mut shell("", r#"sh -c '"$WORKLOAD" getppid 9; :'; :"#));
    let tracer = attach(&format!("{} -c syscall", target.pid()));
    target.finish().success();
    assert_eq!(getppid_calls(tracer.report()), 9);
}

#[test]
fn the_trace_outlives_the_main_thread() {
    needs_root!();
    let mut target = gated("leader-exits 50");
    let before = attach(&format!("{} -c syscall,timeline", target.pid()));
    target.run_to_next_gate();
    let after = attach(&format!("{} -c syscall", target.pid()));
    target.finish().success();
    let before = before.report();
    assert_eq!(before.lifetimes().len(), 2);
    assert_eq!([before, after.report()].map(getppid_calls), [50, 50]);
}

#[test]
fn exec_in_a_thread_keeps_the_process_traced() {
    needs_root!();
    assert_eq!(getppid_calls(trace("-c syscall", "exec-in-thread 30").0), 60);
    let (report, _) = trace("-c syscall,timeline", "exec-in-thread 30");
    assert_eq!(report.lifetimes().len(), 3);
    assert_eq!(getppid_calls(report), 60);
}

#[test]
fn tid_narrows_to_a_thread() {
    needs_root!();
    let target = gated("threads 3 100");
    let threads = fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap();
    let mut tids = threads.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let tid = tids.find(|tid| *tid != target.pid().to_string()).unwrap();
    finish(&mut tracer(&format!("attach {tid}"))).exits(1, &["is a thread", "--tid"]);
    let tracer = attach(&format!("{} --tid {tid} -c syscall", target.pid()));
    target.finish().success();
    assert_eq!(getppid_calls(tracer.report()), 100);
}

#[test]
fn comm_matches_at_the_attach_at_exec_and_at_a_rename() {
    needs_root!();
    let (folder, name) = (Folder::new(), unique_name('c'));
    let short = folder.copy_program(WORKLOAD, &format!("{name}-a"));
    let long = folder.copy_program(WORKLOAD, &format!("{name}-longer-than-any-comm"));
    let existing =
        [&short, &long].map(|program| Process::at_gate(&mut command(program, "getppid 1")));
    let tracer = attach(&format!("-c syscall --comm {name}-? --comm {name}-long*comm"));

    for process in existing {
        process.finish().success();
    }
    finish(&mut command(&long, "getppid 10")).success();
    finish(&mut command(WORKLOAD, &format!("rename {name}-b 50"))).success();
    finish(&mut command(WORKLOAD, &format!("rename {name}-no 1000"))).success();
    assert_eq!(getppid_calls(tracer.interrupt()), 112);
}

#[test]
fn comm_matches_a_script_and_warns_until_then() {
    needs_root!();
    let (folder, name) = (Folder::new(), format!("{}-a-long-script.sh", unique_name('s')));
    let script = folder.script(&name, &format!("#!/bin/sh\n{WORKLOAD} odd-numbers\n"));
    let mut tracer = attach(&format!("-c syscall --comm {name}"));
    tracer.says("nothing matches --comm");
    finish(&mut command(script, "")).success();
    assert_eq!(tracer.interrupt().calls("???"), 15);
}

#[test]
fn a_target_in_a_container_has_the_pid_that_the_user_sees() {
    needs_root!();
    let container = Process::at_gate(&mut shell(NEW_PID_NAMESPACE, "exec $WORKLOAD getppid 5"));
    let pid = container.child_pid().unwrap();
    let tracer = attach(&format!("{pid} -c syscall,timeline"));
    container.finish().success();
    let report = tracer.report();
    assert!(report.events().iter().all(|event| (event.pid, event.tid) == (pid, pid)));
    assert_eq!(getppid_calls(report), 5);
}

#[test]
fn a_tracer_in_a_container_uses_the_pids_of_the_container() {
    needs_root!();
    let script = "exec 3<&0; $WORKLOAD getppid 5 <&3 >/dev/null & $TRACER attach $! -c syscall,timeline -f json";
    let report = Process::tracing(shell(NEW_PID_NAMESPACE, script).env("GATED", "1")).report();
    assert!(report.events().iter().all(|event| event.pid == 2));
    assert_eq!(getppid_calls(report), 5);
}

#[test]
fn a_target_that_exits_during_the_attach_gives_a_report_or_a_message() {
    needs_root!();
    for delay in [0, 10, 30, 60, 90, 120, 200] {
        let target = gated("getppid 1");
        let tracer = Process::start(&mut tracer(&format!("attach {} -c syscall", target.pid())));
        std::thread::sleep(std::time::Duration::from_millis(delay));
        // Not reaped, so it stays a zombie, and its pid stays ours.
        target.signal(Signal::KILL);
        let finished = tracer.finish();
        if finished.status == 0 {
            assert!(finished.stdout.ends_with("Total\n"));
        } else {
            finished.exits(1, &["exited before tracing began"]);
        }
    }
}

#[test]
fn a_duration_or_sigterm_ends_the_session_and_not_the_target() {
    needs_root!();
    let mut target = gated("getppid 1");
    let report = attach(&format!("{} -c syscall -d 200ms", target.pid())).report();
    assert!(report.0["session"]["duration_ns"].as_u64().unwrap() >= 200_000_000);
    let tracer = attach(&format!("{} -c timeline", target.pid()));
    tracer.signal(Signal::TERM);
    assert_eq!(tracer.report().lifetimes(), []);
    assert!(target.is_running());
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_stranger_with_a_dead_targets_pid_is_not_traced() {
    needs_guest!();
    let (target, keeps_session_open) = (gated("getppid 5"), gated("getppid 0"));
    let pid = target.pid();
    let tracer = attach(&format!("{pid} {} -c syscall", keeps_session_open.pid()));
    target.finish().success();
    eventually("the pid to be reused", || {
        fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
        let stranger = gated("getppid 1000");
        let reused = stranger.pid() == pid;
        stranger.finish().success();
        reused
    });
    assert_eq!(getppid_calls(tracer.interrupt()), 5);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_all_traces_everything_but_the_tracer_and_the_idle_task() {
    needs_guest!();
    let tracer = attach("--all -c syscall,timeline");
    let own_pid = tracer.pid();
    finish(&mut command(WORKLOAD, "getppid 123")).success();
    let report = tracer.interrupt();
    assert!(report.events().iter().all(|event| event.tid != 0 && event.pid != own_pid));
    assert!(report.events().iter().any(|event| event.comm == "kthreadd"));
    report.lifetimes();
    assert_eq!(getppid_calls(report), 123);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_cgroup_matches_subtrees_now_and_later() {
    needs_guest!();
    let enter = |cgroup: &str, process: &Process| {
        let folder = format!("/sys/fs/cgroup/{cgroup}");
        fs::create_dir_all(&folder).unwrap();
        fs::write(format!("{folder}/cgroup.procs"), process.pid().to_string()).unwrap();
    };
    let [early, late, outside] = ["getppid 1", "threads 2 10", "getppid 1000"].map(gated);
    enter("apps/web-1.service", &early);
    let tracer = attach("--cgroup /apps/web-*.service -c syscall");
    enter("apps/web-2.service/deep/down", &late);
    enter("apps/db/web-3.service", &outside);
    for process in [early, late, outside] {
        process.finish().success();
    }
    assert_eq!(getppid_calls(tracer.interrupt()), 41);
}
