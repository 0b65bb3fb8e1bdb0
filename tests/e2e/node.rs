//! JavaScript frames in the profiles of Node programs that are already running.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

const KNOWN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/node/known.js");
const NODE: &str = "/usr/bin/node";

fn for_each_node(test: impl Fn(&str) + std::panic::RefUnwindSafe) {
    for_each_version("TRACER_NODES", NODE, test)
}

/// The label of a function, with the line of the source that has `text`.
fn label(name: &str, text: &str) -> String {
    format!("{name} ({KNOWN}:{})", line_with(KNOWN, text))
}

fn function(name: &str) -> String {
    label(name, &format!("function {name}("))
}

/// Attaches once the program has warmed up, and ends the trace before the program ends.
fn trace_work(options: &str, program: &mut Command) -> Report {
    let mut target = Process::at_gate(program);
    let tracer = attach(&format!("{} {options}", target.child_pid().unwrap_or(target.pid())));
    target.run_to_next_gate();
    let report = tracer.interrupt();
    target.finish().success();
    report
}

fn through(profile: &Profile, labels: &[String]) -> u64 {
    profile.through(&Vec::from_iter(labels.iter().map(String::as_str)))
}

/// Asserts that 99% of the samples reach a thread's root, with a name for all their JavaScript.
#[track_caller]
fn assert_complete(profile: &Profile) {
    let is_flawed = |frame: &str| {
        ["[incomplete]", "[anonymous]"].contains(&frame)
            || frame.starts_with("Builtins_")
                && (frame.contains("Interpreter") || frame.ends_with("Handler"))
    };
    let flawed = profile.with_frame(is_flawed);
    // In an emulator, functions move before the first stacks are named.
    let limit = unless_emulated(1, 10) * profile.total();
    assert!(profile.total() > 300 && 100 * flawed.total() <= limit, "{flawed}");
}

/// The percentages of the three callers of `spin`, which is inlined.
fn shares(profile: &Profile) -> [f64; 3] {
    let callers =
        [function("half"), label("shares.third", "third ="), label("fifth", "fifth(steps)")];
    let samples = callers.map(|caller| {
        through(profile, &[function("main"), function("split"), caller, function("spin")])
    });
    let all = through(profile, &[function("main"), function("split")]);
    samples.map(|samples| 100.0 * samples as f64 / all as f64)
}

#[track_caller]
fn assert_shares(profile: &Profile, expected: [f64; 3], points: f64) {
    let shares = shares(profile);
    println!("{shares:.1?} against {expected:.1?}");
    let is_near = |(share, expected): (&f64, f64)| (share - expected).abs() <= points;
    assert!(shares.iter().zip(expected).all(is_near), "{profile}");
}

/// The stacks of a profile that V8 has written, with tracer's labels.
fn read_cpu_profile(path: &str) -> Profile {
    let Report(profile) = Report::read(path);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut paths = BTreeMap::<u64, Vec<String>>::new();
    let stack = |node: Value| {
        let frame = &node["callFrame"];
        let mut path = paths.remove(&node["id"].as_u64().unwrap()).unwrap_or_default();
        let file = frame["url"].as_str().unwrap().trim_start_matches("file://");
        let line = frame["lineNumber"].as_i64().unwrap() + 1;
        path.push(format!("{} ({file}:{line})", frame["functionName"].as_str().unwrap()));
        paths.extend(list(&node["children"]).iter().map(|id| (id.as_u64().unwrap(), path.clone())));
        (path, node["hitCount"].as_u64().unwrap_or(0))
    };
    Profile(list(&profile["nodes"]).into_iter().map(stack).collect())
}

#[test]
fn a_known_split_is_found_in_a_container() {
    needs_root!(alone);
    for_each_node(|node| {
        let mut program = command("env", &format!("{NEW_PID_NAMESPACE} {node} {KNOWN} split 1.5"));
        let profile = trace_work("-c cpu -F 9999", &mut program).profile("cpu");
        assert_complete(&profile);
        assert_shares(&profile, [50.0, 30.0, 20.0], unless_emulated(2.0, 14.0));
        let from_root = ["_start".into(), "uv_run".into(), function("main"), function("spin")];
        assert!(
            100 * through(&profile, &from_root) > unless_emulated(95, 40) * profile.total(),
            "{profile}"
        );
    });
}

