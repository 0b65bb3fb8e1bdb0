//! The kernel programs that a session can ask for.

/// A tracepoint, and its program. They are attached in this order, in which those that end
/// something come before those that begin it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// One that a single module has a program on, by its name.
    Own(&'static str),
    SchedWakeup,
    SchedWakeupNew,
    SchedSwitch,
    SchedProcessExit,
    CgroupRmdir,
    SysExit,
    SysEnter,
    TaskNewtask,
    SchedProcessExec,
    TaskRename,
    CgroupAttachTask,
}

impl Hook {
    /// Returns the name of the tracepoint, which is also that of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Own(name) => name,
            Self::SchedWakeup => "sched_wakeup",
            Self::SchedWakeupNew => "sched_wakeup_new",
            Self::SchedSwitch => "sched_switch",
            Self::SchedProcessExit => "sched_process_exit",
            Self::CgroupRmdir => "cgroup_rmdir",
            Self::SysExit => "sys_exit",
            Self::SysEnter => "sys_enter",
            Self::TaskNewtask => "task_newtask",
            Self::SchedProcessExec => "sched_process_exec",
            Self::TaskRename => "task_rename",
            Self::CgroupAttachTask => "cgroup_attach_task",
        }
    }
}

/// A program that is not on a tracepoint or a perf event, by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// It is run over all tasks, on request.
    Scan(&'static str),
    Uprobe(&'static str),
}
