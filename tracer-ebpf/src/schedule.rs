//! Where a thread's time goes, and the flight recorder that explains its waits for a CPU.

use crate::HASH_MULTIPLIER;

pub const OBJECT_BYTES: usize = 32;
pub const MAX_MIGRATIONS: usize = 4;
/// The most waits that `--explain` can ask for.
pub const MAX_EXPLAINED: usize = 128;
/// The id of a task that the tracer's pid namespace does not have.
pub const INVISIBLE: u32 = u32::MAX;

/// The upper bounds of the buckets in which waits for a CPU are counted. A last one has the rest.
pub const WAIT_BOUNDS_US: [u64; 19] = [
    5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000,
    1_000_000, 2_500_000, 10_000_000, 30_000_000,
];

/// What the counters of the threads' usage are numbered by.
pub mod usage {
    /// These are nanoseconds.
    pub const ON_CPU: u8 = 0;
    pub const RUNNABLE: u8 = 1;
    pub const THROTTLED: u8 = 2;
    /// These are context switches.
    pub const VOLUNTARY: u8 = 3;
    pub const INVOLUNTARY: u8 = 4;
    pub const BYTES_READ: u8 = 5;
    pub const BYTES_WRITTEN: u8 = 6;
    /// Those above are totals that each thread keeps.
    pub const TOTALS: usize = 7;
    /// The counter's number is the call, and its detail has a [`super::object`] above this and the
    /// two flags.
    pub const BLOCKED: u8 = 7;
    pub const KIND_MASK: u16 = 0xf;
    pub const IS_COMPAT: u16 = 1 << 4;
    pub const IS_IO: u16 = 1 << 5;
    pub const OBJECT_SHIFT: u16 = 8;
}

/// In place of the bucket of a wait for a CPU: it was over its group's threshold.
pub const SLOW_WAIT: i32 = -1;

/// What a thread waits for.
pub mod object {
    /// Its call does not say.
    pub const NONE: u8 = 0;
    /// It is runnable, and the task in the key had the CPU just before it. The first byte is 1 if
    /// that is one of the kernel's own.
    pub const CPU: u8 = 1;
    /// The bytes are the base name.
    pub const FILE: u8 = 2;
    pub const DEVICE: u8 = 3;
    pub const PIPE: u8 = 4;
    /// The bytes are the peer's IPv6 address, or its IPv4 address mapped to one, and its port.
    pub const PEER: u8 = 5;
    /// A socket that listens, or that was accepted. The bytes have its own port where a peer's is.
    pub const CLIENT: u8 = 6;
    pub const LOCAL_SOCKET: u8 = 7;
    /// The bytes are the address.
    pub const FUTEX: u8 = 8;
    /// A futex that is waited on as only a mutex does.
    pub const MUTEX: u8 = 9;
    /// It is in no system call: a page fault, or a stop.
    pub const FAULT: u8 = 10;
    pub const STOPPED: u8 = 11;
    /// Its call does not say, but no signal can end the wait.
    pub const KERNEL: u8 = 12;
    pub const PORT_AT: usize = 16;
}

/// Whether the waker had itself waited on the futex, as those who share a lock do.
pub mod handover {
    pub const NONE: u8 = 0;
    pub const AT_ONCE: u8 = 1;
    /// Its own wait had ended at least [`HOLD_NS`] before.
    pub const AFTER_HOLDING: u8 = 2;
    /// Longer than a thread that only passes a wakeup on waits for its interpreter's lock.
    pub const HOLD_NS: u64 = 20_000_000;
}

/// Where a call says what it waits for.
pub mod subject {
    pub const NONE: u8 = 0;
    pub const DESCRIPTOR: u8 = 1;
    pub const POLL: u8 = 2;
    pub const SELECT: u8 = 3;
    pub const FUTEX: u8 = 4;
}

/// What the recorder counts beside system calls, which are numbered below these, the 32-bit ones
/// from [`crate::call::DENSE_NUMBERS`] on.
pub mod counted {
    pub const OTHER_CALL: u16 = 1024;
    pub const INTERRUPT: u16 = 1025;
    pub const SOFT_INTERRUPT: u16 = 1026;
    pub const WAKEUP: u16 = 1027;
}

