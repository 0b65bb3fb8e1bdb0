//! A private folder of recordings, each of which is named after a time in UTC.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{console, replace};

const ID_LAYOUT: &str = "%Y%m%d-%H%M%S-%6f";
const EXTENSION: &str = ".tracer";
/// Most files take a whole number of blocks of this size.
pub const BLOCK_BYTES: u64 = 4096;

/// Returns the name of a file of this time, without its extension.
pub fn id_at(time: Timestamp) -> String {
    time.strftime(ID_LAYOUT).to_string()
}

/// Returns a Unix time as a part of the name of a file that a user is given, to the second.
pub fn name_at(time_ns: u64) -> String {
    Timestamp::from_nanosecond(time_ns.into())
        .unwrap_or_default()
        .strftime("%Y%m%dT%H%M%SZ")
        .to_string()
}

/// Undoes [`id_at`].
pub fn time_of(id: &str) -> Option<Timestamp> {
    let time = TimeZone::UTC.to_timestamp(DateTime::strptime(ID_LAYOUT, id).ok()?).ok()?;
    (id_at(time) == id).then_some(time)
}

/// Returns the first microsecond from this Unix time on that is not taken.
pub fn free_time(time_ns: u64, is_taken: impl Fn(&Timestamp) -> bool) -> Result<Timestamp> {
    let mut time = Timestamp::from_microsecond((time_ns / 1000).cast_signed())?;
    while is_taken(&time) {
        time += SignedDuration::from_micros(1);
    }
    Ok(time)
}

/// The age of a file. It runs by the monotonic clock from when the file is first seen, so a later step
/// of the wall clock neither deletes the file nor keeps it.
pub struct Age {
    when_seen: Duration,
    seen: Instant,
}

impl Age {
    /// Begins to count from the age that a file has now.
    pub fn new(when_seen: Duration) -> Self {
        Self { when_seen, seen: Instant::now() }
    }

    /// Begins to count from the time in a file's name. One that is in the future counts as now.
    pub fn since(time: Timestamp) -> Self {
        Self::new(Timestamp::now().duration_since(time).try_into().unwrap_or_default())
    }

    /// Returns the age now.
    pub fn get(&self) -> Duration {
        self.when_seen + self.seen.elapsed()
    }
}

#[derive(Clone)]
pub struct DatedFiles {
    pub folder: PathBuf,
}

impl DatedFiles {
    /// Returns the path of the file of this time.
    pub fn path(&self, time: Timestamp) -> PathBuf {
        self.folder.join(id_at(time) + EXTENSION)
    }

    /// Returns the times of the files, the oldest first. `if_missing` is the hint for any error but a
    /// lack of permission.
    pub fn times(&self, if_missing: &str) -> Result<Vec<Timestamp>> {
        let entries = fs::read_dir(&self.folder).map_err(|error| {
            let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
            let hint = if is_denied { "it is private, so use sudo" } else { if_missing };
            anyhow!("cannot read {}: {}; {hint}", self.folder.display(), console::describe(&error))
        })?;
        let files =
            entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let time =
            |file: fs::DirEntry| time_of(file.file_name().to_str()?.strip_suffix(EXTENSION)?);
        let mut times = Vec::from_iter(files.filter_map(time));
        times.sort_unstable();
        Ok(times)
    }

    /// Creates the folder, makes sure that it is this daemon's alone, and clears what a crash left. It
    /// stays locked while the result is open.
    pub fn claim(&self, contents: &str) -> Result<File> {
        self.lock().with_context(|| {
            format!("cannot keep {contents} in {}, so set another state_dir", self.folder.display())
        })
    }

    fn lock(&self) -> Result<File> {
        replace::create_folder(&self.folder, replace::Owner::Process)?;
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = File::options().read(true).custom_flags(flags).open(&self.folder)?;
        let (owner, mode) = folder.metadata().map(|metadata| (metadata.uid(), metadata.mode()))?;
        let user = rustix::process::geteuid().as_raw();
        ensure!(owner == user, "it belongs to user {owner}, and the daemon runs as {user}");
        ensure!(mode & 0o022 == 0, "other users can write to it");
        ensure!(folder.try_lock().is_ok(), "another daemon is using it");
        for entry in fs::read_dir(&self.folder)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(replace::DRAFT_PREFIX.as_bytes()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(folder)
    }

    /// Deletes the file of this time, unless it is gone already.
    pub fn remove(&self, time: Timestamp) -> Result<()> {
        let path = self.path(time);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(anyhow!("cannot delete {}: {}", path.display(), console::describe(&error)))
            }
            _ => Ok(()),
        }
    }
}
