//! Python frames in stacks, and the interpreter lock.

use crate::harness::*;

fn frame(name: &str) -> String {
    let source = std::fs::read_to_string(KNOWN_PY).unwrap();
    let line =
        source.lines().position(|line| line.starts_with(&format!("def {name}("))).unwrap() + 1;
    format!("{name} ({KNOWN_PY}:{line})")
}

fn trace_case(options: &str, python: &str, case: &str) -> Report {
    trace_command(options, &mut command(python, &format!("-B {KNOWN_PY} {case}"))).0
}

#[test]
fn python_and_native_frames_are_in_their_true_order() {
    needs_root!();
    for_each_python(|python| {
        if !python_can(python, "import ctypes") {
            return;
        }
        let profile =
            trace_case("-c syscall-stacks", python, "mixed").complete().profile("syscall-stacks");
        let order = [&frame("main"), &frame("mixed"), "qsort_r", &frame("callback"), "getppid"];
        assert_eq!(profile.through(&order), 50, "{profile}");
        let (frames, _) = profile.0.iter().find(|(_, value)| *value == 50).unwrap();
        assert!(
            !frames.iter().any(|it| it.contains("PyEval_") || it.starts_with('[')),
            "{frames:?}"
        );
    });
}

/// Checks that the frames of two generators are in place, with none of the evaluator's between
/// them.
fn check_generators(python: &str) {
    let script = "import os\n\
        def inner():\n for _ in range(50): yield os.getppid()\n\
        def outer():\n for number in inner(): yield number\n\
        sorted(outer())";
    let report = run("-c syscall-stacks,python", python, &["-c", script]).0;
    let profile = report.profile("syscall-stacks");
    let order = ["<module> (<string>:1)", "outer (<string>:4)", "inner (<string>:2)", "getppid"];
    assert_eq!(profile.through(&order), 50, "{profile}");
    let is_plumbing =
        |frame: &String| frame.contains("PyEval_") || frame.starts_with("gen_send_ex");
    for (frames, _) in profile.0.iter().filter(|(frames, _)| frames.contains(&order[2].into())) {
        assert!(!frames.iter().any(is_plumbing), "{frames:?}");
    }
    assert_eq!(report.row("python", "inner")["count"], 51);
}

#[test]
fn no_part_of_the_evaluator_shows_between_generators() {
    needs_root!();
    for_each_python(check_generators);
}

#[test]
fn host_only_an_evaluator_that_bolt_has_split_into_many_parts_is_still_one() {
    needs_root!();
    let folder = Folder::new();
    let build = "echo 'int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }' >main.c &&
        gcc -pie -o whole main.c /usr/lib/python3.11/config-*/libpython3.11-pic.a -Wl,-q,-E -lm -lz -lexpat &&
        llvm-bolt-22 whole -o python -strict -funcs='_PyEval_EvalFrameDefault.*' -split-functions -split-strategy=randomN >&2 &&
        nm python | grep -c _PyEval_EvalFrameDefault";
    let parts = finish(shell("", build).current_dir(folder.path())).success().stdout;
    assert!(parts.trim().parse::<u32>().unwrap() > 4, "{parts}");
    check_generators(&folder.join("python"));
}

#[test]
fn a_python_thread_that_was_blocked_before_the_attach_shows_where() {
    needs_root!();
    for_each_python(|python| {
        let target = Process::at_gate(&mut command(python, &format!("{KNOWN_PY} fib15")));
        let profile =
            attach(&format!("{} -c offcpu -d 300ms", target.pid())).report().profile("offcpu");
        let [main, gate] = ["main", "gate"].map(frame);
        assert!(profile.through(&[&[&*main, &gate], IN_READ].concat()) > 200_000, "{profile}");
    });
}

#[test]
fn host_only_numpy_has_python_c_and_kernel_frames_in_one_stack() {
    needs_root!();
    let profile = run("-c cpu", PYTHON, &[KNOWN_PY, "arrays"]).0.profile("cpu");
    let is_mixed = |frames: &[String]| {
        let mut frames = frames.iter();
        frames.any(|it| *it == frame("arrays"))
            && frames.any(|it| it.contains("_multiarray"))
            && frames.any(|it| it.ends_with("_[k]"))
    };
    assert!(profile.0.iter().any(|(frames, _)| is_mixed(frames)), "{profile}");
}

#[test]
fn gil_names_the_function_that_hogs_the_lock() {
    needs_root!(alone);
    for_each_python(|python| {
        let target = Process::at_gate(&mut command(python, &format!("{KNOWN_PY} contend")));
        let (pid, tracer) = (target.pid(), attach(&format!("{} -c gil", target.pid())));
        target.finish().success();
        let report = tracer.report();
        assert_eq!(report.lost("gil_unseen") > 0, python_can(python, "print 2.7"));
        let rows = report.list("gil", "rows");
        if python_can(
            python,
            "import sys; assert sys.version_info < (3,) or not sys._is_gil_enabled()",
        ) {
            return assert!(rows.is_empty());
        }
        assert_eq!(
            (&rows[0]["holder_function"], &rows[0]["holder_tid"]),
            (&"hog".into(), &pid.into()),
            "{rows:?}"
        );
        assert!(
            rows[0]["waiter_tid"] != pid
                && (400_000_000..1_100_000_000).contains(&rows[0]["wait_ns"].as_u64().unwrap())
        );
    });
}
