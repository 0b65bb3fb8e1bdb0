//! arm64.

mod inference;
mod instructions;
mod operation;
pub(super) mod plt;

use gimli::{AArch64, Vendor};
use object::elf::{R_AARCH64_ABS64, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, R_AARCH64_RELATIVE};
use tracer_ebpf::unwind::{Rule, cfa};

pub use self::inference::infer_rules;
pub use self::instructions::instructions;
pub use self::operation::{FP, LINK, Operation, SP, Transfer, X28, decode};
use super::{FrameConventions, Registers, Relocations};

pub const RELOCATIONS: Relocations = Relocations {
    symbolic: [R_AARCH64_ABS64, R_AARCH64_GLOB_DAT],
    relative: R_AARCH64_RELATIVE,
    indirect: R_AARCH64_IRELATIVE,
};

#[rustfmt::skip]
pub const REGISTERS: Registers = Registers {
    prelude: include_str!("registers.d"),
    function_arguments: [
        "__context(0)", "__context(1)", "__context(2)", "__context(3)", "__context(4)",
        "__context(5)", "__context(6)", "__context(7)", "__stack_word[0]", "__stack_word[1]",
    ],
    return_value: "__context(0)",
};

/// The offsets are within `rt_sigframe`.
const SIGNAL_FRAME: Rule =
    Rule { cfa: cfa::SIGNAL, cfa_offset: 560, return_offset: 552, fp_offset: 544, bx_offset: 536 };

pub const FRAMES: FrameConventions = FrameConventions {
    vendor: Vendor::AArch64,
    sp: AArch64::SP,
    fp: AArch64::X29,
    bx: AArch64::X28,
    return_address: AArch64::X30,
    at_entry: operation::AT_ENTRY,
    signal_frame: SIGNAL_FRAME,
    // It is in the vDSO. A `nop` before it stands for the call.
    undescribed_trampoline: Some(("__kernel_rt_sigreturn", -4..12)),
    known_expression: |_| None,
};
