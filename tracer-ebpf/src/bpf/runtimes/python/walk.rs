//! Walking a thread's frames for a stack.

use crate::thread::Thread;
use tracer_ebpf::python::tasks::Awaiters;
use tracer_ebpf::python::{ABSENT, FrameId, role};
use zerocopy::{FromBytes, IntoBytes};

use super::Python;
use super::function::{Code, KnownPath};
use super::object::Object;
use crate::memory::Memory;
use crate::sys::{CONFIG, enabled};

/// The room that a walk needs, which is too much for the stack.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Walk {
    /// The current frame.
    pub frame: Object,
    code: Code,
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
        self.code.path = KnownPath::default();
        self.callee = 0;
        self.callee_role = role::NONE;
        self.has_waiting_loop = 0;
        self.frame.reset();
        self.awaiters.clear();
    }

    /// Returns whether the evaluator was called for this frame, and not for one of its callers.
    /// From 3.12 on a marker follows such a frame instead.
    #[inline(always)]
    pub fn is_entry<M: Memory>(&self, python: &Python<M>) -> bool {
        python.layout().frame_owner == ABSENT
            || self.frame.byte(python.layout().frame_is_entry) != 0
    }

    /// Returns the current frame as a stack has it, and the [`role`] of its function.
    #[inline(always)]
    pub fn identify<M: Memory>(&mut self, python: &Python<M>, thread: &Thread) -> (FrameId, u32) {
        self.code.read(python, self.frame.code(python));
        match self.code.identify(python, thread) {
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
        let code = self.frame.code(python);
        let start = match (layout.code_instructions, self.frame.word(layout.frame_copy) as u32) {
            (ABSENT, _) => 0,
            (member, 0) => code.wrapping_add(member.into()),
            // The copies follow their count.
            (_, copy) => {
                let copies: u64 = python.read(code, layout.code_copies);
                python.read(copies.wrapping_add(8 * u64::from(copy)), 8)
            }
        };
        self.frame.word(layout.frame_position).wrapping_sub(start) as i32
    }
}
