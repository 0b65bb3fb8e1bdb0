//! Settings that are fixed before the programs load, so that the verifier removes unused code.

use crate::call::{CallKind, DENSE_NUMBERS};
use crate::field::Field;

/// Operations of `socketcall` are numbered below this.
pub const SOCKET_OPERATIONS: usize = 32;

crate::shared! {
    pub struct Config {
        /// The reader of a timeline ring is woken when this many bytes wait.
        pub wake_level: u64,
        pub hash_seed: [u64; 2],
        /// Longer waits for a CPU are explained, and so are this many of the longest.
        pub wait_threshold_ns: u64,
        pub explained_waits: u32,
        /// One less than the words in each CPU's flight recorder, which are a power of two.
        pub log_mask: u32,
        pub stack_ring_bytes: u32,
        /// How deep user stacks are unwound.
        pub max_frames: u32,
        /// The kernel numbers files below this, and user space from it on.
        pub file_limit: u32,
        pub page_shift: u32,
        /// The inode of the tracer's pid namespace, in which all pids are given and reported.
        pub pid_namespace: u32,
        pub tracer_pid: u32,
        /// One less than the number of timeline rings, which is a power of two.
        pub ring_mask: u32,
        /// The bit of [`Field::TaskAbiFlags`] that is set during a 32-bit call.
        pub compat_flag: u32,
        /// The native number of `execve`.
        pub execve: i32,
        pub count_syscalls: u8,
        pub count_operations: u8,
        pub time_calls: u8,
        pub timeline: u8,
        /// Threads are retired at their last switch, not when they begin to exit.
        pub watches_switches: u8,
        pub off_cpu: u8,
        pub syscall_stacks: u8,
        pub split_threads: u8,
        pub python_exact: u8,
        pub python_flow: u8,
        pub gil: u8,
        pub summary: u8,
        pub wakeup: u8,
        /// Each thread's state is followed: running, runnable or blocked.
        pub follows_states: u8,
        /// The tracer's pid namespace is the kernel's own, so ids need no translating.
        pub sees_all_tasks: u8,
        /// The bit of [`Field::TaskIoWait`].
        pub io_wait_mask: u8,
        pub takes_stacks: u8,
        /// Tasks are selected by [`crate::group::Rule`]s.
        pub follows_rules: u8,
        /// Calls, times and bytes go to the counters of groups, and to nothing else.
        pub by_group: u8,
        /// A D script takes the stacks and Python's calls, through the routines of
        /// `hooks/script.rs`.
        pub scripted: u8,
        /// Where `pt_regs` keeps the arguments of a call, by ABI.
        pub argument_offsets: [[u16; 4]; 2],
        pub offsets: [u16; Field::COUNT.next_multiple_of(4)],
        pub call_kinds: [[CallKind; DENSE_NUMBERS]; 2],
        pub socket_transfers: [u8; SOCKET_OPERATIONS],
    }
}
