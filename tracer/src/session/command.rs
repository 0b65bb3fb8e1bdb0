//! The command of `tracer run`, which should not be able to tell that tracer started it.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Resource, Signal, WaitId, WaitIdOptions, kill_process, setrlimit, waitid,
};

use super::signals::Forwarding;
use crate::backend::Stop;
use crate::user::Invoker;

/// The backend ends by itself at the command's last switch. This is for a command that it never
/// saw, because it died within `exec`.
const LAST_SWITCH_GRACE: Duration = Duration::from_secs(2);

pub struct Running {
    child: Child,
}

impl Running {
    pub fn spawn(program: &OsString, arguments: &[OsString], stop: Stop) -> io::Result<Self> {
        let files = crate::limits::inherited_open_files();
        let mut command = Command::new(program);
        command.args(arguments);
        // SAFETY: between fork and exec the closure only makes a system call.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, files)?)) };
        if let Some(invoker) = Invoker::behind_sudo() {
            invoker.own(&mut command);
        }
        let signals = Forwarding::catch(&mut command)?;
        let child = command.spawn()?;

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
            stop.request();
        });
        Ok(Self { child })
    }

    pub fn has_exited(&self) -> bool {
        has_exited(Pid::from_child(&self.child))
    }

    /// The exit status as a shell would give it.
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
