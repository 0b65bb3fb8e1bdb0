//! Resident memory in known amounts.

use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Duration;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

const ROUNDS: usize = 100;
const PIECE_BYTES: usize = 4000;
const CHURNED_BYTES: usize = 1 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Over a second, keeps 40 MB in small pieces and 8 huge pages, and frees five times as much.
pub fn grow() {
    keep_huge_pages();
    for _ in 0..ROUNDS {
        churn_by_mmap(keep_pieces);
        churn_by_malloc();
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Touches and unmaps this many megabytes, and prints the nanoseconds for each page.
pub fn time_faults(megabytes: u64) {
    let began = std::time::Instant::now();
    (0..megabytes).for_each(|_| churn_by_mmap(|| {}));
    let pages = megabytes as usize * CHURNED_BYTES / rustix::param::page_size();
    println!("{}", began.elapsed().as_nanos() / pages as u128);
}

fn map(bytes: usize, advice: Advice) -> &'static mut [u8] {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, and whoever unmaps it gives up the slice.
    unsafe {
        let start = mmap_anonymous(null_mut(), bytes, access, MapFlags::PRIVATE).unwrap();
        // It fails only if the kernel has no huge pages.
        let _ = madvise(start, bytes, advice);
        std::slice::from_raw_parts_mut(start.cast(), bytes)
    }
}

#[inline(never)]
fn keep_huge_pages() {
    let memory = map(9 * HUGE_PAGE_BYTES, Advice::LinuxHugepage);
    let start = memory.as_ptr().align_offset(HUGE_PAGE_BYTES);
    black_box(&mut memory[start..][..8 * HUGE_PAGE_BYTES]).fill(1);
    black_box(());
}

#[inline(never)]
fn keep_pieces() {
    for _ in 0..40_000_000 / ROUNDS / PIECE_BYTES {
        black_box(vec![1u8; PIECE_BYTES].leak());
    }
}

/// What is freed is older than what `meanwhile` adds.
#[inline(never)]
fn churn_by_mmap(meanwhile: fn()) {
    let memory = map(CHURNED_BYTES, Advice::LinuxNoHugepage);
    black_box(&mut *memory).fill(1);
    meanwhile();
    // SAFETY: nothing uses the memory any more.
    unsafe { munmap(memory.as_mut_ptr().cast(), CHURNED_BYTES) }.unwrap();
}

/// The block is so large that `malloc` gives it back to the kernel, and does not use it again.
#[inline(never)]
fn churn_by_malloc() {
    let mut block = Vec::<u8>::with_capacity(64 << 20);
    block.resize(CHURNED_BYTES, 1);
    black_box(block);
}

/// Keeps one more megabyte in every 20 ms, up to so many.
#[inline(never)]
pub fn leak(megabytes: u64) {
    crate::gate();
    for _ in 0..megabytes {
        std::hint::black_box(vec![1u8; 1 << 20].leak());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
