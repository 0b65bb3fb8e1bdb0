//! What depends on the CPU. A file is read by its own CPU's rules, so every build has all of them.

mod aarch64;
pub mod breakpoints;
pub mod calls;
pub mod x86_64;

use std::ops::Range;

use gimli::{Register, Vendor};
use object::Architecture;
use tracer_ebpf::unwind::Rule;

/// How a CPU's call frame information is to be read.
pub struct FrameConventions {
    pub vendor: Vendor,
    pub sp: Register,
    pub fp: Register,
    pub bx: Option<Register>,
    pub return_address: Register,
    /// Where a call leaves the return address, from the CFA, or 0 if that is in a register.
    pub return_offset: i16,
    /// Where the kernel saves the registers for a signal handler.
    pub signal_frame: Rule,
    /// A signal trampoline that has no information: its symbol, and its code as offsets from that.
    pub undescribed_trampoline: Option<(&'static str, Range<i64>)>,
    /// Turns a DWARF expression for the CFA into a kind of rule and its offset.
    pub known_expression: fn(&[u8]) -> Option<(u16, i64)>,
}

impl FrameConventions {
    /// Returns the conventions of a file's CPU.
    pub fn of(architecture: Architecture) -> Self {
        if architecture == Architecture::Aarch64 { aarch64::FRAMES } else { x86_64::FRAMES }
    }
}
