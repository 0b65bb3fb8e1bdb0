//! Stacks at the ticks of a timer.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;

use crate::kernel::TypedTask;
use crate::members::Traced;
use crate::memory::Current;
use crate::stacks::Stack;
use crate::switch::{Switch, settings};
use crate::{cost, sys};
use tracer_ebpf::cost::work;

settings! {
    CPU_STACKS: Switch;
    /// The slow timer of a daemon, which runs beside that of a profile.
    STEADY_CPU_STACKS: Switch;
}

#[perf_event]
fn sample(context: PerfEventContext) -> u32 {
    count(&context, &CPU_STACKS);
    0
}

#[perf_event]
fn sample_steadily(context: PerfEventContext) -> u32 {
    cost::measure(work::PROFILE_SAMPLES, TypedTask::current, || {
        count(&context, &STEADY_CPU_STACKS)
    });
    0
}

#[inline(always)]
fn count(context: &PerfEventContext, profile: &Switch) {
    if let Some(traced) = Traced::current()
        && traced.wants(profile)
        && let Some(mut stack) = Stack::begin(profile.space(), profile.number(), traced.task)
    {
        stack.add_kernel(|buffer| sys::kernel_stack(context.as_ptr(), buffer));
        stack.add_user(traced.task, traced.thread(), Current);
        stack.count(1);
    }
}
