//! Stacks at the ticks of a timer.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::members::Traced;
use crate::memory::Current;
use crate::stacks::Stack;
use crate::switch::{Switch, settings};
use crate::sys;

settings! {
    CPU_STACKS: Switch;
}

#[perf_event]
fn sample(context: PerfEventContext) -> u32 {
    if let Some(traced) = Traced::current()
        && traced.wants(&CPU_STACKS)
        && let Some(mut stack) = Stack::begin(CPU_STACKS.space(), CPU_STACKS.number(), traced.task)
    {
        stack.add_kernel(|buffer| sys::kernel_stack(context.as_ptr(), buffer));
        stack.add_user(traced.task, traced.thread(), Current);
        stack.count(1);
    }
    0
}
