//! The files of code that a running process has mapped.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use procfs::process::{MMPermissions, MemoryMap};

use super::held_file::change_time;
use super::{Module, Root, open_regular};
use crate::system::proc;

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

/// Strips the ` (deleted)` that the kernel may append to a path in `/proc`.
pub fn undeleted(path: &[u8]) -> &Path {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).as_ref()
}

fn link_to_file(process: &str, Range { start, end }: &Range<u64>) -> PathBuf {
    format!("{process}/map_files/{start:x}-{end:x}").into()
}

impl Mapped {
    /// Lists the executable file mappings of a process; none if they cannot be read.
    pub fn all(pid: u32) -> Vec<Self> {
        Self::listed_in(format!("/proc/{pid}"))
    }

    /// Lists tracer's own executable file mappings. It does not go by pid, as `/proc` may be of
    /// another pid namespace, which has no number for this process.
    pub fn own() -> Vec<Self> {
        Self::listed_in("/proc/self".into())
    }

    fn listed_in(process: String) -> Vec<Self> {
        let mappings = proc::mappings(&process).into_iter();
        let files_of_code = mappings.filter(|(map, name)| {
            map.perms.contains(MMPermissions::EXECUTE) && name.starts_with(b"/")
        });
        let describe = |(map, name): (MemoryMap, Vec<u8>)| {
            let addresses = map.address.0..map.address.1;
            let metadata = std::fs::metadata(link_to_file(&process, &addresses));
            let changed = metadata.map_or(0, |metadata| change_time(&metadata));
            Self {
                process: process.clone(),
                addresses,
                offset: map.offset,
                identity: format!("{:?} {} {changed}", map.dev, map.inode),
                path: undeleted(&name).into(),
            }
        };
        files_of_code.map(describe).collect()
    }

    /// Opens the file through the mapping, to get the one that runs even if its path has another
    /// now.
    pub fn open(&self) -> Module {
        let Self { process, addresses, .. } = self;
        let file = open_regular(&link_to_file(process, addresses));
        Module::new(self.path.clone(), file, Root::at(&format!("{process}/root")))
    }
}
