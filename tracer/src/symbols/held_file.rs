//! An open file, and whether it still has the content with which it was opened.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use tracer_ebpf::stack::FileKey;

/// The start of an ELF file has its build id, and the end its names and its section headers.
const SAMPLED_BYTES: u64 = 32 << 10;

pub struct HeldFile {
    pub file: File,
    key: FileKey,
    checksum: u32,
}

/// Returns the file's `ctime`, in Unix nanoseconds.
pub fn change_time(metadata: &Metadata) -> u64 {
    (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
}

/// Returns the key by which the kernel programs know the file, with its device left as 0.
pub fn file_key(metadata: &Metadata) -> FileKey {
    FileKey {
        inode: metadata.ino(),
        size: metadata.size(),
        modified_seconds: metadata.mtime(),
        modified_nanoseconds: metadata.mtime_nsec() as u32,
        device: 0,
        changed: change_time(metadata),
    }
}

impl HeldFile {
    /// Notes what the file is like now.
    pub fn new(file: File) -> io::Result<Self> {
        let key = file_key(&file.metadata()?);
        let checksum = checksum_of_ends(&file, key.size)?;
        Ok(Self { file, key, checksum })
    }

    /// Returns the size in bytes that the file had when it was opened.
    pub fn size(&self) -> u64 {
        self.key.size
    }

    /// Tells whether nothing has been written to the file. If only its `ctime` has moved, it may
    /// have been deleted or renamed, or else overwritten by `cp -p`, so then its bytes decide.
    pub fn is_unchanged(&self) -> bool {
        let Ok(key) = self.file.metadata().map(|metadata| file_key(&metadata)) else {
            return false;
        };
        key == self.key
            || (FileKey { changed: self.key.changed, ..key } == self.key
                && checksum_of_ends(&self.file, key.size).is_ok_and(|sum| sum == self.checksum))
    }
}

fn checksum_of_ends(file: &File, size: u64) -> io::Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    let mut buffer = vec![0; size.min(SAMPLED_BYTES) as usize];
    for position in [0, size.saturating_sub(SAMPLED_BYTES)] {
        file.read_exact_at(&mut buffer, position)?;
        sum.update(&buffer);
    }
    Ok(sum.finalize())
}
