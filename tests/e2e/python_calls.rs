//! Exact Python calls and times.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;

use crate::harness::*;

type Counts = BTreeMap<(String, String, u64), u64>;

fn counts(report: &Report) -> Counts {
    let row = |row: &serde_json::Value| {
        let text = |key: &str| row[key].as_str().unwrap().to_owned();
        (
            (text("file"), text("name"), row["line"].as_u64().unwrap()),
            row["count"].as_u64().unwrap(),
        )
    };
    report.list("python", "rows").iter().map(row).collect()
}

fn known(python: &str, case: &str) -> std::process::Command {
    let mut known = command(python, &format!("-B {KNOWN_PY} {case}"));
    known.env("PYTHONHASHSEED", "0");
    known
}

/// With `in_one_run` both watch the same run, in which the interpreter uses other opcodes.
fn equal_setprofile(case: &str, files: &[&str], in_one_run: bool) {
    for_each_python(|python| {
        let folder = Folder::new();
        let (mut profiled, mut plain) = (known(python, case), known(python, case));
        profiled.arg(folder.join("truth"));
        if !in_one_run {
            finish(&mut profiled).success();
        }
        let traced =
            trace_command("-c python", if in_one_run { &mut profiled } else { &mut plain });
        let truth: Vec<(String, String, u64, u64)> =
            serde_json::from_value(Report::read(&folder.join("truth")).0).unwrap();
        let truth = truth.into_iter().map(|(file, name, line, count)| ((file, name, line), count));
        let [truth, traced] =
            [truth.collect(), counts(&traced.0.complete())].map(|mut counts: Counts| {
                let is_profiler =
                    |name: &str| ["count", "<listcomp>"].contains(&name) && in_one_run;
                counts.retain(|(file, name, _), _| {
                    files.iter().any(|it| file.ends_with(it)) && !is_profiler(name)
                });
                counts
            });
        let differ =
            truth.keys().chain(traced.keys()).filter(|key| truth.get(key) != traced.get(key));
        let differ: Vec<_> =
            differ.map(|key| (&key.1, key.2, truth.get(key), traced.get(key))).collect();
        assert!(
            truth.len() > 10 && differ.is_empty(),
            "name, line, setprofile, tracer: {differ:?}"
        );
    });
}

#[test]
fn counts_equal_setprofiles_for_every_kind_of_call() {
    needs_root!();
    equal_setprofile("everything", &["known.py", "modern.py"], false);
    equal_setprofile("everything_and_more", &["known.py", "modern.py"], true);
}

#[test]
fn counts_equal_setprofiles_for_the_standard_library() {
    needs_root!();
    equal_setprofile("library", &["argparse.py", "difflib.py", "pprint.py", "textwrap.py"], true);
}

#[test]
fn run_counts_from_the_first_call_of_an_interpreter_or_a_script() {
    needs_root!();
    for_each_python(|python| {
        let folder = Folder::new();
        let source = fs::read_to_string(KNOWN_PY).unwrap();
        let script = folder
            .script("größe".repeat(30).as_str(), &format!("#!/usr/bin/env {python}\n{source}"));
        for (program, arguments) in [(python, &[KNOWN_PY, "fib15"][..]), (&script, &["fib15"])] {
            let report = run("-c python", program, arguments).0.complete();
            assert_eq!(
                [&report.row("python", "fib")["count"], &report.row("python", "main")["count"]],
                [1973, 1]
            );
            assert_eq!(
                report.row("python", "fib")["file"],
                *[program].iter().chain(arguments).nth_back(1).unwrap()
            );
            assert!(counts(&report).keys().any(|(file, ..)| file.contains("site")));
            assert!(
                report.notes().contains("was traced through")
                    && report.notes().contains("cost the target")
            );
        }
    });
}

#[test]
fn calls_are_counted_as_a_thread_moves_between_subinterpreters() {
    needs_root!();
    for_each_python(|python| {
        // Some builds leave out the one module that starts a subinterpreter in all versions.
        if python != PYTHON && !python_can(python, "from _testcapi import run_in_subinterp") {
            return;
        }
        let report = trace_command("-c python", &mut known(python, "subinterpreters")).0.complete();
        let count = |name| report.row("python", name)["count"].as_u64().unwrap();
        assert_eq!(["subinterpreters", "inner", "fib"].map(count), [1, 300, 45]);
    });
}

