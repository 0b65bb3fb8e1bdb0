//! The first instructions of functions, which x86-64's kernel cannot always probe.

use std::ops::Range;

use aya::util::KernelVersion;
use iced_x86::{Instruction, InstructionInfoFactory, Register};

use super::instructions::{decode, is_write};
use crate::arch::code::MachineCode;

/// Returns the first instruction of a function that the kernel can probe, if each call comes to it
/// just once, and whether those before it may overwrite an argument.
pub fn entry(code: &dyn MachineCode, function: &Range<u64>) -> Option<(u64, bool)> {
    let is_misread = |address| code.bytes(address, 5).is_some_and(is_misread_by_uprobes);
    let is_mended = || KernelVersion::current().is_ok_and(|own| own >= KernelVersion::new(7, 3, 0));
    if !is_misread(function.start) || is_mended() {
        return Some((function.start, false));
    }
    let instructions = decode(code.code_at(function), function.start);
    let skipped: Vec<_> = instructions.take_while(|first| is_misread(first.ip())).collect();
    let entry = skipped.last().map(Instruction::next_ip).filter(|entry| *entry < function.end)?;
    let mut targets = code.jump_targets(function);
    let is_in_loop = targets.any(|target| function.start < target && target <= entry);
    (!is_in_loop).then(|| (entry, skipped.iter().any(changes_arguments)))
}

/// Lists the targets of all that looks like a direct call in the code at `address`.
pub fn call_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    (address + 5..).zip(code.windows(5)).filter_map(|(next, bytes)| {
        let distance = i32::from_le_bytes(bytes.strip_prefix(&[0xe8])?.try_into().ok()?);
        Some(next.wrapping_add_signed(distance.into()))
    })
}

/// Linux 6 judges an AVX instruction as if its opcode were an ordinary one's. It then refuses the
/// probe, which nobody is told if the file is mapped later; or it takes the instruction for a
/// branch, and so changes what the target does. glibc's `memset` and `strchr` begin with such
/// instructions.
fn is_misread_by_uprobes(bytes: &[u8]) -> bool {
    let ([0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..]) = bytes
    else {
        return false;
    };
    let is_refused = matches!(
        opcode,
        0x06 | 0x07 | 0x0e | 0x16 | 0x17 | 0x1e | 0x1f | 0x27 | 0x2f | 0x37 | 0x3f | 0x60..=0x62
            | 0x6c..=0x6f | 0x82 | 0x9a | 0xcc..=0xcf | 0xd4..=0xd6 | 0xe4..=0xe7 | 0xea
            | 0xec..=0xef | 0xf1 | 0xf4 | 0xfa | 0xfb
    );
    is_refused
        || matches!(
            opcode,
            0x70..=0x7f | 0x90 | 0x9d | 0xc2 | 0xc3 | 0xca | 0xcb | 0xe8 | 0xe9 | 0xeb | 0xff
        )
}

fn changes_arguments(instruction: &Instruction) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    let mut written = used
        .iter()
        .filter(|used| is_write(used.access()))
        .map(|used| used.register().full_register());
    written.any(|register| register.is_gpr() && register != Register::RAX)
}
