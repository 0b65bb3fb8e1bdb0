//! Reading the memory of another process, which can hold anything and change at any time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use tracer_ebpf::walk::Target;
use zerocopy::{FromBytes, IntoBytes};

/// No single read is larger, whatever length the target claims.
pub const MAX_READ_BYTES: usize = 16 << 20;
const PAGE_BYTES: u64 = 4096;

pub trait Memory: Send + Sync {
    /// Fills all of `buffer` from `address`, or returns `None`.
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

impl dyn Memory + '_ {
    /// Reads a value.
    pub fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes()).map(|()| value)
    }

    /// Reads `length` bytes, unless that is more than [`MAX_READ_BYTES`].
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = (length <= MAX_READ_BYTES).then(|| vec![0; length])?;
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// Reads the bytes before a NUL, which must come within the rest of this page and the next.
    pub fn c_string(&self, address: u64) -> Option<Vec<u8>> {
        let to_page_end = (PAGE_BYTES - address % PAGE_BYTES) as usize;
        [to_page_end.min(128), to_page_end, to_page_end + PAGE_BYTES as usize].into_iter().find_map(
            |length| {
                let mut bytes = self.bytes(address, length)?;
                bytes.truncate(bytes.iter().position(|byte| *byte == 0)?);
                Some(bytes)
            },
        )
    }
}

/// For the code that is shared with the kernel's walkers.
impl Target for &dyn Memory {
    fn stack(&self, address: u64) -> Option<u64> {
        <dyn Memory>::read(*self, address)
    }

    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        <dyn Memory>::read(*self, address)
    }
}

/// The memory that a process has now. After its `exec` or its end, nothing can be read.
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// Opens it, which takes the right to trace the process. The process is not stopped.
    pub fn open(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/mem")).map(Self)
    }

    /// Returns whether tracer lacks that right.
    pub fn is_refused(pid: u32) -> bool {
        Self::open(pid).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }
}

impl Memory for ProcessMemory {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(buffer, address).ok()
    }
}
