//! The programs that user space runs over all tasks.

use tracer_ebpf::group::{CounterKey, TRACED};

use crate::groups::moves;
use crate::iteration::TaskIteration;
use crate::listener::Listener;
use crate::listeners::All;
use crate::{counters, lifecycle, status};

/// Finds the targets that existed before the hooks did.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn seed(iteration: &TaskIteration) -> i32 {
    iteration.any_task(|task| lifecycle::seed(task.untyped()))
}

/// Puts the existing tasks in groups by the rules, at the start and whenever the rules change.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn regroup(iteration: &TaskIteration) -> i32 {
    iteration.any_task(|task| moves::seed(task.untyped()))
}

/// Gives the tasks the switches that their groups have now, without matching them to rules again.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn update_switches(iteration: &TaskIteration) -> i32 {
    iteration.any_task(|task| {
        if moves::place(task.untyped()) {
            status::thread_seeded();
        }
    })
}

/// Counts what is in progress, ahead of a slice.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn flush_threads(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| All::flush(task.untyped(), thread))
}

/// Counts what is in progress ahead of a slice, and also the threads of each group.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn flush_groups(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        // It has only just been adopted, and has no group yet.
        if thread.membership.switches == 0 {
            return;
        }
        All::is_scanned(task, thread);
        All::flush(task.untyped(), thread);
        let group = thread.membership.group;
        counters::add(&CounterKey { group, number: 0, table: TRACED, detail: 0 }, 0);
    })
}
