//! Output that has to wait for its turn: in memory while it is small, and then in `$TMPDIR`.

use std::fmt;
use std::io::{self, Seek, Write};

use tempfile::SpooledTempFile;

const MEMORY_BYTES: usize = 16 << 20;

pub struct Spool(SpooledTempFile);

/// Marks an error as that of the temporary file, and not of the output that it was for.
#[derive(Debug)]
pub struct SpoolError(io::Error);

impl fmt::Display for SpoolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", super::console::describe(&self.0))
    }
}

impl std::error::Error for SpoolError {}

impl Default for Spool {
    fn default() -> Self {
        Self(SpooledTempFile::new(MEMORY_BYTES))
    }
}

impl Spool {
    /// Writes all that it holds to `out`.
    pub fn drain_into(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.0.rewind()?;
        io::copy(&mut self.0, out).map(drop)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| io::Error::new(error.kind(), SpoolError(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
