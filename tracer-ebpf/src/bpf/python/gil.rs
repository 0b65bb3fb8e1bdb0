//! Waits for the interpreter lock. They are futex waits within its structure, of at most the
//! switch interval each, so they need no probe in the interpreter.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::python::{ABSENT, GilKey};
use tracer_ebpf::stack::profile;
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;

use super::function::identify;
use super::{Place, Python};
use crate::kernel::{Task, TypedTask};
use crate::memory::Current;
use crate::stacks::count_user_stack;
use crate::sys::{self, Atomic, NO_EXIST, NO_PREALLOC, now};
use crate::{members, status};

/// The size of `struct _gil_runtime_state`, from its `last_holder` on.
const LOCK_BYTES: u64 = 200;

#[btf_map]
static GIL_WAITS: HashMap<GilKey, u64, 1, NO_PREALLOC> = HashMap::new();

/// Starts timing a futex wait if it is one for the GIL, and notes which thread and function hold
/// that.
#[inline(always)]
pub fn wait_begins(task: TypedTask, futex: u64) {
    let Some(thread) = members::state(task.untyped()) else { return };
    if Place::of(thread).is_none() {
        // The unwinder notes where the interpreter is, if this thread runs one.
        count_user_stack(profile::SYSCALL, 0);
    }
    note_holder(task, thread, futex);
}

#[inline(never)]
fn note_holder(task: TypedTask, thread: &mut Thread, futex: u64) {
    let Some(python) = Place::of(thread).and_then(|place| Python::at(place, Current)) else {
        return;
    };
    let layout = python.layout();
    let lock: u64 = match layout.interpreter_lock {
        ABSENT => python.place.bias.wrapping_add(python.interpreter.lock),
        member => python.read(python.first_interpreter(), member),
    };
    if futex.wrapping_sub(lock.wrapping_add(layout.lock_holder.into())) >= LOCK_BYTES {
        return;
    }
    let holder: u64 = python.read(lock, layout.lock_holder);
    let holding = thread_with_pointer(task.untyped(), python.read(holder, layout.thread_id));
    let holder_tid = members::state(holding).map_or(0, |thread| thread.tid);
    if holder_tid == thread.tid {
        // It has let go, and waits for another thread to take over.
        return;
    }
    let mut frame = python.frame_of(holder);
    if python.is_marker(frame) {
        frame = python.previous(frame);
    }
    let function = if frame == 0 { 0 } else { identify(&python, python.code(frame), thread) };
    let holder_instance = if holder_tid == 0 { 0 } else { holding.instance() };
    let instances = u64::from(task.untyped().instance()) << 32 | u64::from(holder_instance);
    thread.gil_wait = GilKey { waiter_tid: thread.tid, holder_tid, instances, function };
    thread.gil_wait_began = now();
}

/// Ends the thread's wait for the GIL, if it is in one, and adds its length to the totals.
#[inline(always)]
pub fn call_returns(task: Task) {
    let Some(thread) = members::state(task).filter(|thread| thread.gil_wait_began != 0) else {
        return;
    };
    let waited = now().saturating_sub(core::mem::take(&mut thread.gil_wait_began));
    let _ = GIL_WAITS.insert(&thread.gil_wait, 0, NO_EXIST);
    match sys::entry(GIL_WAITS.get_ptr_mut(&thread.gil_wait)) {
        Some(total) => drop(Atomic::at(total).add(waited)),
        None => status::lose(Loss::PythonTableFull, 1),
    }
}

/// Finds the thread of this process with the given `pthread_t`, which is a thread's own thread
/// pointer. The task is null if no thread has it.
#[inline(never)]
fn thread_with_pointer(task: Task, pointer: u64) -> Task {
    task.find_thread(move |thread| thread.0.read::<u64>(Field::TaskThreadPointer) == pointer)
        .unwrap_or(Task::at(0))
}
