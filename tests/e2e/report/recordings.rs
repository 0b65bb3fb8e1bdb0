use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use super::{SAMPLES, json, report};
use crate::harness::*;

#[test]
fn host_only_a_recording_gives_the_live_reports_in_every_format() {
    needs_root!();
    let folder = Folder::new();
    let script = format!(
        "$WORKLOAD rename \"$(printf 'a\\033\\377')\" 1000; $WORKLOAD burn 3 150; $WORKLOAD every-transfer; $WORKLOAD contend; {PYTHON} {KNOWN_PY} times"
    );
    let collectors = "summary,cpu,wakeup,timeline,syscall,futex,python,python-flow,gil";
    let files = ["txt", "json", "html", "csv", "fold", "svg", "user_stacks", "pprof", "pftrace"];
    let outputs = |name: &str| {
        files.map(|extension| format!("-o {}.{extension}", folder.join(name))).join(" ")
    };
    let recording = folder.join("run.tracer");
    let mut run = tracer(&format!(
        "run -c {collectors} --latency --explain 3 --threads --wide -o {recording} {} -- sh -c",
        outputs("live")
    ));
    let live = finish(run.arg(script).env("WORKLOAD", WORKLOAD)).success();

    let replayed = report(&format!("{recording} {}", outputs("again"))).success();
    assert!(live.stderr.ends_with(&replayed.stderr), "{}\n{}", live.stderr, replayed.stderr);
    for extension in files {
        let [live, again] =
            ["live", "again"].map(|name| format!("{}.{extension}", folder.join(name)));
        let same = fs::read(&live).unwrap() == fs::read(&again).unwrap();
        assert!(same, "{:.3000}", finish(&mut command("diff", &format!("{live} {again}"))).stdout);
    }
    let one = json(&format!("{recording} -c syscall"));
    assert_eq!(
        json(&format!("{recording} {recording} -c syscall")).calls("getppid"),
        2 * one.calls("getppid")
    );
    let same = json(&format!("--diff {recording} {recording}"));
    assert!(
        ["summary", "cpu", "python"]
            .iter()
            .flat_map(|it| same.list(it, "rows"))
            .all(|row| row["change"] == 0)
    );
}

#[test]
fn host_only_a_window_singles_out_one_phase() {
    needs_root!(alone);
    let folder = Folder::new();
    let recording = folder.join("run.tracer");
    let script = "$WORKLOAD getppid 1000; sleep 1.5; $WORKLOAD getppid 30";
    let mut run = tracer(&format!("run -c summary,syscall,offcpu -o {recording} -- sh -c"));
    finish(run.arg(script).env("WORKLOAD", WORKLOAD)).success();
    let part = |words: &str| json(&format!("{recording} {words}")).complete();
    // The shell makes one such call too.
    assert_eq!(["--to 1s", "--from 1s"].map(|it| part(it).calls("getppid")), [1001, 30]);

    let asleep = part("--from 0.6s --to 1.2s");
    assert_eq!(
        (asleep.calls("getppid"), &asleep.0["session"]["duration_ns"]),
        (0, &600_000_000.into())
    );
    let sleep = asleep.list("summary", "threads").iter().find(|it| it["comm"] == "sleep").unwrap();
    assert_eq!(sleep["blocked"][0]["on"], "clock_nanosleep");
    assert_within(25.0, sleep["blocked"][0]["ns"].as_u64().unwrap(), 600_000_000);
    assert_within(25.0, asleep.profile("offcpu").through(&["sleep"]), 600_000);
    assert_eq!(
        asleep.0["reports"]["summary"]["diagnosis"]["next"],
        format!("tracer report {recording} --from 0.6s --to 1.2s -c offcpu -o offcpu.svg")
    );
}

#[test]
fn a_recording_whose_tracer_was_killed_has_all_that_was_complete() {
    needs_root!();
    let (folder, mut target) = (Folder::new(), gated("getppid-until-told"));
    let recording = folder.join("run.tracer");
    let tracer = attach(&format!("{} -c syscall,summary,wakeup -o {recording}", target.pid()));
    target.send("\n");
    eventually("a slice with calls", || {
        let read = report(&format!("{recording} -f json"));
        read.status == 0 && Report::parse(&read.stdout).calls("getppid") > 0
    });
    tracer.signal(Signal::KILL);
    tracer.finish();
    assert_eq!(fs::metadata(&recording).unwrap().mode() & 0o077, 0);
    let read = json(&recording);
    assert!(read.calls("getppid") > 0 && read.lost("recording_cut_short") == 1);
    report(&format!("{recording} --strict")).exits(3, &["end early"]);
}

#[test]
fn host_only_a_full_disk_leaves_a_recording_that_opens() {
    needs_root!();
    let folder = Folder::new();
    let recording = folder.join("run.tracer");
    let script = format!(
        "ulimit -f 3; $TRACER run -c syscall --slice 10ms -o {recording} -- $WORKLOAD burn 1 600"
    );
    finish(&mut shell("", &script)).exits(125, &["cannot write"]);
    let read = json(&recording);
    assert_eq!((read.calls("execve"), read.lost("recording_cut_short")), (1, 1));
}

#[test]
fn host_only_a_recording_from_a_later_release_is_refused() {
    let folder = Folder::new();
    let later = fs::read_to_string(format!("{SAMPLES}/recording/plain.tracer"))
        .unwrap()
        .replacen(":1,", ":1000,", 1);
    fs::write(folder.join("later"), later).unwrap();
    report(&folder.join("later")).exits(1, &["later release"]);
}
