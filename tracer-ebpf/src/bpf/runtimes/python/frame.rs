//! Reading one frame, and finding the innermost frame of a thread.

use tracer_ebpf::python::{ABSENT, FRAME_BYTES, FRAME_OBJECT_BYTES};
use tracer_ebpf::walk::is_same_thread;
use zerocopy::{FromBytes, IntoBytes};

use super::object::Object;
use super::{Python, ThreadState};
use crate::kernel::Task;
use crate::memory::Memory;
use crate::sys::iterate;

const MAX_THREAD_STATES: u32 = 16_384;
/// Owners of a frame, in 3.11 and later. From this one on, the frame only marks a call from C.
const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_C: u8 = 3;
/// From 3.14 on, the low bits of a frame's pointer to its code are flags.
const CODE_FLAGS: u64 = 3;
/// No frame has this address.
const NO_FRAME: u64 = u64::MAX;
/// In place of a thread pointer, it matches the state of any thread.
pub const ANY_THREAD: u64 = u64::MAX;

/// A copy of the frame that was read last. It holds only until the thread runs again.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct FrameCopy {
    address: u64,
    object: Object,
    /// A frame that is known to be a function's, so that it need not be read to tell that.
    known_frame: u64,
}

impl FrameCopy {
    /// Forgets the last frame. `known_frame` is that of a call in progress, or 0.
    #[inline(always)]
    pub fn reset(&mut self, known_frame: u64) {
        self.address = NO_FRAME;
        self.known_frame = known_frame;
        self.object.reset();
    }

    /// Copies a frame, unless it has that already. One that cannot be read has no code and no caller.
    #[inline(always)]
    pub fn read<M: Memory>(&mut self, python: &Python<M>, frame: u64) {
        if core::mem::replace(&mut self.address, frame) != frame {
            let is_object = python.layout().frame_owner == ABSENT;
            let bytes = if is_object { FRAME_OBJECT_BYTES } else { FRAME_BYTES };
            self.object.read(python.memory, frame, bytes as u16 - 8);
        }
    }

    /// Returns whether this is a copy of the frame at that address.
    #[inline(always)]
    pub fn is_of(&self, frame: u64) -> bool {
        self.address == frame
    }

    /// Returns the address of its caller, or 0 if it has none.
    #[inline(always)]
    pub fn caller<M: Memory>(&self, python: &Python<M>) -> u64 {
        self.object.word(python.layout().frame_previous)
    }

    /// Returns the address of its code object.
    #[inline(always)]
    pub fn code<M: Memory>(&self, python: &Python<M>) -> u64 {
        self.object.word(python.layout().frame_code) & !CODE_FLAGS
    }

    /// Returns whether it only marks a call from C, and is no function's.
    #[inline(always)]
    pub fn is_marker<M: Memory>(&self, python: &Python<M>) -> bool {
        self.object.byte(python.layout().frame_owner) >= OWNED_BY_C
    }

    /// Returns whether a frame has been copied, and is that of a function which the known frame called.
    #[inline(always)]
    pub fn is_called_by_known_frame<M: Memory>(&self, python: &Python<M>) -> bool {
        self.address != NO_FRAME
            && self.known_frame != 0
            && self.caller(python) == self.known_frame
            && !self.is_marker(python)
    }

    /// Returns whether it is on its thread's own stack of frames, which exists from 3.11 on.
    #[inline(always)]
    pub fn is_owned_by_thread<M: Memory>(&self, python: &Python<M>) -> bool {
        let owner = python.layout().frame_owner;
        owner != ABSENT && self.object.byte(owner) == OWNED_BY_THREAD
    }

    /// Returns whether the evaluator was called for it, and not for one of its callers. From 3.12 on
    /// a marker follows such a frame instead.
    #[inline(always)]
    pub fn is_entry<M: Memory>(&self, python: &Python<M>) -> bool {
        let layout = python.layout();
        layout.frame_owner == ABSENT || self.object.byte(layout.frame_is_entry) != 0
    }

    /// Returns how far it has come in the instructions of `code`. Without the GIL, each thread may
    /// run a copy of those.
    #[inline(never)]
    pub fn position<M: Memory>(&self, python: &Python<M>, code: u64) -> i32 {
        let layout = python.layout();
        let start = match (layout.code_instructions, self.object.number(layout.frame_copy)) {
            (ABSENT, _) => 0,
            (member, 0) => code.wrapping_add(member.into()),
            // The copies follow their count.
            (_, copy) => {
                let copies: u64 = python.read(code, layout.code_copies);
                python.read(copies.wrapping_add(8 * u64::from(copy)), 8)
            }
        };
        self.object.word(layout.frame_position).wrapping_sub(start) as i32
    }

    /// Returns the innermost frame of a thread, or 0 if it runs no Python. Its `PyThreadState` is
    /// remembered from one call to the next. A state that has been freed has no frame, so it is not
    /// mistaken for its successor.
    #[inline(always)]
    pub fn innermost_of_thread<M: Memory>(
        &mut self,
        python: &Python<M>,
        task: Task,
        thread_pointer: u64,
        known: &mut ThreadState,
    ) -> u64 {
        match self.innermost_of_state(python, known.0, thread_pointer) {
            0 => self.search(python, task, thread_pointer, known),
            frame => frame,
        }
    }

    /// Returns the innermost frame of a thread state, or 0 if that runs no Python or is not the
    /// state of the thread with this thread pointer.
    #[inline(never)]
    pub fn innermost_of_state<M: Memory>(
        &mut self,
        python: &Python<M>,
        state: u64,
        thread_pointer: u64,
    ) -> u64 {
        let layout = python.layout();
        self.address = NO_FRAME;
        self.object.read(python.memory, state, layout.thread_id.max(layout.thread_frame));
        let id = self.object.word(layout.thread_id);
        if thread_pointer != ANY_THREAD && !is_same_thread(id, thread_pointer) {
            return 0;
        }
        let mut frame = self.object.word(layout.thread_frame);
        if layout.c_frame != ABSENT {
            frame = python.read(frame, layout.c_frame);
        }
        if frame == 0 || frame == self.known_frame {
            return frame;
        }
        self.read(python, frame);
        if self.is_marker(python) && self.caller(python) == 0 { 0 } else { frame }
    }

    /// Looks for a thread's state among those of all interpreters, and returns its innermost frame.
    #[inline(never)]
    pub fn search<M: Memory>(
        &mut self,
        python: &Python<M>,
        task: Task,
        thread_pointer: u64,
        known: &mut ThreadState,
    ) -> u64 {
        // The oldest state comes last, so a child of `vfork` first finds that of its parent.
        let of_oldest =
            if task.may_have_stale_thread_pointer() { ANY_THREAD } else { thread_pointer };
        // The newest interpreter comes first, and it is the one that a thread has entered last.
        let start: [u64; 3] = [python.first_interpreter(), 0, 0];
        let [.., frame] =
            iterate(MAX_THREAD_STATES, start, move |[interpreter, next, frame], _| {
                let layout = python.layout();
                if *next == 0 {
                    *next = python.read(*interpreter, layout.interpreter_threads);
                    *interpreter = python.read(*interpreter, layout.interpreter_next);
                }
                known.0 = *next;
                *next = python.read(known.0, layout.thread_next);
                let wanted = if *next == 0 { of_oldest } else { thread_pointer };
                *frame = self.innermost_of_state(python, known.0, wanted);
                *frame == 0 && *interpreter | *next != 0
            });
        frame
    }
}
