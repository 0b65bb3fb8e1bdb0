//! Walking a thread's frames for a stack.

use crate::thread::Thread;
use tracer_ebpf::python::tasks::Awaiters;
use tracer_ebpf::python::{FrameId, role};
use zerocopy::{FromBytes, IntoBytes};

use super::Python;
use super::frame::FrameCopy;
use super::function::{Code, KnownPath};
use crate::memory::Memory;
use crate::sys::{CONFIG, enabled};

/// The room that a walk needs, which is too much for the stack.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Walk {
    /// The current frame.
    pub frame: FrameCopy,
    pub code: Code,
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
        self.frame.reset(0);
        self.awaiters.clear();
    }

    /// Returns the current frame as a stack has it, and the [`role`] of its function.
    #[inline(always)]
    pub fn identify<M: Memory>(&mut self, python: &Python<M>, thread: &Thread) -> (FrameId, u32) {
        self.code.read(python, self.frame.code(python));
        let Some((_, known)) = self.code.identify(python, thread) else {
            return (FrameId(0), role::NONE);
        };
        (FrameId::new(known.number, self.position(python)), known.role)
    }

    /// It is not inlined, as the walk's loop has no room left on the BPF stack.
    #[inline(never)]
    fn position<M: Memory>(&self, python: &Python<M>) -> i32 {
        // A script prints no current lines, so its stacks must not differ by them.
        if enabled(&CONFIG.scripted) {
            return i32::MAX;
        }
        self.frame.position(python, self.frame.code(python))
    }
}
