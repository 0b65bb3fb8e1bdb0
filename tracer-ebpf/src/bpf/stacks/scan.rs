//! Taking the stacks of the targets that already run, so that the tables which they need are loaded
//! before counting begins.

use tracer_ebpf::stack::{StackId, space};

use super::{STACKS, Stack, WATCHES_CODE, announce_new_code, copy};
use crate::iteration::TaskIteration;
use crate::kernel::TypedTask;
use crate::memory::TaskMemory;
use crate::thread::Thread;
use crate::{status, sys};

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_stacks(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        take(task, thread, STACKS.number(), false);
    })
}

/// Takes a thread's stack for `profile`, unless that has been done. Returns its id once it is as
/// good as it will get, and otherwise asks for another scan.
#[inline(always)]
pub fn take(
    task: TypedTask,
    thread: &mut Thread,
    profile: u16,
    has_kernel_frames: bool,
) -> Option<StackId> {
    if thread.scanned >= 2 || !STACKS.is_on(thread) {
        return None;
    }
    if !copy::has_room() {
        status::thread_deferred();
        return None;
    }
    thread.scanned += 1;
    if WATCHES_CODE.is_on(thread) {
        announce_new_code(space::SCAN, task, thread);
    }
    let mut stack = Stack::begin(space::SCAN, profile, task)?;
    if has_kernel_frames {
        stack.add_kernel(|buffer| sys::kernel_stack_of(task.0.raw(), buffer));
    }
    stack.add_user(task, Some(thread), TaskMemory(task));
    // With its tables loaded, a second scan also finds the frames of the thread's runtime.
    let try_again = stack.awaits_table() && thread.scanned == 1;
    let id = stack.count(0)?;
    thread.scanned_stack = id;
    if try_again {
        status::thread_deferred();
        return None;
    }
    thread.scanned = 2;
    Some(id)
}
