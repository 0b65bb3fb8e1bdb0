//! Each provider, on workloads with known answers.

use super::*;

#[test]
fn calls_are_counted_once_under_any_systems_name_and_fail_with_errno() {
    needs_root!();
    let script = r#"syscall::getppid:entry, syscall::getppid_nocancel:entry, syscall::getpp*:entry /pid == $target/ { @both = count(); }
        syscall::getppid_nocancel:entry /pid == $target/ { @both = count(); }
        syscall::getpid_nocancel:return /pid == $target/ { @alone = sum(arg0 != pid); }"#;
    assert!(printed_of(&format!("{WORKLOAD} threads 4 500"), script).starts_with("4000"));
    let script = "syscall::fchdir_nocancel:entry /pid == $target/ { self->fd = (int)arg0; }
        syscall::fchdir_nocancel:return, syscall::fchdir:return /self->fd/ { @[probefunc, self->fd, arg0, errno == EBADF] = count(); }";
    assert!(
        printed_of(&format!("{WORKLOAD} sleep-and-fail"), script).ends_with(" fchdir -1 -1 1 7")
    );

    let script = r#"syscall:::entry /pid == $target/ { @[probefunc] = count(); } END { printa("%s=%@d\n", @); }"#;
    let (printed, (report, _)) = (
        printed_of(&format!("{WORKLOAD} getppid 9"), script),
        run("-c syscall", WORKLOAD, &["getppid", "9"]),
    );
    let counts = printed
        .split(' ')
        .filter_map(|it| it.split_once('='))
        .map(|(name, count)| (name, count.parse().unwrap()));
    assert_eq!(
        counts.chain([("execve", 1)]).collect::<std::collections::BTreeMap<_, _>>(),
        report.counts("syscall")
    );
}

#[test]
fn the_user_registers_are_those_of_the_call() {
    needs_root!();
    let (values, expected) = if cfg!(target_arch = "x86_64") {
        let values = "uregs[R_RDI] == arg0 && uregs[R_R10] == arg3 && uregs[R_R9] == arg5,
            uregs[R_ERR], uregs[R_CS], uregs[R_FS] > 4096";
        (values, "1 110 33 1")
    } else {
        let values = "uregs[R_X0] == arg0 && uregs[R_X3] == arg3 && uregs[R_X5] == arg5,
            uregs[R_X8], uregs[R_PS] & 0xf, uregs[R_SP] > uregs[R_PC]";
        (values, "1 173 0 1")
    };
    let script = format!(
        r#"syscall::getppid:entry /pid == $target/ {{ printf("%d %d %x %d", {values}); }}"#
    );
    assert_eq!(printed_of(&format!("{WORKLOAD} getppid 1"), &script), expected);
}

#[test]
fn processes_are_seen_to_begin_exec_signal_and_end() {
    needs_root!();
    let folder = Folder::new();
    let program = folder.script(
        "parent",
        "#!/bin/sh\ntrap : USR1; /nonexistent 2>&-; kill -USR1 $$; exec $1 getppid 1\n",
    );
    let script = r#"proc:::create /pid == $target/ { child = args[0]->pr_pid; printf("create %d\n", args[0]->pr_ppid == pid); }
        proc:::start /pid == child/ { printf("start %d\n", progenyof($target)); }
        proc:::exec /pid == child/ { printf("exec %s\n", args[0]); }
        proc:::exec-failure /pid == child/ { printf("failure %d\n", args[0]); }
        proc:::signal-send /pid == $target && args[2] == SIGUSR1/ { printf("send %d\n", args[1]->pr_pid == pid); }
        proc:::exec-success /pid == $target && execname == "workload"/ { printf("%s\n", strstr(curpsinfo->pr_psargs, "workload ")); }
        proc:::exit /pid == $target/ { printf("exit %d\n", args[0] == CLD_EXITED); }"#;
    let expected = "create 1 start 1 exec /nonexistent failure 2 send 1 workload getppid 1 exit 1";
    assert_eq!(printed_of(&format!("{program} {WORKLOAD}"), script), expected);
}

#[test]
fn a_thread_that_comes_back_has_the_stacks_with_which_it_left() {
    needs_root!();
    let script = r#"sched:::sleep /pid == $target/ { self->left = timestamp; }
        sched:::on-cpu /self->left/ { @[stack(), ustack()] = sum(timestamp - self->left); self->left = 0; }
        END { trunc(@, 1); printa("%k %k %@d", @); }"#;
    let output = printed_of(&format!("{} nap 300", native("plain")), script);
    assert!(
        output.contains("`do_nanosleep+")
            && output.contains("plain`nap+")
            && !output.contains("bpf_"),
        "{output}"
    );
    let [slept, measured] = [output.split(' ').next(), output.rsplit(' ').next()]
        .map(|it| it.unwrap().parse().unwrap());
    assert_within(if in_guest() { 50.0 } else { 10.0 }, measured, slept);
}

