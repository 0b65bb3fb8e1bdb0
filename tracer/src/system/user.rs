//! The user behind `sudo`, who should own the command and the files that tracer leaves.

use std::env;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{self, Gid, Uid, User};

#[derive(Clone, Copy)]
pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
}

impl Invoker {
    /// Returns the user who ran `sudo`, or `None` unless this process is root on behalf of another.
    pub fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        let invoker = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        (Uid::effective().is_root() && invoker.uid != 0).then_some(invoker)
    }

    /// Makes `command` run as this user, with the groups and the home that a login gives.
    pub fn own(self, command: &mut Command) {
        let uid = Uid::from_raw(self.uid);
        let gid = Gid::from_raw(self.gid);
        let mut groups = vec![self.gid];
        if let Ok(Some(user)) = User::from_uid(uid) {
            command.env("HOME", &user.dir).env("SHELL", &user.shell);
            command.env("USER", &user.name).env("LOGNAME", &user.name);
            groups = groups_of(&user.name, gid).unwrap_or(groups);
        }
        for name in ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER", "MAIL"] {
            command.env_remove(name);
        }
        let change_user = move || {
            // SAFETY: the length is that of the list.
            if unsafe { libc::setgroups(groups.len() as _, groups.as_ptr()) } != 0 {
                return Err(io::Error::last_os_error());
            }
            unistd::setgid(gid)?;
            Ok(unistd::setuid(uid)?)
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        unsafe { command.pre_exec(change_user) };
    }
}

#[cfg(target_os = "linux")]
fn groups_of(user: &str, gid: Gid) -> Option<Vec<u32>> {
    let groups = unistd::getgrouplist(&std::ffi::CString::new(user).ok()?, gid).ok()?;
    Some(groups.into_iter().map(Gid::as_raw).collect())
}

#[cfg(not(target_os = "linux"))]
fn groups_of(user: &str, _: Gid) -> Option<Vec<u32>> {
    /// macOS and illumos refuse more.
    const MAX_GROUPS: usize = 16;
    let output = Command::new("/usr/bin/id")
        .args(["-G", user])
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    str::from_utf8(&output.stdout)
        .ok()?
        .split_whitespace()
        .take(MAX_GROUPS)
        .map(|gid| gid.parse().ok())
        .collect()
}
