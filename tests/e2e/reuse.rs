//! An address, an inode or a pid means one thing and later another. Each sample has the name that
//! held when it was taken.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

/// Counts tracer's descriptors of files whose path ends so.
fn times_open(tracer: &Process, path: &str) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", tracer.pid())).unwrap().flatten();
    let paths = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    paths.filter(|open| open.ends_with(path)).count()
}

/// Waits until tracer has opened a file whose path ends so.
fn await_open(tracer: &Process, path: &str) {
    eventually("tracer to open the file", || times_open(tracer, path) > 0);
}

/// Time for tracer to read a file, and for the clock that dates files to move on.
fn pause() {
    std::thread::sleep(std::time::Duration::from_millis(if in_guest() { 5000 } else { 700 }));
}

/// Traces `jit.c`, and calls `at_wait` for each of its waits after the first.
fn trace_jit(steps: &str, mut at_wait: impl FnMut(&Process, &str)) -> Report {
    let mut target = Process::at_gate(&mut command(native("jit"), steps));
    let map = format!("/tmp/perf-{}.map", target.pid());
    let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
    for _ in 1..steps.matches("wait").count() {
        target.run_to_next_gate();
        at_wait(&tracer, &map);
    }
    target.finish().success();
    let report = tracer.report();
    fs::remove_file(map).unwrap();
    report
}

fn calls_from<const N: usize>(report: &Report, names: [&str; N]) -> [u64; N] {
    let profile = report.profile("syscall-stacks");
    println!("{profile}");
    names.map(|name| profile.through(&["main", name, "getppid"]))
}

#[test]
fn recompiled_code_has_each_name_for_exactly_its_calls() {
    needs_root!();
    let report = trace_jit("wait =one 1 wait 10 +two 200 +one 3000 +three 40000", |tracer, map| {
        await_open(tracer, map);
        pause();
    });
    assert_eq!(calls_from(&report, ["one", "two", "three"]), [3011, 200, 40000]);
    assert_eq!(report.notes(), "");
}

#[test]
fn a_perf_map_may_be_rewritten_or_replaced() {
    needs_root!();
    let report = trace_jit("wait =one 1 wait =two 20 wait @six 300 wait 4000", |_, _| pause());
    let [one, two, six, either] =
        calls_from(&report, ["one", "two", "six", "[ambiguous] two or six"]);
    // Until tracer has opened the new file, it can tell only that the old one is gone.
    assert_eq!([one, two, six + either], [1, 20, 4300]);
    assert!(six >= 4000);
}

#[test]
fn code_that_was_recompiled_unseen_is_marked() {
    needs_root!();
    let report = trace_jit("wait wait =one 1 +two 20 wait", {
        let mut signals = [Signal::STOP, Signal::CONT].into_iter();
        move |tracer, _| {
            tracer.signal(signals.next().unwrap());
            pause();
        }
    });
    assert_eq!(calls_from(&report, ["[ambiguous] one or two"]), [21]);
    assert!(report.notes().contains("several names"));
}

#[test]
fn code_may_be_named_before_the_attach_or_after_it_has_run() {
    needs_root!();
    assert_eq!(calls_from(&trace_jit("=old +JS:*new wait 5", |_, _| ()), ["JS:*new"]), [5]);
    assert_eq!(calls_from(&trace_jit("wait 5 wait =late", |_, _| pause()), ["late"]), [5]);
}

#[test]
fn host_only_a_vast_perf_map_is_read_in_pieces_and_up_to_a_limit() {
    needs_root!();
    let mut peaks = Vec::new();
    let steps = "wait =one 1 wait ~200 +two 20 wait ~2000 +three 300";
    let report = trace_jit(steps, |tracer, _| {
        pause();
        peaks.push(tracer.peak_memory());
    });
    assert_eq!(calls_from(&report, ["one", "two", "[anonymous]"]), [1, 20, 300]);
    assert!(report.notes().contains("more than 1 GiB"));
    assert!(peaks[1] < peaks[0] + 50, "{peaks:?}");
}

#[test]
fn host_only_stacks_of_an_outdated_perf_map_are_forgotten_unless_a_thread_waits_in_them() {
    needs_root!();
    let steps = "wait =one 1 wait sleep *100000 wait *200000 wait";
    let mut target = Process::at_gate(&mut command(native("jit"), steps));
    let map = format!("/tmp/perf-{}.map", target.pid());
    let tracer = attach(&format!("{} -c syscall-stacks,offcpu", target.pid()));
    let peaks = [(); 3].map(|()| {
        target.run_to_next_gate();
        pause();
        tracer.peak_memory()
    });
    target.finish().success();
    let report = tracer.report().complete();
    fs::remove_file(map).unwrap();
    assert_eq!(calls_from(&report, ["one"]), [300_001]);
    assert!(report.profile("offcpu").through(&["sleep_in", "one"]) > 1_000_000);
    println!("{peaks:?}");
    // Each stack that was kept would take over 400 bytes.
    assert!(peaks[2] < peaks[1] + 50, "{peaks:?}");
}

