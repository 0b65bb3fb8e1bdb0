//! Settings that are fixed before the programs load, so that the verifier removes unused code.
//! Those that concern only one module are in that module.

use crate::call::{CallKind, DENSE_NUMBERS};
use crate::field::Field;

/// Operations of `socketcall` are numbered below this.
pub const SOCKET_OPERATIONS: usize = 32;

crate::shared! {
    pub struct Config {
        pub hash_seed: [u64; 2],
        pub stack_ring_bytes: u32,
        /// How deep user stacks are unwound.
        pub max_frames: u32,
        /// The kernel numbers files below this, and user space from it on.
        pub file_limit: u32,
        pub page_shift: u32,
        /// The inode of the tracer's pid namespace, in which all pids are given and reported.
        pub pid_namespace: u32,
        pub tracer_pid: u32,
        /// The bit of [`Field::TaskAbiFlags`] that is set during a 32-bit call.
        pub compat_flag: u32,
        /// The native number of `execve`.
        pub execve: i32,
        /// Threads are retired at their last switch, not when they begin to exit.
        pub watches_switches: u8,
        /// Each thread's state is followed: running, runnable or blocked.
        pub follows_states: u8,
        pub split_threads: u8,
        /// The tracer's pid namespace is the kernel's own, so ids need no translating.
        pub sees_all_tasks: u8,
        /// The bit of [`Field::TaskIoWait`].
        pub io_wait_mask: u8,
        /// Tasks are selected by [`crate::group::Rule`]s.
        pub follows_rules: u8,
        /// A D script takes the stacks, through the routines of `stacks/script.rs`.
        pub scripted: u8,
        pub padding: u8,
        /// Where `pt_regs` keeps the arguments of a call, by ABI.
        pub argument_offsets: [[u16; 4]; 2],
        pub offsets: [u16; Field::COUNT.next_multiple_of(4)],
        pub call_kinds: [[CallKind; DENSE_NUMBERS]; 2],
        pub socket_transfers: [u8; SOCKET_OPERATIONS],
    }

    /// Turns a part of the programs on. User space numbers the switches that a session may use.
    pub struct Switch {
        /// Its bit in a group's switches, and the table or the profile of what it counts. With 0,
        /// the verifier removes the code that depends on it.
        pub number: u16,
        /// The scratch space in which it takes stacks.
        pub space: u16,
    }
}