crate::shared! {
    /// In `WaitKey`, the process; elsewhere, the thread. Id 0 is the idle task, or no task.
    pub struct TaskName {
        pub id: u32,
        /// The low bits of the process's start time, which tell it from others that had its pid.
        pub instance: u32,
        pub name: [u64; 2],
    }

    /// A thread that has a CPU, and what it belongs to.
    pub struct Runner {
        pub thread: TaskName,
        pub process: TaskName,
        /// The id of its group, or 0, if tasks are selected by rules; otherwise the id of its
        /// cgroup.
        pub group: u64,
    }

    pub struct WaitKey {
        pub thread: u64,
        /// The system call, or -1.
        pub call: i32,
        pub is_compat: u8,
        /// The kernel counts the wait as one for the disk.
        pub is_io: u8,
        pub object: u8,
        /// For a futex, a [`handover`].
        pub handover: u8,
        pub bytes: [u8; OBJECT_BYTES],
        /// Who woke it, or who was in its way.
        pub other: TaskName,
    }

    #[derive(Default)]
    pub struct WaitTotal {
        pub count: u64,
        pub ns: u64,
    }

    /// All of a thread's waits of one kind.
    #[derive(Default)]
    pub struct WaitRecord {
        pub total: WaitTotal,
        pub longest_ns: u64,
    }

    /// A thread's life since it came under trace.
    pub struct AccountRecord {
        pub group: u64,
        pub began: u64,
        /// From each switch to the next, which includes what a hypervisor has stolen.
        pub running_ns: u64,
        pub runnable_ns: u64,
        pub throttled_ns: u64,
        pub blocked_ns: u64,
        pub until: u64,
        pub cpu_ns: u64,
        /// These two are sampled at the kernel's tick, so only their ratio counts.
        pub user_ticks: u64,
        pub kernel_ticks: u64,
        pub process: TaskName,
        pub thread: TaskName,
        /// The wait in progress, which is not in the table of waits yet.
        pub blocked_on: WaitKey,
        pub unlisted_ns: u64,
        /// Read from disks, and written to them or to be.
        pub disk_bytes: [u64; 2],
        /// These two are of the process, and 0 for all but its main thread.
        pub resident_bytes: u64,
        pub is_oom_victim: u64,
        pub has_ended: u64,
    }

    /// The longest waits on a CPU so far. New ones get in ever more rarely, so they need no rate
    /// limit.
    pub struct Longest {
        pub least: u64,
        pub place_of_least: u64,
        pub last_report: u64,
        pub waits: [u64; MAX_EXPLAINED],
    }

    pub struct Migration {
        pub time: u64,
        pub cpu: u64,
    }

    /// One wait for a CPU. It is sent to user space if it is among the worst.
    pub struct CpuWait {
        pub began: u64,
        pub ended: u64,
        pub throttled_ns: u64,
        pub task: TaskName,
        pub pid: u32,
        /// `WOKEN` or `PREEMPTED`, of [`crate::states::state`].
        pub cause: u32,
        pub first_cpu: u32,
        /// All of them; `moves` has the first few and the last.
        pub migrations: u32,
        pub moves: [Migration; MAX_MIGRATIONS],
        /// It is tracing that has ended, and not the wait.
        pub is_unfinished: u32,
        /// It is sent because it passed the threshold of its group.
        pub is_incident: u32,
        pub group: u64,
    }

    /// The last futexes on which a thread waited, the newest first: when the wait ended, with the
    /// futex's mark in the low 16 bits. One is not enough, because a thread may wait for its
    /// interpreter's lock between a lock and its release.
    pub struct RecentFutexes(pub [u64; 4]);

    /// The recorder of one CPU. Its log is words: for each slice, its counts and then a
    /// [`SliceEnd`].
    pub struct Recorder {
        /// How many words have ever been written.
        pub head: u64,
        /// Who runs now, once `head` has moved. With it, each CPU's fills a cache line.
        pub running: Runner,
    }

    pub struct SliceEnd {
        pub runner: Runner,
        pub time: u64,
        /// Each is the kind in its top 16 bits, and the count in the rest.
        pub counts: u64,
    }
}

impl CpuWait {
    /// Returns the time from the start of the wait to its end, or 0 if `ended` is the earlier.
    #[inline(always)]
    pub fn length_ns(&self) -> u64 {
        self.ended.saturating_sub(self.began)
    }
}

impl WaitKey {
    /// Returns whether the wait is for a peer at `::1`, or at an IPv4 address that begins with 127.
    #[inline(always)]
    pub fn is_for_loopback(&self) -> bool {
        let words = self.bytes.as_chunks::<8>().0;
        let [high, low] = [words[0], words[1]].map(u64::from_be_bytes);
        self.object == object::PEER && high == 0 && (low == 1 || low >> 24 == 0xff_ff7f)
    }

    /// Never 0, and the same for the two words of a condition variable.
    #[inline(always)]
    fn futex_mark(&self) -> u16 {
        let address = self.bytes.first_chunk().map_or(0, |address| u64::from_ne_bytes(*address));
        ((address >> 3).wrapping_mul(HASH_MULTIPLIER) >> 48) as u16 | 1
    }
}

impl RecentFutexes {
    /// Says how this thread passes a futex on, if it wakes one of its waiters at `time`.
    #[inline(always)]
    pub fn handover_of(&self, futex: &WaitKey, time: u64) -> u8 {
        let mark = futex.futex_mark();
        match self.0.iter().find(|recent| **recent as u16 == mark) {
            None => handover::NONE,
            Some(ended) if time.saturating_sub(*ended) < handover::HOLD_NS => handover::AT_ONCE,
            Some(_) => handover::AFTER_HOLDING,
        }
    }

    /// Notes the end of the thread's wait, if that was on a futex.
    #[inline(always)]
    pub fn remember(&mut self, wait: &WaitKey, time: u64) {
        if wait.object != object::FUTEX {
            return;
        }
        let mark = wait.futex_mark();
        let mut moving = time & !0xffff | u64::from(mark);
        for recent in &mut self.0 {
            core::mem::swap(recent, &mut moving);
            if moving as u16 == mark {
                break;
            }
        }
    }
}
