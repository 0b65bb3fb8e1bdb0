//! The same workloads, with DTrace and with eBPF.

use super::{DTRACE, dialects};
use crate::harness::*;

/// What `run` gives with eBPF, and with DTrace.
fn both(options: &str, program: &str, arguments: &str) -> [Report; 2] {
    let arguments: Vec<_> = arguments.split(' ').collect();
    ["", DTRACE]
        .map(|backend| run(&format!("{backend} {options}"), program, &arguments).0.complete())
}

#[test]
fn host_only_dtrace_counts_the_same_calls_and_errors() {
    needs_root!(alone);
    let [ours, theirs] =
        both("-c syscall,futex,fcntl,socketcall --latency", WORKLOAD, "operations");
    for table in ["syscall", "futex", "fcntl", "socketcall"] {
        let rows = |report: &Report| -> Vec<_> {
            report
                .list(table, "rows")
                .iter()
                .map(|it| ["name", "number", "count", "errors"].map(|key| it[key].clone()))
                .collect()
        };
        assert_eq!(rows(&theirs), rows(&ours), "{table}");
    }
    let [ours, theirs] = both("-c syscall", WORKLOAD, "odd-numbers");
    assert_eq!(theirs.list("syscall", "rows"), ours.list("syscall", "rows"));
    for workload in ["threads 8 20000", "leader-exits 500", "exec-in-thread 500"] {
        let [ours, theirs] = both("-c syscall", WORKLOAD, workload);
        assert_eq!(theirs.calls("getppid"), ours.calls("getppid"), "{workload}");
    }
}

#[test]
fn host_only_dtrace_follows_descendants_and_names_and_keeps_the_status() {
    needs_root!(alone);
    let script = "for i in $(seq 200); do $WORKLOAD getppid 10; done";
    assert_eq!(
        run(&format!("{DTRACE} -c syscall"), "sh -c", &[script]).0.complete().calls("getppid"),
        2001
    );
    assert_eq!(
        run(&format!("{DTRACE} -c syscall --no-children"), "sh -c", &[script]).0.calls("getppid"),
        1
    );
    assert_eq!(
        trace(&format!("{DTRACE} -c syscall"), "threads 4 1000").0.complete().calls("getppid"),
        8000
    );

    finish(tracer(&format!("run {DTRACE} -c syscall -- sh -c")).arg("exit 7")).exits(7, &[]);

    let folder = Folder::new();
    let program = folder.copy_program(WORKLOAD, &(unique_name('d') + "\"\n;"));
    let tracer = attach(&format!("{DTRACE} -c syscall --comm {{x,{}}}*;", unique_name('d')));
    finish(&mut command(program, "getppid 77")).success();
    finish(&mut command(WORKLOAD, "getppid 5")).success();
    assert_eq!(tracer.interrupt().complete().calls("getppid"), 77);
}

#[test]
fn host_only_dtrace_has_the_same_bytes_and_whole_lifetimes() {
    needs_root!(alone);
    let [ours, theirs] = both("-c timeline", WORKLOAD, "datagrams 300");
    assert_eq!(
        ["READ", "WRITE"].map(|op| theirs.amounts(op)),
        ["READ", "WRITE"].map(|op| ours.amounts(op))
    );
    // Its last two go through a 32-bit `socketcall`, whose arguments the script does not read.
    let [ours, theirs] = ["", DTRACE]
        .map(|backend| run(&format!("{backend} -c timeline"), WORKLOAD, &["every-transfer"]).0);
    for op in ["READ", "WRITE"] {
        assert_eq!(theirs.amounts(op), ours.amounts(op).split_last().unwrap().1);
    }
    assert!(theirs.lost("uncounted_io") >= 2);

    let (report, printed) =
        run(&format!("{DTRACE} -c timeline,summary"), WORKLOAD, &["burn", "3", "200"]);
    let (report, lines) =
        (report.complete(), printed.lines().filter_map(|line| line.split_once(' ')));
    for (tid, cpu_ns) in lines.map(|(tid, ns)| (tid.parse::<u32>().unwrap(), ns.parse().unwrap())) {
        assert_within(3.0, report.lifetimes().iter().find(|it| it.0 == tid).unwrap().1, cpu_ns);
        let thread = report.list("summary", "threads").iter().find(|it| it["tid"] == tid).unwrap();
        assert_within(3.0, thread["on_cpu_ns"].as_u64().unwrap(), cpu_ns);
        assert_eq!(thread["blocked"][0]["on"], "clock_nanosleep");
    }
    assert_eq!(report.list("summary", "threads").last().unwrap()["blocked"][0]["on"], "futex");
}

