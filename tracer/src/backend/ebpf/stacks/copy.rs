//! The rest of a thread's stack, which the kernel has copied because it could not unwind it yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_ebpf::stack::{CopyRecord, PAGE_BYTES};
use tracer_ebpf::walk::Target;
use zerocopy::{FromBytes, IntoBytes};

use super::pages::Page;
use super::records::read;
use crate::system::memory::Memory;

#[derive(Default)]
pub struct Copy {
    /// By address.
    pub pages: BTreeMap<u64, Arc<Page>>,
    pub state: Option<CopyRecord>,
    /// How many batches of records have passed without its stack.
    pub age: u32,
}

impl Copy {
    /// Returns a word of the stack, if it was copied.
    pub fn word(&self, address: u64) -> Option<u64> {
        let within = address % PAGE_BYTES as u64;
        read(&self.pages.get(&(address - within))?[within as usize..])
    }
}

impl Target for Copy {
    fn stack(&self, address: u64) -> Option<u64> {
        self.word(address)
    }

    fn read<T: FromBytes + IntoBytes>(&self, _: u64) -> Option<T> {
        None
    }
}

/// A copy, and for all else the memory of its process as it is now.
pub struct InProcess<'a>(pub &'a Copy, pub &'a dyn Memory);

impl Target for InProcess<'_> {
    fn stack(&self, address: u64) -> Option<u64> {
        self.0.word(address)
    }

    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        self.1.read(address)
    }
}
