//! Unwinding a user stack, by the tables that user space makes of each file's `.eh_frame`.

use aya_ebpf::bindings::{BPF_F_INNER_MAP, BPF_F_MMAPABLE};
use aya_ebpf::btf_maps::{Array, HashOfMaps};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{Frame, end};
use tracer_ebpf::unwind::{Row, SEARCH_STEPS, Step, cfa};

use super::runtime::Runtime;
use super::scratch::{CACHED_RULE_PAIRS, CachedRule, Place, Scratch};
use super::{copy, jit, managed, mappings};
use crate::arch;
use crate::kernel::TypedTask;
use crate::memory::Memory;
use crate::runtimes::Runtimes;
use crate::sys::{self, CONFIG, enabled, iterate, setting, zeroed};
use crate::thread::Thread;

/// Leaves room for the kernel's frames and a runtime's.
const MAX_NATIVE_FRAMES: u32 = 1000;

// Not `Row`: 6.1 wants a table of structures to bring the same BTF as this template.
type Table = Array<[u64; 2], 1, { (BPF_F_INNER_MAP | BPF_F_MMAPABLE) as usize }>;

/// By file index. A file without one has not been read yet.
#[btf_map]
static UNWIND_TABLES: HashOfMaps<u32, Table, 1> = HashOfMaps::new();

/// Adds a thread's native user frames, and then its runtime's, to the stack in `scratch`. At a
/// file whose table is not loaded, the rest of the stack is copied to user space.
#[inline(always)]
pub fn unwind(scratch: &mut Scratch, task: TypedTask, thread: &mut Thread, memory: impl Memory) {
    scratch.stack.record.group = thread.membership.group;
    // Kernel threads have no user stack, nor has a task in the middle of `exec` or `exit`.
    let address_space: u64 = task.0.read(Field::TaskMemory);
    if address_space == 0 || address_space != thread.memory || !task.runs_user_code() {
        return;
    }
    task.user_registers(&mut scratch.cursor.registers);
    scratch.cursor.depth = 0;
    scratch.cursor.carried = [0; 2];
    scratch.cursor.thread_pointer = task.0.read(Field::TaskThreadPointer);
    scratch.saved_registers = task.registers().address();
    scratch.task = task.untyped();
    scratch.stamp = mappings::stamp(task, thread.image);

    scratch.stack.record.end = end::TRUNCATED;
    scratch.interpreter = zeroed();
    scratch.frames_left = setting(&CONFIG.max_frames).into();
    scratch.window.close();
    iterate(MAX_NATIVE_FRAMES, (), |(), _| add_frame(scratch, thread, memory));
    managed::identify_thread(scratch, task, thread);
    // User space may come to a JIT's code in the rest of a copy.
    if scratch.stack.record.pid != 0 || scratch.stack.record.end == end::COPIED {
        jit::date(scratch, thread);
    }
    if scratch.stack.record.end == end::COPIED && !copy::send(scratch, memory) {
        scratch.stack.record.end = end::BROKEN;
    }
    if scratch.interpreter.bias != 0 || scratch.stack.record.end != end::ROOT {
        Runtimes::add_frames(scratch, thread, memory);
    }
}

/// True if there is a caller to go on with.
#[inline(always)]
fn add_frame(scratch: &mut Scratch, thread: &Thread, memory: impl Memory) -> bool {
    if enabled(&CONFIG.scripted) && scratch.cursor.depth == 1 {
        scratch.caller = scratch.cursor.registers.pc.wrapping_add(1);
    }
    let Some(frame) = mappings::locate(scratch) else {
        scratch.stack.record.end = end::BROKEN;
        return false;
    };
    scratch.push(frame);

    // Each frame has two slots in the cache, as two frames of one stack often hash to the same.
    let pair = &mut scratch.rules
        [(frame.wrapping_mul(HASH_MULTIPLIER) >> 40) as usize % CACHED_RULE_PAIRS];
    let place = sys::opaque((pair[1].frame == frame).into()) % 2;
    if pair[place].frame != frame && !find_rule(frame, pair) {
        scratch.stack.record.end = end::COPIED;
        return false;
    }
    let cached = &pair[place];
    if let (1, Frame::File { index, offset }) = (cached.is_evaluator, Frame::decode(frame)) {
        scratch.interpreter =
            Place { bias: scratch.cursor.registers.pc.wrapping_sub(offset), file: index.into() };
        // Most of the interpreter's frames will be folded away, so they are not to be counted.
        scratch.frames_left = MAX_NATIVE_FRAMES.into();
    }
    scratch.window.move_to(scratch.cursor.registers.sp, memory);
    let mut step = None;
    if matches!(cached.rule.cfa, cfa::MANAGED | cfa::MANAGED_BY_FILE) {
        scratch.layout_key = Frame::start_of_file(frame);
        if cached.rule.cfa == cfa::MANAGED {
            scratch.layout_key = thread.image;
            scratch.stack.record.pid = thread.pid;
        }
        let Some(layout) = managed::layout(&scratch.layout_key) else {
            scratch.stack.record.end = end::COPIED;
            return false;
        };
        if scratch.cursor.depth == 0 {
            arch::read_general_registers(&mut scratch.cursor.general, scratch.saved_registers);
        }
        step = managed::step(layout, &cached.rule, &mut scratch.cursor, &scratch.window, memory);
        scratch.detail_words += managed::add_details(&mut scratch.stack, &scratch.cursor.details);
    }
    let step = step.unwrap_or_else(|| {
        let registers = &mut scratch.cursor.registers;

        registers.step(&cached.rule, |address| scratch.window.read(address, memory))
    });
    scratch.cursor.depth += 1;
    match step {
        Step::Caller => return scratch.frames_left != 0,
        Step::Root => scratch.stack.record.end = end::ROOT,
        Step::Broken => scratch.stack.record.end = end::BROKEN,
    }
    false
}

/// Finds the frame's rule and puts it first in the pair. False if its file has no table yet.
#[inline(never)]
fn find_rule(frame: u64, [cached, older]: &mut [CachedRule; 2]) -> bool {
    *older = *cached;
    let Frame::File { index, offset } = Frame::decode(frame) else {
        *cached = CachedRule { frame, ..zeroed() };
        cached.rule.cfa = cfa::MANAGED;
        return true;
    };
    // SAFETY: the kernel frees a removed table only after the running programs have ended.
    let Some(table) = (unsafe { UNWIND_TABLES.get(&index) }) else { return false };
    // A binary search that needs no length: past the end, the lookup fails.
    let position = iterate(SEARCH_STEPS, 0u32, move |position, step| {
        let candidate = *position | 1 << ((SEARCH_STEPS - 1 - step) % 32);
        if row(table, candidate).is_some_and(|row| u64::from(row.start) <= offset) {
            *position = candidate;
        }
        true
    });
    let Some(row) = row(table, position) else { return false };
    *cached = CachedRule {
        frame,
        rule: row.rule,
        is_evaluator: Runtimes::is_evaluator(index, offset).into(),
    };
    true
}

#[inline(always)]
fn row(table: &Table, position: u32) -> Option<&Row> {
    sys::shared(table.get_ptr(position).map(|row| row.cast()))
}