#[test]
fn host_only_dtrace_gives_the_same_shares_of_stacks() {
    needs_root!(alone);
    // DTrace follows frame pointers, and names frames while their process lives.
    let trace = |name: &str, words: &str| {
        let mut target =
            Process::at_gate(&mut command(native("unoptimised"), &format!("linger {words}")));
        let tracer = attach(&format!("{} {DTRACE} -c {name}", target.pid()));
        target.run_to_next_gate();
        tracer.interrupt()
    };
    let profile = |name, words: &str| trace(name, words).profile(name);
    let cpu = profile("cpu", "split 2000");
    let [long, short] =
        ["three_quarters", "one_quarter"].map(|it| cpu.through(&["main", "split", it]));
    assert!((72..=78).contains(&(100 * long / (long + short).max(1))), "{cpu}");
    // Debian's libc has no frame pointers, so a real dtrace misses the function that called it.
    let report = trace("syscall-stacks", "calls 50000");
    let (calls, lost) = (report.profile("syscall-stacks"), report.lost("dtrace_aggregation_drops"));
    assert_eq!(calls.through(&["getppid"]) + lost, 50_000, "{calls}");
    assert!(calls.through(&["main", "getppid"]) > 10_000, "{calls}");
    let blocked = profile("offcpu", "nap 500");
    assert_within(10.0, blocked.through(&["clock_nanosleep"]), 500_000);
    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let requests = profile("io-stacks", &format!("disk {}/file", on_disk.path().display()));
    assert!(requests.through(&["fsync"]) >= 5, "{requests}");
}

#[test]
fn host_only_dtrace_names_the_hog_in_a_recording_too() {
    needs_root!(alone);
    let (folder, mut victim) = (Folder::new(), gated("victim"));
    let recording = folder.join("run.tracer");
    let tracing =
        attach(&format!("{} {DTRACE} -c wakeup,summary -o - -o {recording}", victim.pid()));
    let starved_ns = starve(&mut victim);
    let report = tracing.report().complete();
    let worst = &report.list("wakeup", "worst")[0];
    assert_eq!((&worst["tid"], &worst["cause"]), (&victim.pid().into(), &"woken".into()));
    assert_within(5.0, worst["delay_ns"].as_u64().unwrap(), starved_ns);
    assert!(worst["text"].as_str().unwrap().contains("currently running hog ("), "{worst}");
    assert_eq!(
        Report::parse(&finish(&mut tracer(&format!("report {recording} -f json"))).stdout).0,
        report.0
    );
}

#[test]
fn host_only_dtrace_feeds_the_daemon_across_a_reload() {
    needs_root!(alone);
    let (folder, name) = (Folder::new(), unique_name('e'));
    let program = folder.copy_program(WORKLOAD, &name);
    let config = format!(
        "backend = 'dtrace'\n{}",
        group("web", &format!("comm = '{name}'\nwakeup_threshold = '30ms'"))
    );
    let mut daemon = Daemon::start(&config);
    for round in 1..=2 {
        finish(&mut command(&program, "threads 2 500")).success();
        assert_eq!(daemon.metrics().calls("web", "getppid"), 2000 * round);
        daemon.reload(&config, "reloaded");
    }
    starve(&mut Process::at_gate(&mut command(&program, "victim")));
    daemon.process.says("behind hog (");
    let metrics = daemon.metrics();
    assert!(
        metrics.sum("runnable_seconds_total", &["web"]) > 0.03
            && metrics.sum("cpu_seconds_total", &["web"]) > 0.0
    );
    assert_eq!(metrics.sum("lost_events_total", &[]), 2.0);
}

