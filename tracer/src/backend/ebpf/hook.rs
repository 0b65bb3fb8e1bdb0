//! The kernel programs that a session can ask for.

use aya::util::KernelVersion;

/// A tracepoint, and its program. They are attached in this order, in which those that end
/// something come before those that begin it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// One that a single module has a program on, by its name. A second program on a shared
    /// tracepoint is called `MODULE_at_TRACEPOINT`.
    Own(&'static str),
    SchedWaking,
    SchedWakeup,
    SchedWakeupNew,
    SchedSwitch,
    SchedProcessExit,
    CgroupRmdir,
    SockRecvLength,
    SockSendLength,
    SysExit,
    SysEnter,
    TaskNewtask,
    SchedProcessExec,
    TaskRename,
    CgroupAttachTask,
}

impl Hook {
    /// It makes up for a run of [`Self::TaskNewtask`] that the kernel has skipped.
    pub const LATE_CREATION: Self = Self::Own("sched_process_fork");
    pub const ON_SOCKETS: [Self; 2] = [Self::SockRecvLength, Self::SockSendLength];

    /// Returns the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Own(name) => name,
            Self::SchedWaking => "sched_waking",
            Self::SchedWakeup => "sched_wakeup",
            Self::SchedWakeupNew => "sched_wakeup_new",
            Self::SchedSwitch => "sched_switch",
            Self::SchedProcessExit => "sched_process_exit",
            Self::CgroupRmdir => "cgroup_rmdir",
            Self::SockRecvLength => "sock_recv_length",
            Self::SockSendLength => "sock_send_length",
            Self::SysExit => "sys_exit",
            Self::SysEnter => "sys_enter",
            Self::TaskNewtask => "task_newtask",
            Self::SchedProcessExec => "sched_process_exec",
            Self::TaskRename => "task_rename",
            Self::CgroupAttachTask => "cgroup_attach_task",
        }
    }
}

/// Tells whether the kernel may preempt a program on a tracepoint, as 7.2 does. No feature shows
/// that, so every Linux 7 is taken to.
pub fn preempts_probes() -> bool {
    KernelVersion::current().is_ok_and(|version| version >= KernelVersion::new(7, 0, 0))
}

/// Returns the tracepoint that the program with this name is on.
pub fn tracepoint_of(program: &str) -> &str {
    program.split_once("_at_").map_or(program, |(_, tracepoint)| tracepoint)
}

/// A program that is not on a tracepoint or a perf event, by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// It is run over all tasks, on request.
    Scan(&'static str),
    Uprobe(&'static str),
}