#[test]
fn host_only_the_shares_and_the_names_are_those_of_cpu_prof() {
    needs_root!(alone);
    for_each_node(|node| {
        let folder = Folder::new();
        // In some versions, V8's profiler charges what TurboFan has inlined to the caller.
        let flags = "--no-turbo-inlining \
                     --cpu-prof --cpu-prof-interval 300 --cpu-prof-name own --cpu-prof-dir";
        let mut program = command(node, &format!("{flags} {} {KNOWN} split 1.5", folder.path()));
        let profile = trace_work("-c cpu -F 9999", &mut program).profile("cpu");
        // Both have the error of sampling.
        assert_shares(&profile, shares(&read_cpu_profile(&folder.join("own"))), 4.0);
    });
}

/// Checks the stacks of `mixed` in a Node that has these flags.
fn check_mixed(node: &str, flags: &str) {
    let mut program = command(node, &format!("{flags} {KNOWN} mixed 0.5"));
    let profile = trace_work("-c cpu -F 2999 --lines", &mut program).profile("cpu");
    assert_complete(&profile);
    let recursion = label("fibonacci", "fibonacci(number - 1)");
    for path in [
        [label("recurse", "fibonacci(24)"), recursion.clone(), recursion],
        [label("sort", ".sort("), "Builtins_ArrayTimSort".into(), label("(anonymous)", ".sort(")],
        [
            label("serialise", "JSON.parse"),
            "v8::internal::Builtin_JsonParse".into(),
            label("(anonymous)", "JSON.parse"),
        ],
        [label("mixed", "+ match()"), label("match", ".test("), "(regexp)".into()],
        [label("mixed", "+ match()"), label("count", "counter.count("), "(wasm)".into()],
    ] {
        let path = [&[label("main", "// repeats")], &path[..]].concat();
        assert!(through(&profile, &path) > 0, "{flags}: {path:?} is not in {profile}");
    }
}

#[test]
fn each_tier_has_its_lines_in_order_with_native_frames() {
    needs_root!();
    for_each_node(|node| {
        for flags in ["--max-opt=0", "--max-opt=1", ""] {
            check_mixed(node, flags);
        }
    });
}

#[test]
fn host_only_a_stripped_node_has_the_same_frames() {
    needs_root!();
    let folder = Folder::new();
    let stripped = folder.join("node");
    finish(command("strip", "-o").args([&stripped, NODE])).success();
    check_mixed(&stripped, "--max-opt=1");
}

#[test]
fn host_only_builtins_that_were_copied_to_anonymous_memory_are_walked() {
    needs_root!(alone);
    // V8 copies them if it cannot open its own file again.
    let folder = Folder::new();
    let node = folder.copy_program(NODE, "node");
    let script =
        format!("exec 3<{node}; rm {node}; exec /proc/self/fd/3 --max-opt=0 {KNOWN} split 1");
    let profile = trace_work("-c cpu -F 9999", &mut shell("", &script)).profile("cpu");
    assert_complete(&profile);
    assert_shares(&profile, [50.0, 30.0, 20.0], 3.0);
}

#[test]
fn collecting_and_compiling_are_marked() {
    needs_root!();
    for_each_node(|node| {
        let report =
            trace_work("-c cpu -F 1999", &mut command(node, &format!("{KNOWN} churn 0.7")));
        let profile = report.profile("cpu");
        assert_complete(&profile);
        let [collecting, compiling] = ["gc", "compiler"].map(|name| report.doing("cpu", name));
        assert!(through(&collecting, &[function("churn")]) > 0, "{profile}");
        assert!(collecting.through(&["start_thread"]) > 0, "{profile}");
        let in_compile = [function("compile")];
        assert!(2 * through(&compiling, &in_compile) > through(&profile, &in_compile), "{profile}");
    });
}

#[test]
fn a_worker_waits_for_a_lock_while_the_other_threads_are_idle() {
    needs_root!();
    for_each_node(|node| {
        let mut program = command(node, &format!("{KNOWN} wait 0.3"));
        let report = trace_work("-c offcpu --lines", program.env("IN_WORKER", "1"));
        let profile = report.profile("offcpu");
        let [locked, idle] = ["lock", "idle"].map(|name| report.doing("offcpu", name));
        let waits = [label("main", "// repeats"), label("wait", "// waits")];
        // The worker can be preempted on that line too.
        assert!(10 * through(&locked, &waits) > 8 * through(&profile, &waits), "{profile}");
        assert!(idle.through(&["node::Start"]) > 0, "{profile}");
        assert!(idle.names().through(&["start_thread", "uv_cond_wait"]) > 0, "{profile}");
        // Debian's build, which the arm64 guest has, keeps no name for this function.
        if cfg!(target_arch = "x86_64") {
            let pool = ["node::(anonymous namespace)::PlatformWorkerThread"];
            assert!(idle.through(&pool) > 0, "{profile}");
        }
    });
}
