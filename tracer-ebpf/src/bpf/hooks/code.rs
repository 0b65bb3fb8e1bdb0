//! Where the target is in its code: at a timer, at a request to the disk, or at a uprobe.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, perf_event, uprobe};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext, ProbeContext};
use tracer_ebpf::stack::profile;

use crate::kernel::{Address, TypedTask};
use crate::memory::Current;
use crate::stacks::{Stack, count_user_stack};
use crate::{members, python, sys};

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
