//! Reading CPython's own structures: thread states, frames and code objects.

mod asyncio;
mod call;
pub mod exact;
mod frame;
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
use tracer_ebpf::python::{Interpreter, Layout, loss};
use tracer_ebpf::stack::tag;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::Task;
use crate::listener::Listener;
use crate::members;
use crate::memory::Memory;
use crate::stacks::scratch::Place;
use crate::switch::{Switch, settings};
use crate::sys::{self, Atomic, setting, zeroed};
use crate::thread::Thread;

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
}
