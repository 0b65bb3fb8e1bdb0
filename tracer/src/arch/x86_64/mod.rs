//! x86-64, which is the only CPU whose instructions tracer decodes.

mod code;
pub mod operands;
pub mod plt;
pub mod registers;
pub mod resolvers;
pub mod uprobes;

use gimli::{EndianSlice, LittleEndian, Vendor, X86_64};
use tracer_ebpf::unwind::{Rule, cfa};

pub use self::code::{MachineCode, Turn, decode, next_turn};
use super::FrameConventions;

/// The types of dynamic relocations.
pub mod relocation {
    pub use object::elf::{
        R_X86_64_64 as ABSOLUTE, R_X86_64_GLOB_DAT as GLOB_DAT, R_X86_64_IRELATIVE as IRELATIVE,
        R_X86_64_RELATIVE as RELATIVE,
    };
}

/// The rule at a function's first instruction.
pub const AT_ENTRY: Rule =
    Rule { cfa: cfa::SP, cfa_offset: 8, return_offset: -8, fp_offset: 0, bx_offset: 0 };
/// The offsets are within `ucontext_t`.
const SIGNAL_FRAME: Rule =
    Rule { cfa: cfa::SIGNAL, cfa_offset: 160, return_offset: 0, fp_offset: 120, bx_offset: 128 };

pub const FRAMES: FrameConventions = FrameConventions {
    vendor: Vendor::Default,
    sp: X86_64::RSP,
    fp: X86_64::RBP,
    bx: Some(X86_64::RBX),
    return_address: X86_64::RA,
    return_offset: AT_ENTRY.return_offset,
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
