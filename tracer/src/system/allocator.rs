//! Settings of the C library's allocator.

/// Makes glibc return each large block to the kernel when it is freed. Left alone, it raises its
/// threshold to the largest block so far, and then each thread that has read a code file keeps the
/// memory of that file's sections.
pub fn release_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only changes settings of the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

/// Returns the free pages of all threads' heaps to the kernel. A thread cannot use another's.
pub fn release_free_pages() {
    #[cfg(target_env = "gnu")]
    // SAFETY: this only releases pages that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
