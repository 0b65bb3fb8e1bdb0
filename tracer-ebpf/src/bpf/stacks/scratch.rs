//! Working memory for taking a stack: a BPF call chain has only 512 bytes of its own.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::stack::{FileRecord, MAX_FRAMES, Mapping, MovedCode, StackRecord};
use tracer_ebpf::unwind::Rule;
use tracer_ebpf::walk::{Cursor, Details};
use zerocopy::{FromBytes, IntoBytes};

use super::maple::Search;
use super::window::Window;
use crate::kernel::{Address, Task};
use crate::sys::{self, entry, opaque};

pub const CACHED_MAPPING_PAIRS: usize = 64;
pub const CACHED_RULE_PAIRS: usize = 128;
const RUNTIME_WORDS: usize = 176;
/// A frame from this place on is the last, so that it and its details always have room.
const LAST_PLACE: usize = MAX_FRAMES - 2 - 2 * size_of::<Details>() / 8;

#[btf_map]
static STACK_SCRATCH: PerCpuArray<Scratch, 1> = PerCpuArray::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Scratch {
    pub stack: Description,
    pub task: Task,
    pub cursor: Cursor,
    /// The task's `pt_regs`.
    pub saved_registers: Address,
    /// How many of the stack's words are details, and not frames.
    pub detail_words: u64,
    /// Here, it takes no room on the BPF stack.
    pub layout_key: u64,
    /// Changes whenever the task's mappings may have.
    pub stamp: u64,
    /// Where the stack passes through an interpreter; a bias of 0 if it does not.
    pub interpreter: Place,
    /// Room for the runtime that is adding its frames.
    runtime: [u64; RUNTIME_WORDS],
    /// How many more frames are wanted.
    pub frames_left: u64,
    /// For scripts: the return address of the innermost function.
    pub caller: u64,
    pub window: Window,
    /// The last that was looked up.
    pub mapping: Mapping,
    pub moved: MovedCode,
    pub search: Search,
    pub file: FileRecord,
    pub mappings: [[CachedMapping; 2]; CACHED_MAPPING_PAIRS],
    pub rules: [[CachedRule; 2]; CACHED_RULE_PAIRS],
}

/// A file in a process.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Place {
    /// The address of any byte of its code less that byte's offset in the file.
    pub bias: u64,
    pub file: u64,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Description {
    pub record: StackRecord,
    pub frames: [u64; MAX_FRAMES],
}

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct CachedMapping {
    /// Stands for 64 KiB of addresses under one stamp.
    pub key: u64,
    pub mapping: Mapping,
}

/// A frame names a file's content, so its rule never goes stale.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct CachedRule {
    pub frame: u64,
    pub rule: Rule,
    pub is_evaluator: u32,
}

impl Scratch {
    /// Returns this CPU's scratch space with the given number.
    #[inline(always)]
    pub fn get(space: u16) -> Option<&'static mut Self> {
        entry(STACK_SCRATCH.get_ptr_mut(space.into()))
    }

    /// Returns room for a runtime's work, with whatever its last user left in it.
    #[inline(always)]
    pub fn room<T: FromBytes + IntoBytes>(&mut self) -> &'static mut T {
        const { assert!(size_of::<T>() <= 8 * RUNTIME_WORDS) };
        sys::part_of_entry(&mut self.runtime)
    }

    /// Adds a frame to the stack, and takes it off `frames_left`.
    #[inline(always)]
    pub fn push(&mut self, frame: u64) {
        let depth = self.stack.record.depth as usize;
        self.stack.frames[opaque(depth) % MAX_FRAMES] = frame;
        self.stack.record.depth += 1;
        self.frames_left = if depth < LAST_PLACE { self.frames_left.wrapping_sub(1) } else { 0 };
    }
}
