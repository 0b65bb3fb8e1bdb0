//! What a page draws beside the timeline's rows: waits, threads' names, and what is going on at the end.

use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::WaitKey;
use tracer_ebpf::states::state;
use tracer_ebpf::status::Loss;
use tracer_ebpf::timeline::{Annotation, SHORTEST_WAIT_NS};
use zerocopy::{FromBytes, IntoBytes};

use super::{Timeline, ring_of_cpu, submit_flags};
use crate::iteration::TaskIteration;
use crate::kernel::{Address, Task, TypedTask};
use crate::listener::{Listener, Wait, Waker};
use crate::memory::{Current, TaskMemory};
use crate::switch::{Switch, settings};
use crate::sys::{now, zeroed};
use crate::syscall::Call;
use crate::thread::Thread;
use crate::{reason, sockets, status};

settings! {
    TIMELINE_ANNOTATIONS: Switch;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Annotations {
    blocked_on: WaitKey,
    /// Of the wait that has ended, until the thread runs.
    blocked_ns: u64,
}

/// Sends an annotation of the present moment, in which `fill` sets all but the thread and its wait.
#[inline(always)]
fn send(task: Task, thread: &mut Thread, fill: impl FnOnce(&mut Annotation)) {
    let Some(ring) = ring_of_cpu() else { return };
    let Some(mut slot) = ring.reserve_untyped::<Annotation>(0) else {
        return status::lose(Loss::AnnotationRingFull, 1);
    };
    let annotation = slot.write(zeroed());
    annotation.time = now();
    annotation.pid = thread.pid;
    annotation.tid = thread.tid;
    annotation.name = task.0.read(Field::TaskName);
    annotation.blocked_on = thread.state::<Annotations>().blocked_on;
    fill(annotation);
    slot.submit(submit_flags(ring));
}

#[inline(never)]
fn send_wait(task: TypedTask, thread: &mut Thread, previous: TypedTask, runnable_ns: u64) {
    let blocked_ns = core::mem::take(&mut thread.state::<Annotations>().blocked_ns);
    if blocked_ns + runnable_ns >= SHORTEST_WAIT_NS {
        send(task.untyped(), thread, |wait| {
            wait.blocked_ns = blocked_ns;
            wait.runnable_ns = runnable_ns;
            wait.behind = previous.process();
        });
    }
}

/// What is sent through loopback is delivered by a soft interrupt, within the call that sends it.
#[inline(always)]
fn local_sender(key: &WaitKey) -> Option<TypedTask> {
    let current = TypedTask::current();
    let is_sending = || sockets::may_transfer(Call::returning(current, current.registers()));
    (key.is_for_loopback() && current.runs_user_code() && is_sending()).then_some(current)
}

impl Listener for Annotations {
    #[inline(always)]
    fn starts(_: Task, thread: &mut Thread, _: Address) {
        if TIMELINE_ANNOTATIONS.is_on(thread) {
            thread.state::<Self>().blocked_on.call = -1;
        }
    }

    /// By now the thread has the name that it was meant to have.
    #[inline(always)]
    fn ends(task: Task, thread: &mut Thread) {
        if TIMELINE_ANNOTATIONS.is_on(thread) {
            send(task, thread, |_| {});
        }
    }

    #[inline(always)]
    fn run_ends(task: TypedTask, thread: &mut Thread, _: u64, is_preempted: bool) {
        if TIMELINE_ANNOTATIONS.is_on(thread) && !is_preempted {
            reason::find(task, &mut thread.state::<Self>().blocked_on, Current);
        }
    }

    #[inline(always)]
    fn is_waking(thread: &mut Thread, waker: Option<Waker>) {
        if TIMELINE_ANNOTATIONS.is_on(thread) {
            let key = &mut thread.state::<Self>().blocked_on;
            if let Some(waker) = waker.map(|waker| waker.task).or_else(|| local_sender(key)) {
                key.other = waker.thread_of(&waker.process());
            }
        }
    }

    #[inline(always)]
    fn block_ends(thread: &mut Thread, _: u64, ns: u64) {
        if TIMELINE_ANNOTATIONS.is_on(thread) {
            thread.state::<Self>().blocked_ns = ns;
        }
    }

    #[inline(always)]
    fn wait_ends(task: TypedTask, thread: &mut Thread, previous: TypedTask, wait: &Wait) {
        if TIMELINE_ANNOTATIONS.is_on(thread) {
            send_wait(task, thread, previous, wait.ns);
        }
    }

    /// The kernel has not said when the thread was switched in, so its wait ends here too.
    #[inline(always)]
    fn gap_ends(task: Task, thread: &mut Thread, time: u64) {
        if !TIMELINE_ANNOTATIONS.is_on(thread) {
            return;
        }
        let blocked_ns = core::mem::take(&mut thread.state::<Self>().blocked_ns);
        if blocked_ns >= SHORTEST_WAIT_NS {
            send(task, thread, |wait| (wait.time, wait.blocked_ns) = (time, blocked_ns));
        }
    }
}

/// Finds what the threads that were blocked before the session are waiting for.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn begin_annotations(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        if TIMELINE_ANNOTATIONS.is_on(thread) && thread.clock.state == state::BLOCKED {
            reason::find(task, &mut thread.state::<Annotations>().blocked_on, TaskMemory(task));
        }
    })
}

/// Sends the run or the wait that each thread is in as the session ends.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn end_annotations(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        if !TIMELINE_ANNOTATIONS.is_on(thread) {
            return;
        }
        let cpu_ns = task.cpu_time().saturating_sub(thread.state::<Timeline>().cpu_at_switch);
        let earlier_ns = thread.state::<Annotations>().blocked_ns;
        let ns = thread.clock.elapsed(now());
        let state = thread.clock.state;
        send(task.untyped(), thread, |last| {
            last.is_unfinished = 1;
            match state {
                // It may be running although its switch was not reported.
                _ if cpu_ns > 0 || state == state::RUNNING => last.cpu_ns = cpu_ns,
                state::BLOCKED => last.blocked_ns = ns,
                _ => (last.blocked_ns, last.runnable_ns) = (earlier_ns, ns),
            }
        });
    })
}