#[test]
fn a_write_to_disk_is_seen_to_start_and_end_with_its_file() {
    needs_root!();
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let script = r#"io:::start /pid == $target && args[2]->fi_name == "file"/ { begun[args[0]->b_edev, args[0]->b_blkno] = 1; }
        io:::start, io:::done /begun[args[0]->b_edev, args[0]->b_blkno] && args[2]->fi_name == "file"/ {
            @[probename, args[0]->b_flags == B_WRITE, basename(args[2]->fi_pathname), args[1]->dev_statname != ""] = sum(args[0]->b_bcount); }"#;
    let output =
        printed_of(&format!("{} disk {}/file", native("plain"), on_disk.path().display()), script);
    assert_eq!(output, "done 1 file 1 20480 start 1 file 1 20480");
}

#[test]
fn functions_are_entered_and_left_with_their_arguments() {
    needs_root!();
    let script = r#"pid$target:a.out:caller:entry { printf("%s(%d)\n", probefunc, arg0); }
        pid$target:libc:getppid:return { @[probemod, arg1 == ppid, ufunc(ucaller)] = count(); }
        pid$target:libsystem_kernel.dylib:getppid:entry { @as_on_macos = count(); }"#;
    let mut target = Process::at_gate(&mut command(native("plain"), "linger thread"));
    let tracing = following(dtrace(&format!("-q -p {} -n", target.pid())).arg(script));
    target.run_to_next_gate();
    tracing.signal(rustix::process::Signal::TERM);
    let output = tracing.finish().success().stdout;
    assert_eq!(
        output.split_whitespace().collect::<Vec<_>>(),
        ["caller(10)", "libc.so.6", "1", "plain`caller", "10", "10"]
    );
    target.finish().success();

    // Deeper than the kernel's own return probes go.
    let script =
        "pid$target::recurse:entry, pid$target::recurse:return { @[probename] = count(); }";
    assert_eq!(
        printed_of(&format!("{} recurse 100", native("plain")), script),
        "entry 100 return 100"
    );
}

#[test]
fn a_conditional_tail_call_is_no_false_return_and_gets_a_warning() {
    needs_root!();
    let name = "a_function_whose_long_name_says_that_it_may_jump_away";
    let script = r#"pid$target:a.out:*jump_away: { printf("%s:%s ", probefunc, probename); }"#;
    let jumps = format!("{} jump 0", native("plain"));
    let ended = finish(dtrace("-qn").args([script, "-c", &jumps]));
    let printed = ended.exits(0, &["some returns of plain`a_function"]).stdout;
    assert_eq!(printed.trim(), format!("{name}:entry {name}:return"));
}

#[test]
fn the_caller_and_the_depth_are_those_of_the_user_stack() {
    needs_root!();
    let script =
        "syscall::getppid:entry /pid == $target/ { @[ustackdepth, ucaller != 0] = count(); }";
    let [shallow, deep] = [1, 11].map(|depth| {
        let printed = printed_of(&format!("{} recurse {depth}", native("plain")), script);
        let (depth, rest) = printed.split_once(' ').unwrap();
        assert_eq!(rest, "1 1");
        depth.parse::<u32>().unwrap()
    });
    assert_eq!(deep, shallow + 10);

    let script = r#"syscall::getppid:entry /pid == $target/ { @[ufunc(ucaller), ucaller] = count(); }
        END { printa("%A %A %@d", @); }"#;
    let mut target = Process::at_gate(&mut command(native("plain"), "linger thread"));
    let tracing = following(dtrace(&format!("-q -p {} -n", target.pid())).arg(script));
    target.run_to_next_gate();
    tracing.signal(rustix::process::Signal::TERM);
    let output = tracing.finish().success().stdout;
    assert!(
        output.starts_with("plain`caller plain`caller+0x") && output.ends_with(" 10\n"),
        "{output}"
    );
    target.finish().success();
}

#[test]
fn static_probes_give_their_arguments_and_raise_their_semaphores() {
    needs_root!();
    let script = r#"shop$target:::order-placed { @[probefunc, copyinstr(arg1)] = sum(arg0); } shop*:::guarded { @last = max(args[0]); }"#;
    assert_eq!(
        printed_of(&format!("{} 10", native("markers")), script),
        "watched 10 main 10 9955 9"
    );
}

#[test]
fn python_is_probed_in_a_process_beside_the_command() {
    needs_root!();
    let target = Process::at_gate(&mut command(PYTHON, &format!("-B {KNOWN_PY} fib15")));
    let script =
        r#"python*:::function-entry /pid == $1 && copyinstr(arg1) == "fib"/ { @ = count(); }"#;
    let tracing = following(dtrace("-q -c cat -n").args([script, &target.pid().to_string()]));
    target.finish().success();
    assert_eq!(tracing.finish().success().stdout.trim(), "1973");
}

#[test]
fn pids_are_those_of_tracers_own_namespace() {
    needs_root!();
    let mut inside = command(
        "unshare",
        &format!("--pid --fork --mount-proc {} dtrace -qn", tracer_path().display()),
    );
    let script = "syscall::getppid:entry /pid == $target/ { @[ppid] = count(); }";
    let output =
        finish(inside.args([script, "-c", &format!("{WORKLOAD} getppid 33")])).success().stdout;
    assert_eq!(output.split_whitespace().collect::<Vec<_>>(), ["1", "33"]);
}

