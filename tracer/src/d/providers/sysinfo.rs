//! The `sysinfo` provider: what `sar` counts. `arg0` is the amount.

use super::Site;
use super::on_demand::OnDemand;
use super::sched::IS_PREEMPTED;
use super::syscall::{READS, WRITES, is_call};

pub const PROVIDER: OnDemand =
    OnDemand { name: "sysinfo", prelude: "", sites, is_partial: true, takes_pid: false };

/// Returns a site whose firings add to a statistic. Linux has none of those to point to.
pub fn statistic(provider: &str, name: &str, tracepoint: &'static str, amount: &str) -> Site {
    let address = r#"__unsupported("the address of the statistic")"#;
    Site::portable(provider, name, tracepoint, &[amount, address, address])
}

fn sites() -> Vec<Site> {
    let on = |name, tracepoint| statistic("sysinfo", name, tracepoint, "1");
    let bytes = |name, calls| {
        statistic("sysinfo", name, "sys_exit", "__result")
            .when(is_call(calls) + " && !__has_failed")
    };
    let clone = is_call("clone");
    let clone3 = is_call("clone3");
    let makes = |call, kind| {
        format!(
            "{} || {clone} && __offspring[__argument[0]] == {kind} || {clone3} && __offspring[__clone3_flags] == {kind}",
            is_call(call)
        )
    };
    vec![
        on("sysread", "sys_enter").when(is_call(READS)),
        on("syswrite", "sys_enter").when(is_call(WRITES)),
        bytes("readch", READS),
        bytes("writech", WRITES),
        on("sysexec", "sys_enter").when(is_call("execve execveat")),
        on("sysfork", "sys_enter").when(makes("fork", "__FORK")),
        on("sysvfork", "sys_enter").when(makes("vfork", "__VFORK")),
        on("msg", "sys_enter").when(is_call("msgsnd msgrcv")),
        on("sema", "sys_enter").when(is_call("semop semtimedop")),
        on("nthreads", "sched_process_fork"),
        on("pswitch", "sched_switch").first(),
        on("inv_swtch", "sched_switch").when(IS_PREEMPTED).first(),
        on("idlethread", "sched_switch").of_task("__context(2)").when("__task->pid == 0"),
        on("xcalls", "csd_queue_cpu"),
    ]
}
