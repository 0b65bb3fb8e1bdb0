//! Making an old file smaller: its slices are added up to longer ones, and its frames lose their
//! offsets. No count changes.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::encoder::{Description, Encoder};
use crate::collectors;
use crate::model::stack_limits::MAX_DEPTH;
use crate::recording::Reader;
use crate::system::destination::Destination;

const MINUTE_NS: u64 = 60_000_000_000;
/// From so many times `thin_after` on, slices have this length.
const STEPS: [(u32, u64); 2] = [(12, 10 * MINUTE_NS), (1, MINUTE_NS)];

/// Returns the length of the slices in a file of this age, or 0 if it is to stay as it was written.
pub fn slice_ns_at(age: Duration, thin_after: Duration) -> u64 {
    let reached = STEPS.into_iter().find(|(factor, _)| age >= thin_after * *factor);
    reached.map_or(0, |(_, slice_ns)| slice_ns)
}

/// Replaces a file by one with slices of this length, in one step, and returns its new size.
pub fn thin(path: &Path, slice_ns: u64) -> Result<u64> {
    let old = File::open(path)?;
    let modified = old.metadata()?.modified()?;
    let mut reader = Reader::open(old)?;
    let header = &reader.header;
    let description =
        Description { collectors: header.collectors.clone(), options: header.options.clone() };
    let mut bytes = Vec::new();
    let mut encoder =
        Encoder::begin(&mut bytes, description, header.start.started_ns, Some(slice_ns))?;
    reader.choose(0..u64::MAX, header.options.wakeup, MAX_DEPTH, &collectors::tables());
    while let Some(position) = reader.position() {
        // Each ends at about a whole minute of the clock, as the times that people ask for do.
        reader.read_until((position + slice_ns / 2).next_multiple_of(slice_ns) - slice_ns / 24)?;
        let Some(mut slices) = reader.take_slices()? else { continue };
        for (_, tables) in &mut slices.groups {
            collectors::all().for_each(|collector| (collector.thin)(tables));
        }
        let named = reader.names().frames.iter_mut().filter(|frame| frame.function.is_some());
        named.for_each(|frame| frame.offset = 0);
        encoder.add(&mut bytes, slices, reader.names())?;
    }
    encoder.finish(&mut bytes)?;

    let mut new = Destination::private_file(path)?;
    new.write_all(&bytes)?;
    new.commit()?;
    // A daemon that starts takes a file's age from this.
    File::open(path)?.set_modified(modified)?;
    Ok(bytes.len() as u64)
}
