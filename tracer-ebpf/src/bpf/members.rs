//! The set of traced threads, and their state.
//!
//! A bitmap by kernel tid is the filter at the head of every program. A bit is rewritten when its
//! tid is given to a new task, not when the old one ends. State is keyed by the task's address,
//! because `exec` in a thread swaps its tid with the leader's while both are still running.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;

use crate::kernel::{Task, TypedTask};
use crate::status;
use crate::sys::{Atomic, NO_EXIST, entry, now, zeroed};

/// The kernel's `PID_MAX_LIMIT`.
pub const TID_LIMIT: u32 = 1 << 22;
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

#[inline(always)]
pub fn contains(tid: u32) -> bool {
    word(tid).load() >> (tid % 64) & 1 != 0
}

#[inline(always)]
pub fn insert(tid: u32) {
    word(tid).or(1 << (tid % 64));
}

#[inline(always)]
pub fn remove(tid: u32) {
    word(tid).and(!(1 << (tid % 64)));
}

#[inline(always)]
pub fn state(task: Task) -> Option<&'static mut Thread> {
    entry(THREADS.get_ptr_mut(task.0.0))
}

/// The state of a member, for an event that is lost without it.
#[inline(always)]
pub fn state_or_lose(task: Task) -> Option<&'static mut Thread> {
    let found = state(task);
    if found.is_none() {
        status::lose(Loss::ThreadTableFull, 1);
    }
    found
}

/// Keeps the account of each thread's time off its CPU.
#[inline(always)]
pub fn note_switch(previous: TypedTask, next: TypedTask) {
    if contains(previous.tid())
        && let Some(thread) = state(previous.untyped())
    {
        thread.left_cpu = now();
    }
    if contains(next.tid())
        && let Some(thread) = state(next.untyped()).filter(|it| it.left_cpu != 0)
    {
        thread.off_cpu_ns += now().saturating_sub(core::mem::take(&mut thread.left_cpu));
    }
}

/// Of several CPUs that try at once, one succeeds.
#[inline(always)]
pub fn create_state(task: Task, thread: &Thread) -> Result<(), i32> {
    THREADS.insert(task.0.0, thread, NO_EXIST)
}

/// Of several CPUs that try at once, one gets the state.
#[inline(always)]
pub fn take_state(task: Task) -> Option<Thread> {
    let thread = *state(task)?;
    THREADS.remove(task.0.0).ok().map(|()| thread)
}
