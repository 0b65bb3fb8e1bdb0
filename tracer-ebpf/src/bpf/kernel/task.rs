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
    pub fn at(address: u64) -> Self {
        Self(Address(address))
    }

    /// The id in the initial pid namespace.
    pub fn tid(self) -> u32 {
        self.0.read(Field::TaskTid)
    }

    pub fn tgid(self) -> u32 {
        self.0.read(Field::TaskTgid)
    }

    pub fn is_leader(self) -> bool {
        self.tid() == self.tgid()
    }

    pub fn cgroup(self) -> Address {
        self.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified)
    }

    pub fn leader(self) -> Self {
        Self(self.0.follow(Field::TaskLeader))
    }

    pub fn parent(self) -> Self {
        Self(self.0.follow(Field::TaskParent))
    }

    pub fn is_dead(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == TASK_DEAD
    }

    pub fn is_exiting(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_EXITING != 0
    }

    pub fn is_io_worker(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_IO_WORKER != 0
    }

    pub fn cpu_time(self) -> u64 {
        self.0.read(Field::TaskCpuTime)
    }

    /// The low bits of its start time, which tell it from other tasks that had its id. A thread
    /// that calls `exec` takes over the leader's, along with its id.
    pub fn instance(self) -> u32 {
        self.0.read::<u64>(Field::TaskStartTime) as u32
    }

    /// Where the name of the process is.
    pub fn process_name(self) -> Address {
        self.leader().0.member(Field::TaskName)
    }

    /// Where the base name of the executable is.
    pub fn executable_name(self) -> Address {
        let path = self.memory().follow(Field::MemoryExecutable).member(Field::FilePath);
        path.follow(Field::PathDentry).follow(Field::DentryName)
    }

    pub fn memory(self) -> Address {
        self.0.follow(Field::TaskMemory)
    }

    /// The id as the tracer's pid namespace has it; 0 for a task that cannot be seen from there.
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
