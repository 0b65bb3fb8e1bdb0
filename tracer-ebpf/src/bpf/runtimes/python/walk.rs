//! Walking a thread's frames for a stack. Each read of the target's memory costs more than all the
//! arithmetic for a frame, so a frame is taken in one.

use crate::thread::Thread;
use tracer_ebpf::python::tasks::Awaiters;
use tracer_ebpf::python::{ABSENT, FRAME_BYTES, FRAME_OBJECT_BYTES, FrameId, role};
use zerocopy::{FromBytes, IntoBytes};

use super::function::{LastPath, identify_in_walk};
use super::{CODE_FLAGS, OWNED_BY_C, Python};
use crate::memory::Memory;
use crate::sys::{CONFIG, enabled};

/// More than are read of a frame. A member that is [`ABSENT`] comes to the last, which stays 0.
const WORDS: usize = 32;

/// The room that a walk needs, which is too much for the stack.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Walk {
    /// The start of the current frame.
    words: [u64; WORDS],
    path: LastPath,
    /// The frame that the current one has called, and its [`role`].
    pub callee: u64,
    pub callee_role: u32,
    /// An event loop has been found in its selector.
    pub has_waiting_loop: u32,
    /// Their frames come before any more of the thread's own.
    pub awaiters: Awaiters,
}

impl Walk {
    /// Starts a walk, forgetting the cached path, whose string may have been freed since the last.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.path = LastPath::default();
        (self.callee, self.callee_role, self.has_waiting_loop) = (0, role::NONE, 0);
        self.words[WORDS - 1] = 0;
        self.awaiters.clear();
    }

    /// Makes `frame` the current one. If it cannot be read, it has no code and no caller.
    #[inline(always)]
    pub fn move_to<M: Memory>(&mut self, python: &Python<M>, frame: u64) {
        let is_object = python.layout().frame_owner == ABSENT;
        let bytes = if is_object { FRAME_OBJECT_BYTES } else { FRAME_BYTES };
        python.memory.read_start(&mut self.words, bytes as u32, frame);
    }

    #[inline(always)]
    fn word(&self, member: u16) -> u64 {
        self.words[usize::from(member / 8) % WORDS]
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

    /// Returns the current frame as a stack has it, and the [`role`] of its function.
    #[inline(always)]
    pub fn identify<M: Memory>(&mut self, python: &Python<M>, thread: &Thread) -> (FrameId, u32) {
        let code = self.word(python.layout().frame_code) & !CODE_FLAGS;
        match identify_in_walk(python, code, thread, &mut self.path) {
            Some((_, known)) => (FrameId::new(known.number, self.position(python)), known.role),
            None => (FrameId(0), role::NONE),
        }
    }

    #[inline(never)]
    fn position<M: Memory>(&self, python: &Python<M>) -> i32 {
        // A script prints no current lines, so its stacks must not differ by them.
        if enabled(&CONFIG.scripted) {
            return i32::MAX;
        }
        let layout = python.layout();
        let code = self.word(layout.frame_code) & !CODE_FLAGS;
        let start = match (layout.code_instructions, self.word(layout.frame_copy) as u32) {
            (ABSENT, _) => 0,
            (member, 0) => code.wrapping_add(member.into()),
            // The copies follow their count.
            (_, copy) => {
                let copies: u64 = python.read(code, layout.code_copies);
                python.read(copies.wrapping_add(8 * u64::from(copy)), 8)
            }
        };
        self.word(layout.frame_position).wrapping_sub(start) as i32
    }
}
