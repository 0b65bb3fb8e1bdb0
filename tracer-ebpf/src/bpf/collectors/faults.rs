//! User stacks by page faults, and each group's faults by kind.
//!
//! The kernel counts every thread's faults itself, so the groups' counts need no hook.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::{Member, Task};
use crate::listener::Listener;
use crate::members::Traced;
use crate::switch::{Switch, settings};
use crate::sys::Atomic;
use crate::thread::Thread;
use crate::{counters, stacks};

settings! {
    FAULT_STACKS: Switch;
    /// A counter's `detail` is 1 for major faults.
    GROUP_FAULTS: Switch;
    MINOR_FAULTS: Member;
    MAJOR_FAULTS: Member;
}

#[perf_event]
fn page_fault(_: PerfEventContext) -> u32 {
    if let Some(traced) = Traced::current() {
        stacks::count_user(traced, &FAULT_STACKS, 1);
    }
    0
}

/// The thread's minor and major faults, as far as a group has been charged for them.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct ChargedFaults([u64; 2]);

#[inline(always)]
fn faults_of(task: Task) -> [u64; 2] {
    [task.0.read_member(&MINOR_FAULTS), task.0.read_member(&MAJOR_FAULTS)]
}

impl Listener for ChargedFaults {
    #[inline(always)]
    fn gains_switches(task: Task, thread: &mut Thread, gained: u64) {
        if GROUP_FAULTS.is_among(gained) {
            thread.state::<Self>().0 = faults_of(task);
        }
    }

    #[inline(always)]
    fn flush(task: Task, thread: &mut Thread) {
        if GROUP_FAULTS.is_on(thread) {
            charge(task, thread);
        }
    }

    #[inline(always)]
    fn ends(task: Task, thread: &mut Thread) {
        Self::flush(task, thread);
    }
}

/// Another CPU may be doing the same, so whichever advances a mark counts what it has advanced by.
#[inline(never)]
fn charge(task: Task, thread: &mut Thread) {
    let totals = faults_of(task);
    for kind in [0, 1] {
        let mark = Atomic::at(&mut thread.state::<ChargedFaults>().0[kind]);
        let charged = mark.load();
        if totals[kind] > charged && mark.replace(charged, totals[kind]) {
            let key = counters::key(&GROUP_FAULTS, thread.membership.group, 0, kind as u16);
            counters::add_atomically(&key, totals[kind] - charged);
        }
    }
}
