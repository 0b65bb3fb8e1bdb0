//! What a program gets when user space runs it over all tasks.

use crate::kernel::TypedTask;
use crate::members;
use crate::thread::Thread;

#[repr(C)]
pub struct TaskIteration {
    meta: u64,
    task: *const u8,
}

impl TaskIteration {
    /// Calls `visit` with the task, unless the scan is over. Returns the program's result.
    #[inline(always)]
    pub fn any_task(&self, visit: impl FnOnce(TypedTask)) -> i32 {
        if !self.task.is_null() {
            visit(TypedTask::new(self.task));
        }
        0
    }

    /// Calls `visit` with the task and its state, if it is traced. Returns the program's result.
    #[inline(always)]
    pub fn traced_thread(&self, visit: impl FnOnce(TypedTask, &mut Thread)) -> i32 {
        self.any_task(|task| {
            if members::contains(task.tid())
                && let Some(thread) = members::state(task.untyped())
            {
                visit(task, thread);
            }
        })
    }
}
