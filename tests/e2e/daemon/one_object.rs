//! Profiles and Python groups come and go on the probes that the daemon has loaded once.

use super::Program;
use super::server::{BEARER, WITH_TOKEN, folder_with_token};
use crate::harness::*;

#[test]
fn profiles_in_a_row_each_start_afresh_and_leave_nothing_attached() {
    needs_root!();
    let program = Program::new('q');
    let _waiting = program.gated("getppid 1");
    let config = format!("{WITH_TOKEN}{}", program.group("web", "collect = ['futex']"));
    let daemon = Daemon::start_in(folder_with_token(), &config, &mut tracer(""));
    let usual_hooks = daemon.hooks();
    let usual_maps = daemon.descriptors("map_id:");
    for _ in 0..3 {
        // An emulator takes a tenth of a second to find the threads that are already waiting.
        let seconds = unless_emulated(0.3, 2.0);
        let query = &format!("/profile?group=web&collect=offcpu&seconds={seconds}&format=json");
        let report = Report::parse(&get(&daemon.address, query, BEARER).text(200));
        let profile = report.profile("offcpu");
        println!("{profile}{}", report.0["quality"]);
        let blocked_us = profile.through(&["workload::gate"]);
        assert_within(
            10.0,
            blocked_us,
            report.0["session"]["duration_ns"].as_u64().unwrap() / 1000,
        );
    }
    eventually("the hooks to come off", || daemon.hooks() == usual_hooks);
    eventually("the unwind tables to go", || daemon.descriptors("map_id:") == usual_maps);
    program.run("operations");
    assert_eq!(daemon.metrics().complete().sum("futex_ops_total", &["web", "FUTEX_WAIT"]), 300.0);
}

#[test]
fn python_groups_come_and_go_at_reloads_with_filters_of_their_own() {
    needs_root!();
    let start = || Process::at_gate(&mut command(PYTHON, &format!("{KNOWN_PY} fib15")));
    let [first, second, third] = [start(), start(), start()];
    let plain = |name, target: &Process| group(name, &format!("pid = {}", target.pid()));
    let python = |name, target, function| {
        format!("{}collect = ['python']\npy_function = '{function}'\n", plain(name, target))
    };
    let without_python = plain("third", &third);
    let mut daemon = Daemon::start(&without_python);
    let usual_hooks = daemon.hooks();

    let groups = [python("first", &first, "fib"), python("second", &second, "nothing")];
    daemon.reload(&(groups.concat() + &without_python), "reloaded");
    assert!(usual_hooks.contains(&"sched_switch".into()), "{usual_hooks:?}");
    assert_eq!(daemon.hooks(), usual_hooks, "the scheduler's hooks are paid for once");
    [first, second].into_iter().for_each(|target| drop(target.finish().success()));
    eventually("the calls", || daemon.metrics().sum("python_calls_total", &["fib"]) >= 1973.0);
    let metrics = daemon.metrics().complete();
    assert_eq!(metrics.sum("python_calls_total", &["first", "fib"]), 1973.0);
    assert_eq!(metrics.sum("python_calls_total", &[]), 1973.0);

    daemon.reload(&without_python, "reloaded");
    third.finish().success();
    assert_eq!(daemon.metrics().complete().sum("python_calls_total", &["third"]), 0.0);
}
