//! Where an output goes: standard output, a device or pipe, or a file that is replaced when whole.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::replace::{Old, Opened, Readers, Replacement};
use super::spool::{Spool, SpoolError};

/// `PIPE_BUF` on Linux, and the least that POSIX allows for it.
const PIPE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

static ABANDON: AtomicBool = AtomicBool::new(false);

/// Makes a stream fail from now on if its reader takes nothing for a second, so that the session
/// can end and its other outputs be written.
pub fn abandon_stuck_streams() {
    ABANDON.store(true, Relaxed);
}

pub struct Destination {
    name: String,
    /// Whether a reader can keep a write waiting.
    can_stall: bool,
    file: File,
    commit: Commit,
}

enum Commit {
    /// The bytes are where they belong as soon as they are written.
    Nothing,
    /// They wait here until the end.
    Release(Spool),
    Replace(Replacement),
    /// The file is in place, but some file systems report a full disk only at the end.
    Sync,
}

impl Destination {
    /// Opens standard output. `hold` keeps everything back until [`Self::commit`], for a command
    /// that shares the stream.
    pub fn stdout(hold: bool) -> io::Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let commit = if hold { Commit::Release(Spool::default()) } else { Commit::Nothing };
        Self::new("standard output".into(), stdout, commit)
    }

    fn new(name: String, file: File, commit: Commit) -> io::Result<Self> {
        Ok(Self { name, can_stall: !file.metadata()?.is_file(), file, commit })
    }

    /// Opens a draft that replaces `path` at [`Self::commit`]. A device or pipe is written
    /// directly.
    pub fn file(path: &Path) -> io::Result<Self> {
        Self::open(path, Readers::ByUmask, Old::Replaced)
    }

    /// Like [`Self::file`], but a new file can be read only by its owner.
    pub fn private_file(path: &Path) -> io::Result<Self> {
        Self::open(path, Readers::Owner, Old::Replaced)
    }

    fn open(path: &Path, readers: Readers, old: Old) -> io::Result<Self> {
        let (file, commit) = match super::replace::open(path, readers, old)? {
            Opened::Stream(file) => (file, Commit::Nothing),
            Opened::Draft(file, replacement) => (file, Commit::Replace(replacement)),
        };
        Self::new(path.display().to_string(), file, commit)
    }

    /// Opens a file for appending. It is in place at once, and keeps what it had.
    pub fn appending(path: &Path) -> io::Result<Self> {
        let mut destination = Self::open(path, Readers::ByUmask, Old::AddedTo)?;
        if let Commit::Replace(_) = destination.commit {
            rustix::fs::fcntl_setfl(&destination.file, rustix::fs::OFlags::APPEND)?;
        }
        destination.place().map(|()| destination)
    }

    /// Returns what messages call this destination: its path, or "standard output".
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Tells whether writes are kept back until [`Self::commit`], as [`Self::stdout`] can ask.
    pub fn is_held(&self) -> bool {
        matches!(self.commit, Commit::Release(_))
    }

    /// Returns whether it is a regular file that was named, and not a stream.
    pub fn is_file(&self) -> bool {
        matches!(self.commit, Commit::Replace(_) | Commit::Sync)
    }

    /// Tells whether writes go straight to a terminal, which held output does not.
    pub fn is_terminal(&self) -> bool {
        !self.is_held() && self.file.is_terminal()
    }

    /// Puts a file in place now, for a format that is of use before it is whole.
    pub fn place(&mut self) -> io::Result<()> {
        if let Commit::Replace(replacement) = &mut self.commit
            && replacement.place(&self.file)?
        {
            self.commit = Commit::Sync;
        }
        Ok(())
    }

    /// Completes the output: releases what was held, or syncs the file and puts it in place.
    pub fn commit(mut self) -> io::Result<()> {
        match self.commit {
            Commit::Sync => self.file.sync_data(),
            Commit::Nothing => Ok(()),
            Commit::Release(spool) => spool.drain_into(&mut self.file),
            Commit::Replace(replacement) => replacement.commit(&self.file),
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Commit::Release(spool) = &mut self.commit {
            return spool.write(bytes);
        }
        if !self.can_stall {
            return self.file.write(bytes);
        }
        let second = Timespec { tv_sec: 1, tv_nsec: 0 };
        while let Ok(0) | Err(Errno::INTR) =
            poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&second))
        {
            if ABANDON.load(Relaxed) {
                return Err(io::Error::other("its reader has stopped reading"));
            }
        }
        // A pipe that is ready takes this much without waiting.
        self.file.write(&bytes[..bytes.len().min(PIPE_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says why the output called `name` cannot be written, and what to do about it.
pub fn unwritable(name: &str, error: &io::Error) -> anyhow::Error {
    if error.get_ref().is_some_and(|inner| inner.is::<SpoolError>()) {
        return anyhow::anyhow!(
            "cannot keep rows for {name} in the temporary folder {}: {error}; \
             set TMPDIR to a folder with room, or give each report a file with -o",
            std::env::temp_dir().display()
        );
    }
    let hint = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, or write elsewhere"
        }
        io::ErrorKind::NotFound => "create its folder, or give another path",
        _ => "give another path",
    };
    anyhow::anyhow!("cannot write {name}: {}; {hint}", super::console::describe(error))
}
