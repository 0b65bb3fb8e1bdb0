//! The scheduler.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::counted;
use tracer_ebpf::status::Loss;

use crate::kernel::TypedTask;
use crate::listener::{Listener, Waker};
use crate::listeners::All;
use crate::sys::{self, CONFIG, enabled};
use crate::thread::Thread;
use crate::{cost, follow, members, recorder, schedule, status, threads};
use tracer_ebpf::cost::work;

const MAX_KERNEL_STACK_BYTES: u64 = 16 << 10;

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(context: BtfTracePointContext) -> i32 {
    let subject = || {
        let previous = TypedTask::new(context.arg(1));
        if members::contains(previous.tid()) { previous } else { TypedTask::new(context.arg(2)) }
    };
    cost::measure(work::SCHEDULER, subject, || switch(&context))
}

#[inline(always)]
fn switch(context: &BtfTracePointContext) {
    let previous = TypedTask::new(context.arg(1));
    let next = TypedTask::new(context.arg(2));
    let leaves = members::contains(previous.tid());
    let comes = members::contains(next.tid());
    let preempted = || context.arg::<u8>(0) != 0 || previous.is_runnable();
    let records = recorder::is_on();
    if records || (enabled(&CONFIG.follows_states) && (leaves || comes)) {
        let time = sys::now();
        let leaving = if leaves { members::state(previous.untyped()) } else { None };
        let coming = if comes { members::state(next.untyped()) } else { None };
        if records {
            recorder::switch(previous, group_of(&leaving), next, group_of(&coming), time);
        }
        match leaving {
            Some(thread) if previous.is_dead() => {
                schedule::is_running(previous.untyped(), thread, time)
            }
            Some(thread) => schedule::switch_out(previous, thread, time, preempted()),
            None if leaves && !previous.is_dead() => status::lose(Loss::ThreadTableFull, 1),
            None => {}
        }
        if let Some(thread) = coming {
            schedule::switch_in(next, thread, previous, time);
        }
    }
    if leaves && previous.is_dead() {
        All::dies(previous.untyped());
        threads::retire(previous.untyped());
    } else if leaves {
        All::leaves_cpu(context.as_ptr(), previous, preempted());
    }
}

#[inline(always)]
fn group_of(thread: &Option<&mut Thread>) -> u64 {
    thread.as_ref().map_or(0, |thread| thread.membership.group)
}

/// This runs in the waker, which `sched_wakeup` may not.
#[btf_tracepoint(function = "sched_waking")]
fn sched_waking(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SCHEDULER, || TypedTask::new(context.arg(0)), || waking(&context))
}

#[inline(always)]
fn waking(context: &BtfTracePointContext) {
    let task = TypedTask::new(context.arg(0));
    if members::contains(task.tid())
        && let Some(thread) = members::state(task.untyped())
    {
        let current = TypedTask::current();
        // An interrupt borrows whichever task it lands in. It has a stack of its own, unless it
        // came from user mode, and then that task is in no system call.
        let stack = current.0.read(Field::TaskStack);
        let is_deliberate = sys::address_of(context.as_ptr()).wrapping_sub(stack)
            < MAX_KERNEL_STACK_BYTES
            && current.registers().read::<i32>(Field::RegistersCallNumber) != -1
            && current.tid() != 0;
        if is_deliberate {
            follow::waker(task, current);
        }
        All::is_waking(thread, is_deliberate.then_some(Waker { task: current }));
    }
}

#[btf_tracepoint(function = "sched_wakeup")]
fn sched_wakeup(context: BtfTracePointContext) -> i32 {
    woken(TypedTask::new(context.arg(0)))
}

#[btf_tracepoint(function = "sched_wakeup_new")]
fn sched_wakeup_new(context: BtfTracePointContext) -> i32 {
    woken(TypedTask::new(context.arg(0)))
}

#[inline(always)]
fn woken(task: TypedTask) -> i32 {
    let body = || {
        if recorder::is_on() {
            recorder::count(counted::WAKEUP);
        }
        if members::contains(task.tid())
            && let Some(thread) = members::state(task.untyped())
        {
            if enabled(&CONFIG.follows_states) {
                schedule::woken(task, thread);
            }
            All::is_woken(thread);
        }
    };
    cost::measure(work::SCHEDULER, || task, body)
}
