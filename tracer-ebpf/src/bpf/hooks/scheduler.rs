//! The scheduler, and the interrupts that the flight recorder counts.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::schedule::counted;
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;

use crate::kernel::TypedTask;
use crate::schedule::{self, recorder};
use crate::sys::{self, CONFIG, enabled};
use crate::{members, offcpu, python, status, threads, timeline};

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(context: BtfTracePointContext) -> i32 {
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
        if leaves && !previous.is_dead() {
            match leaving {
                Some(thread) => schedule::switch_out(previous, thread, time, preempted()),
                None => status::lose(Loss::ThreadTableFull, 1),
            }
        }
        if let Some(thread) = coming {
            schedule::switch_in(next, thread, previous, time);
        }
    }
    if !leaves {
        return 0;
    }
    if previous.is_dead() {
        if enabled(&CONFIG.python_exact)
            && let Some(thread) = members::state(previous.untyped())
        {
            python::exact::thread_ends(previous.untyped(), thread);
        }
        python::exact::finish(previous.untyped());
        threads::retire(previous.untyped());
        return 0;
    }
    if enabled(&CONFIG.timeline) {
        timeline::switched_out(previous);
    }
    if enabled(&CONFIG.off_cpu) && !preempted() {
        offcpu::blocked(context.as_ptr(), previous);
    }
    0
}

#[inline(always)]
fn group_of(thread: &Option<&mut Thread>) -> u64 {
    thread.as_ref().map_or(0, |thread| thread.schedule.membership.group)
}

#[btf_tracepoint(function = "sched_waking")]
fn sched_waking(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(0));
    if members::contains(task.tid()) {
        schedule::waking(context.as_ptr(), task);
    }
    0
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
    if recorder::is_on() {
        recorder::count(counted::WAKEUP);
    }
    if members::contains(task.tid())
        && let Some(thread) = members::state(task.untyped())
    {
        if enabled(&CONFIG.follows_states) {
            schedule::woken(task, thread);
        }
        if enabled(&CONFIG.off_cpu) {
            offcpu::woken(thread);
        }
    }
    0
}

#[btf_tracepoint(function = "sched_migrate_task")]
fn sched_migrate_task(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::new(context.arg(0));
    if members::contains(task.tid())
        && let Some(thread) = members::state(task.untyped())
    {
        schedule::migrated(thread, context.arg(1));
    }
    0
}

#[btf_tracepoint(function = "irq_handler_entry")]
fn irq_handler_entry(_: BtfTracePointContext) -> i32 {
    recorder::count(counted::INTERRUPT);
    0
}

#[btf_tracepoint(function = "softirq_entry")]
fn softirq_entry(_: BtfTracePointContext) -> i32 {
    recorder::count(counted::SOFT_INTERRUPT);
    0
}
