//! The steps by which the interpreter builds a method's frame, read off its code.

use bstr::ByteSlice;
use tracer_ebpf::runtimes::java::MethodEntry;

use crate::arch::Cpu;
use crate::arch::aarch64::{self, FP, Operation, SP};

/// `pop rax; lea r14, [rsp + rcx * 8 - 8]`
const POP_RETURN_ADDRESS: &[u8] = b"\x58\x4c\x8d\x74\xcc\xf8";
/// `push rax; push rbp; mov rbp, rsp; push r13`
const ENTER: &[u8] = b"\x50\x55\x48\x8b\xec\x41\x55";
/// `mov [rsp], rsp` or `push -9`: either is the last step in building an interpreter's frame.
const LAST_PUSHES: [&[u8]; 2] = [b"\x48\x89\x24\x24", b"\x68\xf7\xff\xff\xff"];
/// Where arm64's interpreter saves its caller's stack pointer, from the frame pointer.
const CALLER_SP: i64 = -8;

/// Finds the steps in a codelet that is `start` bytes into the interpreter. On arm64 it also gives
/// the register that has the caller's stack pointer, which differs between versions.
pub fn read(code: &[u8], start: u32) -> Option<(MethodEntry, u8)> {
    match Cpu::HOST {
        Cpu::X86_64 => Some((on_x86_64(code, start)?, 0)),
        Cpu::Arm64 => on_arm64(code, start),
    }
}

fn on_x86_64(code: &[u8], start: u32) -> Option<MethodEntry> {
    let last_push = LAST_PUSHES.iter().filter_map(|push| code.find(push)).min()?;
    Some(MethodEntry {
        start,
        pop: start + code.find(POP_RETURN_ADDRESS)? as u32,
        enter: start + code.find(ENTER)? as u32 + 1,
        end: start + last_push as u32,
    })
}

fn on_arm64(code: &[u8], start: u32) -> Option<(MethodEntry, u8)> {
    let mut operations = aarch64::decode(code, start.into());
    let (enter, below_fp) = operations.find_map(|(offset, operation)| match operation {
        Operation::Add { to: FP, from: SP, amount } => Some((offset as u32, amount)),
        _ => None,
    })?;
    operations.find_map(|(offset, operation)| {
        let Operation::Store(store) = operation else { return None };
        let [_, register] = store.registers;
        let is_last = store.base == SP && store.offset_of(register)? == below_fp + CALLER_SP;
        is_last.then_some((MethodEntry { start, pop: 0, enter, end: offset as u32 + 4 }, register))
    })
}
