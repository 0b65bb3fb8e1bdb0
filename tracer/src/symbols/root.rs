//! Opening files as a process sees them, which may be from inside a container.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, FileType, FsWord, Mode, OFlags, ResolveFlags};

/// A root folder. It stays usable after its process has exited.
#[derive(Clone)]
pub struct Root(Arc<OwnedFd>);

const LOOK_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// The magic numbers of proc, sysfs, debugfs, tracefs and securityfs. Their files pass for regular
/// ones, but opening or reading one can act on the machine.
const KERNEL_FILE_SYSTEMS: [FsWord; 5] =
    [0x9fa0, 0x6265_6572, 0x6462_6720, 0x7472_6163, 0x7363_6673];

impl Root {
    /// Opens tracer's own root folder.
    pub fn own() -> Option<Self> {
        Self::at("/")
    }

    /// Opens the root folder of a process. `None` if it has exited, or access is denied.
    pub fn of_process(pid: u32) -> Option<Self> {
        Self::at(&format!("/proc/{pid}/root"))
    }

    /// Opens the folder at `path`, to use as a root.
    pub(super) fn at(path: &str) -> Option<Self> {
        fs::open(path, LOOK_ONLY | OFlags::DIRECTORY, Mode::empty()).ok().map(|fd| Self(fd.into()))
    }

    /// Returns where the root is in its mount namespace: `/`, unless the process called `chroot`.
    pub(super) fn location(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd())).ok()
    }

    /// Opens a regular file that is not one of the kernel's own. No symbolic link can lead out of
    /// the root.
    pub fn open(&self, path: &Path) -> Option<File> {
        let within = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let found = fs::openat2(&self.0, path, LOOK_ONLY, Mode::empty(), within).ok()?;
        if KERNEL_FILE_SYSTEMS.contains(&fs::fstatfs(&found).ok()?.f_type) {
            return None;
        }
        reopen_if_regular(found)
    }
}

/// Opens `path` for reading, only if it is a regular file, and without blocking.
pub fn open_regular(path: &Path) -> Option<File> {
    reopen_if_regular(fs::open(path, LOOK_ONLY, Mode::empty()).ok()?)
}

/// Opening a FIFO would hang, as would a file under a lease, and opening a device can act on it.
fn reopen_if_regular(found: OwnedFd) -> Option<File> {
    let is_regular =
        FileType::from_raw_mode(fs::fstat(&found).ok()?.st_mode) == FileType::RegularFile;
    let path = format!("/proc/self/fd/{}", found.as_raw_fd());
    let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
    is_regular.then(|| fs::open(path, flags, Mode::empty()).ok().map(File::from))?
}
