//! A task as a hook hands it over, for the hot paths.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::{INVISIBLE, TaskName};

use super::{PF_IO_WORKER, PF_KTHREAD, TASK_DEAD, Task, Typed};
use crate::sys::{CONFIG, enabled};

/// A `comm`, as the two words in which it is cheapest to copy.
pub type Name = [u64; 2];

#[derive(Clone, Copy)]
pub struct TypedTask(pub Typed);

impl TypedTask {
    /// Wraps a `task_struct` pointer that the verifier has a type for.
    #[inline(always)]
    pub fn new(pointer: *const u8) -> Self {
        Self(Typed(pointer))
    }

    /// Returns the task that is running on this CPU.
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no arguments.
        Self::new(unsafe { bpf_get_current_task_btf() }.cast())
    }

    /// Returns the same task as a `Task`, whose reads go through a helper.
    #[inline(always)]
    pub fn untyped(self) -> Task {
        Task(self.0.address())
    }

    /// Returns the thread id in the initial pid namespace.
    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0.read(Field::TaskTid)
    }

    /// Returns whether the task is in `TASK_DEAD`, the state in which it makes its last switch.
    #[inline(always)]
    pub fn is_dead(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == TASK_DEAD
    }

    /// Returns the task's CPU time in nanoseconds, as of the scheduler's last update.
    #[inline(always)]
    pub fn cpu_time(self) -> u64 {
        self.0.read(Field::TaskCpuTime)
    }

    /// Returns when the task was created, on `CLOCK_MONOTONIC`.
    #[inline(always)]
    pub fn start_time(self) -> u64 {
        self.0.read(Field::TaskStartTime)
    }

    /// Returns the `comm` of the process's main thread.
    #[inline(always)]
    pub fn process_name(self) -> Name {
        self.0.follow(Field::TaskLeader).read(Field::TaskName)
    }

    /// Returns the thread's own `comm`.
    #[inline(always)]
    pub fn name(self) -> Name {
        self.0.read(Field::TaskName)
    }

    /// Identifies the task's process, which need not be traced.
    #[inline(always)]
    pub fn process(self) -> TaskName {
        self.process_of(self.visible_id(Field::TaskTgid))
    }

    /// Identifies the task's process, whose pid is known.
    #[inline(always)]
    pub fn process_of(self, pid: u32) -> TaskName {
        let leader = self.0.follow(Field::TaskLeader);
        TaskName {
            id: pid,
            instance: leader.read::<u64>(Field::TaskStartTime) as u32,
            name: leader.read(Field::TaskName),
        }
    }

    /// Identifies the task as a thread of `process`.
    #[inline(always)]
    pub fn thread_of(self, process: &TaskName) -> TaskName {
        let id = self.visible_id(Field::TaskTid);
        TaskName { id, instance: process.instance, name: self.name() }
    }

    /// Returns the id of the task's cgroup in the unified (v2) hierarchy.
    #[inline(always)]
    pub fn cgroup_id(self) -> u64 {
        let cgroup = self.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified);
        cgroup.follow(Field::CgroupNode).read(Field::NodeId)
    }

    /// Returns whether the task is running or waiting for a CPU.
    #[inline(always)]
    pub fn is_runnable(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == 0
    }

    /// Returns whether the task is neither runnable nor still on a CPU. This is for a task that is
    /// seen from another CPU.
    #[inline(always)]
    pub fn is_blocked(self) -> bool {
        !self.is_runnable() && self.0.read::<u8>(Field::TaskOnCpu) == 0
    }

    /// Returns how often the task has blocked, which is its count of voluntary switches.
    #[inline(always)]
    pub fn switches(self) -> u64 {
        self.0.read(Field::TaskVoluntarySwitches)
    }

    /// Returns false for kernel threads and io_uring's threads, which never enter user mode.
    #[inline(always)]
    pub fn runs_user_code(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & (PF_KTHREAD | PF_IO_WORKER) == 0
    }

    /// `TaskTid` or `TaskTgid`, as the tracer's pid namespace has it. The idle task's is 0.
    #[inline(always)]
    fn visible_id(self, field: Field) -> u32 {
        let id = self.0.read(field);
        if id == 0 || enabled(&CONFIG.sees_all_tasks) {
            return id;
        }
        let task = self.untyped();
        match if matches!(field, Field::TaskTid) { task.visible_tid() } else { task.visible_pid() }
        {
            0 => INVISIBLE,
            id => id,
        }
    }

    /// Returns the task's `pt_regs`: its registers as they were when it last entered the kernel.
    #[inline(always)]
    pub fn registers(self) -> Typed {
        // SAFETY: the verifier checks that the pointer is to a task.
        Typed(unsafe { bpf_task_pt_regs(self.0.raw()) } as *const u8)
    }
}
