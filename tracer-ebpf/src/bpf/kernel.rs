//! Reading the kernel's structures, at the offsets that the loader found.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::INVISIBLE;
use tracer_ebpf::unwind::Registers;
use zerocopy::{FromBytes, IntoBytes};

use crate::sys::{CONFIG, enabled, iterate, read_kernel, setting, zeroed};

const TASK_DEAD: u32 = 0x80;
const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x20_0000;
const MAX_PID_NAMESPACE_DEPTH: u32 = 33;

/// A `comm`, as the two words in which it is cheapest to copy.
pub type Name = [u64; 2];

#[inline(always)]
pub fn offset(field: Field) -> u64 {
    setting(&CONFIG.offsets[field as usize]).into()
}

#[inline(always)]
pub fn has(field: Field) -> bool {
    offset(field) != Field::ABSENT.into()
}

/// Any kernel address. Each read calls a helper, and gives zero if the address is bad.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    #[inline(always)]
    pub fn member(self, field: Field) -> Self {
        Self(self.0 + offset(field))
    }

    #[inline(always)]
    pub fn get<T: FromBytes>(self) -> T {
        read_kernel(self.0)
    }

    #[inline(always)]
    pub fn read<T: FromBytes>(self, field: Field) -> T {
        self.member(field).get()
    }

    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        self.read(field)
    }

    /// An element of the array of pointers that starts here.
    #[inline(always)]
    pub fn element(self, index: u32) -> Self {
        read_kernel(self.0 + u64::from(index) * 8)
    }
}

/// A pointer whose type the verifier knows, so that a read is one instruction.
#[derive(Clone, Copy)]
pub struct Typed(*const u8);

impl Typed {
    #[inline(always)]
    pub fn new(pointer: *const u8) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn read<T: FromBytes>(self, field: Field) -> T {
        // SAFETY: the verifier checks the access against the type, and a fault reads as zero.
        unsafe { self.0.add(offset(field) as usize).cast::<T>().read() }
    }

    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.read::<u64>(field) as *const u8)
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        Address(self.0 as u64)
    }

    #[inline(always)]
    pub fn raw<T>(self) -> *mut T {
        self.0.cast_mut().cast()
    }
}

/// A task as a hook hands it over, for the hot paths.
#[derive(Clone, Copy)]
pub struct TypedTask(pub Typed);

impl TypedTask {
    #[inline(always)]
    pub fn new(pointer: *const u8) -> Self {
        Self(Typed(pointer))
    }

    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no arguments.
        Self::new(unsafe { bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn untyped(self) -> Task {
        Task(self.0.address())
    }

    /// The id in the initial pid namespace.
    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0.read(Field::TaskTid)
    }

    #[inline(always)]
    pub fn is_dead(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == TASK_DEAD
    }

    #[inline(always)]
    pub fn in_compat_call(self) -> bool {
        self.0.read::<u32>(Field::TaskAbiFlags) & setting(&CONFIG.compat_flag) != 0
    }

    #[inline(always)]
    pub fn cpu_time(self) -> u64 {
        self.0.read(Field::TaskCpuTime)
    }

    #[inline(always)]
    pub fn process_name(self) -> Name {
        self.0.follow(Field::TaskLeader).read(Field::TaskName)
    }

    #[inline(always)]
    pub fn name(self) -> Name {
        self.0.read(Field::TaskName)
    }

    /// Running, or waiting for a CPU.
    #[inline(always)]
    pub fn is_runnable(self) -> bool {
        self.0.read::<u32>(Field::TaskState) == 0
    }

    /// For a task that is seen from another CPU.
    #[inline(always)]
    pub fn is_blocked(self) -> bool {
        !self.is_runnable() && self.0.read::<u8>(Field::TaskOnCpu) == 0
    }

    /// How often it has blocked.
    #[inline(always)]
    pub fn switches(self) -> u64 {
        self.0.read(Field::TaskVoluntarySwitches)
    }

    #[inline(always)]
    pub fn runs_user_code(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & (PF_KTHREAD | PF_IO_WORKER) == 0
    }

    /// `TaskTid` or `TaskTgid`, as the tracer's pid namespace has it. The idle task's is 0.
    #[inline(always)]
    pub fn visible_id(self, field: Field) -> u32 {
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

    /// As they were when the task last entered the kernel.
    #[inline(always)]
    pub fn registers(self) -> Typed {
        // SAFETY: the verifier checks that the pointer is to a task.
        Typed(unsafe { bpf_task_pt_regs(self.0.raw()) } as *const u8)
    }

    #[inline(always)]
    pub fn user_registers(self, registers: &mut Registers) {
        let saved = self.registers();
        *registers = zeroed();
        (registers.pc, registers.sp) =
            (saved.read(Field::RegistersPc), saved.read(Field::RegistersSp));
        if saved.read::<i32>(Field::RegistersCallNumber) != -1 {
            // What follows a system call may be another function, or none.
            registers.pc -= 1;
        }
        if has(Field::RegistersFp) {
            registers.fp.value = saved.read(Field::RegistersFp);
            registers.bx.value = saved.read(Field::RegistersBx);
        } else {
            let numbered = saved.address().member(Field::RegistersNumbered);
            (registers.fp.value, registers.link) = (numbered.element(29).0, numbered.element(30).0);
        }
    }
}

/// A task at any address, such as one found on a list.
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

    pub fn is_leader(self) -> bool {
        self.tid() == self.0.read::<u32>(Field::TaskTgid)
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
        let node = iterate(crate::members::TID_LIMIT, head, move |node, _| {
            *node = node.get();
            *node != head && node.0 != 0 && !is_wanted(task_of(*node))
        });
        (node != head && node.0 != 0).then(|| task_of(node))
    }
}
