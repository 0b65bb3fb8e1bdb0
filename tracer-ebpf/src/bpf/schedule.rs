//! Moving each traced thread's clock at the scheduler's events, and telling the collectors.

use tracer_ebpf::field::Field;
use tracer_ebpf::states::state;

use crate::collectors::Collectors;
use crate::kernel::{Task, TypedTask, has};
use crate::listener::{Listener, Wait};
use crate::status;
use crate::sys::now;
use crate::thread::Thread;

/// Starts the clock of a thread that has just come under trace.
#[inline(never)]
pub fn start(task: Task, thread: &mut Thread) {
    thread.start_clock(task, now());
}

/// Records that a thread is on a CPU, whatever its state says. If the switch to it was not seen,
/// this accounts for the time since its last state.
#[inline(always)]
pub fn is_running(task: Task, thread: &mut Thread, time: u64) {
    if thread.clock.state != state::RUNNING {
        bridge_unseen_switch(task, thread, time);
    }
}

#[inline(never)]
fn bridge_unseen_switch(task: Task, thread: &mut Thread, time: u64) {
    // A thread that was found at the attach may simply have been switched in before its clock
    // started, so that switch is not counted as unseen.
    let has_run = thread.clock.running_ns > 0;
    let gap = thread.clock.bridge(time, task.cpu_time());
    if has_run {
        status::switch_unseen(gap.ns);
    }
    if gap.was_blocked {
        Collectors::block_ends(thread, gap.ended, gap.ns);
    }
    Collectors::gap_ends(task, thread, gap.ended);
}

/// Ends a thread's run. It is then waiting for a CPU if it was preempted, and otherwise blocked.
#[inline(always)]
pub fn switch_out(task: TypedTask, thread: &mut Thread, time: u64, is_preempted: bool) {
    is_running(task.untyped(), thread, time);
    thread.clock.leave_cpu(time, task.cpu_time(), is_preempted);
    Collectors::run_ends(task, thread, time, is_preempted);
    if is_preempted {
        queue(task, thread);
    }
}

/// Ends a blocked thread's wait, and begins its wait for a CPU.
#[inline(always)]
pub fn woken(task: TypedTask, thread: &mut Thread) {
    // A task that has not yet left its CPU can be woken too, which begins no wait.
    if thread.clock.state == state::BLOCKED {
        let time = now();
        let ns = thread.clock.wake(time);
        Collectors::block_ends(thread, time, ns);
        queue(task, thread);
    }
}

#[inline(always)]
fn queue(task: TypedTask, thread: &mut Thread) {
    if has(Field::TaskQueue) && has(Field::QueueThrottledTime) {
        let queue = task.0.follow(Field::TaskQueue);
        thread.queue = queue.address().0;
        thread.queue_throttled_ns = queue.read(Field::QueueThrottledTime);
    }
    Collectors::wait_begins(task, thread);
}

/// Ends a thread's wait, as it takes the CPU from `previous`.
#[inline(never)]
pub fn switch_in(task: TypedTask, thread: &mut Thread, previous: TypedTask, time: u64) {
    if !thread.clock.is_runnable() {
        return bridge_unseen_switch(task.untyped(), thread, time);
    }
    let is_sample = thread.clock.saw_wait_begin != 0;
    let cause = thread.clock.state;
    let ns = thread.clock.take_cpu(time);
    let throttled_ns = thread.throttled_in_wait(task).min(ns);
    thread.queue = 0;
    thread.throttled_ns += throttled_ns;
    let wait = Wait { ended: time, ns, throttled_ns, cause, is_sample };
    Collectors::wait_ends(task, thread, previous, &wait);
}
