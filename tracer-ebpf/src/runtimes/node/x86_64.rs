//! The prologues and the epilogues of the code that V8 generates for x86-64.

use super::conventions::{Conventions, IN_FRAME, Return};
use crate::walk::{Cursor, Register, Target};

pub const CONVENTIONS: Conventions = Conventions {
    function: Register::Di as usize,
    bytecode_array: Register::R12 as usize,
    bytecode_offset: Register::R9 as usize,
    interpreter_call: u64::from_le_bytes(*b"\xd1\x4c\x8b\x65\xe0\x44\x8b\x4d"),
};

/// Finds the return address of generated code at the leaf, which begins with these `bytes`. V8's
/// compilers have only a few prologues and epilogues, and all between them has a frame.
#[inline(always)]
pub fn find_return(bytes: u64, cursor: &Cursor, target: &impl Target) -> Return {
    // The second byte of a `push` of one of r8 to r11, which `pt_regs` has in reverse order.
    let pushed = |byte: u8| Return::InRegister(Register::R8 as usize - usize::from(byte & 3));
    match bytes.to_le_bytes() {
        // `push rbp; mov rbp, rsp`
        [0x55, 0x48, 0x89, 0xe5, ..] => return Return::At(0),
        [0x48, 0x89, 0xe5, ..] => return Return::At(8),
        // `ret`, and the jump over it that is taken if there are surplus arguments.
        [0xc2 | 0xc3, ..] | [0x7f, 3, 0xc2, ..] | [0x0f, 0x8f, 3, 0, 0, 0, 0xc2, _] => {
            return Return::At(0);
        }
        // Those are dropped by `pop r; lea rsp, [..]; push r; ret`.
        [0x41, 0x58..=0x5b, _, 0x8d, 0x24 | 0x64, ..] => return Return::At(0),
        [_, 0x8d, 0x24, _, 0x41, push, 0xc3, _]
        | [_, 0x8d, 0x64, _, _, 0x41, push, 0xc3]
        | [0x41, push @ 0x50..=0x53, 0xc3, ..] => return pushed(push),
        _ => {}
    }
    let pc = cursor.registers.pc;
    // `mov rsp, rbp; pop rbp`
    if target.read(pc.wrapping_sub(4)) == Some(u32::from_le_bytes([0x48, 0x8b, 0xe5, 0x5d])) {
        return Return::At(0);
    }
    // A function is called with its own address in `rcx`.
    let entry = cursor.general[Register::Cx as usize];
    if pc.wrapping_sub(entry) > 15 {
        return Return::At(IN_FRAME);
    }
    match target.read::<u64>(entry).unwrap_or(0).to_le_bytes() {
        // Optimised code tests whether it is still valid, and baseline code loads the size of its
        // frame and its bytecode for the builtin that makes the frame.
        [0x48, 0x8b, 0x59, ..]
        | [0x33, 0xdb, 0x49, 0xbc, ..]
        | [0xbb, _, _, _, _, 0x49, 0xbc, _] => Return::Entering(0),
        _ => Return::At(IN_FRAME),
    }
}
