//! How much of the inputs has been read.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Default)]
pub struct Meter(Arc<Bytes>);

#[derive(Default)]
struct Bytes {
    read: AtomicU64,
    expected: AtomicU64,
}

impl Meter {
    /// Adds to the number of bytes that the inputs are expected to have.
    pub(super) fn expect(&self, bytes: u64) {
        self.0.expected.fetch_add(bytes, Relaxed);
    }

    /// Adds to the number of bytes that have been read.
    pub(super) fn advance(&self, bytes: u64) {
        self.0.read.fetch_add(bytes, Relaxed);
    }

    /// Wraps a reader, so that this meter counts the bytes that are read from it.
    pub(super) fn follow<R: Read>(&self, source: R) -> Metered<R> {
        Metered(source, self.clone())
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [read, expected] =
            [&self.0.read, &self.0.expected].map(|bytes| bytes.load(Relaxed) as f64 / 1e6);
        write!(formatter, "read {read:.1} MB")?;
        // The size of a pipe is not known.
        if read <= expected && expected > 0.0 {
            write!(formatter, " of {expected:.1} ({:.0}%)", 100.0 * read / expected)?;
        }
        Ok(())
    }
}

pub(super) struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|count| self.1.advance(*count as u64))
    }
}
