//! Following `/tmp/perf-PID.map` while a JIT appends to it, rewrites it or replaces it.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::held_file::change_time;
use super::root::Root;
use crate::system::proc;

/// Of all that is read for one process.
const MAX_BYTES: u64 = 1 << 30;
/// A file whose start and whose former end still have these many bytes was only appended to.
const COMPARED_BYTES: u64 = 4096;

pub struct PerfMapFile {
    root: Root,
    /// The pid that the process knows itself by.
    own_pid: u32,
    uid: u32,
    file: Option<File>,
    /// `None` if the open file has not been read.
    progress: Option<Progress>,
    bytes_left: u64,
}

struct Progress {
    size: u64,
    changed: u64,
    ends: Vec<u8>,
}

/// What has been written since the reading before.
pub struct Reading {
    pub text: Vec<u8>,
    /// The text is the start of the file, which is new or has been rewritten.
    pub is_from_start: bool,
    /// The file's `ctime`, in Unix nanoseconds.
    pub changed: u64,
}

impl PerfMapFile {
    /// Call this early: once the process is gone, its container can no longer be found.
    pub fn of_process(pid: u32) -> Option<Self> {
        let of_process = Root::of_process(pid).zip(proc::inner_pid_and_uid(pid));
        let (root, (own_pid, uid)) = of_process.or_else(|| Some((Root::own()?, (pid, 0))))?;
        Some(Self { root, own_pid, uid, file: None, progress: None, bytes_left: MAX_BYTES })
    }

    /// Gives what is new. If the path has another file than before, `opened` gets its descriptor
    /// before it is read, and before the old one is closed.
    pub fn read(&mut self, opened: impl FnOnce(u32)) -> Vec<Reading> {
        let mut readings = Vec::from_iter(self.read_open_file());
        if let Some(file) = self.open_if_other() {
            opened(file.as_raw_fd() as u32);
            self.file = Some(file);
            self.progress = None;
            readings.extend(self.read_open_file());
        }
        readings
    }

    /// Only a file of the process's own user is read, or a link could make root quote any file.
    fn open_if_other(&self) -> Option<File> {
        let file = self.root.open(format!("/tmp/perf-{}.map", self.own_pid).as_ref())?;
        let metadata = file.metadata().ok()?;
        let held = self.file.as_ref().and_then(|file| file.metadata().ok());
        let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
        let is_other = held.as_ref().map(identity) != Some(identity(&metadata));
        (metadata.uid() == self.uid && is_other).then_some(file)
    }

    fn read_open_file(&mut self) -> Option<Reading> {
        let file = self.file.as_ref()?;
        let metadata = file.metadata().ok()?;
        let size = metadata.size();
        let earlier = self.progress.as_ref().filter(|earlier| {
            earlier.size <= size && ends(file, earlier.size).is_some_and(|now| now == earlier.ends)
        });
        // Once it is deleted, the JIT may be writing to its successor.
        let changed = match earlier {
            Some(earlier) if metadata.nlink() == 0 => earlier.changed,
            _ => change_time(&metadata),
        };
        if earlier.is_some_and(|earlier| (earlier.size, earlier.changed) == (size, changed)) {
            return None;
        }
        let start = earlier.map_or(0, |earlier| earlier.size);
        let end = size.min(start + self.bytes_left);
        if start == end && end < size {
            return None;
        }
        let is_from_start = earlier.is_none();
        let mut text = vec![0; (end - start) as usize];
        file.read_exact_at(&mut text, start).ok()?;
        self.progress = Some(Progress { size: end, changed, ends: ends(file, end)? });
        self.bytes_left -= end - start;
        Some(Reading { text, is_from_start, changed })
    }
}

/// The first and the last bytes of the first `size`.
fn ends(file: &File, size: u64) -> Option<Vec<u8>> {
    let length = size.min(COMPARED_BYTES);
    let mut bytes = vec![0; 2 * length as usize];
    let (first, last) = bytes.split_at_mut(length as usize);
    file.read_exact_at(first, 0).and_then(|()| file.read_exact_at(last, size - length)).ok()?;
    Some(bytes)
}
