//! System calls.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;

use crate::kernel::{Typed, TypedTask};
use crate::listener::Listener;
use crate::listeners::All;
use crate::members::{self, Traced};
use crate::stacks::{self, WATCHES_CODE};
use crate::syscall::Call;
use crate::{cost, recorder};
use tracer_ebpf::cost::work;

#[btf_tracepoint(function = "sys_enter")]
fn sys_enter(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SYSTEM_CALLS, TypedTask::current, || enter(&context))
}

#[inline(always)]
fn enter(context: &BtfTracePointContext) {
    let task = TypedTask::current();
    if recorder::is_on() {
        recorder::count_call(context.arg(1), task.in_compat_call());
    }
    if let Some(traced) = Traced::of(task) {
        All::enters_call(traced, Call::new(task, Typed::new(context.arg(0)), context.arg(1)));
        if traced.wants(&WATCHES_CODE)
            && let Some(thread) = traced.thread()
        {
            stacks::announce_new_code(WATCHES_CODE.space(), task, thread);
        }
    }
}

#[btf_tracepoint(function = "sys_exit")]
fn sys_exit(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SYSTEM_CALLS, TypedTask::current, || {
        let task = TypedTask::current();
        if members::contains(task.tid()) {
            All::returns_from_call(task, Typed::new(context.arg(0)), context.arg(1));
        }
    })
}
