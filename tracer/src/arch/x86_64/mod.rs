//! x86-64.

mod instructions;
pub(super) mod plt;
pub(super) mod uprobes;

use gimli::{EndianSlice, LittleEndian, Vendor, X86_64};
use object::elf::{R_X86_64_64, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, R_X86_64_RELATIVE};
use tracer_ebpf::unwind::{Rule, cfa};

pub use self::instructions::{decode, flow, instructions, is_write};
use super::{FrameConventions, Registers, Relocations};

pub const RELOCATIONS: Relocations = Relocations {
    symbolic: [R_X86_64_64, R_X86_64_GLOB_DAT],
    relative: R_X86_64_RELATIVE,
    indirect: R_X86_64_IRELATIVE,
};

#[rustfmt::skip]
pub const REGISTERS: Registers = Registers {
    prelude: include_str!("registers.d"),
    function_arguments: [
        "__context(14)", "__context(13)", "__context(12)", "__context(11)", "__context(9)",
        "__context(8)", "__stack_word[1]", "__stack_word[2]", "__stack_word[3]", "__stack_word[4]",
    ],
    return_value: "__context(10)",
};

/// The offsets are within `ucontext_t`.
const SIGNAL_FRAME: Rule =
    Rule { cfa: cfa::SIGNAL, cfa_offset: 160, return_offset: 0, fp_offset: 120, bx_offset: 128 };

pub const FRAMES: FrameConventions = FrameConventions {
    vendor: Vendor::Default,
    sp: X86_64::RSP,
    fp: X86_64::RBP,
    bx: X86_64::RBX,
    return_address: X86_64::RA,
    at_entry: Rule { cfa: cfa::SP, cfa_offset: 8, return_offset: -8, fp_offset: 0, bx_offset: 0 },
    signal_frame: SIGNAL_FRAME,
    undescribed_trampoline: None,
    known_expression,
};

/// The few DWARF expressions that compilers, linkers and OpenSSL use for the CFA.
fn known_expression(bytes: &[u8]) -> Option<(u16, i64)> {
    const RBP_PLUS: u8 = 0x76;
    const RSP_PLUS: u8 = 0x77;
    const DEREF: u8 = 0x06;
    const PLUS_CONSTANT: u8 = 0x23;
    const LITERAL_0: u8 = 0x30;
    // rsp + 8 + (((rip & 15) >= threshold) << 3)
    if let [RSP_PLUS, 8, 0x80, 0, 0x3f, 0x1a, threshold, 0x2a, 0x33, 0x24, 0x22] = *bytes {
        return Some((cfa::PLT, threshold.checked_sub(LITERAL_0)?.into()));
    }
    let (&base, rest) = bytes.split_first()?;
    let mut rest = EndianSlice::new(rest, LittleEndian);
    let offset = gimli::Reader::read_sleb128(&mut rest).ok()?;
    match (base, rest.slice()) {
        (RBP_PLUS, [DEREF]) => Some((cfa::STORED_AT_FP, offset)),
        (RSP_PLUS, [DEREF, PLUS_CONSTANT, 8]) => Some((cfa::STORED_AT_SP, offset)),
        _ => None,
    }
}
