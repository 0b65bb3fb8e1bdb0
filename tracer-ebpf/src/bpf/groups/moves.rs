//! Tasks join groups and leave them. This stands in for the selectors of [`crate::lifecycle`].

use tracer_ebpf::field::Field;
use tracer_ebpf::group::{Membership, table};

use super::{counters, rules};
use crate::kernel::{Address, Task};
use crate::sys::zeroed;
use crate::{members, schedule, status, threads};

#[inline(always)]
pub fn seed(task: Task) {
    let own = rules::of_pid(task).min(rules::of_name(task, task.process_name()));
    let is_matched =
        !task.is_exiting() && rules::offer(task, own.min(rules::of_process(task.parent())));
    if place(task) || is_matched {
        status::thread_seeded();
    }
}

#[inline(always)]
pub fn created(creator: Task, task: Task) {
    if task.is_leader() {
        rules::forget(task);
        rules::offer(task, rules::of_process(creator));
    }
    match members::state(creator).filter(|_| creator.cgroup() == task.cgroup()) {
        // This spares most forks the walk along their cgroup's path.
        Some(parent) => join(task, &parent.schedule.membership),
        None => place(task),
    };
}

/// At a rename, and at an `exec`.
#[inline(always)]
pub fn named(task: Task, name: Address) {
    if rules::offer(task, rules::of_name(task, name)) {
        place_process(task);
    }
}

#[inline(always)]
pub fn place_process(task: Task) {
    task.for_each_thread(|thread| {
        place(thread);
    });
}

/// True if its group has changed.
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
    if new.tables != 0 {
        threads::adopt(task, task.process_name(), false);
    }
    let Some(thread) = members::state(task) else { return false };
    let old = &thread.schedule.membership;
    let has_moved = old.group != new.group;
    if old.tables == 0 {
        schedule::open(task, &mut thread.schedule);
    } else {
        counters::settle(task, &mut thread.schedule);
    }
    thread.schedule.membership = *new;
    thread.reports_io = (new.tables >> table::BYTES) as u8 & 1;
    if new.tables == 0 {
        // Another CPU may be using its state, so that stays until it exits.
        members::remove(task.tid());
    }
    has_moved
}

#[inline(always)]
pub fn exits(task: Task) {
    if !members::contains(task.tid()) {
        threads::retire(task);
    }
    if task.0.follow(Field::TaskSignal).read::<u32>(Field::SignalLiveThreads) == 0 {
        rules::forget(task);
    }
}
