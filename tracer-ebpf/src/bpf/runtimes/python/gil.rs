//! Waits for the interpreter lock. They are futex waits within its structure, of at most the
//! switch interval each, so they need no probe in the interpreter.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::python::{ABSENT, GilKey, loss};
use tracer_ebpf::walk::is_same_thread;
use zerocopy::{FromBytes, IntoBytes};

use super::frame::ANY_THREAD;
use super::walk::Walk;
use super::{Python, lose, place_of};
use crate::kernel::{Task, Typed, TypedTask};
use crate::listener::Listener;
use crate::members::{self, Traced};
use crate::memory::Current;
use crate::stacks;
use crate::stacks::scratch::Scratch;
use crate::switch::{Switch, settings};
use crate::sys::{self, Atomic, NO_EXIST, NO_PREALLOC, now};
use crate::syscall::Call;
use crate::thread::Thread;

/// The size of `struct _gil_runtime_state`, from its `last_holder` on.
const LOCK_BYTES: u64 = 200;

#[btf_map]
static GIL_WAITS: HashMap<GilKey, u64, 1, NO_PREALLOC> = HashMap::new();

settings! {
    GIL: Switch;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct LockWait {
    key: GilKey,
    /// 0 if the thread is not waiting for the lock.
    began: u64,
}

impl Listener for LockWait {
    #[inline(always)]
    fn enters_call(traced: Traced, call: Call) {
        if traced.wants(&GIL)
            && let Some(futex) = call.awaited_futex()
            && let Some(thread) = traced.thread()
        {
            if place_of(thread).is_none() {
                // The unwinder notes where the interpreter is, if this thread runs one.
                stacks::count_user(traced, &GIL, 0);
            }
            note_holder(traced.task, thread, futex);
        }
    }

    #[inline(always)]
    fn returns_from_call(task: TypedTask, _: Typed, _: i64) {
        if GIL.is_loaded()
            && let Some(wait) = members::state(task.untyped()).map(Thread::state::<Self>)
            && wait.began != 0
        {
            let waited = now().saturating_sub(core::mem::take(&mut wait.began));
            let _ = GIL_WAITS.insert(&wait.key, 0, NO_EXIST);
            match sys::entry(GIL_WAITS.get_ptr_mut(&wait.key)) {
                Some(total) => drop(Atomic::at(total).add(waited)),
                None => lose(loss::TABLE_FULL),
            }
        }
    }
}

/// Starts timing a futex wait if it is one for the GIL, and notes which thread and function hold
/// that.
#[inline(never)]
fn note_holder(task: TypedTask, thread: &mut Thread, futex: u64) {
    let Some(python) = place_of(thread).and_then(|place| Python::at(place, Current)) else {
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
    let holding = thread_with_id(task.untyped(), python.read(holder, layout.thread_id));
    let holder_tid = members::state(holding).map_or(0, |thread| thread.tid);
    if holder_tid == thread.tid {
        // It has let go, and waits for another thread to take over.
        return;
    }
    let function = function_of(&python, holder, thread);
    let holder_instance = if holder_tid == 0 { 0 } else { holding.instance() };
    let instances = u64::from(task.untyped().instance()) << 32 | u64::from(holder_instance);
    let group = thread.membership.group;
    let key = GilKey { group, waiter_tid: thread.tid, holder_tid, instances, function };
    *thread.state() = LockWait { key, began: now() };
}

/// Finds the thread of this process with the given `pthread_t`. The task is null if none has it.
#[inline(never)]
fn thread_with_id(task: Task, id: u64) -> Task {
    task.find_thread(move |thread| is_same_thread(id, thread.0.read(Field::TaskThreadPointer)))
        .unwrap_or(Task::at(0))
}

/// Returns the id of the function that a thread state is running, or 0 if that is not known.
#[inline(never)]
fn function_of(python: &Python<Current>, state: u64, thread: &Thread) -> u64 {
    let Some(scratch) = Scratch::get(GIL.space()) else { return 0 };
    let walk = scratch.room::<Walk>();
    walk.begin();
    if walk.frame.innermost_of_state(python, state, ANY_THREAD) == 0 {
        return 0;
    }
    if walk.frame.is_marker(python) {
        walk.frame.read(python, walk.frame.caller(python));
    }
    walk.code.read(python, walk.frame.code(python));
    walk.code.identify(python, thread).map_or(0, |(function, _)| function)
}
