//! Each thread's calls in progress, with their on-CPU times.

use crate::thread::Thread;
use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use zerocopy::{FromBytes, IntoBytes};

use super::call::Call;
use super::function::totals;
use crate::kernel::Task;

use super::lose;
use crate::sys::{NO_EXIST, NO_PREALLOC, entry, iterate, now, zeroed};
use tracer_ebpf::python::loss;

const ACTIVE_SLOTS: usize = 512;

#[btf_map]
static SHADOWS: HashMap<u64, Shadow, 1, NO_PREALLOC> = HashMap::new();

/// By task and depth. An entry stays when its call ends, for the next call at that depth.
#[btf_map]
static SHADOW_CALLS: HashMap<[u64; 2], Call, 1, NO_PREALLOC> = HashMap::new();

static EMPTY: Shadow = zeroed();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Shadow {
    pub task: Task,
    pub depth: u32,
    deepest: u32,
    /// On-CPU time without the cost of the probes, up to the last of them.
    clock: u64,
    /// The thread's own clock at the moment when that probe will have been paid for.
    resumed: u64,
    /// How many calls in progress have ids with each remainder; mostly none, which spares a search.
    active: [u16; ACTIVE_SLOTS],
}

impl Shadow {
    /// Returns the task's shadow stack, if it has one.
    #[inline(always)]
    pub fn of(task: Task) -> Option<&'static mut Self> {
        entry(SHADOWS.get_ptr_mut(task.0.0))
    }

    /// Gives the task an empty shadow stack unless it has one. Returns `None` if there is no room.
    #[inline(always)]
    pub fn create(task: Task) -> Option<&'static mut Self> {
        let _ = SHADOWS.insert(task.0.0, &EMPTY, NO_EXIST);
        let shadow = Self::of(task)?;
        shadow.task = task;
        Some(shadow)
    }

    /// Returns the call that is `from_top` places below the innermost, which is at 0.
    #[inline(always)]
    pub fn call(&self, from_top: u32) -> Option<&'static mut Call> {
        let depth = self.depth.checked_sub(from_top)?.checked_sub(1)?;
        entry(SHADOW_CALLS.get_ptr_mut([self.task.0.0, depth.into()]))
    }

    /// Gives the time since the last probe to the innermost call.
    #[inline(never)]
    pub fn advance(&mut self, thread_clock: u64) {
        if let Some(top) = self.call(0) {
            let elapsed = thread_clock.saturating_sub(self.resumed);
            top.exclusive_ns += elapsed;
            self.clock += elapsed;
        }
        self.resumed = thread_clock;
    }

    /// Sets the reading of the thread's clock from which time is next charged, so that the probe's
    /// own cost is skipped.
    #[inline(always)]
    pub fn resume_at(&mut self, thread_clock: u64) {
        self.resumed = thread_clock;
    }

    /// Begins a call, noting whether its function is already on the stack. If there is no room,
    /// counts a loss instead.
    #[inline(never)]
    pub fn push(&mut self, frame: u64, previous: u64, code: u64, function: u64) {
        let slot = function as usize % ACTIVE_SLOTS;
        let mut is_recursive = 0;
        if function != 0 && self.active[slot] != 0 {
            is_recursive = iterate(self.depth, 0, |found, from_top| {
                *found = self.call(from_top).is_some_and(|call| call.function == function).into();
                *found == 0
            });
        }
        let call =
            Call { frame, previous, code, function, began: self.clock, is_recursive, ..zeroed() };
        let key = [self.task.0.0, self.depth.into()];
        if let Some(place) = entry(SHADOW_CALLS.get_ptr_mut(key)) {
            *place = call;
        } else if SHADOW_CALLS.insert(key, call, NO_EXIST).is_err() {
            return lose(loss::TABLE_FULL);
        }
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        self.active[slot] = self.active[slot].wrapping_add(1);
    }

    /// Ends the innermost call and adds its times to its function's totals. A recursive call adds
    /// no inclusive time, and an unknown function's own time goes to its caller.
    #[inline(never)]
    pub fn pop(&mut self) {
        let Some(call) = self.call(0) else { return };
        self.depth -= 1;
        let slot = call.function as usize % ACTIVE_SLOTS;
        self.active[slot] = self.active[slot].wrapping_sub(1);
        if let Some(totals) = totals(call.function) {
            totals.exclusive_ns.add(call.exclusive_ns);
            totals.inclusive_ns.add(if call.is_recursive == 0 {
                self.clock - call.began
            } else {
                0
            });
        } else if let Some(caller) = self.call(0) {
            caller.exclusive_ns += call.exclusive_ns;
        }
    }
}

/// Ends all of the task's calls in progress, counting their time, and frees its shadow stack and
/// its queue for scripts.
#[inline(never)]
pub fn finish(task: Task, thread: &Thread) {
    let Some(shadow) = Shadow::of(task) else { return };
    shadow.advance(thread.clock.running_until(now()));
    iterate(shadow.deepest, (), |(), _| {
        shadow.pop();
        true
    });
    iterate(shadow.deepest, (), |(), depth| SHADOW_CALLS.remove([task.0.0, depth.into()]).is_ok());
    super::script::forget(&shadow.task);
    let _ = SHADOWS.remove(task.0.0);
}
