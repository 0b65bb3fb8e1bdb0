//! The profiles' values, and how far their stacks reach.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn a_three_to_one_split_shows_as_that() {
    needs_root!(alone);
    for build in ["plain", "with-frame-pointers"] {
        let (report, printed) = trace_native("-c cpu", build, "split 2000");
        let profile = report.complete().profile("cpu");
        let [long, short] = ["three_quarters", "one_quarter"]
            .map(|it| profile.through(&["main", "split", it, "spin"]));
        let share = 100.0 * long as f64 / (long + short) as f64;
        assert!((72.0..=78.0).contains(&share), "{build}: {share}%");
        let expected = printed.trim().parse::<u64>().unwrap() * 997 / 1_000_000_000;
        let percent = 100 * profile.total() / expected;
        // An emulator on a busy machine skips most ticks, but it never adds one.
        let least = unless_emulated(95, 10);
        assert!((least..105).contains(&percent), "{build}: {percent}% of {expected} samples");
    }
}

#[test]
fn a_sample_in_the_kernel_joins_the_user_stack() {
    needs_root!();
    let profile = trace_native("-c cpu -F 499", "plain", "calls 2000000").0.profile("cpu");
    let entry = if cfg!(target_arch = "aarch64") { "el0_svc_[k]" } else { "do_syscall_64_[k]" };
    assert!(profile.through(&["main", "caller", "getppid", entry]) > 0, "{profile}");
}

#[test]
fn offcpu_gives_the_length_of_a_sleep_and_where_it_is() {
    needs_root!(alone);
    let (report, printed) = trace_native("-c offcpu", "plain", "nap 500");
    let profile = report.complete().profile("offcpu");
    let blocked = profile.through(&["main", "nap", "usleep", "do_nanosleep_[k]"]);
    assert!(
        (490_000..=printed.trim().parse::<u64>().unwrap() / 1000).contains(&blocked),
        "{profile}"
    );
    assert!(!profile.to_string().contains("bpf_"), "{profile}");
}

/// The kernel's frames of a place that blocks often are remembered, and must not pass for another's.
#[test]
fn one_place_that_blocks_in_two_ways_has_two_kernel_stacks() {
    needs_root!(alone);
    let program = "import os, socket, threading, time
pipe, ends = os.pipe(), socket.socketpair()
waits = ([(pipe, 0.0002)] * 100 + [([end.fileno() for end in ends], 0.3)]) * 3
read = threading.Semaphore(0)
def write():
    for (_, descriptor), seconds in waits:
        time.sleep(seconds); os.write(descriptor, b'x'); read.acquire()
threading.Thread(target=write).start()
for (descriptor, _), _ in waits:
    os.read(descriptor, 1); read.release()";
    let profile = run("-c offcpu", PYTHON, &["-c", program]).0.complete().profile("offcpu");
    let through = |part| profile.with_frame(|frame| frame.contains(part)).total();
    assert!(through("unix_stream_read") > 850_000 && through("pipe_read") > 30_000, "{profile}");
}

#[test]
fn a_thread_that_stays_blocked_has_its_whole_wait() {
    needs_root!(alone);
    let target = Process::at_gate(&mut command(native("plain"), "calls 0"));
    let report = attach(&format!("{} -c offcpu -d 2", target.pid())).report();
    let blocked = report.profile("offcpu").through(&[&["main", "gate"], IN_READ].concat());
    assert_within(
        unless_emulated(2.0, 10.0),
        blocked * 1000,
        report.0["session"]["duration_ns"].as_u64().unwrap(),
    );
}

#[test]
fn a_million_calls_have_one_stack() {
    needs_root!();
    let profile = run("-c syscall-stacks", &native("plain"), &["calls", "1000000"])
        .0
        .complete()
        .profile("syscall-stacks");
    assert_eq!(
        profile.through(&["plain", "_start", "main", "caller", "inlined", "getppid"]),
        1_000_000,
        "{profile}"
    );
}

#[test]
fn a_hundred_thousand_distinct_stacks_stay_distinct() {
    needs_root!(alone);
    let profile = trace_native("-c syscall-stacks", "plain", "distinct 100000")
        .0
        .complete()
        .profile("syscall-stacks");
    let stacks = profile.0.iter().filter(|(frames, _)| frames.last().unwrap() == "getppid");
    assert_eq!(stacks.map(|(_, value)| *value).collect::<Vec<_>>(), [1; 100_000]);
}

#[test]
fn every_call_of_a_brief_process_reaches_its_root() {
    needs_root!();
    let script =
        format!("{0} thread; {0} signal; {0} load {1}", native("plain"), native("first.so"));
    let (report, _) = run("-c syscall,syscall-stacks --threads", "env", &["sh", "-c", &script]);
    let profile = report.profile("syscall-stacks");
    assert_eq!(profile.through(&["plain", "helper", "worker", "caller"]), 10, "{profile}");
    assert_eq!(
        profile.through(&["_start", "main", "interrupted", "raise", "handler", "caller"]),
        10,
        "{profile}"
    );
    assert_eq!(
        profile.through(&["_start", "main", "load_and_call", "plugin_main", "first_work"]),
        10,
        "{profile}"
    );
    assert_eq!(profile.through(&["plain", "[incomplete]"]), 0, "{profile}");
    let first_execve = 1;
    assert_eq!(profile.total() + first_execve, report.0["reports"]["syscall"]["total"]);
}

#[test]
fn a_signal_handler_may_have_a_stack_of_its_own() {
    needs_root!();
    let profile =
        trace_native("-c syscall-stacks", "plain", "signal 1").0.profile("syscall-stacks");
    assert_eq!(profile.through(&["_start", "interrupted", "[signal]", "handler"]), 10, "{profile}");
}

