//! What every layer needs of the operating system: messages, files that are safe to write as root,
//! and the user and processes around tracer.

#[cfg(target_os = "linux")]
pub mod allocator;
pub mod console;
pub mod dated_files;
pub mod destination;
#[cfg(target_os = "linux")]
pub mod memory;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub mod name_service;
#[cfg(target_os = "linux")]
pub mod proc;
pub mod process;
pub mod replace;
pub mod spool;
pub mod units;
pub mod user;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, even if a thread has panicked with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