#[test]
fn every_dialect_agrees_with_ebpf() {
    needs_root!(alone);
    let collectors = "-c syscall,socketcall,timeline,summary,wakeup";
    // An emulated CPU takes far longer over a probe.
    let slack = if in_guest() { 2.5 } else { 1.0 };
    let ours = trace(collectors, "datagrams 300").0.complete();
    for dialect in dialects() {
        println!("{dialect}:");
        let options = format!("{DTRACE} --dialect {dialect}");
        let theirs = trace(&format!("{options} {collectors}"), "datagrams 300").0.complete();
        assert_eq!(
            (theirs.counts("syscall"), theirs.counts("socketcall")),
            (ours.counts("syscall"), ours.counts("socketcall"))
        );
        assert_eq!((theirs.amounts("WRITE"), theirs.calls("sendto")), (ours.amounts("WRITE"), 300));
        let (report, printed) = trace(&format!("{options} -c summary,cpu"), "burn 2 200");
        for (tid, cpu_ns) in printed.lines().filter_map(|line| line.split_once(' ')) {
            let thread = report
                .list("summary", "threads")
                .iter()
                .find(|it| it["tid"].as_u64().unwrap() as u32 == tid.parse::<u32>().unwrap());
            assert_within(
                slack * 20.0,
                thread.unwrap()["on_cpu_ns"].as_u64().unwrap(),
                cpu_ns.parse().unwrap(),
            );
        }
        assert_within(slack * 25.0, report.complete().profile("cpu").total(), 400);

        // The victim is asleep at the attach, which macOS's script does not see the end of.
        if dialect == "macos" {
            continue;
        }
        let mut victim = gated("victim");
        let tracing = attach(&format!("{} {options} -c wakeup", victim.pid()));
        let starved_ns = starve(&mut victim);
        assert_within(
            slack * 5.0,
            tracing.report().list("wakeup", "worst")[0]["delay_ns"].as_u64().unwrap(),
            starved_ns,
        );
    }
}

/// These scripts have every process's stacks saved, and every Python probed.
#[test]
#[ignore = "runs in a guest"]
fn guest_only_a_foreign_dialect_has_the_same_waits_and_python_calls() {
    needs_guest!();
    let mut target = Process::at_gate(&mut command(PYTHON, &format!("-B {KNOWN_PY} fib15")));
    let tracing = attach(&format!("{} {DTRACE} --dialect macos -c python", target.pid()));
    target.send("\n");
    eventually("Python to exit", || !target.is_running());
    assert_eq!(tracing.report().row("python", "fib")["count"], 1973);

    let (report, printed) =
        trace_native(&format!("{DTRACE} --dialect illumos -c offcpu"), "plain", "nap 1000");
    assert_within(
        25.0,
        report.profile("offcpu").through(&["main", "nap"]),
        printed.trim().parse::<u64>().unwrap() / 1000,
    );
}

#[test]
fn host_only_every_script_of_every_dialect_compiles() {
    let folder = Folder::new();
    let script = folder.join("script.d");
    let collectors =
        ["summary,wakeup", "syscall,fcntl --latency", "timeline", "cpu,offcpu --threads", "python"];
    for dialect in ["macos", "freebsd", "illumos", "linux"] {
        for collectors in collectors {
            let targets = format!("{0} --tid {0}", std::process::id());
            let words =
                format!("attach {targets} -c {collectors} --print-script --dialect {dialect}");
            std::fs::write(&script, finish(&mut tracer(&words)).success().stdout).unwrap();
            finish(&mut tracer(&format!("dtrace -e -s {script}"))).success();
        }
    }
}

#[test]
fn host_only_dtrace_blames_a_process_for_all_of_its_threads() {
    needs_root!(alone);
    let victim = gated("victim");
    let tracing = attach(&format!("{} {DTRACE} -c wakeup", victim.pid()));
    let folder = Folder::new();
    let hog = folder.copy_program(WORKLOAD, "hog");
    finish(&mut command(hog, &format!("crowd {} threads bystander", victim.pid()))).success();
    let report = tracing.report();
    let worst = &report.list("wakeup", "worst")[0];
    let first = &worst["shares"]["processes"][0];
    assert_eq!(first["comm"], "hog", "{worst}");
    assert!(first["threads"].as_u64().unwrap() > 1, "{worst}");
}
