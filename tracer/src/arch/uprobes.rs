//! The instructions at which a function's entry and its returns can be probed.

use std::ops::Range;

use super::code::MachineCode;
use super::{Cpu, Flow, x86_64};

/// Returns the first instruction of a function that the kernel can probe, if each call comes to it
/// just once, and whether those before it may overwrite an argument.
pub fn entry(code: &dyn MachineCode, function: &Range<u64>) -> Option<(u64, bool)> {
    match code.cpu() {
        Cpu::X86_64 => x86_64::uprobes::entry(code, function),
        Cpu::Arm64 => {
            (!code.instruction(function.start)?.is_refused).then_some((function.start, false))
        }
    }
}

/// Tells whether a function runs on into the next, as one that was written by hand can.
pub fn falls_through(code: &dyn MachineCode, function: &Range<u64>) -> bool {
    code.instructions(function).last().is_some_and(|last| last.flow == Flow::Next)
}

/// Returns the target of the instruction at `address`, if that is a direct, unconditional jump.
pub fn jump_target(code: &dyn MachineCode, address: u64) -> Option<u64> {
    match code.instruction(address)?.flow {
        Flow::Jump(target) => Some(target),
        _ => None,
    }
}

/// Returns the first function that is wanted, of those that the code at `address` seems to call.
pub fn find_call(
    cpu: Cpu,
    code: &[u8],
    address: u64,
    is_wanted: impl Fn(&u64) -> bool,
) -> Option<u64> {
    match cpu {
        // Decoding all of a large file would take too long.
        Cpu::X86_64 => x86_64::uprobes::call_targets(code, address).find(is_wanted),
        Cpu::Arm64 => cpu.decode(code, address).find_map(|instruction| match instruction.flow {
            Flow::Call(callee) => callee.filter(&is_wanted),
            _ => None,
        }),
    }
}
