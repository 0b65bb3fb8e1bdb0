//! Reading CPython's own structures: thread states, frames and code objects.

mod asyncio;
mod call;
pub mod exact;
pub mod frames;
mod function;
pub mod gil;
mod hash;
mod object;
mod script;
mod shadow;
mod text;
mod walk;

use aya_ebpf::btf_maps::{HashMap, LruHashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::python::{ABSENT, Interpreter, Layout, loss};
use tracer_ebpf::stack::tag;
use tracer_ebpf::walk::is_same_thread;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::Task;
use crate::listener::Listener;
use crate::members;
use crate::memory::Memory;
use crate::stacks::scratch::Place;
use crate::switch::{Switch, settings};
use crate::sys::{self, Atomic, iterate, setting, zeroed};
use crate::thread::Thread;

const MAX_THREAD_STATES: u32 = 16_384;
/// Owners of a frame, in 3.11 and later. From this one on, the frame only marks a call from C.
const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_C: u8 = 3;
/// From 3.14 on, the low bits of a frame's pointer to its code are flags.
const CODE_FLAGS: u64 = 3;
/// `CO_GENERATOR`, `CO_COROUTINE` and `CO_ASYNC_GENERATOR`.
const RESUMABLE: u32 = 0x20 | 0x80 | 0x200;

settings! {
    /// Its number among the runtimes.
    PYTHON_NUMBER: u32;
    PYTHON_CALLS: Switch;
    /// Each of those calls is also sent to user space.
    PYTHON_FLOW: Switch;
}

/// [`tracer_ebpf::python::Status`], as all CPUs add to it.
#[derive(FromBytes)]
#[repr(C)]
struct Status {
    probes: Atomic,
    cost_ns: Atomic,
    lost: [Atomic; loss::COUNT],
    functions: Atomic,
}

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.python")]
static PYTHON_STATUS: Status = zeroed();

/// By file index.
#[btf_map]
static INTERPRETERS: HashMap<u32, Interpreter, 1> = HashMap::new();

/// By image: where a process was last seen to run Python.
#[btf_map]
static PYTHON_PLACES: LruHashMap<u64, Place, 1> = LruHashMap::new();

#[inline(always)]
fn lose(loss: usize) {
    PYTHON_STATUS.lost[loss].add(1);
}

/// Returns the first word of a record of this kind.
#[inline(always)]
fn tag_of(kind: u64) -> u64 {
    u64::from(setting(&PYTHON_NUMBER)) << tag::RUNTIME_SHIFT | kind
}

/// Returns where the thread's process was last seen to have its interpreter, if anywhere.
#[inline(always)]
fn place_of(thread: &Thread) -> Option<Place> {
    sys::shared(PYTHON_PLACES.get_ptr(thread.image)).copied()
}

/// The thread's `PyThreadState`, as last found.
#[derive(FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct ThreadState(u64);

impl Listener for ThreadState {
    #[inline(always)]
    fn executes(task: Task) {
        if setting(&PYTHON_NUMBER) != 0
            && let Some(thread) = members::state(task)
        {
            thread.state::<Self>().0 = 0;
        }
    }
}

/// An interpreter in a process.
#[derive(Clone, Copy)]
pub struct Python<M> {
    interpreter: &'static Interpreter,
    place: Place,
    memory: M,
}

impl<M: Memory> Python<M> {
    /// Returns a reader for the interpreter at `place`, or `None` if its file is not registered.
    #[inline(always)]
    pub fn at(place: Place, memory: M) -> Option<Self> {
        Some(Self {
            interpreter: sys::shared(INTERPRETERS.get_ptr(place.file as u32))?,
            place,
            memory,
        })
    }

    #[inline(always)]
    fn layout(&self) -> &'static Layout {
        &self.interpreter.layout
    }

    /// Zero if it cannot be read, which ends any walk along pointers.
    #[inline(always)]
    fn read<T: FromBytes>(&self, object: u64, member: u16) -> T {
        self.memory.read_or_zero(object.wrapping_add(member.into()))
    }

    #[inline(always)]
    fn first_interpreter(&self) -> u64 {
        self.read(self.place.bias.wrapping_add(self.interpreter.head), 0)
    }

    #[inline(always)]
    fn has_subinterpreters(&self) -> bool {
        self.read::<u64>(self.first_interpreter(), self.layout().interpreter_next) != 0
    }

    /// The innermost frame of a thread state; 0 if it runs no Python.
    #[inline(never)]
    fn frame_of(&self, state: u64) -> u64 {
        let mut frame = self.read(state, self.layout().thread_frame);
        if self.layout().c_frame != ABSENT {
            frame = self.read(frame, self.layout().c_frame);
        }
        if self.is_marker(frame) && self.previous(frame) == 0 { 0 } else { frame }
    }

    /// Returns the thread's innermost frame, or 0 if it runs no Python. Its `PyThreadState` is
    /// remembered from one call to the next. A state that has been freed has no frame, so it is not
    /// mistaken for its successor.
    #[inline(never)]
    pub fn current_frame(&self, task: Task, thread: &mut Thread) -> u64 {
        let pointer = task.0.read(Field::TaskThreadPointer);
        // The oldest state comes last, so a child of `vfork` first finds that of its parent.
        let takes_oldest = task.may_have_stale_thread_pointer();
        let is_own = |state| {
            is_same_thread(self.read(state, self.layout().thread_id), pointer)
                || takes_oldest && self.read::<u64>(state, self.layout().thread_next) == 0
        };
        let known = thread.state::<ThreadState>();
        if is_own(known.0) {
            let frame = self.frame_of(known.0);
            if frame != 0 {
                return frame;
            }
        }
        // The newest interpreter comes first, and it is the one that a thread has entered last.
        let start: [u64; 2] = [self.first_interpreter(), 0];
        let [_, state] = iterate(MAX_THREAD_STATES, start, |[interpreter, state], _| {
            if *state == 0 {
                *state = self.read(*interpreter, self.layout().interpreter_threads);
                *interpreter = self.read(*interpreter, self.layout().interpreter_next);
            } else {
                *state = self.read(*state, self.layout().thread_next);
            }
            let found = is_own(*state) && self.frame_of(*state) != 0;
            !found && *interpreter | *state != 0
        });
        known.0 = state;
        self.frame_of(state)
    }

    #[inline(always)]
    fn previous(&self, frame: u64) -> u64 {
        self.read(frame, self.layout().frame_previous)
    }

    #[inline(always)]
    fn code(&self, frame: u64) -> u64 {
        self.read::<u64>(frame, self.layout().frame_code) & !CODE_FLAGS
    }

    #[inline(always)]
    fn owner(&self, frame: u64) -> u8 {
        match self.layout().frame_owner {
            ABSENT => OWNED_BY_THREAD,
            member => self.read(frame, member),
        }
    }

    /// Whether this is no function's frame, but the mark of a call from C.
    #[inline(always)]
    fn is_marker(&self, frame: u64) -> bool {
        self.owner(frame) >= OWNED_BY_C
    }

    #[inline(always)]
    fn position(&self, frame: u64, code: u64) -> i32 {
        let position: i32 = self.read(frame, self.layout().frame_position);
        match self.layout().code_instructions {
            ABSENT => position,
            member => position.wrapping_sub(code.wrapping_add(member.into()) as i32),
        }
    }
}
