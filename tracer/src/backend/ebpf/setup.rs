//! What the kernel programs are loaded with. Each feature of a session adds what it needs.

use std::collections::{BTreeMap, BTreeSet};

use tracer_ebpf::config::Config;
use zerocopy::FromZeros;

/// A tracepoint, and its program. They are attached in this order, in which those that end
/// something come before those that begin it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    SchedWaking,
    SchedWakeup,
    SchedWakeupNew,
    SchedMigrateTask,
    IrqHandlerEntry,
    SoftirqEntry,
    SchedSwitch,
    SchedProcessExit,
    CgroupRmdir,
    SysExit,
    SysEnter,
    BlockBioQueue,
    TaskNewtask,
    SchedProcessExec,
    TaskRename,
    CgroupAttachTask,
}

impl Hook {
    /// Returns the name of the tracepoint, which is also that of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::SchedWaking => "sched_waking",
            Self::SchedWakeup => "sched_wakeup",
            Self::SchedWakeupNew => "sched_wakeup_new",
            Self::SchedMigrateTask => "sched_migrate_task",
            Self::IrqHandlerEntry => "irq_handler_entry",
            Self::SoftirqEntry => "softirq_entry",
            Self::SchedSwitch => "sched_switch",
            Self::SchedProcessExit => "sched_process_exit",
            Self::CgroupRmdir => "cgroup_rmdir",
            Self::SysExit => "sys_exit",
            Self::SysEnter => "sys_enter",
            Self::BlockBioQueue => "block_bio_queue",
            Self::TaskNewtask => "task_newtask",
            Self::SchedProcessExec => "sched_process_exec",
            Self::TaskRename => "task_rename",
            Self::CgroupAttachTask => "cgroup_attach_task",
        }
    }
}

/// A program that is not on a tracepoint, by name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// It is run over all tasks, on request.
    Scan(&'static str),
    Timer(&'static str),
    Uprobe(&'static str),
}

pub struct Setup {
    /// The verifier removes the code of whatever this leaves off.
    pub config: Config,
    /// A map that is not listed has the size that the object gives it, which is mostly one entry.
    pub map_sizes: BTreeMap<&'static str, u32>,
    /// The whole machine pays for a hook, so only these are attached.
    pub hooks: BTreeSet<Hook>,
    /// These are only loaded, so that a reload can attach them.
    pub standby_hooks: BTreeSet<Hook>,
    pub programs: BTreeSet<Program>,
    /// How many threads can be traced at once.
    pub max_threads: u32,
}

impl Setup {
    /// Creates a setup that traces nothing yet.
    pub fn new(max_threads: u32) -> Self {
        Self {
            config: Config::new_zeroed(),
            map_sizes: BTreeMap::from([("THREADS", max_threads)]),
            hooks: BTreeSet::new(),
            standby_hooks: BTreeSet::new(),
            programs: BTreeSet::new(),
            max_threads,
        }
    }

    /// Has the programs see each context switch. A thread then ends at its last one.
    pub fn watch_switches(&mut self) {
        self.config.watches_switches = 1;
        self.hooks.insert(Hook::SchedSwitch);
    }

    /// Has the programs keep each thread's time on a CPU.
    pub fn follow_states(&mut self) {
        self.watch_switches();
        self.config.follows_states = 1;
    }

    /// Has the programs also tell a thread's time waiting for a CPU from its time blocked.
    pub fn time_waits(&mut self) {
        self.follow_states();
        self.hooks.extend([Hook::SchedWakeup, Hook::SchedWakeupNew]);
    }
}
