//! Time blocked, by stack: from the switch at which a thread blocks to its wakeup.

use tracer_ebpf::stack::profile;
use tracer_ebpf::thread::Thread;

use crate::kernel::TypedTask;
use crate::memory::Of;
use crate::stacks::{self, Stack};
use crate::sys::{self, Atomic, CONFIG, Context, enabled, now};
use crate::{members, status};

/// Takes the stack of the current task as it blocks, and starts timing its wait.
#[inline(always)]
pub fn blocked(context: Context, task: TypedTask) {
    let Some(thread) = members::state_or_lose(task.untyped()) else { return };
    let Some(mut stack) = Stack::begin(profile::OFF_CPU, profile::OFF_CPU, task) else { return };
    stack.add_kernel(|buffer| sys::kernel_stack(context, buffer));
    stack.add_user_of(task, thread);
    if let Some(id) = stack.count(0) {
        thread.blocked_stack = id;
        thread.blocked_since = now();
    }
}

/// Ends the thread's wait, if one is being timed, and adds its length to the stack that blocked.
#[inline(always)]
pub fn woken(thread: &mut Thread) {
    let since = Atomic::at(&mut thread.blocked_since).swap(0);
    if since != 0 {
        stacks::add(&thread.blocked_stack, now().saturating_sub(since));
    }
}

/// Counts the part of the task's wait that has passed so far, for a snapshot.
#[inline(always)]
pub fn flush(task: TypedTask) {
    let Some(thread) = members::state(task.untyped()) else { return };
    let clock = Atomic::at(&mut thread.blocked_since);
    let since = clock.load();
    let id = thread.blocked_stack;
    let until = now();
    if since != 0 && clock.replace(since, until) {
        stacks::add(&id, until.saturating_sub(since));
    }
}

/// Takes a thread's stack at the attach, to find where it is already waiting. For every profile,
/// this also has the tables for that stack loaded before the session begins.
#[inline(always)]
pub fn scan(task: TypedTask) {
    let Some(thread) = members::state(task.untyped()).filter(|thread| thread.scanned < 2) else {
        return;
    };
    if !stacks::has_room() {
        return status::thread_deferred();
    }
    thread.scanned += 1;
    if enabled(&CONFIG.python_exact) {
        stacks::announce_new_code(profile::SCAN, task);
    }
    let Some(mut stack) = Stack::begin(profile::SCAN, profile::OFF_CPU, task) else { return };
    let switches = task.switches();
    let still_waits = || task.is_blocked() && task.switches() == switches;
    let waits = enabled(&CONFIG.off_cpu) && still_waits();
    if waits {
        stack.add_kernel(|buffer| sys::kernel_stack_of(task.0.raw(), buffer));
    }
    stack.add_user(task, Of(task));
    // With its tables loaded, a second scan also finds the thread's Python frames.
    let try_again = stack.awaits_table() && thread.scanned == 1;
    let Some(id) = stack.count(0) else { return };
    if try_again {
        return status::thread_deferred();
    }
    thread.scanned = 2;

    let clock = Atomic::at(&mut thread.blocked_since);
    if waits && clock.load() == 0 && still_waits() {
        thread.blocked_stack = id;
        let since = now();
        // If it woke just before the clock started, no wakeup will stop the clock.
        if clock.replace(0, since) && !still_waits() {
            clock.replace(since, 0);
        }
    }
}