#[test]
fn time_asleep_does_not_count_and_times_add_up() {
    needs_root!(alone);
    for_each_python(|python| {
        let report = trace_command("-c python", &mut known(python, "times")).0;
        let time = |name, key: &str| report.row("python", name)[key].as_u64().unwrap();
        // It sleeps for a second.
        let limit_ns = if in_guest() { 200_000_000 } else { 5_000_000 };
        assert!(time("nap", "inclusive_ns") < limit_ns, "{}", report.row("python", "nap"));
        let parts =
            ["times", "nap", "busy", "<genexpr>", "fib"].map(|name| time(name, "exclusive_ns"));
        assert_within(1.0, parts.iter().sum(), time("times", "inclusive_ns"));
        assert_eq!(time("fib", "inclusive_ns"), time("fib", "exclusive_ns"));
    });
}

#[test]
fn the_flow_has_each_call_and_return_with_its_line() {
    needs_root!();
    for_each_python(|python| {
        let folder = Folder::new();
        let script = "def pair():\n    yield len('a')\n\n    raise KeyError()\ndef main():\n    try:\n        \
                      list(pair())\n    except KeyError:\n        return len('b')\nmain()\n";
        fs::write(folder.join("app.py"), script).unwrap();
        let mut run = tracer(&format!(
            "run -c python-flow --py-file app.py --py-function [mp]a* -- {python} app.py"
        ));
        let flow =
            finish(run.current_dir(folder.path())).success().stdout.replace(folder.path(), "DIR");
        let expected =
            ["-> main 5", "-> pair 1", "<- pair 2", "-> pair 2", "<- pair 4", "<- main 9"];
        let expected = expected.map(|it| format!("{} (DIR/app.py:{})\n", &it[..7], &it[8..]));
        assert_eq!(flow, expected.concat());
    });
}

#[test]
fn two_streams_share_one_document() {
    needs_root!();
    let report =
        trace_command("-c python-flow,timeline,python", &mut known(PYTHON, "fib15")).0.complete();
    assert_eq!(
        report.list("python-flow", "events").iter().filter(|it| it["name"] == "fib").count(),
        2 * 1973
    );
    assert_eq!(report.lifetimes().len(), 1);
}

#[test]
fn a_later_interpreter_is_probed_and_its_gap_is_reported() {
    needs_root!(alone);
    for_each_python(|python| {
        let mut target = Process::at_gate(&mut shell(
            "",
            &format!("echo ready; read _; {python} {KNOWN_PY} fib15; :"),
        ));
        let tracer = attach(&format!("{} -c python", target.pid()));
        target.run_to_next_gate();
        let child = target.child_pid().unwrap().to_string();
        eventually("the probes", || breakpoints(&child, python) > 1);
        // The probes go in one by one, and count only once all are there.
        std::thread::sleep(std::time::Duration::from_millis(if in_guest() { 3000 } else { 1500 }));
        target.finish().success();
        let report = tracer.report();
        assert_eq!(
            (report.lost("python_attached_late"), &report.row("python", "fib")["count"]),
            (1, &1973.into())
        );

        assert_eq!(
            run("-c python", python, &[KNOWN_PY, "forks"]).0.lost("python_attached_late"),
            1
        );
    });
}

#[test]
fn host_only_the_probes_outlive_the_main_thread() {
    needs_root!(alone);
    let report = run("-c python", PYTHON, &[KNOWN_PY, "leader_exits"]).0;
    assert_eq!(
        (report.lost("python_attached_late"), &report.row("python", "fib")["count"]),
        (1, &1973.into())
    );
}

#[test]
fn probing_the_file_is_exact_across_a_fork() {
    needs_root!();
    // A copy, which nothing else on the machine runs.
    let folder = Folder::new();
    let python = folder.copy_program(PYTHON, "python");
    let report = run("-c python --probe-file", &python, &[KNOWN_PY, "forks"]).0.complete();
    assert_eq!(report.row("python", "fib")["count"], 1973);
    assert!(report.notes().contains("slowed every process"));
}

