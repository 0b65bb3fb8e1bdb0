//! Walking a thread's frames for a stack. Each read of the target's memory costs more than all the
//! arithmetic for a frame, so a frame is taken in one.

use crate::thread::Thread;
use tracer_ebpf::python::{ABSENT, FRAME_BYTES};
use zerocopy::{FromBytes, IntoBytes};

use super::function::{LastPath, identify_in_walk};
use super::{CODE_FLAGS, OWNED_BY_C, Python};
use crate::memory::Memory;
use crate::sys::opaque;

/// The room that a walk needs, which is too much for the stack.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Walk {
    /// The start of the current frame.
    words: [u64; FRAME_BYTES / 8],
    path: LastPath,
}

impl Walk {
    /// Starts a walk, forgetting the cached path, whose string may have been freed since the last.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.path = LastPath::default();
    }

    /// Makes `frame` the current one. If it cannot be read, it has no code and no caller.
    #[inline(always)]
    pub fn move_to<M: Memory>(&mut self, python: &Python<M>, frame: u64) {
        python.memory.read_into(&mut self.words, frame);
    }

    #[inline(always)]
    fn word(&self, member: u16) -> u64 {
        self.words.get(opaque(usize::from(member / 8))).copied().unwrap_or(0)
    }

    /// 0 for a member that is [`ABSENT`].
    #[inline(always)]
    fn byte(&self, member: u16) -> u8 {
        (self.word(member) >> (member % 8 * 8)) as u8
    }

    /// Returns the address of the current frame's caller, or 0 if it has none.
    #[inline(always)]
    pub fn caller<M: Memory>(&self, python: &Python<M>) -> u64 {
        self.word(python.layout().frame_previous)
    }

    /// Returns whether the current frame only marks a call from C, and is no function's.
    #[inline(always)]
    pub fn is_marker<M: Memory>(&self, python: &Python<M>) -> bool {
        self.byte(python.layout().frame_owner) >= OWNED_BY_C
    }

    /// Returns whether the evaluator was called for this frame, and not for one of its callers.
    /// From 3.12 on a marker follows such a frame instead.
    #[inline(always)]
    pub fn is_entry<M: Memory>(&self, python: &Python<M>) -> bool {
        python.layout().frame_owner == ABSENT || self.byte(python.layout().frame_is_entry) != 0
    }

    /// Returns the id of the current frame's function; see [`identify_in_walk`].
    #[inline(always)]
    pub fn function<M: Memory>(&mut self, python: &Python<M>, thread: &Thread) -> u64 {
        let code = self.word(python.layout().frame_code) & !CODE_FLAGS;
        identify_in_walk(python, code, thread, &mut self.path)
    }
}
