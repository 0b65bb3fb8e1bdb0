//! What is kept for each traced thread. Collectors and runtimes each have a part of their own.

use tracer_ebpf::field::Field;
use tracer_ebpf::group::Membership;
use tracer_ebpf::states::{ThreadClock, state};
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::{Address, Task, TypedTask, has};
use crate::sys;
use tracer_ebpf::stack::StackId;

/// The room for the states of all listeners. The build fails if they need more.
const STATE_WORDS: usize = 97;

/// Why a thread is traced.
pub mod claim {
    /// A selector or a rule has chosen it, or one of its ancestors.
    pub const SELECTED: u8 = 0;
    /// Its process was given by pid, or launched by `run`.
    pub const NAMED: u8 = 1;
    /// It is no target, but one has waited for it. The session does not wait for its end.
    pub const FOLLOWED: u8 = 2;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Thread {
    /// Ids in the tracer's pid namespace.
    pub pid: u32,
    pub tid: u32,
    pub membership: Membership,
    pub clock: ThreadClock,
    /// The part of its time waiting for a CPU that a quota caused.
    pub throttled_ns: u64,
    /// Its `cfs_rq` as it began to wait, and how long that had been throttled by then.
    pub queue: u64,
    pub queue_throttled_ns: u64,
    /// Its `mm_struct`, and a number for the program in it, as of its last `exec`.
    pub memory: u64,
    pub image: u64,
    /// The size of its process's code when user space was last told of that.
    pub executable_pages: u64,
    /// Set by whichever CPU retires it.
    pub retired: u64,
    /// The stack that the last scan has found, if [`Self::scanned`] is not 0.
    pub scanned_stack: StackId,
    /// How many scans of the running targets have taken its stack.
    pub scanned: u8,
    /// One of [`claim`].
    pub claim: u8,
    /// `--io-comm` selects it, or was not given.
    pub reports_io: u8,
    padding: [u8; 5],
    pub states: [u64; STATE_WORDS],
}

/// What one listener keeps for each thread. It starts as zeros. `listeners!` gives it its place.
pub trait State: FromBytes + IntoBytes + 'static {
    const FIRST_WORD: usize;
}

impl Thread {
    /// Returns a listener's part. All parts are in this one entry, so they share one lookup.
    #[inline(always)]
    pub fn state<S: State>(&mut self) -> &'static mut S {
        const { assert!(S::FIRST_WORD + size_of::<S>().div_ceil(8) <= STATE_WORDS) };
        sys::part_of_entry(&mut self.states[S::FIRST_WORD..])
    }

    /// Starts the thread's clock anew, in the state that its task is in now.
    #[inline(always)]
    pub fn start_clock(&mut self, task: Task, time: u64) {
        let is_on_cpu = task.0.read::<u8>(Field::TaskOnCpu) != 0;
        let state = match task.0.read::<u32>(Field::TaskState) {
            _ if is_on_cpu => state::RUNNING,
            0 => state::PREEMPTED,
            _ => state::BLOCKED,
        };
        self.clock.start(state, time, task.cpu_time());
        self.throttled_ns = 0;
        self.queue = 0;
    }

    /// Returns for how much of its wait for a CPU the thread has been throttled. No tracepoint
    /// tells of that, but each queue adds up how long it has been held back.
    #[inline(always)]
    pub fn throttled_in_wait(&self, task: TypedTask) -> u64 {
        if !has(Field::TaskQueue) || !has(Field::QueueThrottledTime) || self.queue == 0 {
            return 0;
        }
        // A task mostly stays in the queue in which it began to wait, and that takes no helper to read.
        let current = task.0.follow(Field::TaskQueue);
        // If the compiler knew them to be equal, it might read through the one that has no type.
        let total: u64 = if sys::opaque(current.address().0 as usize) as u64 == self.queue {
            current.read(Field::QueueThrottledTime)
        } else {
            Address(self.queue).read(Field::QueueThrottledTime)
        };
        total.saturating_sub(self.queue_throttled_ns)
    }
}
