//! A copy of the part of a stack that is being unwound. One read of a target's memory costs about
//! the same for a word as for the frames of a dozen functions.

use tracer_ebpf::stack::PAGE_BYTES;
use zerocopy::{FromBytes, IntoBytes};

use crate::memory::Memory;
use crate::sys::opaque;

const WORDS: usize = 256;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Window {
    start: u64,
    bytes: u64,
    words: [u64; WORDS],
}

impl Window {
    /// Discards the copy, so that it is not taken for a part of the next stack.
    #[inline(always)]
    pub fn close(&mut self) {
        self.bytes = 0;
    }

    /// Copies the stack from `sp` on, unless the window already holds `sp`. The copy stops at the
    /// end of the page, as the next one may not be there.
    #[inline(always)]
    pub fn move_to(&mut self, sp: u64, memory: impl Memory) {
        if sp.wrapping_sub(self.start) >= self.bytes {
            let bytes = (PAGE_BYTES as u64 - sp % PAGE_BYTES as u64).min(8 * WORDS as u64) & !7;
            let is_read = memory.read_start(&mut self.words, bytes as u32, sp);
            self.start = sp;
            self.bytes = bytes * u64::from(is_read);
        }
    }

    /// Reads a word of the stack: from the copy if it is there, and otherwise from the target.
    #[inline(always)]
    pub fn read(&self, address: u64, memory: impl Memory) -> Option<u64> {
        // The rotation turns an offset that is not a multiple of 8 into an index that is too large.
        let index = address.wrapping_sub(self.start).rotate_right(3);
        if index < self.bytes / 8 {
            Some(self.words[opaque(index as usize) % WORDS])
        } else {
            memory.read(address)
        }
    }
}
