//! A task at any address, such as one found on a list.

use tracer_ebpf::field::Field;
use zerocopy::{FromBytes, IntoBytes};

use super::{Address, PF_EXITING, PF_IO_WORKER, TASK_DEAD, offset};
use crate::sys::{CONFIG, iterate, setting};

const MAX_PID_NAMESPACE_DEPTH: u32 = 33;

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Task(pub Address);

impl Task {
    /// Wraps the address of a `task_struct`.
    pub fn at(address: u64) -> Self {
        Self(Address(address))
    }

    /// Returns the thread id in the initial pid namespace.
    pub fn tid(self) -> u32 {
        self.0.read(Field::TaskTid)
    }

    /// Returns the process id in the initial pid namespace.
    pub fn tgid(self) -> u32 {
        self.0.read(Field::TaskTgid)
    }

    /// Returns whether this is the main thread of its process.
    pub fn is_leader(self) -> bool {
        self.tid() == self.tgid()
    }

    /// Returns the address of the task's cgroup in the unified (v2) hierarchy.
    pub fn cgroup(self) -> Address {
        self.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified)
    }

    /// Returns the main thread of the task's process.
    pub fn leader(self) -> Self {
        Self(self.0.follow(Field::TaskLeader))
    }

    /// Returns the task's `real_parent`, which a debugger's attach does not change.
    pub fn parent(self) -> Self {
        Self(self.0.follow(Field::TaskParent))
    }

    /// Returns whether the task is in `TASK_DEAD`, the state in which it makes its last switch.
    pub fn is_dead(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == TASK_DEAD
    }

    /// Returns whether the task has begun to exit.
    pub fn is_exiting(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_EXITING != 0
    }

    /// Returns whether the task is one of io_uring's threads.
    pub fn is_io_worker(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_IO_WORKER != 0
    }

    /// Returns the task's CPU time in nanoseconds, as of the scheduler's last update.
    pub fn cpu_time(self) -> u64 {
        self.0.read(Field::TaskCpuTime)
    }

    /// Returns the low bits of the task's start time, which tell it from other tasks that had its
    /// id. A thread that calls `exec` takes over the leader's, along with its id.
    pub fn instance(self) -> u32 {
        self.0.read::<u64>(Field::TaskStartTime) as u32
    }

    /// Returns the address of the process's name, which is its main thread's `comm`.
    pub fn process_name(self) -> Address {
        self.leader().0.member(Field::TaskName)
    }

    /// Returns the address of the executable's base name.
    pub fn executable_name(self) -> Address {
        let path = self.memory().follow(Field::MemoryExecutable).member(Field::FilePath);
        path.follow(Field::PathDentry).follow(Field::DentryName)
    }

    /// Returns the address of the task's `mm_struct`, or 0 if it has none.
    pub fn memory(self) -> Address {
        self.0.follow(Field::TaskMemory)
    }

    /// Returns the thread id in the tracer's pid namespace, or 0 if the task is not visible there.
    #[inline(never)]
    pub fn visible_tid(self) -> u32 {
        let pid = self.0.follow(Field::TaskPid);
        let levels = pid.read::<u32>(Field::PidLevel).saturating_add(1);
        iterate(levels.min(MAX_PID_NAMESPACE_DEPTH), 0, move |found, level| {
            let numbers = pid.member(Field::PidNumbers);
            let upid = Address(numbers.0 + u64::from(level) * offset(Field::UpidSize));
            let namespace: u32 = upid.follow(Field::UpidNamespace).read(Field::PidNamespaceInode);
            if namespace == setting(&CONFIG.pid_namespace) {
                *found = upid.read(Field::UpidNumber);
            }
            *found == 0
        })
    }

    /// Returns the process id in the tracer's pid namespace, or 0 if the task is not visible there.
    pub fn visible_pid(self) -> u32 {
        self.leader().visible_tid()
    }

    /// Visits all threads of the process, the oldest first.
    #[inline(always)]
    pub fn for_each_thread(self, visit: impl Fn(Task)) {
        self.find_thread(move |thread| {
            visit(thread);
            false
        });
    }

    /// Tells whether the process has no other thread.
    #[inline(always)]
    pub fn is_only_thread(self) -> bool {
        // Only in a list of one do both neighbours lead to its head.
        let [next, previous]: [u64; 2] = self.0.read(Field::TaskThreadNode);
        next == previous
    }

    /// Returns the oldest thread of the process for which `is_wanted` is true.
    #[inline(always)]
    pub fn find_thread(self, is_wanted: impl Fn(Task) -> bool) -> Option<Self> {
        let head = self.0.follow(Field::TaskSignal).member(Field::SignalThreads);
        let task_of = |node: Address| Task::at(node.0 - offset(Field::TaskThreadNode));
        let node = iterate(super::TID_LIMIT, head, move |node, _| {
            *node = node.get();
            *node != head && node.0 != 0 && !is_wanted(task_of(*node))
        });
        (node != head && node.0 != 0).then(|| task_of(node))
    }
}
