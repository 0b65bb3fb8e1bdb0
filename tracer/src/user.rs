//! The user behind `sudo`, who should own the command and the files that tracer leaves.

use std::env;
use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{self, Gid, Uid, User};

#[derive(Clone, Copy)]
pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
}

impl Invoker {
    /// `None` unless this process is root on behalf of another user.
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let invoker = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        (Uid::effective().is_root() && invoker.uid != 0).then_some(invoker)
    }

    /// Makes `command` run as this user, with the groups and the home that a login gives.
    pub fn own(self, command: &mut Command) {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let mut groups = vec![gid];
        if let Ok(Some(user)) = User::from_uid(uid) {
            command.env("HOME", &user.dir).env("SHELL", &user.shell);
            command.env("USER", &user.name).env("LOGNAME", &user.name);
            let name = CString::new(user.name).unwrap_or_default();
            groups = unistd::getgrouplist(&name, gid).unwrap_or(groups);
        }
        for name in ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER", "MAIL"] {
            command.env_remove(name);
        }
        let change_user = move || {
            unistd::setgroups(&groups)?;
            unistd::setgid(gid)?;
            Ok(unistd::setuid(uid)?)
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { command.pre_exec(change_user) };
    }
}
