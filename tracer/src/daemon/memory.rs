//! Keeping the process small. glibc holds on to freed memory, and has a heap for each thread.

/// Turns off transparent huge pages on Linux, and limits glibc to one heap. It must be called
/// before any thread starts.
pub fn stay_small() {
    // The kernel would fill the heap's free pages again, to make huge ones.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only changes a setting of the allocator.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Returns the heap's free pages to the kernel. It does nothing without glibc.
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: this only releases pages that are free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Does work that blocks on a thread of its own, and then gives back what it has freed.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    tokio::task::spawn_blocking(|| {
        let result = work();
        give_back();
        result
    })
}