#[test]
fn processes_with_one_pid_do_not_share_a_perf_map() {
    needs_root!();
    // The maps go to a /tmp of their own, so all else must be elsewhere.
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let folder = folder.path().display();
    let pause = if in_guest() { 5 } else { 1 };
    let as_pid_500 = format!("sleep {pause}; echo 499 >/proc/sys/kernel/ns_last_pid; ./jit");
    let script = format!(
        "cd {folder} && cp {} . && exec 3<$TRACER && mount -t tmpfs none /tmp &&
         /proc/self/fd/3 run -c syscall-stacks -o report.json -- \
         sh -c '{as_pid_500} =one 1; {as_pid_500} =two 20; {as_pid_500} 300; exit'",
        native("jit"),
    );
    finish(&mut shell("/usr/bin/unshare --mount --pid --fork --mount-proc", &script)).success();
    let report = Report::read(&format!("{folder}/report.json"));
    assert_eq!(calls_from(&report, ["one", "two", "[anonymous]"]), [1, 20, 300]);
    assert!(report.notes().contains("older than their process"));
}

#[test]
fn a_library_may_be_replaced_by_one_of_the_same_size_and_time() {
    needs_root!();
    let folder = Folder::new();
    let path = folder.join("plugin.so");
    let mut target = Process::at_gate(&mut command(native("plain"), &format!("reload {path}")));
    let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
    target.send("\n");
    let sizes = ["first.so", "other.so"].map(|name| fs::metadata(native(name)).unwrap().len());
    assert_eq!(sizes[0], sizes[1]);
    for (library, how) in [("first.so", ""), ("other.so", ""), ("first.so", "--remove-destination")]
    {
        let script = format!("cp {how} {} {path} && touch -d @1 {path}", native(library));
        finish(&mut shell("", &script)).success();
        target.run_to_next_gate();
        pause();
    }
    target.finish().success();
    assert_eq!(calls_from(&tracer.report(), ["first_work", "other_work"]), [20, 10]);
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_names_in_copied_stacks() {
    needs_root!();
    // No table is loaded while tracer is stopped, so every stack is copied at the C library.
    let [first, other] = ["first.so", "other.so"].map(native);
    let folder = Folder::new();
    let script = format!(
        "cp $(grep -om1 '/.*/libc.so.*' /proc/$$/maps) {1}; echo ready; read _; unset GATED
         LD_LIBRARY_PATH={1} {0} load {first} {other}",
        native("plain"),
        folder.path()
    );
    let target = Process::at_gate(&mut shell("", &script));
    let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
    tracer.signal(Signal::STOP);
    target.finish().success();
    tracer.signal(Signal::CONT);
    assert_eq!(calls_from(&tracer.report(), ["first_work", "other_work"]), [10, 10]);
}

#[test]
fn host_only_an_interpreter_that_is_linked_again_is_not_probed_twice() {
    needs_root!();
    let folder = Folder::new();
    let python = folder.copy_program(PYTHON, "python3");
    // Loading a library has the process's files looked at again.
    let script = "import os, sys, time
def counted(): pass
print('ready', flush=True); sys.stdin.readline()
os.link(sys.executable, sys.executable + '.link')
import _json
time.sleep(1)
for _ in range(100): counted()";
    let report = trace_command("-c python", command(python, "-c").arg(script)).0.complete();
    assert_eq!(report.row("python", "counted")["count"], 100);
}

#[test]
fn host_only_a_file_whose_mode_changes_is_held_once() {
    needs_root!();
    let folder = Folder::new();
    let python = folder.copy_program(PYTHON, "python3");
    // A new process has its files looked at again.
    let script = "import os, sys, time
def counted(): os.getppid()
print('ready', flush=True); sys.stdin.readline()
for _ in range(10):
    os.chmod(sys.executable, 0o755)
    if os.fork() == 0:
        os.getpid(); time.sleep(0.1); counted(); os._exit(0)
    os.wait()
print('ready', flush=True); sys.stdin.readline()";
    let mut target = Process::at_gate(command(&python, "-c").arg(script));
    let tracer = attach(&format!("{} -c syscall-stacks", target.pid()));
    target.run_to_next_gate();
    pause();
    assert_eq!(times_open(&tracer, &python), 1);
    target.finish().success();
    assert_eq!(tracer.report().profile("syscall-stacks").through(&["Py_RunMain", "getppid"]), 10);
}
