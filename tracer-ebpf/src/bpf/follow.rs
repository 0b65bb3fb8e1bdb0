//! `--follow`: tracing the processes that a traced thread turns out to wait for.

use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::{WaitKey, object};

use crate::kernel::{Task, TypedTask};
use crate::memory::Unreadable;
use crate::switch::settings;
use crate::sys::{enabled, zeroed};
use crate::thread::claim;
use crate::{members, reason, threads};

settings! {
    FOLLOWS_WAITS: u8;
}

/// Follows a process that serves a call of a traced one.
#[inline(always)]
pub fn server(task: TypedTask) {
    if enabled(&FOLLOWS_WAITS) && !members::contains(task.tid()) {
        follow(task.untyped());
    }
}

/// Follows a process that ends a traced thread's wait, unless it only brings work, as clients do.
#[inline(always)]
pub fn waker(woken: TypedTask, waker: TypedTask) {
    if enabled(&FOLLOWS_WAITS)
        && !members::contains(waker.tid())
        && waker.runs_user_code()
        && (waits_for_a_process(woken) || executable(woken) == executable(waker))
    {
        follow(waker.untyped());
    }
}

/// Processes of one program, such as a database's, also wake each other with signals.
#[inline(always)]
fn executable(task: TypedTask) -> u64 {
    task.untyped().memory().follow(Field::MemoryExecutable).read(Field::FileInode)
}

#[inline(never)]
fn waits_for_a_process(task: TypedTask) -> bool {
    let mut wait: WaitKey = zeroed();
    reason::find(task, &mut wait, Unreadable);
    wait.is_io == 0
        && matches!(wait.object, object::PIPE | object::FILE | object::FUTEX | object::MUTEX)
}

#[inline(never)]
fn follow(task: Task) {
    // All services are the children of init, and would come along.
    if task.tgid() != 1 {
        threads::adopt_process(task, task.process_name(), claim::FOLLOWED);
    }
}
