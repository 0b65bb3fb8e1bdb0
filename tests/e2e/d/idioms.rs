//! Scripts as people write them on other systems, beside the collectors that replace them.

use std::collections::BTreeMap;

use rustix::process::Signal;

use super::*;

/// Runs a script and the collectors on one target, to its end.
fn beside(script: &str, collectors: &str, target: Process) -> (String, Report) {
    let (folder, pid) = (Folder::new(), target.pid());
    let tracing =
        following(&mut dtrace(&format!("-q -s {} {pid}", folder.script("script.d", script))));
    let collecting = attach(&format!("{pid} -c {collectors}"));
    target.finish().success();
    let report = collecting.report().complete();
    tracing.signal(Signal::INT);
    let finished = tracing.finish().success();
    // Notes come with the report of any loss.
    assert!(finished.stderr.is_empty() || skips_probes(), "{}", finished.stderr);
    (finished.stdout, report)
}

#[test]
fn a_macos_timeline_has_the_collectors_threads_times_and_bytes() {
    needs_root!(alone);
    let script = include_str!("../../d/timeline.d");
    let (output, report) = beside(script, "timeline", gated("burn 3 200"));
    let rows: Vec<Vec<_>> = output
        .lines()
        .filter(|it| it.starts_with(|it: char| it.is_ascii_digit()))
        .map(|it| it.split(',').collect())
        .collect();
    assert!(rows.is_sorted_by_key(|row| row[0]));
    let total = |op, tid: u32| {
        rows.iter()
            .filter(|it| it[1] == op && it[4] == tid.to_string())
            .map(|it| it[3].parse::<u64>().unwrap())
            .sum()
    };
    let threads: Vec<_> =
        report.lifetimes().into_iter().filter(|(tid, _)| total("EXIT", *tid) > 0).collect();
    assert_eq!((threads.len(), rows.iter().filter(|it| it[1] == "START").count()), (3, 3));
    for (tid, cpu_ns) in threads {
        // The kernel's own clock leaves out interrupts, and the time that a hypervisor takes.
        ["EXIT", "SCHED"].into_iter().for_each(|op| assert_within(20.0, total(op, tid), cpu_ns));
    }

    let mut shell = shell("", "echo ready; read line; exec $WORKLOAD datagrams 300");
    let (output, report) = beside(script, "timeline", Process::at_gate(&mut shell));
    let written = output
        .lines()
        .filter(|it| it.contains(",WRITE,"))
        .map(|it| it.split(',').nth(2).unwrap().parse().unwrap());
    assert_eq!(
        (written.collect::<Vec<u64>>(), report.amounts("WRITE").len()),
        (report.amounts("WRITE"), 300)
    );
}

#[test]
fn a_python_script_has_the_collectors_flow_counts_and_times() {
    needs_root!();
    let trace = |python, case, collectors| {
        let target = Process::at_gate(&mut command(python, &format!("-B {KNOWN_PY} {case}")));
        beside(include_str!("../../d/python.d"), collectors, target)
    };
    let functions = |output: &str| -> BTreeMap<String, [u64; 2]> {
        let rows = output
            .lines()
            .filter_map(|it| it.strip_prefix("function known.py "))
            .map(|it| it.split(' ').collect::<Vec<_>>());
        rows.map(|row| (row[0].into(), [1, 2].map(|it| row[it].parse().unwrap()))).collect()
    };
    for_each_python(|python| {
        let (output, report) = trace(
            python.to_owned(),
            if in_guest() { "recover" } else { "everything" },
            "python,python-flow",
        );
        let line = |event: &serde_json::Value| {
            let (arrow, text) = (if event["op"] == "call" { "->" } else { "<-" }, |key: &str| {
                event[key].as_str().unwrap().to_owned()
            });
            format!("{arrow} {} ({}:{})", text("name"), text("file"), event["line"])
        };
        let mut flows = [
            report.list("python-flow", "events").iter().map(line).collect(),
            output.lines().map(String::from).collect::<Vec<_>>(),
        ];
        flows.iter_mut().for_each(|flow| flow.retain(|it| it.contains("/known.py:")));
        flows.iter_mut().for_each(|flow| flow.sort());
        assert!(
            flows[0].len() > 60 && flows[0] == flows[1],
            "{:?}",
            flows[0].iter().zip(&flows[1]).find(|(a, b)| a != b)
        );
        assert_eq!(report.row("python", "descend")["count"], functions(&output)["descend"][0]);
    });
    // Time asleep is no time on a CPU.
    let times = functions(&trace(PYTHON.into(), "times", "python").0);
    assert!(times["nap"][1] < 100_000 && times["<genexpr>"][1] > times["nap"][1], "{times:?}");
}

/// Gives the profile of the `-o` file of a one-liner, after the target has done its work.
fn one_liner(probe: &str, key: &str, words: &str) -> Profile {
    let (folder, mut target) = (
        Folder::new(),
        Process::at_gate(&mut command(native("plain"), &format!("linger {words}"))),
    );
    let script = format!(
        "{probe} /pid == {}/ {{ @[stringof(curthread->td_name), {key}] = count(); }} tick-60s {{ exit(0); }}",
        target.pid()
    );
    let mut tracing = Process::start(
        dtrace(&format!("-x stackframes=100 -o {} -n", folder.join("out"))).arg(script),
    );
    tracing.says("matched");
    target.run_to_next_gate();
    tracing.signal(Signal::INT);
    assert_eq!(tracing.finish().success().stderr, "");
    finish(&mut tracer(&format!("report {0}/out -o {0}/out.svg -o {0}/out.json", folder.path())))
        .success();
    assert!(std::fs::read_to_string(folder.join("out.svg")).unwrap().contains("plain"));
    let report = Report::read(&folder.join("out.json"));
    let Profile(stacks) =
        report.profile(report.0["reports"].as_object().unwrap().keys().next().unwrap());
    let function = |frame: &String| frame.rsplit('`').next().unwrap().into();
    Profile(
        stacks
            .into_iter()
            .map(|(frames, value)| (frames.iter().map(function).collect(), value))
            .collect(),
    )
}

#[test]
fn freebsd_one_liners_fold_into_the_collectors_stacks() {
    needs_root!(alone);
    let calls = one_liner("syscall:::entry", "ustack(100)", "thread");
    let collected =
        trace_native("-c syscall-stacks", "plain", "thread").0.profile("syscall-stacks");
    assert_eq!(
        [
            calls.through(&["helper", "worker", "caller", "getppid"]),
            collected.through(&["worker", "caller", "getppid"])
        ],
        [10, 10],
        "{calls}"
    );

    let cpu = one_liner("profile-997", "ustack(100)", "split 1500");
    let [long, short] =
        ["three_quarters", "one_quarter"].map(|it| cpu.through(&["plain", "main", "split", it]));
    assert!((70..=80).contains(&(100 * long / (long + short).max(1))), "{cpu}");

    let on_disk = tempfile::tempdir_in("/var/tmp").unwrap();
    let requests =
        one_liner("io::start", "stack(100)", &format!("disk {}/file", on_disk.path().display()));
    assert!(
        requests
            .through(&["plain", "ext4_sync_file"])
            .max(requests.through(&["plain", "__x64_sys_fsync"]))
            >= 5,
        "{requests}"
    );
}
