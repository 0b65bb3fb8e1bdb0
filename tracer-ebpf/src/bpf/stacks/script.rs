//! User stacks for D scripts, which can ask for that of any task, on any hook.
//!
//! The routines are on no hook: each is a program only so that the loader gathers all that it
//! calls, and tracer then appends that to the script's own code.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::stack::{end, space};
use tracer_ebpf::status::Loss;

use zerocopy::{FromBytes, IntoBytes};

use super::{STACKS, Stack, identify_image};
use crate::kernel::TypedTask;
use crate::memory::Current;
use crate::status;
use crate::sys::{Atomic, entry, zeroed};
use crate::thread::Thread;

/// One for each scratch space. The task need not be traced, so this stands in for its state.
#[btf_map]
static SCRIPT_THREADS: PerCpuArray<StandIn, 1> = PerCpuArray::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct StandIn {
    is_taken: u64,
    thread: Thread,
}

/// Counts the current user stack and returns its id plus 1, or 0 if it was lost.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_stack() -> u64 {
    with_stack(|stack| stack.count(1).map_or(0, |id| id[1].wrapping_add(1)))
}

/// Returns the number of frames in the current user stack, or 0 if it cannot be unwound to its
/// root.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_depth() -> u64 {
    with_stack(|stack| {
        let record = &stack.0.stack.record;
        if record.end == end::ROOT {
            u64::from(record.depth) - stack.0.detail_words
        } else {
            give_up(stack)
        }
    })
}

/// Returns the return address of the innermost user function, or 0 if there is none or it cannot be
/// found.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_caller() -> u64 {
    with_stack(|stack| match (stack.0.caller, stack.0.stack.record.end == end::ROOT) {
        (0, false) => give_up(stack),
        (caller, _) => {
            // The rest has been copied out, and user space loads its table once the stack follows.
            if stack.awaits_table() {
                stack.count(0);
            }
            caller
        }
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
    let take = |space: u16| {
        let stand_in = entry(SCRIPT_THREADS.get_ptr_mut(space.into()))?;
        (Atomic::at(&mut stand_in.is_taken).swap(1) == 0).then_some((space, stand_in))
    };
    let taken = take(space::FIRST_OF_SCRIPT)
        .or_else(|| take(space::FIRST_OF_SCRIPT + 1))
        .or_else(|| take(space::LAST_OF_SCRIPT));
    let Some((space, StandIn { is_taken, thread })) = taken else {
        status::lose(Loss::StackTableFull, 1);
        return 0;
    };
    let task = TypedTask::current();
    thread.memory = task.untyped().memory().0;
    thread.image = identify_image(task.untyped());
    thread.pid = task.untyped().visible_pid();
    thread.states = zeroed();
    let answer = Stack::begin(space, STACKS.number(), task).map_or(0, |mut stack| {
        stack.0.caller = 0;
        stack.add_user(task, Some(thread), Current);
        read(stack)
    });
    *is_taken = 0;
    answer
}
