//! From an address to a frame, by the kernel's own record of the process's memory.
//!
//! That record is never out of date, so `fork`, `exec` and `dlopen` need no handling here.

use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::{Frame, Mapping};

use super::area::{MEMORY_WITH_A_FILE, VM_EXEC, file_offset};
use super::scratch::{CACHED_MAPPING_PAIRS, CachedMapping, Scratch};
use super::{files, moved};
use crate::kernel::{Address, Task, TypedTask, has};
use crate::sys::{now, opaque};

/// Returns a number for the program that the task runs. The threads of a process share it, until
/// the process calls `exec`.
#[inline(always)]
pub fn identify_image(task: Task) -> u64 {
    let started: u64 = task.leader().0.read(Field::TaskStartTime);
    let execs: u64 = task.0.read(Field::TaskExecs);
    (started.wrapping_mul(HASH_MULTIPLIER) ^ task.memory().0)
        .wrapping_add(execs)
        .wrapping_mul(HASH_MULTIPLIER)
}

/// Returns a number that changes whenever a mapping of the task goes away.
#[inline(always)]
pub fn stamp(task: TypedTask, image: u64) -> u64 {
    if has(Field::MemoryGeneration) {
        let generation: u32 = task.0.follow(Field::TaskMemory).read(Field::MemoryGeneration);
        image.wrapping_add(generation.into())
    } else {
        image.wrapping_add(now())
    }
}

/// Returns the frame of the current instruction, or `None` if that is not in executable memory.
#[inline(always)]
pub fn locate(scratch: &mut Scratch) -> Option<u64> {
    let pc = scratch.cursor.registers.pc;
    let key = (pc >> 16).wrapping_mul(HASH_MULTIPLIER) ^ scratch.stamp;
    let slot = (key.wrapping_mul(HASH_MULTIPLIER) >> 40) as usize % CACHED_MAPPING_PAIRS;
    // A key has two slots. With one, two mappings of a stack evict each other in one process of ten.
    let pair = &scratch.mappings[slot];
    let cached = &pair[opaque((pair[1].key == key).into()) % 2];
    let Mapping { start, end, first_frame } = cached.mapping;
    if cached.key == key && start <= pc && pc < end {
        return Some(first_frame + (pc - start));
    }
    if !look_up(scratch, pc) {
        return None;
    }
    if scratch.mapping.first_frame == Frame::UNDECIDED {
        return Some(Frame::UNDECIDED);
    }
    let [cached, older] = &mut scratch.mappings[opaque(slot) % CACHED_MAPPING_PAIRS];
    *older = *cached;
    // Two small files can have the same key, and the older would then hide the newer.
    older.key = if older.key == key { 0 } else { older.key };
    *cached = CachedMapping { key, mapping: scratch.mapping };
    Some(scratch.mapping.first_frame + (pc - scratch.mapping.start))
}

/// Sets the bounds of `scratch.mapping` to those of the area around `address`.
#[inline(always)]
pub fn find_area(scratch: &mut Scratch, address: u64) -> Option<Address> {
    let memory = scratch.task.memory();
    scratch.search.run(memory, address);
    let area = scratch.search.area;
    scratch.mapping.start = area.read(Field::AreaStart);
    scratch.mapping.end = area.read(Field::AreaEnd);
    let fits = (scratch.mapping.start..scratch.mapping.end).contains(&address);
    (fits && area.follow(Field::AreaMemory) == memory).then_some(area)
}

/// Sets `scratch.mapping` to the mapping around `address`. Returns false if that is not executable
/// memory.
#[inline(never)]
pub fn look_up(scratch: &mut Scratch, address: u64) -> bool {
    let Some(area) = find_area(scratch, address) else { return false };
    let flags: u64 = area.read(Field::AreaFlags);
    if flags & VM_EXEC == 0 {
        return false;
    }
    let start = scratch.mapping.start;
    scratch.mapping.first_frame = start;
    let mut file = area.follow(Field::AreaFile);
    // A 32-bit process has another vDSO.
    if file.0 == 0
        && start == scratch.task.memory().read(Field::MemoryVdso)
        && start > u32::MAX.into()
    {
        scratch.mapping.first_frame = Frame::in_file(Frame::VDSO_INDEX, 0);
        return true;
    }
    let is_anonymous = file.0 == 0 || flags & MEMORY_WITH_A_FILE != 0;
    if is_anonymous {
        file = moved::origin(scratch, flags);
    } else {
        scratch.file.start = start;
        scratch.file.end = scratch.mapping.end;
    }
    let index = if file.0 == 0 { files::UNKNOWN } else { files::index(scratch, file) };
    if index != files::UNKNOWN {
        scratch.mapping.first_frame = if is_anonymous {
            moved::first_frame(scratch, index)
        } else {
            Frame::in_file(index, file_offset(area))
        };
    }
    true
}
