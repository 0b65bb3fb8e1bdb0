//! Tasks join groups and leave them. This stands in for the selectors of [`crate::lifecycle`].

use tracer_ebpf::field::Field;
use tracer_ebpf::group::Membership;

use super::rules;
use crate::kernel::{Address, Task};
use crate::listener::Listener;
use crate::listeners::All;
use crate::sys::zeroed;
use crate::thread::claim;
use crate::{members, schedule, status, threads};

/// Matches an existing task against the rules during a scan, and puts it in its group. If that
/// changes anything, the task counts as seeded.
#[inline(always)]
pub fn seed(task: Task) {
    let own = rules::of_pid(task).min(rules::of_name(task, task.process_name()));
    let is_matched =
        !task.is_exiting() && rules::offer(task, own.min(rules::of_process(task.parent())));
    if place(task) || is_matched {
        status::thread_seeded();
    }
}

/// Puts a new task in its group. A new process inherits the rule that matched its creator.
#[inline(always)]
pub fn created(creator: Task, task: Task) {
    if task.is_leader() {
        rules::forget(task);
        rules::offer(task, rules::of_process(creator));
    }
    match members::state(creator).filter(|_| creator.cgroup() == task.cgroup()) {
        // This spares most forks the walk along their cgroup's path.
        Some(parent) => join(task, &parent.membership),
        None => place(task),
    };
}

/// Matches a process's new name against the rules, at a rename or an `exec`, and regroups its
/// threads if an earlier rule now matches.
#[inline(always)]
pub fn named(task: Task, name: Address) {
    if rules::offer(task, rules::of_name(task, name)) {
        place_process(task);
    }
}

/// Puts each thread of the task's process in the group that the rules now give it.
#[inline(always)]
pub fn place_process(task: Task) {
    task.for_each_thread(|thread| {
        place(thread);
    });
}

/// Puts a task in the group that the rules now give it. Returns true if that or its switches have
/// changed.
#[inline(always)]
pub fn place(task: Task) -> bool {
    let mut found = zeroed();
    rules::find(task, &mut found);
    join(task, &found)
}

#[inline(always)]
fn join(task: Task, new: &Membership) -> bool {
    if task.is_exiting() {
        return false;
    }
    if new.switches != 0 {
        threads::adopt(task, task.process_name(), claim::SELECTED);
    }
    let Some(thread) = members::state(task) else { return false };
    let old_switches = thread.membership.switches;
    let has_changed = thread.membership.group != new.group || old_switches != new.switches;
    if old_switches == 0 {
        schedule::start(task, thread);
    } else {
        All::flush(task, thread);
    }
    // First, so that a scan on another CPU finds no switch on whose state is not ready.
    All::gains_switches(task, thread, new.switches & !old_switches);
    thread.membership = *new;
    if has_changed {
        // User space must learn its stack and its code anew.
        thread.scanned = 0;
        thread.executable_pages = 0;
    }
    if new.switches == 0 {
        // Another CPU may be using its state, so that stays until it exits.
        members::remove(task.tid());
    }
    has_changed
}

/// Cleans up after an exiting task: frees its state if it is no longer traced, and forgets its
/// process's rule if it was the last thread.
#[inline(always)]
pub fn exits(task: Task) {
    if !members::contains(task.tid()) {
        threads::retire(task);
    }
    if task.0.follow(Field::TaskSignal).read::<u32>(Field::SignalLiveThreads) == 0 {
        rules::forget(task);
    }
}
