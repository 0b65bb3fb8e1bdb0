//! The files of code that a running process has mapped.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Module, Root, open_regular};

pub struct Mapped {
    /// Its folder in `/proc`.
    process: String,
    pub addresses: Range<u64>,
    /// That of the first byte in its file.
    pub offset: u64,
    /// Its device and inode.
    pub identity: String,
    pub path: PathBuf,
}

/// A path from `/proc`, without the kernel's remark.
pub fn undeleted(path: &[u8]) -> &Path {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).as_ref()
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
            Some(Self {
                process: process.clone(),
                addresses: hex(start)?..hex(end)?,
                offset: hex(offset)?,
                identity: format!("{device} {inode}"),
                path: undeleted(path).into(),
            })
        };
        let maps = std::fs::read(format!("{process}/maps")).unwrap_or_default();
        maps.split(|byte| *byte == b'\n').filter_map(parse).collect()
    }

    /// Through the mapping, so that it is the file that runs even if its path has another now.
    pub fn open(&self) -> Module {
        let Self { process, addresses: Range { start, end }, .. } = self;
        let file = open_regular(format!("{process}/map_files/{start:x}-{end:x}").as_ref());
        let roots = Root::at(&format!("{process}/root")).into_iter().chain(Root::own());
        Module::new(self.path.clone(), file, roots.collect())
    }
}
