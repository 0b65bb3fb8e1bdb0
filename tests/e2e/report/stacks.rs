//! Folded stacks from other profilers, and the shape of flame graphs.

use std::fs;

use super::{folded, json, report, report_on};
use crate::harness::*;

#[test]
fn a_stack_with_no_frames_counts() {
    let lines = ["main (job.py:9);load (job.py:3) 12\n", " 5\n", "main (job.py:9) 3\n"];
    let expected = "[empty] 5\nmain (job.py:9) 3\nmain (job.py:9);load (job.py:3) 12\n";
    for order in [[0, 1, 2], [1, 0, 2], [0, 2, 1]] {
        assert_eq!(folded(order.map(|index| lines[index]).concat()), expected);
    }
    assert_eq!(folded(" 5\n 2\n"), "[empty] 7\n");
}

#[test]
fn a_command_line_from_py_spy_is_one_frame() {
    let stacks =
        "process 7:\"python -c a=1; b=2\n# 5\nf()\";f (<string>:1) 4\nprocess 8:\"sh\" 2\n";
    assert_eq!(
        folded(stacks),
        "process 7:\"python -c a=1: b=2 # 5 f()\";f (<string>:1) 4\nprocess 8:\"sh\" 2\n"
    );
    report_on("process 7:\"python -c a=1\n", "").exits(1, &["ends within a stack"]);
}

#[test]
fn mangled_names_read_as_in_a_live_session() {
    let step = "_ZN3job6solver4step17hfedcba9876543210E";
    assert_eq!(
        folded(format!("job;{step} 7\njob;{step}.llvm.42 1\njob;_RNvCs1234_3drv4poll_[k] 2\n")),
        "job;drv::poll_[k] 2\njob;job::solver::step 8\n"
    );
    assert_eq!(
        folded(format!("\n              job`{step}+0x1f\n                3\n")),
        "job`job::solver::step 3\n"
    );
    assert_eq!(
        folded("job 7 1.000001: cycles:\n\t  4011f0 _ZN3job4stepEv+0x1f (/job)\n"),
        "job;job::step 1\n"
    );
}

#[test]
fn host_only_all_that_py_spy_writes_is_counted() {
    needs_root!();
    let Ok(py_spy) = std::env::var("TRACER_PY_SPY") else { return skip("it needs py-spy") };
    const PROGRAM: &str = "import subprocess, sys, time; code = \"\"\"
import time
def spin():
    end = time.process_time() + 0.2
    while time.process_time() < end: pass
spin()\"\"\"
child = subprocess.Popen([sys.executable, '-c', code]); exec(code); child.wait()";
    let folder = Folder::new();
    let raw = folder.join("raw");
    for options in ["--idle --nolineno", "--idle --threads --subprocesses", "--native"] {
        let mut record = command(&py_spy, &format!("record -f raw -o {raw} {options} --"));
        let said = finish(record.args(["/usr/bin/python3", "-c", PROGRAM])).stdout;
        let samples = said.split_once("Samples: ").expect(&said).1.split(' ').next().unwrap();
        let profile = json(&raw).complete().profile("cpu");
        assert_eq!(profile.total().to_string(), samples, "{options}: {profile}");
        let spins = |frame: &String| frame.starts_with("spin (<string>");
        assert!(profile.0.iter().any(|(frames, _)| frames.iter().any(spins)), "{profile}");
    }
}

#[test]
fn host_only_a_thin_tower_does_not_set_the_height_of_a_flame_graph() {
    let folder = Folder::new();
    let [input, picture, page] = ["stacks", "out.svg", "out.html"].map(|name| folder.join(name));
    let heights = |tower: u32| {
        fs::write(&input, format!("main;work 995\nmain{} {tower}\n", ";deep".repeat(200))).unwrap();
        report(&format!("{input} -o {picture} -o {page}")).success();
        let svg = fs::read_to_string(&picture).unwrap();
        let height = svg.split_once(" height=\"").unwrap().1.split('"').next().unwrap();
        let canvas = Page::open(&page).evaluate("document.querySelector('canvas').clientHeight");
        (height.parse::<u64>().unwrap(), canvas.as_u64().unwrap(), svg.contains("towers are cut"))
    };
    let (svg, canvas, is_cut) = heights(5);
    assert!(svg < 700 && canvas < 300 && is_cut, "{svg} and {canvas}");
    let (svg, canvas, is_cut) = heights(500);
    assert!(svg > 3200 && canvas > 3200 && !is_cut, "{svg} and {canvas}");
}

