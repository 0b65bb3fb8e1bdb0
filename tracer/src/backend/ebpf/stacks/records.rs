//! The records of the stack ring, on their way from one thread to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracer_ebpf::stack::tag;
use zerocopy::FromBytes;

/// Counts bytes as queued until it is dropped.
pub struct Queued {
    bytes: usize,
    total: Arc<AtomicUsize>,
}

impl Queued {
    /// Adds `bytes` to the `total`, until the result is dropped.
    pub fn new(bytes: usize, total: &Arc<AtomicUsize>) -> Self {
        total.fetch_add(bytes, Relaxed);
        Self { bytes, total: total.clone() }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

/// Records in a row, each after its length. They count as queued until they are dropped.
pub struct Records {
    bytes: Vec<u8>,
    _queued: Queued,
}

impl Records {
    /// Takes records that [`append`] has put together, and adds their size to `queued_bytes`.
    pub fn new(bytes: Vec<u8>, queued_bytes: &Arc<AtomicUsize>) -> Self {
        Self { _queued: Queued::new(bytes.len(), queued_bytes), bytes }
    }

    /// Iterates over the records, in the order of the ring.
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

/// Adds a record to the bytes of a [`Records`].
pub fn append(bytes: &mut Vec<u8>, record: &[u8]) {
    bytes.extend(record.len().to_ne_bytes());
    bytes.extend(record);
}

/// Returns the record's first word, which says what kind of record it is.
pub fn tag_of(record: &[u8]) -> Option<u64> {
    read(record)
}

/// Reads the start of the record as a `T`. Returns `None` if the record is too short.
pub fn read<T: FromBytes>(record: &[u8]) -> Option<T> {
    T::read_from_prefix(record).ok().map(|(value, _)| value)
}

/// Returns the index of the runtime that has sent a record, and the record's kind.
pub fn runtime_of(record: &[u8]) -> Option<(usize, u64)> {
    let tag = tag_of(record)?;
    let number = (tag >> tag::RUNTIME_SHIFT) as usize;
    Some((number.checked_sub(1)?, tag % (1 << tag::RUNTIME_SHIFT)))
}
