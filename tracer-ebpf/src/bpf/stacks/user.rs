//! Unwinding a user stack, by the tables that user space makes of each file's `.eh_frame`.

use aya_ebpf::bindings::{BPF_F_INNER_MAP, BPF_F_MMAPABLE};
use aya_ebpf::btf_maps::{Array, HashOfMaps};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{Frame, MAX_FRAMES, end};
use tracer_ebpf::unwind::{Row, SEARCH_STEPS, Step};

use super::copy;
use super::mappings::{self, ODD};
use super::scratch::{CACHED_RULES, CachedRule, Scratch};
use crate::kernel::TypedTask;
use crate::members;
use crate::memory::Memory;
use crate::sys::{self, CONFIG, iterate, setting, zeroed};

type Table = Array<Row, 1, { (BPF_F_INNER_MAP | BPF_F_MMAPABLE) as usize }>;

/// By file index. A file without one has not been read yet.
#[btf_map]
static UNWIND_TABLES: HashOfMaps<u32, Table, 1> = HashOfMaps::new();

#[inline(always)]
pub fn unwind(scratch: &mut Scratch, task: TypedTask, memory: impl Memory) {
    let Some(thread) = members::state(task.untyped()) else {
        scratch.stack.record.end = end::BROKEN;
        return;
    };
    // Kernel threads have no user stack, nor has a task in the middle of `exec` or `exit`.
    let address_space: u64 = task.0.read(Field::TaskMemory);
    if address_space == 0 || address_space != thread.memory || !task.runs_user_code() {
        return;
    }
    task.user_registers(&mut scratch.registers);
    (scratch.task, scratch.stamp) = (task.untyped(), mappings::stamp(task, thread.image));

    scratch.stack.record.end = end::TRUNCATED;
    iterate(setting(&CONFIG.max_frames), (), |(), _| add_frame(scratch, thread.pid, memory));
    if scratch.stack.record.end == end::COPIED && !copy::send(scratch, thread, memory) {
        scratch.stack.record.end = end::BROKEN;
    }
}

/// True if there is a caller to go on with.
#[inline(always)]
fn add_frame(scratch: &mut Scratch, pid: u32, memory: impl Memory) -> bool {
    let Some(frame) = mappings::locate(scratch) else {
        scratch.stack.record.end = end::BROKEN;
        return false;
    };
    let record = &mut scratch.stack.record;
    let depth = record.depth as usize;
    if depth >= MAX_FRAMES - 1 {
        return false;
    }
    scratch.stack.frames[sys::opaque(depth) % MAX_FRAMES] = frame;
    record.depth += 1;
    if frame >> 62 == 0 {
        record.pid = pid;
    }

    let cached = &mut scratch.rules[(frame.wrapping_mul(ODD) >> 40) as usize % CACHED_RULES];
    if cached.frame != frame && !find_rule(frame, cached) {
        record.end = end::COPIED;
        return false;
    }
    match scratch.registers.step(&cached.rule, |address| memory.read(address)) {
        Step::Caller => return true,
        Step::Root => record.end = end::ROOT,
        Step::Broken => record.end = end::BROKEN,
    }
    false
}

/// False if the frame's file has no table yet.
#[inline(never)]
fn find_rule(frame: u64, cached: &mut CachedRule) -> bool {
    let Frame::File { index, offset } = Frame::decode(frame) else {
        (cached.frame, cached.rule) = (frame, zeroed());
        return true;
    };
    // SAFETY: user space never removes a table.
    let Some(table) = (unsafe { UNWIND_TABLES.get(&index) }) else { return false };
    // A binary search that needs no length: past the end, the lookup fails.
    let position = iterate(SEARCH_STEPS, 0u32, move |position, step| {
        let candidate = *position | 1 << ((SEARCH_STEPS - 1 - step) % 32);
        if table.get(candidate).is_some_and(|row| u64::from(row.start) <= offset) {
            *position = candidate;
        }
        true
    });
    let Some(row) = table.get(position) else { return false };
    (cached.frame, cached.rule) = (frame, row.rule);
    true
}