#[test]
fn a_library_that_replaces_another_gets_its_own_names() {
    needs_root!();
    let [first, other] = ["first.so", "other.so"].map(native);
    let report =
        trace_native("-c syscall-stacks", "plain", &format!("load {first} {other} {first}")).0;
    let profile = report.profile("syscall-stacks");
    assert_eq!(
        ["first_work", "other_work"].map(|it| profile.through(&["main", it])),
        [20, 10],
        "{profile}"
    );
}

#[test]
fn stacks_pass_through_the_vdso() {
    needs_root!();
    // The clock of a thread's CPU time is one that the vDSO hands to the kernel.
    let profile =
        trace_native("-c syscall-stacks", "plain", "split 50").0.profile("syscall-stacks");
    let leaf =
        if cfg!(target_arch = "aarch64") { "__kernel_clock_gettime" } else { "clock_gettime" };
    assert!(profile.through(&["_start", "main", "split", leaf]) > 1, "{profile}");
    assert_eq!(profile.through(&["[incomplete]"]), 0, "{profile}");
}

#[test]
fn frame_pointers_stand_in_for_a_table_and_without_either_the_stack_says_so() {
    needs_root!();
    let profile = trace_native("-c syscall-stacks", "without-tables", "recurse 3")
        .0
        .profile("syscall-stacks");
    assert_eq!(
        profile.through(&["_start", "main", "recurse", "recurse", "recurse", "caller"]),
        1,
        "{profile}"
    );

    // arm64 keeps an outer function's frame pointer, which leads on past those without one.
    if cfg!(target_arch = "aarch64") {
        return;
    }
    let report = trace_native("-c syscall-stacks", "without-either", "recurse 3").0.complete();
    assert_eq!(report.profile("syscall-stacks").through(&["[incomplete]", "caller", "getppid"]), 1);
    assert!(report.notes().contains("could not be followed to their root"));
}

#[test]
fn frames_cuts_a_deep_stack_and_marks_it() {
    needs_root!();
    let deepest = |options| {
        let report = trace_native(options, "stripped", "recurse 500").0;
        let stacks = report.profile("syscall-stacks").0;
        (
            stacks.into_iter().find(|(frames, _)| frames.last().unwrap() == "getppid").unwrap().0,
            report.notes(),
        )
    };
    let (frames, notes) = deepest("-c syscall-stacks");
    assert_eq!((frames.len(), &*frames[1]), (102, "[truncated]"));
    assert!(notes.contains("deeper than --frames"));
    let (frames, notes) = deepest("-c syscall-stacks --frames 600");
    assert!(frames.len() > 503 && notes.is_empty(), "{notes}");
}

#[test]
fn io_stacks_name_the_writer_and_say_what_they_leave_out() {
    needs_root!();
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let (report, _) =
        trace_native("-c io-stacks", "plain", &format!("disk {}/file", on_disk.path().display()));
    let profile = report.profile("io-stacks");
    assert!(profile.through(&["main", "write_and_sync", "fsync"]) >= 5, "{profile}");
    assert!(profile.through(&["main", "write_directly"]) >= 7, "{profile}");
    assert!(report.notes().contains("not charged to the writer"));
}

#[test]
fn host_only_real_programs_reach_their_roots() {
    needs_root!();
    let folder = Folder::new();
    let numbers = folder.join("numbers");
    let text: String =
        (0..700_000u64).map(|it| format!("{}\n", it.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    std::fs::write(&numbers, &text[..]).unwrap();
    let python = "import json, re, hashlib
for _ in range(150): hashlib.sha512(json.dumps(re.findall('a+', 'ab' * 20000)).encode()).digest()";
    for (program, arguments) in [
        (PYTHON, &["-c", python][..]),
        ("sort", &["--parallel=2", "-o", "/dev/null", &numbers]),
        ("xz", &["-1", "-T2", "-k", &numbers]),
        (WORKLOAD, &["burn", "2", "400"]),
    ] {
        let profile = run("-c cpu --frames 1000", program, arguments).0.complete().profile("cpu");
        // A stack that has no marker ended at a function whose table says that it has no caller.
        let cut = profile.through(&["[incomplete]"]) + profile.through(&["[truncated]"]);
        assert!(profile.total() > 200 && cut * 100 <= profile.total(), "{program}: {profile}");
    }
}

#[test]
fn a_stopped_tracer_loses_no_call_unreported() {
    needs_root!(alone);
    let target = Process::at_gate(&mut command(native("plain"), "distinct 100000"));
    let tracer = attach(&format!("{} -c syscall,syscall-stacks", target.pid()));
    tracer.signal(Signal::STOP);
    target.finish().success();
    tracer.signal(Signal::CONT);
    let report = tracer.report();
    assert!(report.lost("stack_ring_full") > 0);
    let accounted = report.profile("syscall-stacks").total() + report.lost("stack_ring_full");
    assert_eq!(accounted, report.0["reports"]["syscall"]["total"]);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_cpu_that_comes_online_is_sampled() {
    needs_guest!();
    set_cpu_online(false);
    let script = format!("echo ready; read _; GATED= taskset 2 {} split 500", native("plain"));
    let target = Process::at_gate(&mut shell("", &script));
    let tracer = attach(&format!("{} -c cpu", target.pid()));
    set_cpu_online(true);
    target.finish().success();
    let report = tracer.report();
    assert!(report.profile("cpu").through(&["split"]) > 50);
    assert_eq!(report.lost("cpu_sampled_late"), 1);
}
