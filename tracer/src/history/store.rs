//! Writing the history, within a quota and an age limit.
//!
//! A slice is appended in one write, so a crash loses no other.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::encoder::{Description, Encoder};
use super::{Folder, MAX_FILE_NS, thinning};
use crate::model::period::Period;
use crate::recording::{Reader, Slices};
use crate::system::dated_files::{Age, BLOCK_BYTES, free_time};

/// A period that begins further from the end of the last one is in a file of its own. Either some
/// are missing, or the clock has been set.
const MAX_DRIFT_NS: u64 = 500_000_000;
/// This bounds the memory that it takes to write a file, and to read one.
const MAX_DEFINITIONS: usize = 60_000;
/// A file takes at most one part in so many of each limit, since it can only be deleted whole.
const PARTS: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_bytes: u64,
    pub max_age: Duration,
    /// See [`thinning::slice_ns_at`].
    pub thin_after: Duration,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        max_bytes: 1_000_000_000,
        max_age: Duration::from_secs(7 * 86_400),
        thin_after: Duration::from_secs(3600),
    };
}

/// A file to which nothing more is added.
struct Closed {
    bytes: u64,
    /// That of its end.
    age: Age,
    /// 0 if it is as it was written.
    thinned_to_ns: u64,
}

struct Open {
    time: Timestamp,
    file: File,
    bytes: u64,
    started_ns: u64,
    encoder: Encoder,
}

pub struct Store {
    pub limits: Limits,
    folder: Folder,
    closed: BTreeMap<Timestamp, Closed>,
    open: Option<Open>,
    lock: File,
}

impl Store {
    /// Creates and locks the folder, and measures the files in it. Fails if another user owns it or
    /// can write to it, or another daemon is using it.
    pub fn open(folder: Folder, limits: Limits) -> Result<Self> {
        let lock = folder.0.claim("history")?;
        let mut closed = BTreeMap::new();
        for time in folder.times()? {
            let path = folder.0.path(time);
            let metadata = path.metadata()?;
            let age = Age::new(metadata.modified()?.elapsed().unwrap_or_default());
            // One that cannot be read, such as a later release's, is left as it is until it expires.
            let header = File::open(&path).ok().and_then(|file| Reader::open(file).ok());
            let thinned_to_ns =
                header.map_or(u64::MAX, |read| read.header.thinned_to_ns.unwrap_or(0));
            closed.insert(time, Closed { bytes: metadata.len(), age, thinned_to_ns });
        }
        Ok(Self { limits, folder, closed, open: None, lock })
    }

    /// Appends a period. After a failure the files are as they were, and the next period begins a
    /// new one.
    pub fn add(&mut self, period: &Period, description: &Description) -> Result<()> {
        if self.lock.metadata()?.nlink() == 0 {
            *self = Self::open(self.folder.clone(), self.limits)?;
        }
        if self.open.as_ref().is_some_and(|open| !self.continues(open, period)) {
            self.close();
        }
        // On a full disk, the write can succeed only if this comes first.
        self.make_room()?;
        let mut bytes = Vec::new();
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.create(&mut bytes, period.times.start, description)?,
        };
        let groups = period.groups.iter().map(|(name, tables)| (name.clone(), tables.clone()));
        let quality = period.quality.clone();
        let slices = Slices { times: period.times.clone(), groups: groups.collect(), quality };
        open.encoder.add(&mut bytes, slices, &period.names)?;
        match open.file.write_all(&bytes) {
            Ok(()) => self.open = Some(Open { bytes: open.bytes + bytes.len() as u64, ..open }),
            Err(error) => {
                let path = self.folder.0.path(open.time);
                self.keep(&open);
                return Err(error).with_context(|| format!("cannot write {}", path.display()));
            }
        }
        self.make_room()
    }

    fn continues(&self, open: &Open, period: &Period) -> bool {
        let max_ns = MAX_FILE_NS.min((self.limits.max_age / PARTS).as_nanos() as u64);
        period.times.start.abs_diff(open.encoder.end_ns) <= MAX_DRIFT_NS
            && period.times.end.saturating_sub(open.started_ns) <= max_ns
            && open.encoder.definitions() < MAX_DEFINITIONS
            && open.bytes < self.limits.max_bytes / u64::from(PARTS)
            && open.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0)
    }

    fn create(
        &self,
        out: &mut Vec<u8>,
        started_ns: u64,
        description: &Description,
    ) -> Result<Open> {
        let time = free_time(started_ns, |time| self.closed.contains_key(time))?;
        let path = self.folder.0.path(time);
        let file = File::options().append(true).create_new(true).mode(0o600).open(&path);
        let file = file.with_context(|| format!("cannot create {}", path.display()))?;
        let encoder = Encoder::begin(out, description.clone(), started_ns, None)?;
        Ok(Open { time, file, bytes: 0, started_ns, encoder })
    }

    /// Ends the file that is being written, so that the next period begins a new one.
    pub fn close(&mut self) {
        let Some(mut open) = self.open.take() else { return };
        let mut end = Vec::new();
        // A file without its end reads the same.
        if open.encoder.finish(&mut end).and_then(|()| open.file.write_all(&end)).is_ok() {
            open.bytes += end.len() as u64;
        }
        self.keep(&open);
    }

    /// Cuts off whatever a failed write has left.
    fn keep(&mut self, Open { time, file, bytes, .. }: &Open) {
        let _ = file.set_len(*bytes).and_then(|()| file.sync_data());
        if *bytes > 0 || self.folder.0.remove(*time).is_err() {
            let age = Age::new(Duration::ZERO);
            self.closed.insert(*time, Closed { bytes: *bytes, age, thinned_to_ns: 0 });
        }
    }

    /// Deletes the files that are too old, and then the oldest until the rest fit.
    fn make_room(&mut self) -> Result<()> {
        let sizes = self.closed.values().map(|file| file.bytes);
        let sizes = sizes.chain(self.open.as_ref().map(|open| open.bytes));
        let mut total: u64 = sizes.map(|bytes| bytes.next_multiple_of(BLOCK_BYTES)).sum();
        while let Some((&time, oldest)) = self.closed.iter().max_by_key(|(_, file)| file.age.get())
            && (oldest.age.get() > self.limits.max_age || total > self.limits.max_bytes)
        {
            self.folder.0.remove(time)?;
            total -= oldest.bytes.next_multiple_of(BLOCK_BYTES);
            self.closed.remove(&time);
        }
        Ok(())
    }

    /// Thins one of the files that are due for it, if any is. One that fails is tried again at its
    /// next step.
    pub fn thin_one(&mut self) -> Result<()> {
        let thin_after = self.limits.thin_after;
        let due = self.closed.iter_mut().find_map(|(time, file)| {
            let slice_ns = thinning::slice_ns_at(file.age.get(), thin_after);
            (slice_ns > file.thinned_to_ns).then_some((*time, file, slice_ns))
        });
        let Some((time, file, slice_ns)) = due else { return Ok(()) };
        file.thinned_to_ns = slice_ns;
        let path = self.folder.0.path(time);
        file.bytes = thinning::thin(&path, slice_ns)
            .with_context(|| format!("cannot thin {}", path.display()))?;
        Ok(())
    }
}
