//! The current line of Python's frames, the tasks of asyncio, and what Python's stacks are doing.

use crate::harness::*;

const ACTIVITIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/activities.py");
const AWAITING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python/awaiting.py");
const HAS_LOCK: &str = "import sysconfig; assert not sysconfig.get_config_var('Py_GIL_DISABLED')";

/// The label of a function at the line that has this text.
fn at(file: &str, function: &str, text: &str) -> String {
    format!("{function} ({file}:{})", line_with(file, text))
}

/// The same at the line that has the function's name as a comment.
fn awaiting(function: &str) -> String {
    at(AWAITING, function, &format!("  # {function}\n"))
}

/// A profile in which native frames have no lines, as those depend on the debug files at hand.
fn with_python_lines(report: &Report, name: &str) -> Profile {
    let mut profile = report.profile(name);
    for frame in profile.0.iter_mut().flat_map(|(frames, _)| frames) {
        if let Some(name) = frame.find(" (").filter(|_| !frame.contains(".py:")) {
            frame.truncate(name);
        }
    }
    profile
}

fn trace_case(options: &str, python: &str, file: &str, case: &str) -> Report {
    trace_command(options, &mut command(python, &format!("-B {file} {case}"))).0
}

fn has_readable_tasks(python: &str) -> bool {
    python_can(
        python,
        &format!("{HAS_LOCK}; import sys; assert (3, 8) < sys.version_info < (3, 15)"),
    )
}

fn for_each_python_with_tasks(test: impl Fn(&str) + std::panic::RefUnwindSafe) {
    for_each_python(|python| {
        if has_readable_tasks(python) {
            test(python);
        }
    });
}

#[test]
fn each_python_frame_has_its_current_line_also_in_a_recording() {
    needs_root!();
    for_each_python(|python| {
        let folder = Folder::new();
        let recording = folder.join("lines.tracer");
        let target =
            Process::at_gate(&mut command(python, &format!("{ACTIVITIES} lines_in_thread")));
        let words = format!("attach {} -c syscall-stacks -o {recording}", target.pid());
        let recorder = Process::tracing(&mut tracer(&words));
        target.finish().success();
        recorder.finish().success();
        let read = |options: &str| {
            let mut report = tracer(&format!("report {recording} -f json {options}"));
            with_python_lines(
                &Report::parse(&finish(&mut report).success().stdout),
                "syscall-stacks",
            )
        };

        let profile = read("--lines");
        for (caller, callee, calls) in [
            ("# first", "# thrice", 30),
            ("# first", "# once", 10),
            ("# second", "# thrice", 3),
            ("# second", "# once", 1),
        ] {
            let order = [at(ACTIVITIES, "lines", caller), at(ACTIVITIES, "two_lines", callee)];
            assert_eq!(profile.through(&[&order[0], &order[1], "getppid"]), calls, "{profile}");
        }
        let whole = at(ACTIVITIES, "two_lines", "def two_lines(");
        assert_eq!(read("").through(&[&whole, "getppid"]), 44);
        let stacks = finish(&mut tracer(&format!("report {recording} -f stacks"))).success().stdout;
        // The thread may also wait for the interpreter's lock there.
        let calls = stacks.split("\n\n").filter(|stack| stack.contains("getppid"));
        assert_eq!(calls.filter(|stack| stack.contains(&whole)).count(), 1, "{stacks}");
    });
}

#[test]
fn host_only_the_lines_of_a_blocked_python_are_those_that_py_spy_gives() {
    needs_root!();
    let Ok(py_spy) = std::env::var("TRACER_PY_SPY") else { return skip("it needs py-spy") };
    let target = Process::at_gate(&mut command(PYTHON, &format!("{AWAITING} waits")));
    let report = attach(&format!("{} -c offcpu --lines -d 200ms", target.pid())).report();
    let profile = report.profile("offcpu");
    let mut dump = command(py_spy, &format!("dump --json --pid {}", target.pid()));
    let mut labels = Vec::<String>::new();
    eventually("py-spy to find the loop in its selector", || {
        let threads = Report::parse(&finish(&mut dump).success().stdout).0;
        let label = |frame: &serde_json::Value| {
            let [name, file] = ["name", "filename"].map(|key| frame[key].as_str().unwrap());
            format!("{} ({file}:{})", name.rsplit('.').next().unwrap(), frame["line"])
        };
        labels = threads[0]["frames"].as_array().unwrap().iter().rev().map(label).collect();
        threads[0]["active"] == false && labels.iter().any(|label| label.starts_with("select ("))
    });
    let labels: Vec<_> = labels.iter().map(String::as_str).collect();
    assert!(labels.len() > 5, "{labels:?}");
    // The loop wakes often, and can then be preempted anywhere.
    assert_within(30.0, profile.through(&labels), profile.total());
}

