//! SIGHUP.

use super::Program;
use crate::harness::*;

#[test]
fn no_call_is_lost_or_counted_twice_while_reloads_move_a_task() {
    needs_root!();
    let program = Program::new('f');
    let mut target = program.gated("getppid-until-told");
    let by_pid = group("moved", &format!("pid = {}", target.pid()));
    let configs = [program.group("web", ""), by_pid + &program.group("web", "")];
    let mut daemon = Daemon::start(&configs[0]);
    target.send("\n");
    let mut metrics = daemon.metrics();
    for config in configs.iter().cycle().take(6) {
        daemon.reload(config, "reloaded");
        metrics = daemon.metrics().after(&metrics);
    }
    let made: u64 = target.finish().success().stdout.trim().parse().unwrap();
    let metrics = daemon.metrics().after(&metrics).complete();
    assert!(metrics.calls("moved", "getppid") > 0);
    assert_eq!(metrics.calls("web", "getppid") + metrics.calls("moved", "getppid"), made);
}

#[test]
fn a_bad_configuration_leaves_the_old_one_and_a_good_one_can_ask_for_more() {
    needs_root!();
    let program = Program::new('g');
    let mut daemon = Daemon::start(&program.group("web", "collect = ['futex']"));
    let complaint = daemon.reload(&program.group("web", "colect = ['syscall']"), "keeping the old");
    assert!(complaint.contains("line 6") && complaint.contains("`collect`"), "{complaint}");
    program.run("operations");
    let before = daemon.metrics();
    assert_eq!(before.sum("config_last_reload_successful", &[]), 0.0);
    assert_eq!(before.sum("futex_ops_total", &["web", "FUTEX_WAIT"]), 300.0);

    daemon.reload(&program.group("web", ""), "reloaded");
    program.run("datagrams 9");
    let after = daemon.metrics().complete();
    assert_eq!(after.series("futex_ops_total", &[]).count(), 0);
    assert_eq!(after.sum("config_last_reload_successful", &[]), 1.0);
    assert_eq!(
        (after.calls("web", "sendto"), after.sum("socket_bytes_total", &["write"])),
        (9, 9.0)
    );
}

#[test]
fn an_orphan_keeps_its_group_and_a_dropped_group_expires() {
    needs_root!();
    let script = "echo ready; read x; exec 3<&0; $WORKLOAD getppid 40 <&3 & exec sleep 0";
    let mut parent = Process::at_gate(&mut shell("", script));
    let kept = format!(
        "[limits]\nexpire_after = '1s'\n{}",
        group("kept", &format!("pid = {}", parent.pid()))
    );
    let mut daemon = Daemon::start(&(kept.clone() + &Program::new('h').group("dropped", "")));
    assert_eq!(daemon.metrics().series("threads", &[]).count(), 2);
    parent.run_to_next_gate();
    daemon.reload(&kept, "reloaded");
    parent.send("\n");
    eventually("the orphan's calls", || daemon.metrics().calls("kept", "getppid") >= 40);
    eventually("the expiry", || daemon.metrics().series("threads", &[]).count() == 1);
}

#[test]
fn host_only_a_reload_says_what_it_has_not_applied_and_what_cannot_match() {
    needs_root!();
    let web = Program::new('s').group("web", "");
    let mut daemon = Daemon::start(&web);
    let warning = daemon.reload(&format!("[limits]\nthreads = 99\n{web}"), "only at a restart");
    assert!(warning.contains("`limits.threads`") && !warning.contains("`listen`"), "{warning}");
    assert_eq!(daemon.metrics().sum("config_last_reload_successful", &[]), 0.0);

    let warning = daemon.reload(&group("app", "comm = '/usr/bin/no-such-app --serve'"), "a path");
    assert!(warning.contains("group app"), "{warning}");
    daemon.process.says("reloaded");
    assert_eq!(daemon.metrics().sum("config_last_reload_successful", &[]), 1.0);
}
