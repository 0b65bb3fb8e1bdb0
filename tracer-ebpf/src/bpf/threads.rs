//! Starting and stopping the trace of one thread, whether a selector or a group's rule chose it.

use tracer_ebpf::field::Field;
use tracer_ebpf::status::Loss;

use crate::kernel::{Address, Task, has};
use crate::listener::Listener;
use crate::listeners::All;
use crate::select::{self, TIDS, selectors};
use crate::sys::{CONFIG, EEXIST, enabled, entry, now, setting};
use crate::thread::Thread;
use crate::{members, stacks, status};

/// Returns whether the hook that retires the task may already have run.
#[inline(always)]
pub fn is_gone(task: Task) -> bool {
    if enabled(&CONFIG.watches_switches) { task.is_dead() } else { task.is_exiting() }
}

/// Starts tracing a thread of the process called `name`. Returns false if it was traced already, or
/// cannot be traced. `claim` is one of [`crate::thread::claim`].
#[inline(never)]
pub fn adopt(task: Task, name: Address, claim: u8) -> bool {
    let Some(selectors) = selectors() else { return false };
    let pid = task.visible_pid();
    let tid = task.visible_tid();
    if tid == 0 || pid == setting(&CONFIG.tracer_pid) {
        return false;
    }
    let listed = entry(TIDS.get_ptr_mut(tid));
    // An id that the user gave stands for one thread, and not for those that get it later.
    if selectors.only_listed_threads != 0 && listed.as_ref().is_none_or(|found| **found != 0) {
        return false;
    }
    if is_gone(task) {
        // A dead leader's tid can still pass to one of its threads.
        members::insert(task.tid());
        return false;
    }
    if let Some(found) = listed {
        *found = 1;
    }
    let mut is_new = false;
    match members::create_state(task) {
        Ok(thread) => {
            thread.pid = pid;
            thread.tid = tid;
            thread.claim = claim;
            thread.reports_io = select::reports_io(selectors, task, name).into();
            note_image(task, thread);
            begin(task, thread, name);
            status::thread_started(thread);
            note_filter(task);
            is_new = true;
        }
        Err(EEXIST) => {}
        Err(_) => status::lose(Loss::ThreadTableFull, 1),
    }
    members::insert(task.tid());
    // It may have ended on another CPU just before its bit was set.
    if is_gone(task) {
        retire(task);
    }
    is_new
}

/// Starts tracing those threads of the task's process that are not traced yet.
#[inline(always)]
pub fn adopt_process(task: Task, name: Address, claim: u8) {
    task.for_each_thread(move |thread| {
        if !members::contains(thread.tid()) {
            adopt(thread, name, claim);
        }
    });
}

/// Starts a thread's clock, and tells the listeners of it.
#[inline(never)]
pub fn begin(task: Task, thread: &mut Thread, name: Address) {
    if enabled(&CONFIG.follows_states) {
        thread.start_clock(task, now());
    }
    All::starts(task, thread, name);
}

/// Seccomp refuses a call before the kernel's tracepoint, so the report has to warn of filters.
#[inline(always)]
fn note_filter(task: Task) {
    if has(Field::TaskSeccompMode) && task.0.read::<u32>(Field::TaskSeccompMode) != 0 {
        status::thread_filtered();
    }
}

/// Records which program the thread runs, and forgets what was cached about the last one.
#[inline(always)]
pub fn note_image(task: Task, thread: &mut Thread) {
    thread.memory = task.memory().0;
    thread.image = stacks::identify_image(task);
    thread.executable_pages = 0;
}

/// Stops tracing a thread that has ended, and frees its state.
#[inline(never)]
pub fn retire(task: Task) {
    members::remove_state(task, |thread| {
        All::ends(task, thread);
        note_filter(task);
        status::thread_ended(thread);
    });
}
