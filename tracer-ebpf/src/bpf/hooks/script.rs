//! The routines that compiled D scripts call. They are on no hook: each is a program only so that
//! the loader gathers all that it calls, and tracer then appends that to the script's own code.

use crate::kernel::{Address, TypedTask};
use crate::python::{exact, script};
use crate::{members, stacks, sys};

/// The id of the current user stack, plus 1; or 0 if it was lost.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_stack() -> u64 {
    stacks::script::identify()
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_depth() -> u64 {
    stacks::script::depth()
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_user_caller() -> u64 {
    stacks::script::caller()
}

/// Handles a probe in an interpreter, and returns how many calls and returns it has queued.
#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_probe(context: sys::Context) -> u64 {
    let task = TypedTask::current();
    if !members::contains(task.tid()) {
        return 0;
    }
    let Some(queue) = script::Queue::emptied(task.untyped()) else { return 0 };
    exact::hit(task.untyped(), sys::cookie(context) as u32, Address(context as u64));
    queue.length.into()
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_event(index: u32) -> u64 {
    script::event(TypedTask::current().untyped(), index).unwrap_or(0)
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "uprobe")]
extern "C" fn script_python_line(index: u32) -> u64 {
    script::line(TypedTask::current().untyped(), index).unwrap_or(0).into()
}
