//! The `proc` provider: the lives of processes and threads, and signals.

use super::{Provider, Site};

pub struct Proc;

impl Provider for Proc {
    fn prelude(&self) -> &'static str {
        "inline int __is_new_process = __argument_task[1]->pid == __argument_task[1]->tgid;
        inline int __exit_reason = __task->exit_code & 0x80 ? CLD_DUMPED :
            __task->exit_code & 0x7f ? CLD_KILLED : CLD_EXITED;

        /* Threads that exit together can each find none left, so the first to say so is the last. */
        uint64_t __exited[4096];
        inline int __is_last_thread = __task->signal->live.counter == 0 &&
            __swap(__exited[__task->tgid & 4095], __task->group_leader->start_time) !=
            __task->group_leader->start_time;"
    }

    #[rustfmt::skip]
    fn sites(&self) -> Vec<Site> {
        let on = |name, tracepoint, arguments: &[&str]| Site::portable("proc", name, tracepoint, arguments);
        vec![
            on("create", "sched_process_fork", &["__process[1]"]).when("__is_new_process"),
            on("lwp-create", "sched_process_fork", &["__thread[1]", "__process[1]"]),
            on("start", "sched_process_fork", &[]).when("__is_new_process").of_task("__context(1)"),
            on("lwp-start", "sched_process_fork", &[]).of_task("__context(1)"),
            on("exec", "sys_enter", &["__quietly(copyinstr(__argument[0]))"]).when("__is_exec"),
            on("exec-failure", "sys_exit", &["__errno"]).when("__has_failed && __is_exec"),
            on("exec-success", "sched_process_exec", &[]),
            on("lwp-exit", "sched_process_exit", &[]),
            on("exit", "sched_process_exit", &["__exit_reason"]).when("__is_last_thread"),
            on("signal-send", "signal_generate", &["__thread[2]", "__process[2]", "(int)__context(0)"]),
            on("signal-handle", "signal_deliver", &["(int)__context(0)"]),
        ]
    }
}
