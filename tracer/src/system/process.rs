//! A handle on a process, which stays its own when its pid is given to another.

use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub struct Process(OwnedFd);

impl Process {
    /// The error for a thread's id is `INVAL` or `NOENT`, by the kernel's version.
    pub fn open(pid: u32) -> Result<Self> {
        let pid = pid.try_into().ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        pidfd_open(pid, PidfdFlags::empty()).map(Self)
    }

    pub fn has_exited(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}
