//! The programs' account of themselves: how many threads they follow, and what they lost.

macro_rules! losses {
    ($($(#[$doc:meta])* $name:ident = $reason:literal,)*) => {
        /// Every way in which a program can fail to record something.
        #[derive(Clone, Copy)]
        pub enum Loss { $($(#[$doc])* $name),* }

        impl Loss {
            /// The keys of `quality.lost`, by discriminant.
            pub const REASONS: &[&str] = &[$($reason),*];
        }
    };
}

losses! {
/// Timeline rows that found their ring full.
RingFull = "ring_full",
/// Calls with an unusual number that found the table full.
CallTableFull = "call_table_full",
/// Calls that were counted but not timed.
LatencyTableFull = "latency_table_full",
/// Events of threads for which there was no room to keep state.
ThreadTableFull = "thread_table_full",
/// Transfers whose arguments or lengths could not be read from the target.
UnreadableMemory = "unreadable_memory",
/// Submissions to io_uring or AIO, and zero-copy receives: they may have moved socket bytes.
UncountedIo = "uncounted_io",
/// Samples, waits or calls with a new stack that could not be described.
StackRingFull = "stack_ring_full",
/// Those whose stack found no room to be counted in.
StackTableFull = "stack_table_full",
/// A script's `ucaller` or `ustackdepth` that was 0, as the stack could not be unwound so far.
StackUnfinished = "stack_unfinished",
/// Waits whose kernel frames came from a cache that has then failed a check.
KernelStackInDoubt = "kernel_stack_in_doubt",
/// Waits that are in a thread's totals, but not in its list.
WaitTableFull = "wait_table_full",
/// Waits that should have had a chronology.
WaitUnexplained = "wait_unexplained",
/// Events of groups, or processes that belong to one, that found no room.
GroupTableFull = "group_table_full",
/// Files of code that were met after their indexes had run out.
FileTableFull = "file_table_full",
/// Reads and writes on sockets that found the ring of requests full.
RequestRingFull = "request_ring_full",
/// Submissions to io_uring or AIO, on a kernel that shows only system calls on sockets.
RequestsUnseenIo = "requests_unseen_io",
/// Sampled pages, their ends, or sizes of processes that found their ring full.
MemoryRingFull = "memory_ring_full",
/// Sampled pages that found no room to be remembered in.
MemoryTableFull = "memory_table_full",
/// Command lines and parents of processes that found their ring full.
CommandRingFull = "command_ring_full",
/// Waits and names for a page's timeline that found their ring full.
AnnotationRingFull = "annotation_ring_full",
}

crate::shared! {
    pub struct Status {
        /// Targets' threads that have come under trace, and those of them that have ended.
        pub started: u64,
        pub ended: u64,
        /// The same for the threads of processes given by pid, or launched by `run`.
        pub named_started: u64,
        pub named_ended: u64,
        /// Threads that scans of the existing tasks have added.
        pub seeded: u64,
        /// Threads whose stacks a scan has left for the next, for lack of room in the ring.
        pub deferred: u64,
        /// Not 0 if a scan found a task that `--comm` or `--cgroup` matches.
        pub matched: u64,
        /// Not 0 if a traced thread was seen to have a seccomp filter.
        pub filtered: u64,
        /// Switches of traced threads that the kernel did not report.
        pub unseen_switches: u64,
        /// The time off CPU before those, of which it is not known how much was a wait for one.
        pub unseen_ns: u64,
        pub lost: [u64; Loss::REASONS.len()],
    }
}
