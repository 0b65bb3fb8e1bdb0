//! `tracer run` is transparent to its command.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::harness::*;

fn run_script(options: &str, script: &str) -> std::process::Command {
    let mut run = tracer(&format!("run -c syscall {options} -- sh -c"));
    run.arg(script);
    run
}

#[test]
fn the_exit_status_is_the_commands() {
    needs_root!();
    assert!(finish(&mut run_script("", "exit 42")).exits(42, &[]).stdout.ends_with("Total\n"));
    finish(&mut run_script("", "kill -KILL $$")).exits(137, &[]);
    finish(&mut tracer("run -- no-such-program")).exits(127, &["no-such-program", "PATH"]);
    finish(&mut tracer("run -- /etc/passwd")).exits(126, &["/etc/passwd", "Permission denied"]);
}

#[test]
fn the_command_gets_stdin_and_writes_before_the_report() {
    needs_root!();
    let mut tracer = Process::start(&mut tracer("run -c timeline -- cat"));
    tracer.send("typed\n");
    assert!(tracer.finish().success().stdout.starts_with("typed\nwall_nsec,"));
}

#[test]
fn counting_starts_at_the_commands_exec() {
    needs_root!();
    let (report, _) = run("-c syscall,timeline", WORKLOAD, &["getppid", "0"]);
    assert!(report.events().iter().all(|event| event.comm == "workload"));
    assert_eq!((report.calls("execve"), report.lifetimes().len()), (1, 1));
}

#[test]
fn signals_go_to_the_command() {
    needs_root!();
    for (signal, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::USR1, "USR1")] {
        let script =
            format!("trap 'exit 9' {name}; echo ready; {}", loop_while_parent_lives("sleep 0.01"));
        let tracer = Process::at_gate(&mut run_script("", &script));
        tracer.signal(signal);
        assert!(tracer.finish().exits(9, &[]).stdout.ends_with("Total\n"));
    }
}

#[test]
fn the_command_inherits_no_descriptor_and_no_signal_state() {
    needs_root!();
    // The masks' last digits: the real-time signals before them are the C library's business.
    let look = "sh -c 'grep ^Sig[BI] /proc/self/status | cut -c 18-; ls /proc/self/fd; ulimit -n'";
    let script = |wrapper| format!("ulimit -Sn 500; trap '' HUP; {wrapper} {look}");
    let [plain, traced] =
        ["", "$TRACER run -o /dev/null --"].map(|it| finish(&mut shell("", &script(it))).stdout);
    assert_eq!(traced, plain);
}

#[test]
fn at_the_duration_the_report_is_written_and_the_command_runs_on() {
    needs_root!();
    let folder = Folder::new();
    let path = folder.join("report.json");
    let mut tracer =
        Process::start(&mut run_script(&format!("-d 100ms -o {path}"), "read _; exit 5"));
    tracer.says("waiting for the command");
    assert_eq!(Report::read(&path).calls("exit_group"), 0);
    tracer.finish().exits(5, &[]);
}

#[test]
fn under_sudo_the_command_and_the_files_are_the_users() {
    needs_root!();
    let folder = Folder::new();
    let mut run = run_script("-o report.txt", "id -u; id -G; echo $USER; touch made");
    run.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())));
    let printed = finish(run.current_dir(folder.path())).success().stdout;
    assert_eq!(printed, "65534\n65534\nnobody\n");
    assert_eq!(
        ["report.txt", "made"].map(|it| fs::metadata(folder.join(it)).unwrap().uid()),
        [NOBODY; 2]
    );
}

#[test]
fn host_only_without_privileges_only_the_probes_go_through_sudo() {
    needs_root!();
    let folder = Folder::new();
    let tracer = folder.copy_program(tracer_path(), "tracer");
    folder.copy_program(WORKLOAD, "workload");
    // The rule exists only in this test's own mount namespace.
    let as_nobody = |rule: &str| {
        let script = format!(
            "mount -t tmpfs none /run && echo '{rule}' >/run/rules && chmod 440 /run/rules &&
             mount --bind /run/rules /etc/sudoers &&
             /usr/bin/setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups \
             {tracer} run -c syscall,cpu,offcpu,requests,timeline -o report.json -o report.html -- \
             sh -c 'id -u; echo $KEPT; cat; sleep 0.1; ./workload odd-numbers'"
        );
        let mut shell = shell("setsid --wait /usr/bin/unshare --mount", &script);
        let mut process = Process::start(shell.env("KEPT", "kept").current_dir(folder.path()));
        process.send("typed\n");
        process.finish()
    };
    as_nobody("root ALL=(ALL) ALL").exits(125, &["sudo refused", "as root"]);
    assert_eq!(
        as_nobody("nobody ALL=(ALL) NOPASSWD: ALL").success().stdout,
        "65534\nkept\ntyped\n"
    );
    assert_eq!(Report::read(&folder.join("report.json")).complete().calls("???"), 15);
    assert_eq!(fs::metadata(folder.join("report.json")).unwrap().uid(), NOBODY);
    // Stacks have come from the process that sudo ran, too.
    assert!(fs::read_to_string(folder.join("report.json")).unwrap().contains("do_nanosleep"));
}

/// Runs that test as a shell runs a background job.
#[test]
fn host_only_the_tests_do_not_inherit_ignored_signals() {
    needs_root!();
    let tests = std::env::current_exe().unwrap();
    let script = format!("{} --exact run::signals_go_to_the_command & wait $!", tests.display());
    assert!(finish(&mut shell("", &script)).success().stdout.contains(" 1 passed"));
}

#[test]
fn a_process_that_a_test_drops_takes_its_descendants_along() {
    let mut parent = Process::start(&mut shell("", "sleep 1000 & echo child $!; wait"));
    let stat = format!("/proc/{}/stat", parent.prints("child").trim_start_matches("child "));
    let sleeps = || fs::read_to_string(&stat).is_ok_and(|stat| stat.contains("(sleep) S"));
    eventually("the child to sleep", sleeps);
    drop(parent);
    eventually("the child to die", || !sleeps());
}
