//! The kernel's counts of a process's resident pages.

use tracer_ebpf::field::Field;

use crate::kernel::{Task, has, offset};
use crate::sys::{CONFIG, setting};

/// The indexes of the two counts that are not of files' pages.
pub const ANONYMOUS: u32 = 1;
pub const SHARED: u32 = 3;

/// Before Linux 6.2, a thread adds its small pages to the counts only at every 64th fault.
#[inline(always)]
pub fn counts_lag() -> bool {
    has(Field::MemoryAtomicCounts)
}

/// Returns the bytes of both kinds. `read` gives the word at an offset in the `mm_struct`.
#[inline(always)]
pub fn bytes(read: impl Fn(u64) -> i64) -> u64 {
    let pages = |index: u32| match counts_lag() {
        true => read(offset(Field::MemoryAtomicCounts) + u64::from(index) * 8),
        false => read(
            offset(Field::MemoryCounts)
                + u64::from(index) * offset(Field::CounterSize)
                + offset(Field::CounterValue),
        ),
    };
    (pages(ANONYMOUS) + pages(SHARED)).max(0).cast_unsigned() << (setting(&CONFIG.page_shift) % 64)
}

/// Returns whether the kernel has chosen the task's process to be killed for lack of memory.
#[inline(always)]
pub fn is_oom_victim(task: Task) -> bool {
    task.0.follow(Field::TaskSignal).read::<u64>(Field::SignalOomMemory) != 0
}
