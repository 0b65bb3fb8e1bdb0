//! What the unwinder asks of a language's runtime. It does so by type, as BPF has no indirect call.

use super::scratch::Scratch;
use crate::memory::Memory;
use crate::thread::Thread;

pub trait Runtime {
    /// Returns whether user space has found this runtime in the file with this index.
    fn is_in(file: u32) -> bool;

    /// Returns whether the code at this place stands for frames of the runtime's own, as an
    /// interpreter's evaluator does. The answer is cached, and noted in `scratch.interpreter`.
    fn is_evaluator(file: u32, offset: u64) -> bool;

    /// Adds the thread's interpreted frames, after the native ones. It is called if the stack went
    /// through any evaluator, or was cut short.
    fn add_frames(scratch: &mut Scratch, thread: &mut Thread, memory: impl Memory);
}

impl<First: Runtime, Second: Runtime> Runtime for (First, Second) {
    #[inline(always)]
    fn is_in(file: u32) -> bool {
        First::is_in(file) || Second::is_in(file)
    }

    #[inline(always)]
    fn is_evaluator(file: u32, offset: u64) -> bool {
        First::is_evaluator(file, offset) || Second::is_evaluator(file, offset)
    }

    #[inline(always)]
    fn add_frames(scratch: &mut Scratch, thread: &mut Thread, memory: impl Memory) {
        First::add_frames(scratch, thread, memory);
        Second::add_frames(scratch, thread, memory);
    }
}
