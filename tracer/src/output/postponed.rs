//! Rows that come first, but are to be written last.

use std::io::{self, Seek, Write};

use tempfile::SpooledTempFile;

use crate::system::console::describe;

const MEMORY_BYTES: usize = 4 << 20;

/// They wait in memory, and once there are many, in a temporary file.
pub struct Postponed(SpooledTempFile);

impl Postponed {
    pub fn new() -> Self {
        Self(SpooledTempFile::new(MEMORY_BYTES))
    }

    /// Writes all that has waited.
    pub fn copy_to(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.0.rewind()?;
        io::copy(&mut self.0, out).map(drop)
    }
}

impl Write for Postponed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            io::Error::new(error.kind(), format!("its rows wait in $TMPDIR: {}", describe(&error)))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
