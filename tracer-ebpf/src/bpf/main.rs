//! The kernel programs. Each is named after its hook, and hands over to the modules that care.
//!
//! The whole machine pays for a hook, so each program first turns away untraced tasks.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features)]

mod calls;
mod kernel;
mod lifecycle;
mod members;
mod select;
mod sockets;
mod status;
mod sys;
mod timeline;

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::calls::Call;
use crate::kernel::{Address, Task, Typed, TypedTask};
use crate::sys::{CONFIG, enabled};

#[btf_tracepoint(function = "sys_enter")]
fn sys_enter(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::current();
    if members::contains(task.tid()) {
        let call = Call::new(task, Typed::new(context.arg(0)), context.arg(1));
        calls::enter(task, call);
        if enabled(&CONFIG.timeline) {
            sockets::enter(task, call);
        }
    }
    0
}

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::current();
    if members::contains(task.tid()) {
        let result = context.arg(1);
        if enabled(&CONFIG.time_calls) {
            calls::exit(task, result);
        }
        if enabled(&CONFIG.timeline) {
            sockets::exit(task, Call::returning(task, Typed::new(context.arg(0))), result);
        }
    }
    0
}

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(context: BtfTracePointContext) -> i32 {
    let previous = TypedTask::new(context.arg(1));
    if members::contains(previous.tid()) {
        if previous.is_dead() {
            lifecycle::retire(previous.untyped());
        } else if enabled(&CONFIG.timeline) {
            timeline::switched_out(previous);
        }
    }
    0
}

#[btf_tracepoint(function = "sched_process_exit")]
fn sched_process_exit(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(0));
    if members::contains(task.tid()) {
        lifecycle::retire(task.untyped());
    }
    0
}

// Unlike `sched_process_fork`, this also fires for the threads of io_uring.
#[btf_tracepoint(function = "task_newtask")]
fn task_newtask(context: BtfTracePointContext) -> i32 {
    lifecycle::created(TypedTask::current(), TypedTask::new(context.arg(0)));
    0
}

#[btf_tracepoint(function = "sched_process_exec")]
fn sched_process_exec(context: BtfTracePointContext) -> i32 {
    lifecycle::executed(TypedTask::new(context.arg(0)), context.arg(1), Address(context.arg(2)));
    0
}

#[btf_tracepoint(function = "task_rename")]
fn task_rename(context: BtfTracePointContext) -> i32 {
    lifecycle::renamed(Task::at(context.arg(0)), Address(context.arg(1)));
    0
}

#[btf_tracepoint(function = "cgroup_attach_task")]
fn cgroup_attach_task(context: BtfTracePointContext) -> i32 {
    lifecycle::moved(Task::at(context.arg(2)), context.arg::<u8>(3) != 0);
    0
}

#[repr(C)]
struct TaskIteration {
    meta: u64,
    task: u64,
}

/// Run by the loader over the tasks that existed before the hooks did.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn seed(iteration: &TaskIteration) -> i32 {
    if iteration.task != 0 {
        lifecycle::seed(Task::at(iteration.task));
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "license")]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never reached: the build refuses an object in which anything can panic.
    loop {}
}
