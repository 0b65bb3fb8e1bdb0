//! Following `/tmp/perf-PID.map` while a JIT appends to it, rewrites it or replaces it.

use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use super::held_file::change_time;
use super::root::Root;
use crate::system::proc;

/// Text that was left in the file is read in pieces of this size.
const PIECE_BYTES: u64 = 1 << 20;
/// A file whose start and whose former end still have these many bytes was only appended to.
const COMPARED_BYTES: u64 = 4096;

pub struct PerfMapFile {
    root: Root,
    /// The pid that the process knows itself by.
    own_pid: u32,
    uid: u32,
    file: Option<Arc<File>>,
    /// `None` if the open file has not been read.
    progress: Option<Progress>,
}

struct Progress {
    size: u64,
    changed: u64,
    ends: Vec<u8>,
}

/// What has been written since the reading before.
pub struct Reading {
    pub(super) text: Text,
    /// The text is the start of the file, which is new or has been rewritten.
    pub is_from_start: bool,
    /// The file's `ctime`, in Unix nanoseconds.
    pub changed: u64,
}

pub(super) enum Text {
    Read(Vec<u8>),
    /// It is too long to be read at once. It holds for as long as the file has these `ends`.
    InFile {
        file: Arc<File>,
        offsets: Range<u64>,
        ends: Vec<u8>,
    },
}

impl Reading {
    /// Returns how many bytes of memory the reading's text takes.
    pub fn held_bytes(&self) -> usize {
        let (Text::Read(bytes) | Text::InFile { ends: bytes, .. }) = &self.text;
        bytes.len()
    }
}

impl Text {
    /// Returns the length of the text in bytes, even if it is still in the file.
    pub fn size(&self) -> u64 {
        match self {
            Self::Read(bytes) => bytes.len() as u64,
            Self::InFile { offsets, .. } => offsets.end - offsets.start,
        }
    }

    /// Gives the text in order. It stops early if the file has been rewritten.
    pub fn pieces(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let starts = (0..self.size()).step_by(PIECE_BYTES as usize);
        starts.map_while(|start| {
            let end = self.size().min(start + PIECE_BYTES);
            match self {
                Self::Read(bytes) => Some(bytes[start as usize..end as usize].into()),
                Self::InFile { file, offsets, ends: expected } => {
                    let piece = read_range(file, offsets.start + start..offsets.start + end)?;
                    (ends(file, offsets.end)? == *expected).then_some(piece.into())
                }
            }
        })
    }
}

impl PerfMapFile {
    /// Prepares to follow the perf map of a process, which need not exist yet. Call this early:
    /// once the process is gone, its container can no longer be found.
    pub fn of_process(pid: u32) -> Option<Self> {
        let of_process = Root::of_process(pid).zip(proc::inner_pid_and_uid(pid));
        let (root, (own_pid, uid)) = of_process.or_else(|| Some((Root::own()?, (pid, 0))))?;
        Some(Self { root, own_pid, uid, file: None, progress: None })
    }

    /// Gives what is new. If the path has another file than before, `opened` gets its descriptor
    /// before it is read, and before the old one is closed. Text is read now only if it fits in
    /// `room`, from which its size is taken.
    pub fn read(&mut self, room: &mut u64, opened: impl FnOnce(u32)) -> Vec<Reading> {
        let mut readings = Vec::from_iter(self.read_open_file(room));
        if let Some(file) = self.open_if_other() {
            opened(file.as_raw_fd() as u32);
            self.file = Some(file.into());
            self.progress = None;
            readings.extend(self.read_open_file(room));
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

    fn read_open_file(&mut self, room: &mut u64) -> Option<Reading> {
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
        let is_from_start = earlier.is_none();
        let ends = ends(file, size)?;
        let text = if size - start <= *room {
            *room -= size - start;
            Text::Read(read_range(file, start..size)?)
        } else {
            Text::InFile { file: file.clone(), offsets: start..size, ends: ends.clone() }
        };
        self.progress = Some(Progress { size, changed, ends });
        Some(Reading { text, is_from_start, changed })
    }
}

fn read_range(file: &File, offsets: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (offsets.end - offsets.start) as usize];
    file.read_exact_at(&mut bytes, offsets.start).ok()?;
    Some(bytes)
}

/// The first and the last bytes of the first `size`.
fn ends(file: &File, size: u64) -> Option<Vec<u8>> {
    let length = size.min(COMPARED_BYTES);
    Some([read_range(file, 0..length)?, read_range(file, size - length..size)?].concat())
}

#[test]
fn a_long_text_is_left_in_the_file_and_holds_until_that_is_rewritten() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    file.set_len(2 * PIECE_BYTES + 5).unwrap();
    let mut map = PerfMapFile::of_process(std::process::id()).unwrap();
    map.file = Some(file.clone());
    let reading = map.read_open_file(&mut PIECE_BYTES.clone()).unwrap();
    assert_eq!(reading.held_bytes() as u64, 2 * COMPARED_BYTES);

    let sizes = || reading.text.pieces().map(|piece| piece.len() as u64).collect::<Vec<_>>();
    file.write_all_at(b"appended", 2 * PIECE_BYTES + 5).unwrap();
    assert_eq!(sizes(), [PIECE_BYTES, PIECE_BYTES, 5]);
    file.write_all_at(b"rewritten", 0).unwrap();
    assert!(sizes().is_empty());
}
