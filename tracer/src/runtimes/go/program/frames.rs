//! The rules of Go's frames, as each CPU lays them out.

use tracer_ebpf::unwind::{Rule, cfa};

use crate::arch::Cpu;

/// On x86-64, a function that has a frame saves the frame pointer just below its return address.
const SAVED_FP: i16 = -16;

/// How a function is left while it is on another stack than the one on which it was called.
#[derive(Clone, Copy, PartialEq)]
pub enum StackSwitch {
    /// Only its frame pointer can tell.
    Unknown,
    Root,
    /// By the walker, in this way of [`tracer_ebpf::runtimes::go::crossing`].
    Cross(i16),
}

/// Returns the rule for a frame whose size in the table is `size`.
pub fn ordinary_rule(cpu: Cpu, size: u32) -> Rule {
    let at_entry = cpu.frames().at_entry;
    let cfa_offset = (size as i32).saturating_add(at_entry.cfa_offset);
    match cpu {
        _ if size == 0 => at_entry,
        Cpu::X86_64 => Rule { cfa_offset, fp_offset: SAVED_FP, ..at_entry },
        Cpu::Arm64 => Rule { cfa: cfa::SP_HAS_RETURN, cfa_offset, ..at_entry },
    }
}

/// Returns the rule by which the walker leaves such a frame.
pub fn crossing_rule(cpu: Cpu, crossing: i16, size: u32) -> Rule {
    Rule { cfa: cfa::MANAGED, return_offset: crossing, ..ordinary_rule(cpu, size) }
}
