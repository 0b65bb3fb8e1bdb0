//! The start of one of the interpreter's structures. Each read of the target's memory costs more than
//! all the arithmetic for a frame, so its members are taken in one.

use tracer_ebpf::python::MAX_OBJECT_BYTES;
use zerocopy::{FromBytes, IntoBytes};

use crate::memory::Memory;

/// A member that is `ABSENT` comes to the last word, which stays 0.
const WORDS: usize = MAX_OBJECT_BYTES / 8 + 1;

/// It is too large for the stack.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Object([u64; WORDS]);

impl Object {
    /// Makes it ready for use in memory that has held something else.
    #[inline(always)]
    pub fn reset(&mut self) {
        self.0[WORDS - 1] = 0;
    }

    /// Copies a structure up to the end of the word at `last_member`. If that cannot be read, all its
    /// members are 0. User space refuses a layout with members beyond [`MAX_OBJECT_BYTES`].
    #[inline(always)]
    pub fn read(&mut self, memory: impl Memory, address: u64, last_member: u16) {
        let bytes = (u32::from(last_member) + 8).min(MAX_OBJECT_BYTES as u32);
        memory.read_start(&mut self.0, bytes, address);
    }

    /// Returns a member of eight bytes.
    #[inline(always)]
    pub fn word(&self, member: u16) -> u64 {
        self.0[usize::from(member / 8) % WORDS]
    }

    /// Returns a member of four bytes.
    #[inline(always)]
    pub fn number(&self, member: u16) -> u32 {
        (self.word(member) >> (member % 8 * 8)) as u32
    }

    /// Returns a member of one byte, or 0 if it is `ABSENT`.
    #[inline(always)]
    pub fn byte(&self, member: u16) -> u8 {
        self.number(member) as u8
    }
}
