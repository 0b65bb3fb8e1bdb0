//! The command of `tracer run`, which should not be able to tell that tracer started it.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::signals::Forwarding;
use crate::backend::Control;
use crate::system::user::Invoker;

/// The backend ends by itself at the command's last switch. This is for a command that it never
/// saw, because it died before its `exec` was done.
const LAST_SWITCH_GRACE: Duration = Duration::from_secs(2);

/// A child that waits just before its `exec`, so that probes can be placed on it. It is made
/// before tracer changes its own limits and signals, and it exits if it is not released.
pub struct Waiting {
    pub pid: u32,
    gate: PipeWriter,
    spawning: JoinHandle<io::Result<Child>>,
}

pub struct Running {
    child: Child,
}

impl Waiting {
    /// Forks the command, and returns once the child waits before its `exec`. Under `sudo`, the
    /// child runs as the user who invoked that.
    pub fn fork(program: &OsString, arguments: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(invoker) = Invoker::behind_sudo() {
            invoker.own(&mut command);
        }
        let (mut pid_in, mut pid_out) = io::pipe()?;
        let (mut at_gate, gate) = io::pipe()?;
        let gate_in_child = gate.as_raw_fd();
        let wait = move || {
            // SAFETY: this is the child's copy, which nothing there uses.
            unsafe { libc::close(gate_in_child) };
            pid_out.write_all(&std::process::id().to_ne_bytes())?;
            if at_gate.read_exact(&mut [0]).is_err() {
                // SAFETY: ends the child without running anything of the parent's.
                unsafe { libc::_exit(1) };
            }
            Ok(())
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { command.pre_exec(wait) };
        // `spawn` returns only after the `exec`.
        let spawning = thread::spawn(move || command.spawn());
        let mut pid = [0; 4];
        match pid_in.read_exact(&mut pid) {
            Ok(()) => Ok(Self { pid: u32::from_ne_bytes(pid), gate, spawning }),
            Err(error) => Err(spawning.join().ok().and_then(Result::err).unwrap_or(error)),
        }
    }

    /// Lets the command go on, and returns after its `exec`.
    pub fn start(mut self) -> io::Result<Child> {
        self.gate.write_all(&[1])?;
        self.spawning.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Starts the command. From then on it gets tracer's signals, and its end stops the backend.
    pub fn release(self, control: Control) -> io::Result<Running> {
        let signals = Forwarding::catch()?;
        let child = self.start()?;

        let pid = Pid::from_child(&child);
        signals.deliver_to(move |signal| {
            if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !has_exited(pid)) {
                let _ = kill_process(pid, signal);
            }
        });
        thread::spawn(move || {
            let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), exited));
            thread::sleep(LAST_SWITCH_GRACE);
            control.stop();
        });
        Ok(Running { child })
    }
}

impl Running {
    /// Returns whether the command has exited, without waiting for it or reaping it.
    pub fn has_exited(&self) -> bool {
        has_exited(Pid::from_child(&self.child))
    }

    /// Waits for the command to end, and returns its exit status as a shell would give it.
    pub fn wait(&mut self) -> io::Result<u8> {
        let status = self.child.wait()?;
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}

/// Does not reap the child, so its pid cannot pass to a stranger.
fn has_exited(pid: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
    !matches!(waitid(WaitId::Pid(pid), options), Ok(None))
}
