//! Java's frames, threads and activities, in JVMs that are already running.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::*;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/java/Known.java");
const SAMPLING: &str = "-c cpu --frequency 4999 --threads";

static CLASSES: LazyLock<String> = LazyLock::new(|| {
    if in_guest() {
        return "/built/java".into();
    }
    let folder = format!("{}/java", env!("CARGO_TARGET_TMPDIR"));
    finish(command("javac", "--release 17 -d").args([&folder, SOURCE])).success();
    folder
});

fn for_each_java(test: impl Fn(&str) + std::panic::RefUnwindSafe) {
    for_each_version("TRACER_JAVAS", "/usr/bin/java", test)
}

/// `launcher` ends in `java` and its options.
fn known(launcher: &str, workload: &str) -> Command {
    let mut known = command("env", launcher);
    let (case, milliseconds) = workload.split_once(' ').unwrap();
    let milliseconds = milliseconds.parse::<u32>().unwrap() * unless_emulated(1, 5);
    known.args(["-cp", &CLASSES, "Known", case, &milliseconds.to_string()]);
    known
}

/// Samples a JVM from its first gate to its second.
fn sample(mut target: Process, pid: u32, options: &str) -> Report {
    let tracer = attach(&format!("{pid} {SAMPLING} {options}"));
    target.run_to_next_gate();
    tracer.interrupt()
}

/// Gives the label of a method of `Known` at the line that has this comment.
fn label(method: &str, comment: &str) -> String {
    format!("Known.{method} (Known.java:{})", line_with(SOURCE, &format!("// {comment}\n")))
}

/// Gives the stacks of the threads whose names begin so, with their frames' names alone.
fn names_in(profile: &Profile, thread: &str) -> Profile {
    let mut names = profile.names();
    names.0.retain(|(frames, _)| frames[1].starts_with(thread));
    names
}

#[track_caller]
fn assert_nearly_all(profile: &Profile, frames: &[&str]) {
    let (part, total) = (profile.through(frames), profile.total());
    println!("{part} of {total} samples pass through {frames:?}");
    assert!(
        total > 500 && part * 100 >= total * unless_emulated(99, 97),
        "{part} of {total}: {profile}"
    );
}

#[test]
fn a_known_split_is_found_in_a_container_with_its_lines() {
    needs_root!(alone);
    for_each_java(|java| {
        let target =
            Process::at_gate(&mut known(&format!("{NEW_PID_NAMESPACE} {java}"), "split 1500"));
        let pid = target.child_pid().unwrap();
        let profile = sample(target, pid, "--lines").profile("cpu");

        let main = names_in(&profile, "main");
        assert_nearly_all(&main, &["JavaMain", "[call stub]", "Known.main", "Known.repeat"]);
        for (method, expected) in [("three", 75.0), ("one", 25.0)] {
            let call = label("split", &format!("split calls {method}"));
            let samples = profile.through(&[&call, &label(method, &format!("{method} begins"))]);
            let share = 100.0 * samples as f64 / main.total() as f64;
            println!("{method} has {share:.1}%");
            let points = unless_emulated(2.0, 12.0);
            assert!((share - expected).abs() < points, "{method} has {share:.1}%: {profile}");
        }
    });
}

#[test]
fn stacks_are_whole_in_every_tier() {
    needs_root!();
    for_each_java(|java| {
        for (tiers, workload) in
            [("", "mixed 1200"), ("-Xint", "mixed 700"), ("-XX:TieredStopAtLevel=1", "mixed 700")]
        {
            let target = Process::at_gate(&mut known(&format!("{java} {tiers}"), workload));
            let pid = target.pid();
            let report = sample(target, pid, "");
            let main = names_in(&report.profile("cpu"), "main");
            assert_nearly_all(&main, &["JavaMain", "[call stub]", "Known.main"]);
            let in_order = main.through(&["Known.main", "Known.repeat", "Known.mixed"]);
            assert!(
                in_order * 1000 >= main.through(&["Known.main", "Known.mixed"]) * 995,
                "{main}"
            );
            // An emulated interpreter may not get that far.
            assert!(main.through(&["Known.mixed", "Known.fibonacci"]) > 0 || in_guest(), "{main}");
            assert!(main.through(&["[anonymous]"]) * 200 <= main.total(), "{main}");
            if tiers.is_empty() {
                assert!(
                    names_in(&report.doing("cpu", "compiler"), "C2 CompilerThread").total() > 0
                );
            }
        }
    });
}