#[test]
fn a_diff_leaves_the_lines_of_another_tools_python_frames_alone() {
    let folder = Folder::new();
    let [before, after] = ["before", "after"].map(|name| folder.join(name));
    std::fs::write(&before, "work (app.py:10) 100\nwork (app.py:12) 5\n").unwrap();
    std::fs::write(&after, "work (app.py:12) 5\nwork (app.py:15) 100\n").unwrap();
    let changes = super::report(&format!("--diff {before} {after} -f folded")).success().stdout;
    assert!(changes.contains("work (app.py:12) 5 5\n"), "{changes}");
}

#[test]
fn a_damaged_stack_is_no_title() {
    for damaged in ["main;a 1,200", "main;a;b 1200x", "main;a 1.2e1", "main;a", "main 1,200"] {
        for (above, line) in [("", "line 1,"), ("Title\n\n", "line 3,")] {
            let text = format!("{above}{damaged}\nmain;b 3,400\nmain;c 5\n");
            report_on(text, "").exits(1, &[line, damaged]);
        }
    }
    report_on("main;a 1,200\n".repeat(20) + "main;c 5\n", "").exits(1, &["line 1,"]);
    assert_eq!(folded("main 5\n\nmain;a 1\nmain;b 2\n"), "main 5\nmain;a 1\nmain;b 2\n");
    assert_eq!(folded("Samples: 1,200; all threads\nmain;c 5\n"), "main;c 5\n");
}

#[test]
fn a_title_or_a_total_that_could_be_a_stack_gets_a_note() {
    let stacks = "main;a 10\nmain;b 5\n";
    let read = |text: String, note| report_on(text, "-f folded").exits(0, &[note]).stdout;
    let titled = format!("Profile of run 2\n{stacks}");
    assert_eq!(read(titled.clone(), "could be a title, `Profile of run`"), titled);
    assert_eq!(read(format!("{stacks}\nTotal 15\n"), "sum of the others"), stacks);
    assert_eq!(read(format!("{titled}total: 15\n"), "sum of the others"), titled);
    let other = read(format!("{stacks}Total 14\n"), "could be a total");
    assert_eq!(other, format!("Total 14\n{stacks}"));

    let known = "Main 1\nMain;total 1\ntotal 2\n";
    let finished = report_on(known, "-f folded").success();
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), (known, ""));
}

#[test]
fn joined_files_may_each_have_a_byte_order_mark() {
    assert_eq!(folded("\u{feff}main;a 1\n".repeat(2)), "main;a 2\n");
}

/// A row as DTrace prints it.
fn dtrace_row(key: &str, value: u64) -> String {
    format!("  {key:50} {value:16}\n")
}

#[test]
fn dtraces_aggregations_of_symbols_are_stacks_of_one_frame() {
    let rows = dtrace_row("app`parse", 3) + &dtrace_row("libc.so.1`read", 40);
    for above in ["", "CPU     ID                    FUNCTION:NAME\n  0      2    :END \n"] {
        let finished = report_on(format!("{above}\n{rows}"), "-f folded").success();
        assert_eq!(finished.stdout, "app`parse 3\nlibc.so.1`read 40\n");
        assert_eq!(finished.stderr, "");
    }
}

#[test]
fn a_key_of_dtraces_can_follow_its_stack() {
    let stack = format!("\n{0:14}unix`copy+0x1\n{0:14}unix`read+0x2\n", "");
    let by_name = [
        format!("\n{}", dtrace_row("cron", 1)),
        stack.clone() + &dtrace_row("bash", 2),
        stack.clone() + &dtrace_row("sshd", 3),
        format!("\n{}", dtrace_row("bash", 9)),
    ];
    assert_eq!(
        folded(by_name.concat()),
        "bash;[empty] 9\nbash;unix`read;unix`copy 2\ncron;[empty] 1\nsshd;unix`read;unix`copy 3\n"
    );
    let by_pid = format!("  {:50}{stack} {:8} {:16}\n", "bash", 812, 5);
    assert_eq!(folded(by_pid.repeat(2)), "bash_812;unix`read;unix`copy 10\n");
    let above_gap = format!("\n  bash  812\n{stack}{:17}\n", 5);
    assert_eq!(folded(above_gap), "bash_812;unix`read;unix`copy 5\n");
    let between = format!("{stack}  bash  812{stack}{:17}\n", 5);
    assert_eq!(folded(between), "unix`read;unix`copy;bash _812;unix`read;unix`copy 5\n");
}
