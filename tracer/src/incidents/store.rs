//! Saving incidents, within a quota and an age limit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{Folder, id_at, time_of};
use crate::collectors::wakeup::tables::Waits;
use crate::model::chronology::Chronology;
use crate::model::incident::Incident;
use crate::model::input::{Input, Start};
use crate::model::options::Options;
use crate::model::slice::Slice;
use crate::recording::Writer;
use crate::system::destination::Destination;
use crate::system::replace;
use tracer_ebpf::histogram;

/// Most incidents are smaller than the block that they take.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub max_bytes: u64,
    pub max_age: Duration,
}

impl Retention {
    pub const DEFAULT: Self =
        Self { max_bytes: 256_000_000, max_age: Duration::from_secs(14 * 86_400) };
}

pub struct Store {
    pub retention: Retention,
    folder: Folder,
    sizes: BTreeMap<Timestamp, u64>,
    total_bytes: u64,
    _lock: File,
}

impl Store {
    /// Creates and locks the folder, and measures the incidents in it. Fails if another user owns
    /// it or can write to it, or another daemon is using it.
    pub fn open(folder: Folder, retention: Retention) -> Result<Self> {
        let _lock = claim(&folder).with_context(|| {
            format!("cannot keep incidents in {}, so set another state_dir", folder.0.display())
        })?;
        let mut sizes = BTreeMap::new();
        for id in folder.ids()? {
            let bytes = folder.path(&id).metadata()?.len().next_multiple_of(BLOCK_BYTES);
            sizes.extend(time_of(&id).map(|time| (time, bytes)));
        }
        let total_bytes = sizes.values().sum();
        Ok(Self { retention, folder, sizes, total_bytes, _lock })
    }

    /// Writes an incident's recording, deleting older ones to make room, and returns its id.
    pub fn save(&mut self, incident: Incident, wait: Chronology, backend: &str) -> Result<String> {
        if !self.folder.0.exists() {
            *self = Self::open(self.folder.clone(), self.retention)?;
        }
        let mut time = Timestamp::from_microsecond((incident.time_ns / 1000) as i64)?;
        while self.sizes.contains_key(&time) {
            time += SignedDuration::from_micros(1);
        }
        let bytes = encode(incident, wait, backend)?;
        let size = (bytes.len() as u64).next_multiple_of(BLOCK_BYTES);
        ensure!(size <= self.retention.max_bytes, "it is larger than incidents.max_size");
        self.make_room(size)?;

        let id = id_at(time);
        let path = self.folder.path(&id);
        let write = || -> Result<()> {
            let mut file = Destination::file(&path)?;
            file.write_all(&bytes)?;
            Ok(file.commit()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        self.sizes.insert(time, size);
        self.total_bytes += size;
        Ok(id)
    }

    /// Deletes the incidents that are too old, and then the oldest until `bytes` more would fit.
    pub fn make_room(&mut self, bytes: u64) -> Result<()> {
        let Retention { max_bytes, max_age } = self.retention;
        let earliest = Timestamp::now().saturating_sub(max_age)?;
        while let Some(oldest) = self.sizes.first_entry()
            && (*oldest.key() < earliest || self.total_bytes + bytes > max_bytes)
        {
            let path = self.folder.path(&id_at(*oldest.key()));
            if let Err(error) = fs::remove_file(&path)
                && path.exists()
            {
                return Err(error).with_context(|| format!("cannot delete {}", path.display()));
            }
            self.total_bytes -= oldest.remove();
        }
        Ok(())
    }
}

/// Creates the folder, makes sure that it is this daemon's alone, and clears what a crash left.
fn claim(Folder(path): &Folder) -> Result<File> {
    replace::create_folder(path, replace::Owner::Process)?;
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let folder = File::options().read(true).custom_flags(flags).open(path)?;
    let (owner, mode) = folder.metadata().map(|metadata| (metadata.uid(), metadata.mode()))?;
    let user = rustix::process::geteuid().as_raw();
    ensure!(owner == user, "it belongs to user {owner}, and the daemon runs as {user}");
    ensure!(mode & 0o022 == 0, "other users can write to it");
    ensure!(folder.try_lock().is_ok(), "another daemon is using it");
    for entry in fs::read_dir(path)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(replace::DRAFT_PREFIX.as_bytes()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(folder)
}

fn encode(incident: Incident, wait: Chronology, backend: &str) -> Result<Vec<u8>> {
    let started_ns = wait.woken_ns.saturating_sub(Chronology::MARGIN_NS);
    let duration_ns = wait.delay_ns + 2 * Chronology::MARGIN_NS;
    let mut slice = Slice { end_ns: duration_ns, ..Slice::default() };
    slice.quality.notes.push(format!("incident in {}: {}", incident.group, incident.sentence()));
    slice.tables().add(Waits { bucket: histogram::bucket(wait.delay_ns) }, [1, wait.delay_ns]);
    slice.waits.push(wait);

    let mut bytes = Vec::new();
    let start = Start { backend: backend.into(), started_ns };
    let mut writer = Writer::new(vec!["wakeup".into()], Options::DEFAULT, Some(incident));
    writer.begin(&mut bytes, &start)?;
    writer.write(&mut bytes, &Input::Slice(slice.into()))?;
    writer.write(&mut bytes, &Input::Ended { duration_ns })?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::chronology::Cause;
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
        store.save(Incident::of(&wait, "web"), wait, "ebpf").unwrap()
    }

    #[test]
    fn a_folder_that_has_been_removed_is_made_again() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::under(&state.path().join("state"));
        let mut store = Store::open(folder.clone(), Retention::DEFAULT).unwrap();
        save(&mut store, 2);
        fs::remove_dir_all(state.path().join("state")).unwrap();
        let id = save(&mut store, 1);
        assert_eq!(folder.ids().unwrap(), [id]);
    }

    #[test]
    fn the_oldest_go_first_across_restarts() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::under(state.path());
        let retention = Retention { max_bytes: 3 * BLOCK_BYTES, ..Retention::DEFAULT };
        let mut store = Store::open(folder.clone(), retention).unwrap();
        let mut ids: Vec<_> = [30, 20, 2].map(|hours| save(&mut store, hours)).into();
        assert!(Store::open(folder.clone(), retention).is_err());
        drop(store);

        let mut store = Store::open(folder.clone(), retention).unwrap();
        ids.push(save(&mut store, 2));
        assert_eq!(folder.ids().unwrap(), ids[1..]);
        store.retention.max_age = Duration::from_secs(10 * 3600);
        store.make_room(0).unwrap();
        assert_eq!(folder.ids().unwrap(), ids[2..]);
    }
}
