//! Handing a managed frame to the walker of the process's runtime.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::runtimes;
use tracer_ebpf::stack::{Frame, MAX_FRAMES, end};
use tracer_ebpf::unwind::{Rule, Step};
use tracer_ebpf::walk::{Cursor, Details, Layout, Target};
use zerocopy::{FromBytes, IntoBytes};

use super::scratch::{Description, Scratch};
use super::window::Window;
use crate::arch;
use crate::kernel::TypedTask;
use crate::memory::Memory;
use crate::sys::{self, CONFIG, NO_PREALLOC, enabled, opaque};
use crate::thread::Thread;

/// By image. User space adds a process when it gets a copy of a stack with a managed frame.
/// The layout of a file is under the frame at its start, from before its table is loaded.
#[btf_map]
static LAYOUTS: HashMap<u64, Layout, 1, NO_PREALLOC> = HashMap::new();

/// The memory of a target, for code that user space runs too.
pub struct Live<M>(pub M);

impl<M: Memory> Target for Live<M> {
    #[inline(always)]
    fn stack(&self, address: u64) -> Option<u64> {
        self.0.read(address)
    }

    #[inline(always)]
    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        self.0.read(address)
    }
}

/// The same, with the part of the stack that has been read already.
struct Windowed<'a, M>(&'a Window, M);

impl<M: Memory> Target for Windowed<'_, M> {
    #[inline(always)]
    fn stack(&self, address: u64) -> Option<u64> {
        self.0.read(address, self.1)
    }

    #[inline(always)]
    fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        self.1.read(address)
    }

    #[inline(always)]
    fn is_arm64(&self) -> bool {
        arch::is_arm64()
    }
}

/// Returns the layout of a process or of a file, once user space has looked at it.
#[inline(always)]
pub fn layout(key: &u64) -> Option<&'static Layout> {
    sys::shared(LAYOUTS.get_ptr(key))
}

/// Has the runtime take a step. Returns `None` if the step is still to be taken.
#[inline(always)]
pub fn step(
    layout: &Layout,
    rule: &Rule,
    cursor: &mut Cursor,
    window: &Window,
    memory: impl Memory,
) -> Option<Step> {
    cursor.details = [0; 3];
    runtimes::step(layout, rule, cursor, &Windowed(window, memory))
}

/// Says whose an unwound stack is, if its runtime names threads or may turn out to.
#[inline(always)]
pub fn identify_thread(scratch: &mut Scratch, task: TypedTask, thread: &Thread) {
    let record = &mut scratch.stack.record;
    let is_split = enabled(&CONFIG.split_threads);
    // Otherwise only the runtime's own threads matter, which have no managed frames.
    if !is_split && (scratch.detail_words != 0 || enabled(&CONFIG.scripted)) {
        return;
    }
    let names_threads = layout(&thread.image).is_some_and(|layout| layout.names_threads != 0);
    if !names_threads && record.end != end::COPIED {
        return;
    }
    record.pid = thread.pid;
    if is_split {
        record.tid = thread.tid.into();
        record.thread_pointer = scratch.cursor.thread_pointer;
    } else {
        record.thread = task.name();
    }
}

/// Adds the details of its last frame to a stack, if there are any. Returns how many words they
/// take.
#[inline(always)]
pub fn add_details(stack: &mut Description, details: &Details) -> u64 {
    if details[0] == 0 {
        return 0;
    }
    for detail in details {
        stack.frames[opaque(stack.record.depth as usize) % MAX_FRAMES] = Frame::detail(*detail);
        stack.record.depth += 1;
    }
    details.len() as u64
}
