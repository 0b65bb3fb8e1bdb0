//! Time blocked, by stack: from the switch at which a thread blocks to its wakeup.

use tracer_ebpf::stack::StackId;
use zerocopy::{FromBytes, IntoBytes};

use crate::iteration::TaskIteration;
use crate::kernel::{Task, TypedTask};
use crate::listener::Listener;
use crate::members;
use crate::stacks::{self, scan};
use crate::switch::{Switch, settings};
use crate::sys::{Atomic, Context, now, zeroed};
use crate::thread::Thread;

settings! {
    OFFCPU_STACKS: Switch;
}

/// When the session has ended, or 0. The hooks stay on for a moment after that, which must not make a
/// thread's waits add up to more than the session.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.end")]
static SESSION_END: Atomic = zeroed();

/// Counts a wait, as far as it is within the session.
#[inline(always)]
fn count(id: &StackId, since: u64, until: u64) {
    let until = match SESSION_END.load() {
        0 => until,
        end => until.min(end),
    };
    if until > since {
        stacks::add(id, until - since);
    }
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct BlockedStack {
    id: StackId,
    /// Since when the wait has not been counted; 0 if the thread is not blocked.
    since: u64,
}

impl Listener for BlockedStack {
    #[inline(always)]
    fn leaves_cpu(context: Context, task: TypedTask, is_preempted: bool) {
        if OFFCPU_STACKS.is_loaded()
            && !is_preempted
            && let Some(thread) = members::state_or_lose(task.untyped())
            && OFFCPU_STACKS.is_on(thread)
            && let Some(id) = stacks::describe_at_switch(&OFFCPU_STACKS, context)
        {
            let own = thread.state::<Self>();
            own.id = *id;
            own.since = now();
        }
    }

    #[inline(always)]
    fn is_woken(thread: &mut Thread) {
        if OFFCPU_STACKS.is_on(thread) {
            let own = thread.state::<Self>();
            let since = Atomic::at(&mut own.since).swap(0);
            if since != 0 {
                count(&own.id, since, now());
            }
        }
    }

    #[inline(always)]
    fn flush(_: Task, thread: &mut Thread) {
        if OFFCPU_STACKS.is_on(thread) {
            let own = thread.state::<Self>();
            let clock = Atomic::at(&mut own.since);
            let since = clock.load();
            let id = own.id;
            let until = now();
            if since != 0 && clock.replace(since, until) {
                count(&id, since, until);
            }
        }
    }

    #[inline(always)]
    fn gains_switches(_: Task, thread: &mut Thread, gained: u64) {
        if OFFCPU_STACKS.is_among(gained) {
            thread.state::<Self>().since = 0;
        }
    }
}

/// Stands in for `scan_stacks`, and also finds where each thread is already waiting.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_blocked_stacks(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        let switches = task.switches();
        let still_waits = || task.is_blocked() && task.switches() == switches;
        let waits = OFFCPU_STACKS.is_on(thread) && still_waits();
        let Some(id) = scan::take(task, thread, OFFCPU_STACKS.number(), waits) else { return };
        let own = thread.state::<BlockedStack>();
        let clock = Atomic::at(&mut own.since);
        // Linux 6.1's verifier has lost track of `waits` across the unwinder, and removed this branch.
        if OFFCPU_STACKS.is_on(thread) && clock.load() == 0 && still_waits() {
            own.id = id;
            let since = now();
            // If it woke just before the clock started, no wakeup will stop the clock.
            if clock.replace(0, since) && !still_waits() {
                clock.replace(since, 0);
            }
        }
    })
}
