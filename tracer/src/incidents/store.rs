//! Saving incidents, within a quota and an age limit.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::Folder;
use super::recordings::Recorded;
use crate::system::dated_files::{Age, BLOCK_BYTES, free_time, id_at};
use crate::system::destination::Destination;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub max_bytes: u64,
    pub max_age: Duration,
}

impl Retention {
    pub const DEFAULT: Self =
        Self { max_bytes: 256_000_000, max_age: Duration::from_secs(14 * 86_400) };
}

struct Stored {
    bytes: u64,
    age: Age,
}

pub struct Store {
    pub retention: Retention,
    folder: Folder,
    files: BTreeMap<Timestamp, Stored>,
    total_bytes: u64,
    _lock: File,
}

impl Store {
    /// Creates and locks the folder, and measures the incidents in it. Fails if another user owns
    /// it or can write to it, or another daemon is using it.
    pub fn open(folder: Folder, retention: Retention) -> Result<Self> {
        let _lock = folder.0.claim("incidents")?;
        let mut files = BTreeMap::new();
        for time in folder.times()? {
            let bytes = folder.0.path(time).metadata()?.len().next_multiple_of(BLOCK_BYTES);
            files.insert(time, Stored { bytes, age: Age::since(time) });
        }
        let total_bytes = files.values().map(|file| file.bytes).sum();
        Ok(Self { retention, folder, files, total_bytes, _lock })
    }

    /// Writes an incident's recording, deleting older ones to make room, and returns its id.
    pub fn save(&mut self, Recorded { incident, bytes }: &Recorded) -> Result<String> {
        if !self.folder.0.folder.exists() {
            *self = Self::open(self.folder.clone(), self.retention)?;
        }
        let time = free_time(incident.time_ns, |time| self.files.contains_key(time))?;
        let size = (bytes.len() as u64).next_multiple_of(BLOCK_BYTES);
        ensure!(size <= self.retention.max_bytes, "it is larger than incidents.max_size");
        self.make_room(size)?;

        let path = self.folder.0.path(time);
        let write = || -> Result<()> {
            let mut file = Destination::file(&path)?;
            file.write_all(bytes)?;
            Ok(file.commit()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        self.files.insert(time, Stored { bytes: size, age: Age::since(time) });
        self.total_bytes += size;
        Ok(id_at(time))
    }

    /// Deletes the incidents that are too old, and then the oldest until `bytes` more would fit.
    pub fn make_room(&mut self, bytes: u64) -> Result<()> {
        let Retention { max_bytes, max_age } = self.retention;
        while let Some(oldest) = self.files.first_entry()
            && (oldest.get().age.get() > max_age || self.total_bytes + bytes > max_bytes)
        {
            self.folder.0.remove(*oldest.key())?;
            self.total_bytes -= oldest.remove().bytes;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::incidents::recordings;
    use crate::model::chronology::{Cause, Chronology};
    use crate::model::name::Comm;
    use crate::model::task::Task;

    fn save(store: &mut Store, hours_ago: i64) -> String {
        let time = Timestamp::now() - SignedDuration::from_hours(hours_ago);
        let wait = Chronology {
            task: Task::new(1, Comm::new(b"app")),
            pid: 1,
            cpu: 0,
            cause: Cause::Woken,
            woken_ns: time.as_second() as u64 * 1_000_000_000,
            delay_ns: 1,
            is_unfinished: false,
            marked_after_ns: 0,
            steps: Vec::new(),
            owners: Vec::new(),
        };
        store.save(&recordings::of_wait("web", wait, "ebpf").unwrap()).unwrap()
    }

    fn ids(folder: &Folder) -> Vec<String> {
        folder.times().unwrap().into_iter().map(id_at).collect()
    }

    #[test]
    fn a_folder_that_has_been_removed_is_made_again() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::under(&state.path().join("state"));
        let mut store = Store::open(folder.clone(), Retention::DEFAULT).unwrap();
        save(&mut store, 2);
        std::fs::remove_dir_all(state.path().join("state")).unwrap();
        let id = save(&mut store, 1);
        assert_eq!(ids(&folder), [id]);
    }

    #[test]
    fn one_from_before_the_clock_was_set_back_still_expires() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::under(state.path());
        let mut store = Store::open(folder.clone(), Retention::DEFAULT).unwrap();
        save(&mut store, -1000);
        store.retention.max_age = Duration::from_millis(1);
        std::thread::sleep(2 * store.retention.max_age);
        store.make_room(0).unwrap();
        assert!(ids(&folder).is_empty());
    }

    #[test]
    fn the_oldest_go_first_across_restarts() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::under(state.path());
        let retention = Retention { max_bytes: 3 * BLOCK_BYTES, ..Retention::DEFAULT };
        let mut store = Store::open(folder.clone(), retention).unwrap();
        let mut saved: Vec<_> = [30, 20, 2].map(|hours| save(&mut store, hours)).into();
        assert!(Store::open(folder.clone(), retention).is_err());
        drop(store);

        let mut store = Store::open(folder.clone(), retention).unwrap();
        saved.push(save(&mut store, 2));
        assert_eq!(ids(&folder), saved[1..]);
        store.retention.max_age = Duration::from_secs(10 * 3600);
        store.make_room(0).unwrap();
        assert_eq!(ids(&folder), saved[2..]);
    }
}