/// The kernel skips a timer's program, and says nothing, while the timer's CPU reads an eBPF map.
#[test]
fn no_tick_is_skipped_because_tracer_reads_its_maps() {
    needs_root!(alone);
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    if allowed.count() < 2 {
        return skip("it needs two CPUs");
    }
    // Each tick makes tracer empty a table, and tells which CPU has the timer.
    let script = r#"tick-1ms { @[ticks++] = count(); printa(" ", @); trunc(@); timer_cpu = cpu; }
        tick-1ms /ticks == 100/ { printf("timer %d\n", timer_cpu); }
        syscall::bpf:entry /pid == $pid && ticks/ { @reads[cpu == timer_cpu] = count(); }
        END { printa("on its CPU: %d\n", @reads); }"#;
    let mut tracing = Process::start(dtrace("-qn").arg(script));
    let timer_cpu: usize = tracing.prints("timer").rsplit(' ').next().unwrap().parse().unwrap();
    let reader = rustix::process::Pid::from_raw(tracing.pid() as i32);
    assert!(!rustix::thread::sched_getaffinity(reader).unwrap().is_set(timer_cpu));
    tracing.signal(rustix::process::Signal::TERM);
    let printed = tracing.finish().success().stdout;
    assert!(printed.contains("on its CPU: 0") && !printed.contains("on its CPU: 1"), "{printed}");
}

#[test]
fn what_linux_cannot_give_is_refused_by_name() {
    for (script, words) in [
        ("vminfo:::pgrec {}", &["vminfo:::pgrec is not supported", "pgpgin"][..]),
        ("lockstat:::spin-spin {}", &["spin-spin is not supported", "adaptive-block"]),
        ("sysinfo:::readch { trace(arg1); }", &["the address of the statistic"]),
        ("tcp:::send { trace(args[1]->cs_pid); }", &["no member cs_pid"]),
        ("tcp:::receive { trace(args[3]->tcps_rnxt); }", &["needs the socket"]),
        ("tcp:::accept-established { trace(args[4]->tcp_seq); }", &["needs a packet"]),
        ("fbt::fop_read:entry {}", &["Linux has no function fop_read"]),
        ("fbt::irq_work_queue:entry {}", &["probes use it themselves"]),
        ("BEGIN { trace(msgsize(0)); }", &["msgsize() is not supported"]),
    ] {
        finish(dtrace("-e -n").arg(script)).exits(1, words);
    }
    finish(&mut dtrace("-e -n sysinfo:::")).exits(0, &["has only these probes", "readch"]);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_the_kernels_functions_are_entered_and_left() {
    needs_guest!();
    let script = r#"fbt::vfs_write:entry /pid == $target && args[2] == 4321/ {
            self->name = stringof(args[0]->f_path.dentry->d_name.name); @stacks[stack(), ustack(1)] = count(); }
        fbt:genunix:vfs_wri*:return /self->name != ""/ { @[probemod, probefunc, self->name] = sum(arg1); self->name = 0; }
        END { printa("%s %s %s %@d", @); printa("%k %k %@d", @stacks); }"#;
    let program = "import os\nfile = os.open('written', os.O_CREAT | os.O_WRONLY)\nfor _ in range(10): os.write(file, bytes(4321))";
    let printed = printed_of_python(&Folder::new(), "", program, script);
    assert!(
        printed.starts_with("vmlinux vfs_write written 43210 ") && printed.ends_with(" 10"),
        "{printed}"
    );
    assert!(
        printed.contains("`ksys_write+")
            && printed.contains("libc.so.6`")
            && !printed.contains("bpf_"),
        "{printed}"
    );
    // The guest has no tracefs mounted.
    finish(&mut dtrace("-e -n fbt:::")).exits(1, &["name at most 500"]);
}

#[test]
#[ignore = "runs in a guest"]
fn guest_only_all_of_the_kernel_is_probed_at_once_and_no_function_twice() {
    needs_guest!();
    let script = r#"syscall::getppid:entry /pid == $target/ { self->on = 1; }
        fbt::: /self->on && probefunc == "__task_pid_nr_ns"/ { @[probemod, probename] = count(); }
        fbt::__task_pid_nr_ns:entry /self->on/ { @["alone", probename] = count(); }
        syscall::getppid:return { self->on = 0; }
        END { printa("%s %s %@d ", @); }"#;
    if !has_fprobes() {
        return;
    }
    let line = format!(
        r#"mount -t tracefs tracefs /sys/kernel/tracing
        exec $TRACER dtrace -qn "$SCRIPT" -c '{WORKLOAD} getppid 7'"#
    );
    let mut private = command("/usr/bin/unshare", "--mount sh -c");
    let finished = finish(private.arg(line).env("TRACER", tracer_path()).env("SCRIPT", script));
    assert_eq!(finished.success().stdout.trim(), "alone entry 7 vmlinux entry 7 vmlinux return 7");
}

/// Tells whether the kernel can probe thousands of its functions with one program.
fn has_fprobes() -> bool {
    std::fs::read_to_string("/proc/kallsyms").unwrap().contains(" register_fprobe_ips\n")
}