#[test]
fn a_running_task_is_under_the_tasks_that_await_it_and_no_others() {
    needs_root!();
    for_each_python_with_tasks(|python| {
        let report = trace_case("-c syscall-stacks --lines", python, AWAITING, "calls");
        assert!(!report.notes().contains("tasks await"), "{}", report.notes());
        let profile = with_python_lines(&report.complete(), "syscall-stacks");
        let mut ways = vec![
            "by_await",
            "by_gather",
            "by_wait_for",
            "by_wait",
            "by_shield",
            "by_later_callback",
            "by_generator",
        ];
        ways.extend(python_can(python, "from asyncio import TaskGroup").then_some("by_group"));
        let [calls, leaf] = ["calls", "leaf"].map(awaiting);
        for way in &ways {
            let way = awaiting(way);
            assert_eq!(profile.through(&[&calls, &way, &leaf, "getppid"]), 20, "{way}{profile}");
        }
        let awaited = 20 * ways.len() as u64;
        assert_eq!(profile.through(&[&calls, &leaf, "getppid"]), awaited, "{profile}");
        assert_eq!(profile.through(&[&leaf, "getppid"]), awaited + 20, "{profile}");
    });
}

#[test]
fn host_only_a_python_whose_tasks_cannot_be_read_has_one_note() {
    needs_root!();
    for_each_python(|python| {
        if !has_readable_tasks(python) && python_can(python, "from asyncio import run") {
            let notes = trace_case("-c syscall-stacks", python, AWAITING, "calls").notes();
            assert_eq!(notes.matches("which of asyncio's tasks await").count(), 1, "{notes}");
        }
    });
}

#[test]
fn host_only_the_samples_of_a_coroutine_are_split_by_who_awaits_it() {
    needs_root!();
    for_each_python_with_tasks(|python| {
        let profile =
            trace_case("-c cpu --frequency 3999", python, AWAITING, "split").profile("cpu");
        let [split, heavy, light, spin] = ["split", "heavy", "light", "spin"]
            .map(|function| at(AWAITING, function, &format!("def {function}(")));
        let share = |way| {
            100.0 * profile.through(&[&split, way, &spin]) as f64 / profile.through(&[&spin]) as f64
        };
        let shares = [share(&heavy), share(&light)];
        println!("{shares:?}");
        assert!((shares[0] - 75.0).abs() < 2.0 && (shares[1] - 25.0).abs() < 2.0, "{profile}");
        assert!(100 * profile.through(&["[incomplete]"]) <= profile.total(), "{profile}");
    });
}

#[test]
fn host_only_the_wait_of_an_event_loop_in_a_container_is_shared_among_its_tasks() {
    needs_root!();
    for_each_python_with_tasks(|python| {
        let words = format!("{NEW_PID_NAMESPACE} {python} {AWAITING} waits");
        let container = Process::at_gate(&mut command("env", &words));
        let pid = container.child_pid().unwrap();
        let report = attach(&format!("{pid} -c offcpu --lines -d 1s")).report();
        let profile = with_python_lines(&report, "offcpu");
        let [waits, stuck, ticking] = ["waits", "stuck", "ticking"].map(awaiting);
        let shared = profile.through(&["epoll_wait", "[awaiting]", &waits]);
        println!("{shared} of {}", profile.total());
        assert!(2 * shared > profile.total(), "{profile}");
        assert!(
            1000 * profile.total() <= report.0["session"]["duration_ns"].as_u64().unwrap(),
            "{profile}"
        );
        // A look that is preempted misses the task that wakes the loop.
        assert_within(15.0, profile.through(&[&waits, &stuck]), shared * 3 / 5);
        assert_within(50.0, profile.through(&[&waits, &ticking]), shared / 5);
        let in_selector = ["epoll_wait", "[awaiting]"];
        let idle = report.doing("offcpu", "idle").names();
        assert_eq!(idle.through(&in_selector), profile.through(&in_selector), "{profile}");
    });
}

#[test]
fn host_only_python_stacks_say_what_they_are_doing() {
    needs_root!();
    for_each_python(|python| {
        if !python_can(python, &format!("{HAS_LOCK}; import queue")) {
            return;
        }
        let report = trace_case("-c cpu,offcpu", python, ACTIVITIES, "everything");
        for (name, function, activity, percent) in [
            ("cpu", "collect", "gc", 90),
            ("cpu", "compiles", "compiler", 80),
            ("offcpu", "on_lock", "lock", 90),
            ("offcpu", "on_queue", "idle", 50),
            ("offcpu", "on_event", "none", 50),
            ("offcpu", "on_interpreter", "lock", 50),
        ] {
            let frame = at(ACTIVITIES, function, &format!("def {function}("));
            let profile = report.profile(name);
            let all = profile.through(&[&frame]);
            let marked = report.doing(name, activity).through(&[&frame]);
            println!("{function}: {marked} of {all}");
            assert!(100 * marked > percent * all, "{function}: {marked} of {all}{profile}");
        }
    });
}