#[test]
fn host_only_waiting_threads_are_as_in_a_thread_dump() {
    needs_root!();
    for_each_java(|java| {
        // With this option, each method is compiled by the time that its thread waits in it.
        let launcher = format!("{java} -Xbatch");
        let target = Process::at_gate(&mut known(&launcher, "waits 0"));
        let pid = target.pid();
        let report = attach(&format!("{pid} -c offcpu --threads --lines -d 200ms")).report();
        let dump = format!("-J-Dfile.encoding=UTF-8 {pid} Thread.print");
        let dump = finish(&mut command("jcmd", &dump)).success().stdout;

        let profile = report.profile("offcpu");
        let threads: Vec<_> = dump.split("\n\n").filter(|text| text.contains("\tat ")).collect();
        assert!(threads.len() >= 7, "{dump}");
        for text in threads {
            let dumped = text.lines().rev().filter_map(|line| line.strip_prefix("\tat "));
            let dumped = dumped.map(|line| {
                let (name, place) = line.split_once('(').unwrap();
                match place.rsplit('/').next().unwrap() {
                    "Native Method)" => name.into(),
                    // tracer leaves the address out of the name of a lambda's class.
                    "Unknown Source)" => format!("{}.run", name.split("/0x").next().unwrap()),
                    place => format!("{name} ({place}"),
                }
            });
            let dumped: Vec<_> = dumped.collect();
            let name = text.split('"').nth(1).unwrap();
            let stacks = profile.0.iter().filter(|(frames, _)| frames[1] == name);
            let (frames, _) = stacks.max_by_key(|(_, value)| value).expect(name);
            let above_java = frames.iter().skip_while(|label| *label != "[call stub]");
            assert_eq!(Vec::from_iter(above_java.filter(|label| is_java(label)).cloned()), dumped);
        }
        for (thread, activity) in [
            ("a thread that wants", "lock"),
            ("a thread that selects", "idle"),
            ("a thread of an idle pool", "idle"),
            ("a thread in", "none"),
            ("Reference Handler", "idle"),
            ("Finalizer", "idle"),
            ("Signal Dispatcher", "idle"),
            ("VM Thread", "idle"),
            ("java", "idle"),
        ] {
            let [marked, all] = [&report.doing("offcpu", activity), &profile]
                .map(|profile| names_in(profile, thread).total());
            // A thread that wakes for a moment can be preempted anywhere.
            assert!(10 * marked > 8 * all, "{thread}{profile}");
        }
    });
}

/// Tells whether a frame is a Java method of `Known` or of the JDK.
fn is_java(label: &str) -> bool {
    ["java.", "jdk.", "sun.", "Known"].iter().any(|start| label.starts_with(start))
}

#[test]
fn host_only_collections_are_marked_even_without_symbols() {
    needs_root!();
    for_each_java(|java| {
        let home: PathBuf = fs::canonicalize(java).unwrap().ancestors().nth(2).unwrap().into();
        let library = format!("{}/lib/server/libjvm.so", home.display());
        let folder = Folder::new();
        let stripped = folder.join("libjvm.so");
        finish(command("strip", "-R .gnu_debuglink -o").args([&stripped, &library])).success();
        let script = format!("#!/bin/sh\nmount --bind {stripped} {library} && exec \"$@\"");
        let without_symbols = format!("unshare --mount {}", folder.script("stripped", &script));

        for prefix in ["", &without_symbols] {
            // A JVM with one CPU would choose a collector that has no threads of its own.
            let launcher = format!("{prefix} {java} -XX:+UseG1GC");
            let target = Process::at_gate(&mut known(&launcher, "garbage 300"));
            let pid = target.pid();
            let report = sample(target, pid, "");
            let profile = report.profile("cpu");
            assert_eq!(profile.through(&["[GC thread]"]) > 0, !prefix.is_empty(), "{profile}");
            assert!(names_in(&profile, "main").through(&["Known.garbage"]) > 0, "{profile}");
            assert!(names_in(&report.doing("cpu", "gc"), "GC Thread").total() > 0, "{profile}");
        }
    });
}

#[test]
fn a_virtual_thread_leads_to_the_root_of_its_carrier() {
    needs_root!();
    for_each_java(|java| {
        let target = Process::at_gate(&mut known(java, "virtual 700"));
        let pid = target.pid();
        let mut profile = sample(target, pid, "").profile("cpu");
        profile.0.retain(|(frames, _)| frames.contains(&label("spin", "spin begins")));
        assert_nearly_all(
            &profile,
            &["start_thread", "[call stub]", &label("split", "split begins")],
        );
    });
}
