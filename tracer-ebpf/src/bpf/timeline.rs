//! Writing the timeline's records, to a ring for each CPU.

use aya_ebpf::btf_maps::{ArrayOfMaps, RingBuf};

use aya_ebpf::macros::btf_map;
use tracer_ebpf::status::Loss;
use tracer_ebpf::thread::Thread;
use tracer_ebpf::timeline::{Record, kind};

use crate::kernel::{Address, Name, Task, TypedTask};
use crate::sys::{CONFIG, cpu, enabled, now, setting, waiting_bytes, wakeup_flag};
use crate::{members, status};

/// What a record takes in the ring, with its header.
const SLOT: u64 = size_of::<Record>() as u64 + 8;

type Ring = RingBuf<Record, 4096>;

#[btf_map]
static TIMELINE: ArrayOfMaps<Ring, 1> = ArrayOfMaps::new();

#[inline(always)]
fn emit(thread: &Thread, name: Name, kind: u64, amount: u64, total: u64) {
    let Some(ring) = TIMELINE.get(cpu() & setting(&CONFIG.ring_mask)) else { return };
    let Some(mut slot) = ring.reserve(0) else {
        return status::lose(Loss::RingFull, if kind == kind::EXIT { 2 } else { 1 });
    };
    slot.write(Record { time: now(), kind, amount, total, pid: thread.pid, tid: thread.tid, name });
    // A wakeup costs an interrupt, so only the few records that cross the level send one.
    let crossed = waiting_bytes(ring).wrapping_sub(setting(&CONFIG.wake_level)) < 4 * SLOT;
    slot.submit(wakeup_flag(crossed));
}

/// Writes the record of a thread's start, if the timeline is on.
#[inline(always)]
pub fn started(task: Task, thread: &Thread, name: Address) {
    if enabled(&CONFIG.timeline) {
        emit(thread, name.get(), kind::START, 0, 0);
        // A polling io_uring thread moves bytes with no system call at all.
        if thread.reports_io != 0 && task.is_io_worker() {
            status::lose(Loss::UncountedIo, 1);
        }
    }
}

/// Writes a record of the CPU time that a thread has used since its last switch.
#[inline(always)]
pub fn switched_out(task: TypedTask) {
    if let Some(thread) = members::state_or_lose(task.untyped()) {
        let cpu_time = task.cpu_time();
        let slice = cpu_time - core::mem::replace(&mut thread.cpu_at_switch, cpu_time);
        emit(thread, task.process_name(), kind::SCHED, slice, 0);
    }
}

/// Writes the record of a thread's end, with its last slice and its total CPU time under trace, if
/// the timeline is on.
#[inline(always)]
pub fn ended(task: Task, thread: &Thread) {
    if enabled(&CONFIG.timeline) {
        let cpu_time = task.cpu_time();
        let slice = cpu_time - thread.cpu_at_switch;
        let total = cpu_time - thread.cpu_at_start;
        emit(thread, task.process_name().get(), kind::EXIT, slice, total);
    }
}

/// Writes a record of bytes moved on an IP socket. `kind` is `kind::READ` or `kind::WRITE`.
#[inline(always)]
pub fn moved_bytes(task: TypedTask, thread: &Thread, kind: u64, bytes: u64) {
    emit(thread, task.process_name(), kind, bytes, 0);
}
