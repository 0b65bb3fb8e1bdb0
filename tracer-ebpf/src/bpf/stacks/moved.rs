//! Code that a program has moved to anonymous memory, to get it on huge pages.
//!
//! The kernel no longer knows which file it came from, but its place gives that away. Only user
//! space has the file's segments, so it decides, once for each place.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{Frame, MovedCode, anchor};

use super::area::{MEMORY_WITH_A_FILE, VM_EXEC, VM_READ, VM_WRITE, file_offset};
use super::scratch::Scratch;
use crate::kernel::Address;
use crate::sys;

/// The frame of the first byte, or 0 if the code is not the file's.
#[btf_map]
static MOVED_CODE: HashMap<MovedCode, u64, 1> = HashMap::new();

/// Returns the file from which the anonymous `scratch.mapping` may have been copied, or 0. Sets
/// `scratch.moved`, and the bounds in `scratch.file`.
#[inline(never)]
pub fn origin(scratch: &mut Scratch, flags: u64) -> Address {
    let memory = scratch.task.memory();
    let code_start: u64 = memory.read(Field::MemoryCodeStart);
    if scratch.mapping.end > code_start && scratch.mapping.start < memory.read(Field::MemoryCodeEnd)
    {
        scratch.moved.anchor = anchor::PROGRAM_CODE;
        scratch.moved.anchor_offset = 0;
        scratch.moved.distance = code_start.wrapping_sub(scratch.mapping.start);
        scratch.file.start = 0;
        return memory.follow(Field::MemoryExecutable);
    }
    // This spares most JITs the search.
    if flags & VM_WRITE != 0 {
        return Address(0);
    }
    // A library is mapped without gaps, and its data follows its code.
    scratch.search.run(memory, scratch.mapping.end);
    scratch.search.last = scratch.mapping.end.wrapping_sub(1);
    let next = scratch.search.area;
    let next_flags: u64 = next.read(Field::AreaFlags);
    scratch.moved.anchor = match next_flags {
        _ if next_flags & VM_EXEC != 0 => anchor::REST_OF_CODE,
        _ if next_flags & VM_READ != 0 => anchor::NEXT_SEGMENT,
        _ => anchor::PADDING,
    };
    scratch.moved.anchor_offset = file_offset(next);
    scratch.moved.distance = scratch.mapping.end.wrapping_sub(scratch.mapping.start);
    scratch.file.start = scratch.mapping.end;
    scratch.file.end = next.read(Field::AreaEnd);
    let continues_a_file = scratch.moved.anchor_offset != 0 && next_flags & MEMORY_WITH_A_FILE == 0;
    if continues_a_file { next.follow(Field::AreaFile) } else { Address(0) }
}

/// Returns the first frame of `scratch.mapping`, whose [`origin`] has this index. That is
/// `Frame::UNDECIDED` until user space has judged whether the code is the file's.
#[inline(always)]
pub fn first_frame(scratch: &mut Scratch, index: u32) -> u64 {
    scratch.moved.file = index;
    match sys::shared(MOVED_CODE.get_ptr(&scratch.moved)) {
        None => Frame::UNDECIDED,
        Some(0) => scratch.mapping.start,
        Some(frame) => *frame,
    }
}
