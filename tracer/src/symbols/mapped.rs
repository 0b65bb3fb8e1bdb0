//! The files of code that a running process has mapped.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::held_file::change_time;
use super::{Module, Root, open_regular};

pub struct Mapped {
    /// Its folder in `/proc`.
    process: String,
    pub addresses: Range<u64>,
    /// That of the first byte in its file.
    pub offset: u64,
    /// Its device, its inode and when that last changed, as a file can be rewritten in place.
    pub identity: String,
    pub path: PathBuf,
}

/// A path from `/proc`, without the kernel's remark.
pub fn undeleted(path: &[u8]) -> &Path {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).as_ref()
}

fn link_to_file(process: &str, Range { start, end }: &Range<u64>) -> PathBuf {
    format!("{process}/map_files/{start:x}-{end:x}").into()
}

impl Mapped {
    pub fn all(pid: u32) -> Vec<Self> {
        Self::listed_in(format!("/proc/{pid}"))
    }

    /// `/proc` may be of another pid namespace, which has no number for this process.
    pub fn own() -> Vec<Self> {
        Self::listed_in("/proc/self".into())
    }

    fn listed_in(process: String) -> Vec<Self> {
        let parse = |line: &[u8]| {
            let (numbers, path) = line.split_at(line.iter().position(|byte| *byte == b'/')?);
            let words: Vec<_> = str::from_utf8(numbers).ok()?.split_whitespace().collect();
            let [addresses, access, offset, device, inode] = words[..] else { return None };
            let ((start, end), hex) =
                (addresses.split_once('-').filter(|_| access.contains('x'))?, |it| {
                    u64::from_str_radix(it, 16).ok()
                });
            let addresses = hex(start)?..hex(end)?;
            let metadata = std::fs::metadata(link_to_file(&process, &addresses));
            let changed = metadata.map_or(0, |metadata| change_time(&metadata));
            Some(Self {
                process: process.clone(),
                addresses,
                offset: hex(offset)?,
                identity: format!("{device} {inode} {changed}"),
                path: undeleted(path).into(),
            })
        };
        let maps = std::fs::read(format!("{process}/maps")).unwrap_or_default();
        maps.split(|byte| *byte == b'\n').filter_map(parse).collect()
    }

    /// Through the mapping, so that it is the file that runs even if its path has another now.
    pub fn open(&self) -> Module {
        let Self { process, addresses, .. } = self;
        let file = open_regular(&link_to_file(process, addresses));
        let roots = Root::at(&format!("{process}/root")).into_iter().chain(Root::own());
        Module::new(self.path.clone(), file, roots.collect())
    }
}
