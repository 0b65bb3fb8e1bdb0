//! Where an output goes: standard output, a device or pipe, or a file that is replaced when whole.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;

use super::replace::{Opened, Replacement};

pub struct Destination {
    name: String,
    file: File,
    commit: Commit,
}

enum Commit {
    /// The bytes are where they belong as soon as they are written.
    Nothing,
    /// They wait in a temporary file.
    CopyTo(File),
    Replace(Replacement),
}

impl Destination {
    /// `hold` keeps everything back until [`Self::commit`], for a command that shares the stream.
    pub fn stdout(hold: bool) -> io::Result<Self> {
        let name = "standard output".into();
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(if hold {
            Self { name, file: tempfile::tempfile()?, commit: Commit::CopyTo(stdout) }
        } else {
            Self { name, file: stdout, commit: Commit::Nothing }
        })
    }

    pub fn file(path: &Path) -> io::Result<Self> {
        let (file, commit) = match super::replace::open(path)? {
            Opened::Stream(file) => (file, Commit::Nothing),
            Opened::Draft(file, replacement) => (file, Commit::Replace(replacement)),
        };
        Ok(Self { name: path.display().to_string(), file, commit })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_held(&self) -> bool {
        matches!(self.commit, Commit::CopyTo(_))
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    pub fn commit(mut self) -> io::Result<()> {
        match self.commit {
            Commit::Nothing => Ok(()),
            Commit::CopyTo(mut stream) => {
                self.file.rewind()?;
                io::copy(&mut self.file, &mut stream).map(drop)
            }
            Commit::Replace(replacement) => replacement.commit(&self.file),
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
