//! Decides which tasks to trace: in a scan, and at creation, `exec`, a rename or a change of
//! cgroup.

use tracer_ebpf::field::Field;

use crate::groups::moves;
use crate::kernel::{Address, Task, TypedTask};
use crate::listener::Listener;
use crate::listeners::All;
use crate::select::{self, PIDS, selectors};
use crate::sys::{CONFIG, enabled, entry};
use crate::thread::claim;
use crate::threads::{adopt, adopt_process, begin, is_gone, note_image};
use crate::{members, status};

/// Starts tracing an existing task that a scan has found, if a selector chooses it.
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
    let claim = if named { claim::NAMED } else { claim::SELECTED };
    if selected && adopt(task, task.process_name(), claim) {
        status::thread_seeded();
    }
}

/// Starts tracing a new task if it inherits that from its creator, or if a selector or a group's
/// rule chooses it.
#[inline(always)]
pub fn created(creator: TypedTask, new: TypedTask) {
    let Some(selectors) = selectors() else { return };
    let task = new.untyped();
    let tid = new.tid();
    // If the bit is set, it is left from the tid's last owner, unless a scan has just found this
    // task.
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
        let claim = match parent.as_ref().map(|parent| parent.claim) {
            Some(claim::NAMED) if is_thread => claim::NAMED,
            Some(claim::FOLLOWED) => claim::FOLLOWED,
            _ => claim::SELECTED,
        };
        adopt(task, task.process_name(), claim);
        // The creator may have matched by a name that is longer than `comm`, or that it has lost.
        if let (Some(thread), Some(parent)) = (members::state(task), parent) {
            thread.reports_io |= parent.reports_io;
            if thread.memory == parent.memory {
                thread.executable_pages = parent.executable_pages;
            }
        }
    }
}

/// Handles an `exec`: starts tracing the launched command or a program whose name matches, and
/// notes a traced thread's new program. `program` is the kernel's `linux_binprm`.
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
        adopt(task, task.process_name(), claim::NAMED);
        All::is_launched();
    } else if !enabled(&CONFIG.follows_rules)
        && selectors.name_start != 0
        && select::has_name(selectors.name_start, task, full_name())
    {
        adopt(task, task.process_name(), claim::SELECTED);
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
        All::ends(task, thread);
        thread.tid = thread.pid;
        begin(task, thread, task.process_name());
    }
}

/// Starts tracing a process, or reporting its socket bytes, if its new name matches. The name is
/// passed in because the hook fires before the task has it.
#[inline(always)]
pub fn renamed(task: Task, name: Address) {
    let Some(selectors) = selectors() else { return };
    if select::has_name(selectors.name_start, task, name) {
        adopt_process(task, name, claim::SELECTED);
    }
    if members::contains(task.tid()) && select::has_name(selectors.io_name_start, task, name) {
        task.for_each_thread(|task| {
            if let Some(thread) = members::state(task) {
                thread.reports_io = 1;
            }
        });
    }
}

/// Starts tracing a thread, or its whole process, if it has moved into a selected cgroup.
#[inline(always)]
pub fn moved(task: Task, whole_process: bool) {
    if selectors().is_some_and(|selectors| select::in_cgroup(selectors, task)) {
        if whole_process {
            adopt_process(task, task.process_name(), claim::SELECTED);
        } else {
            adopt(task, task.process_name(), claim::SELECTED);
        }
    }
}
