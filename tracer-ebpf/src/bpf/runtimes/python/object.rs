//! The start of one of the interpreter's structures. Each read of the target's memory costs more than
//! all the arithmetic for a frame, so its members are taken in one.

use tracer_ebpf::python::{ABSENT, FRAME_BYTES, FRAME_OBJECT_BYTES, MAX_OBJECT_BYTES};
use zerocopy::{FromBytes, IntoBytes};

use super::{CODE_FLAGS, OWNED_BY_C, Python};
use crate::memory::Memory;

/// A member that is [`ABSENT`] comes to the last word, which stays 0.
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

    /// Copies a structure up to the end of the word at `last_member`. Returns false if that is too far,
    /// or cannot be read.
    #[inline(always)]
    pub fn read(&mut self, memory: impl Memory, address: u64, last_member: u16) -> bool {
        let bytes = u32::from(last_member) + 8;
        bytes <= MAX_OBJECT_BYTES as u32 && memory.read_start(&mut self.0, bytes, address)
    }

    /// Copies a frame. If that cannot be read, it has no code and no caller.
    #[inline(always)]
    pub fn read_frame<M: Memory>(&mut self, python: &Python<M>, frame: u64) {
        let is_object = python.layout().frame_owner == ABSENT;
        let bytes = if is_object { FRAME_OBJECT_BYTES } else { FRAME_BYTES };
        python.memory.read_start(&mut self.0, bytes as u32, frame);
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

    /// Returns a member of one byte, or 0 if it is [`ABSENT`].
    #[inline(always)]
    pub fn byte(&self, member: u16) -> u8 {
        self.number(member) as u8
    }

    /// Returns the address of a frame's caller, or 0 if it has none.
    #[inline(always)]
    pub fn caller<M: Memory>(&self, python: &Python<M>) -> u64 {
        self.word(python.layout().frame_previous)
    }

    /// Returns the address of a frame's code object.
    #[inline(always)]
    pub fn code<M: Memory>(&self, python: &Python<M>) -> u64 {
        self.word(python.layout().frame_code) & !CODE_FLAGS
    }

    /// Returns whether a frame only marks a call from C, and is no function's.
    #[inline(always)]
    pub fn is_marker<M: Memory>(&self, python: &Python<M>) -> bool {
        self.byte(python.layout().frame_owner) >= OWNED_BY_C
    }
}
