//! The `bpf` and `perf_event_open` system calls, for what aya has no way to ask.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_attr__bindgen_ty_14, bpf_cmd};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};

/// Turns the negative result of a system call into the error that `errno` holds.
pub fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Makes the `bpf` system call, and returns its result and the request as the kernel left it.
///
/// # Safety
/// Each address that `fill` puts in the request must be good for what the command does with it.
pub unsafe fn bpf(
    command: bpf_cmd,
    fill: impl FnOnce(&mut bpf_attr),
) -> (io::Result<i32>, bpf_attr) {
    // SAFETY: zeros are a valid request, and the caller answers for its addresses.
    unsafe {
        let mut request: bpf_attr = std::mem::zeroed();
        fill(&mut request);
        let result =
            libc::syscall(libc::SYS_bpf, command as u32, &raw mut request, size_of::<bpf_attr>());
        (checked(result as i32), request)
    }
}

/// Makes the `bpf` system call, and returns the descriptor that it creates.
///
/// # Safety
/// As for [`bpf`], and the command must be one that gives a new descriptor.
pub unsafe fn bpf_open(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for both.
    unsafe { bpf(command, fill).0.map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// Links a program to its hook, until the returned descriptor is closed.
///
/// # Safety
/// Each address that `fill` puts in the request must be good until this returns.
pub unsafe fn link(
    program: BorrowedFd<'_>,
    kind: bpf_attach_type,
    fill: impl FnOnce(&mut bpf_attr__bindgen_ty_14),
) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for the addresses.
    unsafe {
        bpf_open(bpf_cmd::BPF_LINK_CREATE, |request| {
            request.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
            request.link_create.attach_type = kind as u32;
            fill(&mut request.link_create);
        })
    }
}

/// Calls `perf_event_open`, and returns the event's descriptor, which closes on `exec`.
///
/// # Safety
/// Each address in `event` must be good until this returns.
pub unsafe fn open_event(mut event: perf_event_attr, pid: i32, cpu: i32) -> io::Result<OwnedFd> {
    event.size = size_of::<perf_event_attr>() as u32;
    let flags = PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the caller answers for the addresses, and a result is a new descriptor.
    unsafe {
        checked(perf_event_open_sys::perf_event_open(&mut event, pid, cpu, -1, flags))
            .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
    }
}

/// Runs `work` on each item in a thread of its own, and returns the results in order. It is for
/// operations that each wait for an RCU grace period: side by side they share one.
pub fn concurrently<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Returns how many CPUs the machine can have.
pub fn cpus() -> u32 {
    aya::util::nr_cpus().unwrap_or(1) as u32
}
