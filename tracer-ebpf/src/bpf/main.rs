//! The kernel programs. Each is named after its hook, and hands over to the modules that care.
//!
//! The whole machine pays for a hook, so each program first turns away untraced tasks.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features)]
// A key or value that is not borrowed is copied to the stack, of which there is little.
#![allow(clippy::needless_borrows_for_generic_args)]

mod calls;
mod files;
mod kernel;
mod lifecycle;
mod members;
mod memory;
mod offcpu;
mod python;
mod schedule;
mod select;
mod sockets;
mod stacks;
mod status;
mod sys;
mod timeline;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, perf_event, uprobe};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext, ProbeContext};
use tracer_ebpf::schedule::counted;
use tracer_ebpf::stack::profile;

use crate::calls::Call;
use crate::kernel::{Address, Task, Typed, TypedTask};
use crate::memory::Current;
use crate::schedule::recorder;
use crate::stacks::{Stack, count_user_stack};
use crate::sys::{CONFIG, enabled};

#[btf_tracepoint(function = "sys_enter")]
fn sys_enter(context: BtfTracePointContext) -> i32 {
    let task = TypedTask::current();
    if enabled(&CONFIG.wakeup) {
        recorder::count_call(context.arg(1), task.in_compat_call());
    }
    if members::contains(task.tid()) {
        let call = Call::new(task, Typed::new(context.arg(0)), context.arg(1));
        calls::enter(task, call);
        if enabled(&CONFIG.timeline) {
            sockets::enter(task, call);
        }
        if enabled(&CONFIG.syscall_stacks) {
            count_user_stack(profile::SYSCALL, 1);
        }
        if enabled(&CONFIG.python_exact) {
            stacks::announce_new_code(profile::SYSCALL, task);
        }
        if enabled(&CONFIG.gil)
            && let Some(futex) = call.awaited_futex()
        {
            python::gil::wait_begins(task, futex);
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
        if enabled(&CONFIG.gil) {
            python::gil::call_returns(task.untyped());
        }
        if enabled(&CONFIG.timeline) {
            sockets::exit(task, Call::returning(task, Typed::new(context.arg(0))), result);
        }
    }
    0
}

#[btf_tracepoint(function = "sched_switch")]
fn sched_switch(context: BtfTracePointContext) -> i32 {
    let (previous, next) = (TypedTask::new(context.arg(1)), TypedTask::new(context.arg(2)));
    let (leaves, comes) = (members::contains(previous.tid()), members::contains(next.tid()));
    let preempted = || context.arg::<u8>(0) != 0 || previous.is_runnable();
    if enabled(&CONFIG.wakeup) || (enabled(&CONFIG.follows_states) && (leaves || comes)) {
        let time = sys::now();
        if enabled(&CONFIG.wakeup) {
            recorder::switch(previous, next, time);
        }
        if leaves
            && !previous.is_dead()
            && let Some(thread) = members::state_or_lose(previous.untyped())
        {
            schedule::switch_out(previous, thread, time, preempted());
        }
        if comes && let Some(thread) = members::state(next.untyped()) {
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
        finish_python_calls(previous);
        lifecycle::retire(previous.untyped());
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
    if enabled(&CONFIG.wakeup) {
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

// `block_rq_issue` would be closer to the disk, but often runs in a worker thread.
#[btf_tracepoint(function = "block_bio_queue")]
fn block_bio_queue(_: BtfTracePointContext) -> i32 {
    if members::contains(TypedTask::current().tid()) {
        count_user_stack(profile::IO, 1);
    }
    0
}

#[uprobe(sleepable)]
fn python_probe(context: ProbeContext) -> u32 {
    let task = TypedTask::current();
    if members::contains(task.tid()) {
        let registers = Address(context.as_ptr() as u64);
        python::exact::hit(task.untyped(), sys::cookie(context.as_ptr()) as u32, registers);
    }
    0
}

#[inline(always)]
fn finish_python_calls(task: TypedTask) {
    if enabled(&CONFIG.python_exact)
        && let Some(thread) = members::state(task.untyped())
    {
        python::exact::finish(task.untyped(), thread);
    }
}

#[perf_event]
fn sample(context: PerfEventContext) -> u32 {
    let task = TypedTask::current();
    if members::contains(task.tid())
        && let Some(mut stack) = Stack::begin(profile::CPU, profile::CPU, task)
    {
        stack.add_kernel(|buffer| sys::kernel_stack(context.as_ptr(), buffer));
        stack.add_user(task, Current);
        stack.count(1);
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
    let task = TypedTask::new(context.arg(0));
    finish_python_calls(task);
    lifecycle::executed(task, context.arg(1), Address(context.arg(2)));
    if enabled(&CONFIG.takes_stacks) {
        stacks::announce_new_code(profile::EXEC, task);
    }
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

/// The context of the programs that user space runs over all tasks.
#[repr(C)]
struct TaskIteration {
    meta: u64,
    task: *const u8,
}

impl TaskIteration {
    #[inline(always)]
    fn task(&self) -> Option<TypedTask> {
        (!self.task.is_null()).then(|| TypedTask::new(self.task))
    }

    #[inline(always)]
    fn member(&self) -> Option<TypedTask> {
        self.task().filter(|task| members::contains(task.tid()))
    }
}

/// Finds the targets that existed before the hooks did.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn seed(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.task() {
        lifecycle::seed(task.untyped());
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_stacks(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        offcpu::scan(task);
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn settle(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        offcpu::settle(task);
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn finish_python(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        finish_python_calls(task);
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn open_accounts(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        schedule::reopen(task);
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn publish_accounts(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member()
        && let Some(thread) = members::state(task.untyped())
    {
        schedule::account::publish(task.untyped(), thread);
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
