//! The `sched` provider: threads that go to sleep, wake up, and take or leave a CPU.

use super::{Catalog, Part, Provider, Search, Site};

pub const IS_PREEMPTED: &str = "__task->pid && __state[__task] == 0";

pub struct Sched;

impl Provider for Sched {
    fn sites(&self) -> Vec<Site> {
        let on = |name, tracepoint, arguments| Site::portable("sched", name, tracepoint, arguments);
        let woken = ["__thread[0]", "__process[0]", "__processor[0]"];
        let previous = ["__thread[1]", "__process[1]", "__processor[1]"];
        let next = ["__thread[2]", "__process[2]", "__processor[2]"];
        vec![
            on("sleep", "sched_switch", &[]).when("__state[__task] & 3"),
            on("preempt", "sched_switch", &[]).when(IS_PREEMPTED),
            on("enqueue", "sched_switch", &previous).when(IS_PREEMPTED),
            on("dequeue", "sched_switch", &next).when("__argument_task[2]->pid"),
            on("off-cpu", "sched_switch", &next[..2]),
            on("on-cpu", "sched_switch", &[]).of_task("__context(2)"),
            on("wakeup", "sched_waking", &woken[..2]),
            on("enqueue", "sched_wakeup", &woken),
            on("enqueue", "sched_wakeup_new", &woken),
        ]
    }

    /// Scripts name `remain-cpu` beside `on-cpu`, for a thread that has had `preempt` and then runs on.
    fn find(&mut self, _: &mut Catalog, search: &mut Search<'_>) -> Result<(), String> {
        let description = search.description;
        // On Linux a thread that has had that probe always leaves its CPU.
        search.may_find_nothing |= description.text(Part::Provider) == "sched"
            && description.text(Part::Name) == "remain-cpu";
        Ok(())
    }
}
