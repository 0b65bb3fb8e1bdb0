//! The set of traced threads, and their state.
//!
//! A bitmap by kernel tid is the filter at the head of every program. A bit is rewritten when its
//! tid is given to a new task, not when the old one ends. State is keyed by the task's address,
//! because `exec` in a thread swaps its tid with the leader's while both are still running.

use core::ptr::NonNull;

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::group::TARGETS;
use tracer_ebpf::status::Loss;

use crate::kernel::{TID_LIMIT, Task, TypedTask};
use crate::status;
use crate::switch::Switch;
use crate::sys::{Atomic, CONFIG, NO_EXIST, enabled, entry, zeroed};
use crate::thread::Thread;

const WORDS: usize = TID_LIMIT as usize / 64;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.members")]
static MEMBERS: [Atomic; WORDS] = zeroed();

#[btf_map]
static THREADS: HashMap<u64, Thread, 1> = HashMap::new();

#[inline(always)]
fn word(tid: u32) -> &'static Atomic {
    &MEMBERS[tid as usize / 64 % WORDS]
}

/// Returns whether the thread with this kernel tid is traced.
#[inline(always)]
pub fn contains(tid: u32) -> bool {
    word(tid).load() >> (tid % 64) & 1 != 0
}

/// Marks the kernel tid as traced. This creates no state for it.
#[inline(always)]
pub fn insert(tid: u32) {
    word(tid).or(1 << (tid % 64));
}

/// Marks the kernel tid as not traced. Any state of its thread stays.
#[inline(always)]
pub fn remove(tid: u32) {
    word(tid).and(!(1 << (tid % 64)));
}

/// Returns the state that is kept for the thread, or `None` if it has none.
#[inline(always)]
pub fn state(task: Task) -> Option<&'static mut Thread> {
    entry(THREADS.get_ptr_mut(task.0.0))
}

/// Returns the state of a traced thread. If it has none, counts the caller's event as lost.
#[inline(always)]
pub fn state_or_lose(task: Task) -> Option<&'static mut Thread> {
    let found = state(task);
    if found.is_none() {
        status::lose(Loss::ThreadTableFull, 1);
    }
    found
}

/// Creates a thread's state, all zeros. Of several CPUs that try at once, one succeeds and the
/// others get `EEXIST`.
#[inline(always)]
pub fn create_state(task: Task) -> Result<&'static mut Thread, i32> {
    static EMPTY: Thread = zeroed();
    THREADS.insert(task.0.0, &EMPTY, NO_EXIST)?;
    state(task).ok_or(0)
}

/// Passes a thread's state to `finish`, and then frees it. Of several CPUs that try at once, only
/// one does so.
#[inline(always)]
pub fn remove_state(task: Task, finish: impl FnOnce(&mut Thread)) {
    if let Some(thread) = state(task)
        && Atomic::at(&mut thread.retired).swap(1) == 0
    {
        finish(thread);
        let _ = THREADS.remove(task.0.0);
    }
}

/// A traced task. Without rules its group is known, so its state is looked up only on demand.
#[derive(Clone, Copy)]
pub struct Traced {
    pub task: TypedTask,
    thread: Option<NonNull<Thread>>,
}

impl Traced {
    /// Returns the current task, or `None` if it is not traced.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        Self::of(TypedTask::current())
    }

    /// Returns `None` if the task is not traced.
    #[inline(always)]
    pub fn of(task: TypedTask) -> Option<Self> {
        if !contains(task.tid()) {
            return None;
        }
        let has_rules = enabled(&CONFIG.follows_rules);
        let thread = if has_rules { Some(state_or_lose(task.untyped())?.into()) } else { None };
        Some(Self { task, thread })
    }

    #[inline(always)]
    fn known(self) -> Option<&'static mut Thread> {
        entry(self.thread.map(NonNull::as_ptr))
    }

    /// Returns the thread's state, or `None` if there was no room for it.
    #[inline(always)]
    pub fn thread(self) -> Option<&'static mut Thread> {
        self.known().or_else(|| state(self.task.untyped()))
    }

    /// Returns whether the switch is on for the task's group.
    #[inline(always)]
    pub fn wants(self, switch: &Switch) -> bool {
        let has = |thread: &mut Thread| switch.is_among(thread.membership.switches);
        self.known().map_or(switch.is_loaded(), has)
    }

    /// Returns the id of the task's group.
    #[inline(always)]
    pub fn group(self) -> u64 {
        self.known().map_or(TARGETS, |thread| thread.membership.group)
    }
}
