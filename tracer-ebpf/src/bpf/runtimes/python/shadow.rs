//! Each thread's calls in progress, with their on-CPU times.

use crate::thread::Thread;
use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use zerocopy::{FromBytes, IntoBytes};

use super::call::Call;
use super::frame::FrameCopy;
use super::function::{Code, totals};
use crate::kernel::Task;

use super::{PYTHON_STATUS, lose};
use crate::sys::{NO_EXIST, NO_PREALLOC, entry, iterate, now, zeroed};
use tracer_ebpf::python::loss;

const ACTIVE_SLOTS: usize = 512;
const PROBES_PER_REPORT: u64 = 64;

#[btf_map]
static SHADOWS: HashMap<u64, Shadow, 1, NO_PREALLOC> = HashMap::new();

/// All calls but the innermost; see [`key`]. An entry stays when its call ends, for the next call at
/// that depth.
#[btf_map]
static SHADOW_CALLS: HashMap<u64, Call, 1, NO_PREALLOC> = HashMap::new();

/// Returns the key of a task's call at a depth. One word is cheaper to hash than two. Tasks are aligned
/// to 64 bytes, and within 2^50 of each other.
#[inline(always)]
fn key(task: Task, depth: u32) -> u64 {
    task.0.0 >> 6 << 20 | u64::from(depth)
}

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
    top: Call,
    /// Room for the work of one probe.
    pub frame: FrameCopy,
    pub code: Code,
    /// The probes that [`PYTHON_STATUS`] has not been told of, and their cost.
    probes: u64,
    cost_ns: u64,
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

    /// Returns the innermost call.
    #[inline(always)]
    pub fn top(&mut self) -> Option<&mut Call> {
        (self.depth > 0).then_some(&mut self.top)
    }

    /// Returns the call that is so many places below the innermost one's caller.
    #[inline(always)]
    pub fn caller(&self, further: u32) -> Option<&'static mut Call> {
        let depth = self.depth.checked_sub(further)?.checked_sub(2)?;
        entry(SHADOW_CALLS.get_ptr_mut(key(self.task, depth)))
    }

    /// Gives the time since the last probe to the innermost call.
    #[inline(always)]
    pub fn advance(&mut self, thread_clock: u64) {
        if self.depth > 0 {
            let elapsed = thread_clock.saturating_sub(self.resumed);
            self.top.exclusive_ns += elapsed;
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

    /// Counts a probe. All CPUs share the totals, so those are added to only now and then.
    #[inline(always)]
    pub fn count_probe(&mut self, cost_ns: u64) {
        self.probes += 1;
        self.cost_ns += cost_ns;
        if self.probes >= PROBES_PER_REPORT {
            self.report_probes();
        }
    }

    #[inline(always)]
    fn report_probes(&mut self) {
        PYTHON_STATUS.probes.add(core::mem::take(&mut self.probes));
        PYTHON_STATUS.cost_ns.add(core::mem::take(&mut self.cost_ns));
    }

    /// Begins a call, noting whether its function is already on the stack. Its path is the last that
    /// was hashed. If there is no room, counts a loss instead.
    #[inline(never)]
    pub fn push(&mut self, frame: u64, previous: u64, code: u64, function: u64) {
        if self.depth > 0 {
            let key = key(self.task, self.depth - 1);
            if let Some(place) = entry(SHADOW_CALLS.get_ptr_mut(key)) {
                *place = self.top;
            } else if SHADOW_CALLS.insert(key, &self.top, NO_EXIST).is_err() {
                return lose(loss::TABLE_FULL);
            }
        }
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        let path = self.code.path;
        self.top = Call { frame, previous, code, function, path, began: self.clock, ..zeroed() };
        let slot = function as usize % ACTIVE_SLOTS;
        self.active[slot] = self.active[slot].wrapping_add(1);
        if function != 0 && self.active[slot] > 1 {
            iterate(self.depth - 1, (), |(), further| {
                let is_same = self.caller(further).is_some_and(|call| call.function == function);
                self.top.is_recursive = is_same.into();
                !is_same
            });
        }
    }

    /// Ends the innermost call and adds its times to its function's totals. A recursive call adds
    /// no inclusive time, and an unknown function's own time goes to its caller.
    #[inline(never)]
    pub fn pop(&mut self) {
        if self.depth == 0 {
            return;
        }
        let Call { function, began, mut exclusive_ns, is_recursive, .. } = self.top;
        let slot = function as usize % ACTIVE_SLOTS;
        self.active[slot] = self.active[slot].wrapping_sub(1);
        if let Some(totals) = totals(function) {
            totals.exclusive_ns.add(core::mem::take(&mut exclusive_ns));
            totals.inclusive_ns.add(if is_recursive == 0 { self.clock - began } else { 0 });
        }
        if let Some(caller) = self.caller(0) {
            self.top = *caller;
            self.top.exclusive_ns += exclusive_ns;
        }
        self.depth -= 1;
    }
}

/// Ends all of the task's calls in progress, counting their time, and frees its shadow stack and
/// its queue for scripts.
#[inline(never)]
pub fn finish(task: Task, thread: &Thread) {
    let Some(shadow) = Shadow::of(task) else { return };
    shadow.advance(thread.clock.running_until(now()));
    shadow.report_probes();
    iterate(shadow.deepest, (), |(), _| {
        shadow.pop();
        true
    });
    // The verifier takes `task` for a pointer, of which no key may be made.
    iterate(shadow.deepest, (), |(), depth| SHADOW_CALLS.remove(key(shadow.task, depth)).is_ok());
    super::script::forget(&shadow.task);
    let _ = SHADOWS.remove(task.0.0);
}
