//! Each process's parent and arguments. They are read here, as it may live for only a millisecond.

use aya_ebpf::btf_maps::{PerCpuArray, RingBuf};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::command::{CommandRecord, MAX_ARGUMENT_BYTES};
use tracer_ebpf::field::Field;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::iteration::TaskIteration;
use crate::kernel::{Member, TypedTask};
use crate::listener::Listener;
use crate::memory::{Current, Memory, TaskMemory};
use crate::switch::{Switch, settings};
use crate::sys::{self, entry};
use crate::{members, status};

settings! {
    COMMANDS: Switch;
    ARGUMENTS_START: Member;
    ARGUMENTS_END: Member;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Command {
    record: CommandRecord,
    arguments: [u8; MAX_ARGUMENT_BYTES],
}

/// Each program has a place of its own, since one can be preempted by another.
mod place {
    pub const FORK: u32 = 0;
    pub const EXEC: u32 = 1;
    pub const SCAN: u32 = 2;
}

#[btf_map]
static COMMAND_SCRATCH: PerCpuArray<Command, 3> = PerCpuArray::new();
#[btf_map]
static COMMAND_RING: RingBuf<u64, 4096> = RingBuf::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Commands;

impl Listener for Commands {
    #[inline(always)]
    fn is_created(task: TypedTask) {
        if let Some(command) = begin(task, place::FORK) {
            send(command, 0);
        }
    }

    #[inline(always)]
    fn has_executed(task: TypedTask) {
        send_with_arguments(task, place::EXEC, Current);
    }
}

/// Tells of the processes that ran before the session.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_commands(iteration: &TaskIteration) -> i32 {
    iteration.any_task(|task| send_with_arguments(task, place::SCAN, TaskMemory(task)))
}

/// Starts a record, if the task is the main thread of a traced process.
#[inline(always)]
fn begin(task: TypedTask, place: u32) -> Option<&'static mut Command> {
    let tid = task.tid();
    if !COMMANDS.is_loaded() || !members::contains(tid) || tid != task.0.read(Field::TaskTgid) {
        return None;
    }
    let thread = members::state(task.untyped()).filter(|thread| COMMANDS.is_on(thread))?;
    let command = entry(COMMAND_SCRATCH.get_ptr_mut(place))?;
    command.record.group = thread.membership.group;
    command.record.process = task.process_of(thread.pid);
    command.record.parent = TypedTask(task.0.follow(Field::TaskParent)).process();
    Some(command)
}

#[inline(always)]
fn send_with_arguments(task: TypedTask, place: u32, memory: impl Memory) {
    let Some(command) = begin(task, place) else { return };
    let address_space = task.untyped().memory();
    let start: u64 = address_space.read_member(&ARGUMENTS_START);
    command.record.bytes = address_space.read_member::<u64>(&ARGUMENTS_END).saturating_sub(start);
    let bytes = command.record.bytes.min(MAX_ARGUMENT_BYTES as u64) as u32;
    let is_read = memory.read_start(&mut command.arguments, bytes, start);
    send(command, if is_read { bytes as usize } else { 0 });
}

#[inline(always)]
fn send(command: &Command, argument_bytes: usize) {
    let bytes = size_of::<CommandRecord>() + sys::opaque(argument_bytes).min(MAX_ARGUMENT_BYTES);
    if !sys::ring_output(&COMMAND_RING, command, bytes, false) {
        status::lose(Loss::CommandRingFull, 1);
    }
}