/// How many bytes of the interpreter's code and USDT semaphores differ from those in its files.
pub fn breakpoints(pid: &str, python: &str) -> usize {
    use std::os::unix::fs::FileExt;
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let program = fs::canonicalize(python).unwrap();
    let mut changed = 0;
    for line in maps.lines().filter(|it| {
        it.contains(" r-xp ")
            && (it.contains("libpython") || it.ends_with(program.to_str().unwrap()))
    }) {
        let words: Vec<_> =
            line.split(['-', ' ']).filter_map(|word| u64::from_str_radix(word, 16).ok()).collect();
        let mut live = vec![0; (words[1] - words[0]) as usize];
        memory.read_exact_at(&mut live, words[0]).unwrap();
        let file = fs::read(&line[line.find('/').unwrap()..]).unwrap();
        changed += live
            .iter()
            .zip(&file[words[2] as usize..])
            .filter(|(live, stored)| live != stored)
            .count();
    }
    changed
}

/// The value of the `function__entry` semaphore of a program at a fixed address, if it has one.
fn semaphore(pid: &str, python: &str) -> Option<u16> {
    use std::os::unix::fs::FileExt;
    let notes = command("readelf", "-n").arg(python).output().ok()?.stdout;
    let address = str::from_utf8(&notes)
        .ok()?
        .split_once("function__entry")?
        .1
        .split_once("Semaphore: 0x")?
        .1;
    let mut value = [0; 2];
    let memory = fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    memory.read_exact_at(&mut value, u64::from_str_radix(&address[..16], 16).unwrap()).ok()?;
    Some(u16::from_le_bytes(value))
}

#[test]
fn a_killed_tracer_leaves_no_breakpoint_and_no_semaphore() {
    needs_root!();
    for_each_python(|python| {
        let target = Process::at_gate(&mut known(python, "fib15"));
        let pid = target.pid().to_string();
        let tracer = attach(&format!("{pid} -c python"));
        assert!(breakpoints(&pid, python) > 1);
        if python.contains("debian-3.9") {
            assert_eq!(semaphore(&pid, python), Some(1));
        }
        tracer.signal(Signal::KILL);
        tracer.finish();
        assert_eq!((breakpoints(&pid, python), semaphore(&pid, python).unwrap_or(0)), (0, 0));
        target.finish().success();
    });
}

#[test]
fn host_only_an_interpreter_may_be_behind_a_link_or_embedded() {
    needs_root!();
    let folder = Folder::new();
    finish(&mut command(PYTHON, &format!("-m venv --without-pip {}", folder.path()))).success();
    let report = run("-c python", &folder.join("bin/python"), &[KNOWN_PY, "fib15"]).0.complete();
    assert_eq!(report.row("python", "fib")["count"], 1973);

    let version = finish(&mut command(PYTHON, "-V")).stdout;
    let library =
        format!("libpython{}.so.1.0", version["Python ".len()..].rsplit_once('.').unwrap().0);
    let mut host = Process::at_gate(&mut command(
        native("plain"),
        &format!("embed {library} {KNOWN_PY} fib15"),
    ));
    host.run_to_next_gate();
    let tracer = attach(&format!("{} -c python", host.pid()));
    host.finish().success();
    assert_eq!(tracer.report().complete().row("python", "fib")["count"], 1973);
}

#[test]
fn the_jit_gets_no_wrong_counts() {
    needs_root!();
    for_each_python(|python| {
        let script = "import time; time.sleep(1)\ndef f(): pass\nfor _ in range(20000): f()";
        let has_jit = python_can(
            python,
            "import sysconfig; assert 'jit=yes' in sysconfig.get_config_var('CONFIG_ARGS')",
        );
        let run = |wrapper: &str| {
            let mut run = tracer(&format!("run -c python -f json -- {wrapper} {python} -c"));
            finish(run.arg(script).env("PYTHON_JIT", if wrapper.is_empty() { "1" } else { "0" }))
        };
        if !has_jit {
            return assert_eq!(
                Report::parse(&run("").success().stdout).row("python", "f")["count"],
                20_000
            );
        }
        run("").exits(125, &["JIT", "-c cpu"]);
        let report = Report::parse(&run("env PYTHON_JIT=1").success().stdout);
        assert_eq!(report.0["quality"]["complete"], false);
        assert!(report.list("python", "rows").is_empty() && report.notes().contains("-c cpu"));
    });
}

#[test]
fn an_unknown_version_is_refused_with_the_alternative() {
    needs_root!();
    let target = Process::at_gate(&mut command(native("future-python"), "calls 0"));
    let refused = finish(&mut tracer(&format!("attach {} -c python", target.pid())));
    refused.exits(1, &["Python 3.99 is newer than this tracer", "-c cpu"]);
}
