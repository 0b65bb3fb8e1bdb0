//! User stacks for D scripts, which can ask for that of any task, on any hook.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::stack::{end, profile};
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;
use zerocopy::{FromBytes, IntoBytes};

use super::{Stack, identify_image};
use crate::kernel::TypedTask;
use crate::status;
use crate::sys::{Atomic, entry};

/// One for each scratch space. The task need not be traced, so this stands in for its state.
#[btf_map]
static SCRIPT_THREADS: PerCpuArray<StandIn, { profile::COUNT }> = PerCpuArray::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct StandIn {
    is_taken: u64,
    thread: Thread,
}

/// Counts the current user stack and returns its id plus 1, or 0 if it was lost.
#[inline(always)]
pub fn identify() -> u64 {
    with_stack(|stack| stack.count(1).map_or(0, |id| id[1].wrapping_add(1)))
}

/// Returns the number of frames in the current user stack, or 0 if it cannot be unwound to its
/// root.
#[inline(always)]
pub fn depth() -> u64 {
    with_stack(|stack| {
        let record = &stack.0.stack.record;
        if record.end == end::ROOT { record.depth.into() } else { give_up(stack) }
    })
}

/// Returns the return address of the innermost user function, or 0 if there is none or it cannot be
/// found.
#[inline(always)]
pub fn caller() -> u64 {
    with_stack(|stack| match (stack.0.caller, stack.0.stack.record.end == end::ROOT) {
        (0, false) => give_up(stack),
        (caller, _) => caller,
    })
}

/// Counts an unfinished stack as a loss, and returns 0. The stack is still sent, so that user space
/// loads any table that it lacked, for the next time.
#[inline(always)]
fn give_up(stack: Stack) -> u64 {
    status::lose(Loss::StackUnfinished, 1);
    stack.count(0);
    0
}

/// A script's programs can interrupt each other, so each takes a space that is free.
#[inline(always)]
fn with_stack(read: impl FnOnce(Stack) -> u64) -> u64 {
    // The other spaces are those of the hooks that Python's probes need.
    let take = |space| {
        let stand_in = entry(SCRIPT_THREADS.get_ptr_mut(space))?;
        (Atomic::at(&mut stand_in.is_taken).swap(1) == 0).then_some((space, stand_in))
    };
    let taken = take(profile::CPU).or_else(|| take(profile::OFF_CPU)).or_else(|| take(profile::IO));
    let Some((space, StandIn { is_taken, thread })) = taken else {
        status::lose(Loss::StackTableFull, 1);
        return 0;
    };
    let task = TypedTask::current();
    (thread.memory, thread.image) = (task.untyped().memory().0, identify_image(task.untyped()));
    (thread.pid, thread.python_state) = (task.untyped().visible_pid(), 0);
    let answer = Stack::begin(space, profile::CPU, task).map_or(0, |mut stack| {
        stack.0.caller = 0;
        stack.add_user_of(task, thread);
        read(stack)
    });
    *is_taken = 0;
    answer
}
