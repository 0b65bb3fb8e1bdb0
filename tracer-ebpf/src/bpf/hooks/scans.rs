//! The programs that user space runs over all tasks.

use tracer_ebpf::group::table;

use crate::groups::{counters, moves};
use crate::kernel::TypedTask;
use crate::{lifecycle, members, offcpu, python, schedule};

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

/// Puts the existing tasks in groups by the rules, at the start and whenever the rules change.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn regroup(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.task() {
        moves::seed(task.untyped());
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn flush_groups(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member()
        && let Some(thread) = members::state(task.untyped())
    {
        schedule::find_unknown_reason(task, &mut thread.schedule);
        counters::flush(task.untyped(), &mut thread.schedule);
        counters::add(&thread.schedule.membership, table::THREADS, 0, 0, 0);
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

/// An iterator runs in the thread that reads it, which is tracer's.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn find_tracer_files(_: &TaskIteration) -> i32 {
    crate::stacks::find_tracer_files();
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn flush_offcpu(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        offcpu::flush(task);
    }
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn finish_python(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member() {
        python::exact::finish(task.untyped());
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
#[unsafe(link_section = "iter/task")]
extern "C" fn report_unfinished_waits(iteration: &TaskIteration) -> i32 {
    if let Some(task) = iteration.member()
        && let Some(thread) = members::state(task.untyped())
    {
        schedule::report_unfinished_wait(task, thread);
    }
    0
}
