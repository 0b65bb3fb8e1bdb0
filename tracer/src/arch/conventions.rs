//! What each CPU's ABI lays down: its frames, its relocations, and the uses of its registers.

use std::ops::Range;

use gimli::{Register, Vendor};
use tracer_ebpf::unwind::Rule;

/// How a CPU's call frame information is to be read.
pub struct FrameConventions {
    pub vendor: Vendor,
    pub sp: Register,
    pub fp: Register,
    /// The one other register that unwinding restores.
    pub bx: Register,
    pub return_address: Register,
    /// The rule at a function's first instruction.
    pub at_entry: Rule,
    /// Where the kernel saves the registers for a signal handler.
    pub signal_frame: Rule,
    /// A signal trampoline that has no information: its symbol, and its code as offsets from that.
    pub undescribed_trampoline: Option<(&'static str, Range<i64>)>,
    /// Turns a DWARF expression for the CFA into a kind of rule and its offset.
    pub known_expression: fn(&[u8]) -> Option<(u16, i64)>,
}

/// The types of dynamic relocations.
#[derive(Clone, Copy)]
pub struct Relocations {
    /// Both of these put the address of a symbol in their slot.
    pub symbolic: [u32; 2],
    pub relative: u32,
    /// The slot gets what an ifunc resolver returns.
    pub indirect: u32,
}

/// Where the calling conventions put values, written in D. Registers go by their places in
/// `pt_regs`.
pub struct Registers {
    pub prelude: &'static str,
    pub function_arguments: [&'static str; 10],
    pub return_value: &'static str,
}
