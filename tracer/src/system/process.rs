//! A handle on a process. On Linux it stays that process's when its pid is given to another.

use rustix::io::{Errno, Result};
use rustix::process::Pid;

#[cfg(target_os = "linux")]
pub struct Process(std::os::fd::OwnedFd);

/// Other systems have no such handles. Here a process has exited once its pid was seen to be free.
#[cfg(not(target_os = "linux"))]
pub struct Process(Pid, std::cell::Cell<bool>);

fn to_pid(pid: u32) -> Result<Pid> {
    pid.try_into().ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)
}

#[cfg(target_os = "linux")]
impl Process {
    /// Opens a pidfd for a process. For a thread's id the error is `INVAL` or `NOENT`, depending on
    /// the kernel's version.
    pub fn open(pid: u32) -> Result<Self> {
        rustix::process::pidfd_open(to_pid(pid)?, rustix::process::PidfdFlags::empty()).map(Self)
    }

    /// Tells whether all of the process's threads have ended.
    pub fn has_exited(&self) -> bool {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

#[cfg(not(target_os = "linux"))]
impl Process {
    /// Makes a handle for `pid`, without checking that the process exists.
    pub fn open(pid: u32) -> Result<Self> {
        Ok(Self(to_pid(pid)?, false.into()))
    }

    /// Tells whether the pid is free, or was at an earlier call.
    pub fn has_exited(&self) -> bool {
        self.1.update(|was| was || rustix::process::test_kill_process(self.0) == Err(Errno::SRCH));
        self.1.get()
    }
}
