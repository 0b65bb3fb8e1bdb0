//! Tasks that begin, change and end.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::groups::{self, moves};
use crate::kernel::{Address, Task, TypedTask};
use crate::listener::Listener;
use crate::listeners::All;
use crate::stacks::{self, STACKS};
use crate::sys::{CONFIG, enabled};
use crate::{lifecycle, members, select, threads};

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(0));
    if !enabled(&CONFIG.watches_switches) && members::contains(task.tid()) {
        threads::retire(task.untyped());
    }
    if enabled(&CONFIG.follows_rules) {
        moves::exits(task.untyped());
    }
    0
}

// Unlike `sched_process_fork`, this also fires for the threads of io_uring.
#[btf_tracepoint(function = "task_newtask")]
fn task_newtask(context: BtfTracePointContext) -> i32 {
    created(TypedTask::new(context.arg(0)));
    0
}

// The kernel skips `task_newtask` while an earlier run of it is preempted on the same CPU, and this
// comes a moment later. `sched_wakeup_new` is never skipped, but a second program on it would make
// detaching wait for every CPU, and so the end of a session for whatever starves one.
#[btf_tracepoint(function = "sched_process_fork")]
fn sched_process_fork(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(1));
    if members::state(task.untyped()).is_none() {
        created(task);
    }
    0
}

#[inline(always)]
fn created(task: TypedTask) {
    lifecycle::created(TypedTask::current(), task);
    All::is_created(task);
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(0));
    All::executes(task.untyped());
    lifecycle::executed(task, context.arg(1), Address(context.arg(2)));
    if enabled(&CONFIG.follows_rules) {
        moves::named(task.untyped(), select::program_name(Address(context.arg(2))));
    }
    All::has_executed(task);
    if STACKS.is_loaded()
        && let Some(thread) = members::state(task.untyped())
        && STACKS.is_on(thread)
    {
        stacks::announce_new_code(STACKS.space(), task, thread);
    }
    0
}

#[btf_tracepoint(function = "task_rename")]
fn task_rename(context: BtfTracePointContext) -> i32 {
    let task = Task::at(context.arg(0));
    let name = Address(context.arg(1));
    match (task.is_leader(), enabled(&CONFIG.follows_rules)) {
        (false, _) => {}
        (true, false) => lifecycle::renamed(task, name),
        (true, true) => moves::named(task, name),
    }
    0
}

#[btf_tracepoint(function = "cgroup_attach_task")]
fn cgroup_attach_task(context: BtfTracePointContext) -> i32 {
    let task = Task::at(context.arg(2));
    if enabled(&CONFIG.follows_rules) {
        moves::place_process(task);
    } else {
        lifecycle::moved(task, context.arg::<u8>(3) != 0);
    }
    0
}

#[btf_tracepoint(function = "cgroup_rmdir")]
fn cgroup_rmdir(context: BtfTracePointContext) -> i32 {
    groups::cgroup_removed(Address(context.arg(0)));
    0
}
