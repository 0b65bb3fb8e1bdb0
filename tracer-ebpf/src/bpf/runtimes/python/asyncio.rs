//! What a stack shows of asyncio: the tasks that await the running one, or a loop that waits.

use tracer_ebpf::python::role;
use tracer_ebpf::python::tasks::{Awaiters, Heap, MAX_STEPS, ShortName, short_name};
use tracer_ebpf::stack::{Frame, MAX_FRAMES};

use super::{Python, ThreadState};
use crate::memory::Memory;
use crate::stacks::Live;
use crate::stacks::scratch::Scratch;
use crate::sys::{iterate, opaque};
use crate::thread::Thread;

impl<M: Memory> Python<M> {
    #[inline(always)]
    fn heap(&self) -> Heap<'static, Live<M>> {
        Heap { interpreter: self.interpreter, bias: self.place.bias, target: Live(self.memory) }
    }

    /// Returns the [`role`] that a function of this name would have in asyncio.
    #[inline(always)]
    pub(super) fn role_of(&self, code: u64) -> u32 {
        const RUN: ShortName = short_name("_run");
        const RUN_ONCE: ShortName = short_name("_run_once");
        const SELECT: ShortName = short_name("select");
        if self.interpreter.tasks.minor == 0 {
            return role::NONE;
        }
        match self.heap().short_name(self.read(code, self.layout().code_name)) {
            RUN => role::RUNS_CALLBACK,
            RUN_ONCE => role::TURNS_LOOP,
            SELECT => role::SELECTS,
            _ => role::NONE,
        }
    }
}

/// Finds the frames of the tasks that await the one which the frame `run` has resumed. It finds
/// none unless `callee` is the frame of that task's coroutine.
#[inline(always)]
pub fn find_awaiters<M: Memory>(
    python: &Python<M>,
    awaiters: &mut Awaiters,
    run: u64,
    callee: u64,
) {
    // The parts are called one by one, not one from another: a chain of calls has little stack.
    if begin(python, awaiters, run, callee) {
        search(python, awaiters);
    }
}

#[inline(never)]
fn begin<M: Memory>(python: &Python<M>, awaiters: &mut Awaiters, run: u64, callee: u64) -> bool {
    awaiters.begin_at_running(&python.heap(), run, callee)
}

#[inline(never)]
fn search<M: Memory>(python: &Python<M>, awaiters: &mut Awaiters) {
    iterate(MAX_STEPS, (), move |(), _| awaiters.step(&python.heap()));
}

/// Ends a stack with the words of a [`tracer_ebpf::python::WaitingLoop`], by which user space finds
/// the loop's tasks.
#[inline(always)]
pub fn describe_loop<M: Memory>(python: &Python<M>, scratch: &mut Scratch, thread: &mut Thread) {
    let state = thread.state::<ThreadState>().0;
    for word in [thread.pid.into(), python.place.file, python.place.bias, state] {
        let stack = &mut scratch.stack;
        stack.frames[opaque(stack.record.depth as usize) % MAX_FRAMES] = Frame::detail(word);
        stack.record.depth += 1;
        scratch.detail_words += 1;
    }
}
