//! Working memory for taking a stack: a BPF call chain has only 512 bytes of its own.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::stack::{FileRecord, MAX_FRAMES, Mapping, MovedCode, StackRecord, profile};
use tracer_ebpf::unwind::{Registers, Rule};
use zerocopy::{FromBytes, IntoBytes};

use super::maple::Search;
use super::window::Window;
use crate::kernel::Task;
use crate::python::{Place, Walk};
use crate::sys::entry;

pub const CACHED_MAPPINGS: usize = 128;
pub const CACHED_RULE_PAIRS: usize = 128;

#[btf_map]
static STACK_SCRATCH: PerCpuArray<Scratch, { profile::COUNT }> = PerCpuArray::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Scratch {
    pub stack: Description,
    pub task: Task,
    pub registers: Registers,
    /// Changes whenever the task's mappings may have.
    pub stamp: u64,
    /// Where the stack passes through a Python interpreter; a bias of 0 if it does not.
    pub python: Place,
    pub walk: Walk,
    /// How many more native frames are wanted.
    pub frames_left: u64,
    /// For scripts: the return address of the innermost function.
    pub caller: u64,
    pub window: Window,
    /// The last that was looked up.
    pub mapping: Mapping,
    pub moved: MovedCode,
    pub search: Search,
    pub file: FileRecord,
    pub mappings: [CachedMapping; CACHED_MAPPINGS],
    pub rules: [[CachedRule; 2]; CACHED_RULE_PAIRS],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Description {
    pub record: StackRecord,
    pub frames: [u64; MAX_FRAMES],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct CachedMapping {
    pub stamp: u64,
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
    /// Returns this CPU's scratch space with the given number, which is one of `profile`.
    #[inline(always)]
    pub fn get(space: u32) -> Option<&'static mut Self> {
        entry(STACK_SCRATCH.get_ptr_mut(space))
    }
}
