//! The records of the stack ring, on their way from one thread to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use zerocopy::FromBytes;

/// Records in a row, each after its length. They count as queued until they are dropped.
pub struct Records {
    bytes: Vec<u8>,
    queued_bytes: Arc<AtomicUsize>,
}

impl Records {
    /// Takes records that [`append`] has put together, and adds their size to `queued_bytes`.
    pub fn new(bytes: Vec<u8>, queued_bytes: Arc<AtomicUsize>) -> Self {
        queued_bytes.fetch_add(bytes.len(), Relaxed);
        Self { bytes, queued_bytes }
    }

    /// The records, in the order of the ring.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (length, after) = usize::read_from_prefix(rest).ok()?;
            let record;
            (record, rest) = after.split_at_checked(length)?;
            Some(record)
        })
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.queued_bytes.fetch_sub(self.bytes.len(), Relaxed);
    }
}

/// Adds a record to the bytes of a [`Records`].
pub fn append(bytes: &mut Vec<u8>, record: &[u8]) {
    bytes.extend(record.len().to_ne_bytes());
    bytes.extend(record);
}

/// The word that says what kind of record this is.
pub fn tag_of(record: &[u8]) -> Option<u64> {
    read(record)
}

/// The start of the record as a `T`, unless it is too short.
pub fn read<T: FromBytes>(record: &[u8]) -> Option<T> {
    T::read_from_prefix(record).ok().map(|(value, _)| value)
}
