//! Tasks come under trace, and leave it: at creation, `exec`, a rename, a change of cgroup, exit.

use tracer_ebpf::call::{CallKey, table};
use tracer_ebpf::field::Field;
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;

use crate::groups::{counters, moves};
use crate::kernel::{Address, Task, TypedTask, has};
use crate::select::{self, PIDS, TIDS, selectors};
use crate::sys::{CONFIG, EEXIST, enabled, entry, setting};
use crate::{calls, members, schedule, stacks, status, timeline};

/// Whether the hook that retires the task may already have run.
#[inline(always)]
fn is_gone(task: Task) -> bool {
    if enabled(&CONFIG.watches_switches) { task.is_dead() } else { task.is_exiting() }
}

/// Starts tracing a thread of the process called `name`. False if it was traced or may not be.
#[inline(never)]
pub fn adopt(task: Task, name: Address, named: bool) -> bool {
    let Some(selectors) = selectors() else { return false };
    let (pid, tid) = (task.visible_pid(), task.visible_tid());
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
            (thread.pid, thread.tid, thread.named) = (pid, tid, named.into());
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

#[inline(never)]
fn begin(task: Task, thread: &mut Thread, name: Address) {
    thread.cpu_at_start = task.cpu_time();
    thread.cpu_at_switch = thread.cpu_at_start;
    if enabled(&CONFIG.follows_states) {
        schedule::open(task, &mut thread.schedule);
    }
    timeline::started(task, thread, name);
}

#[inline(always)]
fn end(task: Task, thread: &mut Thread) {
    timeline::ended(task, thread);
    if enabled(&CONFIG.summary) {
        schedule::account::publish(task, thread);
    }
    if enabled(&CONFIG.by_group) {
        counters::settle(task, &mut thread.schedule);
    }
}

/// Seccomp refuses a call before the kernel's tracepoint, so the report has to warn of filters.
#[inline(always)]
fn note_filter(task: Task) {
    if has(Field::TaskSeccompMode) && task.0.read::<u32>(Field::TaskSeccompMode) != 0 {
        status::thread_filtered();
    }
}

#[inline(always)]
fn note_image(task: Task, thread: &mut Thread) {
    (thread.memory, thread.image) = (task.memory().0, stacks::identify_image(task));
    (thread.executable_pages, thread.python_state) = (0, 0);
}

#[inline(never)]
pub fn retire(task: Task) {
    members::remove_state(task, |thread| {
        end(task, thread);
        note_filter(task);
        status::thread_ended(thread);
    });
}

#[inline(always)]
pub fn seed(task: Task) {
    let Some(selectors) = selectors() else { return };
    let given = entry(PIDS.get_ptr_mut(task.visible_pid()));
    let named = given.is_some();
    if let Some(found) = given
        && !is_gone(task)
    {
        *found = 1;
    }
    let matched = select::has_name(selectors.name_start, task, task.process_name())
        || select::in_cgroup(selectors, task);
    if matched {
        status::thread_matched();
    }
    let descends = selectors.follow_children != 0 && members::contains(task.parent().tid());
    let selected = named || matched || descends || selectors.all != 0;
    if selected && adopt(task, task.process_name(), named) {
        status::thread_seeded();
    }
}

#[inline(always)]
pub fn created(creator: TypedTask, new: TypedTask) {
    let Some(selectors) = selectors() else { return };
    let (task, tid) = (new.untyped(), new.tid());
    // The bit is the last owner's, unless a scan has just found this task.
    if members::contains(tid) && members::state(task).is_none() {
        members::remove(tid);
    }
    if enabled(&CONFIG.follows_rules) {
        return moves::created(creator.untyped(), task);
    }
    let tgid: u32 = new.0.read(Field::TaskTgid);
    let is_thread = tid != tgid;

    let inherited =
        members::contains(creator.tid()) && (is_thread || selectors.follow_children != 0);
    if inherited || selectors.all != 0 || select::in_cgroup(selectors, task) {
        let parent = members::state(creator.untyped());
        adopt(
            task,
            task.process_name(),
            is_thread && parent.as_ref().is_some_and(|it| it.named != 0),
        );
        // The creator may have matched by a name that is longer than `comm`, or that it has lost.
        if let (Some(thread), Some(parent)) = (members::state(task), parent) {
            thread.reports_io |= parent.reports_io;
            if thread.memory == parent.memory {
                thread.executable_pages = parent.executable_pages;
            }
        }
    }
}

#[inline(always)]
pub fn executed(executor: TypedTask, old_tid: u32, program: Address) {
    let Some(selectors) = selectors() else { return };
    let task = executor.untyped();
    let full_name = || select::program_name(program);

    if members::contains(old_tid) {
        if old_tid != executor.tid() {
            take_over_leader(task);
        }
    } else if selectors.launched != 0 && selectors.launched == task.visible_pid() {
        selectors.launched = 0;
        adopt(task, task.process_name(), true);
        if enabled(&CONFIG.count_syscalls) {
            calls::count(CallKey::entered(table::NATIVE, setting(&CONFIG.execve)));
        }
    } else if !enabled(&CONFIG.follows_rules)
        && selectors.name_start != 0
        && select::has_name(selectors.name_start, task, full_name())
    {
        adopt(task, task.process_name(), false);
    } else {
        // With `--tid`, the leader may have been traced and this thread not.
        if old_tid != executor.tid() {
            members::remove(executor.tid());
        }
        return;
    }
    if let Some(thread) = members::state(task) {
        if !enabled(&CONFIG.follows_rules) {
            let wanted = select::reports_io(selectors, task, task.process_name())
                || select::reports_io(selectors, task, full_name());
            thread.reports_io = wanted.into();
        }
        note_image(task, thread);
    }
}

/// A thread that calls `exec` gets the leader's id. The timeline ends the old id and starts that.
#[inline(never)]
fn take_over_leader(task: Task) {
    members::insert(task.tid());
    if let Some(thread) = members::state(task) {
        end(task, thread);
        thread.tid = thread.pid;
        begin(task, thread, task.process_name());
    }
}

/// The hook fires before the task has its new name.
#[inline(always)]
pub fn renamed(task: Task, name: Address) {
    let Some(selectors) = selectors() else { return };
    if select::has_name(selectors.name_start, task, name) {
        adopt_process(task, name);
    }
    if members::contains(task.tid()) && select::has_name(selectors.io_name_start, task, name) {
        task.for_each_thread(|task| {
            if let Some(thread) = members::state(task) {
                thread.reports_io = 1;
            }
        });
    }
}

#[inline(always)]
pub fn moved(task: Task, whole_process: bool) {
    if selectors().is_some_and(|selectors| select::in_cgroup(selectors, task)) {
        if whole_process {
            adopt_process(task, task.process_name());
        } else {
            adopt(task, task.process_name(), false);
        }
    }
}

#[inline(always)]
fn adopt_process(task: Task, name: Address) {
    task.for_each_thread(move |thread| {
        if !members::contains(thread.tid()) {
            adopt(thread, name, false);
        }
    });
}
