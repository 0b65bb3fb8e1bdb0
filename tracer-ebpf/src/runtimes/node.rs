//! V8's frames on x86-64. Each has a frame pointer, below which is either a context and the
//! JavaScript function, or a small even number that marks another type of frame.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::stack::DETAIL_BITS;
use crate::unwind::{Rule, Saved, Step};
use crate::walk::{Cursor, Register, Target, Walker};

/// What a managed rule's `fp_offset` says of its code. Its `cfa_offset` is how far above the stack
/// pointer the return address is, or else [`IN_FRAME`].
pub mod code {
    /// It is in anonymous memory, so nothing is known.
    pub const GENERATED: i16 = 0;
    /// The frame is that of an interpreted function.
    pub const INTERPRETER: i16 = 1;
    /// The frame is that of some function, whose place in its own code is not known.
    pub const BORROWS_FRAME: i16 = 2;
    /// A function is being entered, and is still only in `rdi`.
    pub const ENTERING: i16 = 3;
    /// It runs one bytecode, and stands for the interpreted function too, so that each of those
    /// takes only one of a stack's frames.
    pub const HANDLER: i16 = 4;
    /// The return address is in the [`crate::walk::Register`] whose number is the `bx_offset`.
    pub const RETURNS_BY_REGISTER: i16 = 5;
}

/// The return address is above the frame pointer.
pub const IN_FRAME: i32 = -1;

/// The low bits of a frame's first detail. Above them is the function's `SharedFunctionInfo`, or 0
/// if it is not known, and the second detail is the [`V8::identity`] of that.
pub mod kind {
    pub const BITS: u32 = 2;
    /// The third detail is the [`super::fingerprint`] of the code.
    pub const COMPILED: u64 = 1;
    /// The third is the offset of the bytecode from the pointer to its array, or 0.
    pub const INTERPRETED: u64 = 2;
    /// The frame's type stands in place of the function.
    pub const MARKED: u64 = 3;
}

/// V8 has fewer types of frames.
const FRAME_TYPES: u64 = 64;
/// The end of the interpreter's call of a handler, and its reloading of two registers. This tells
/// the interpreter where V8 has copied its builtins to anonymous memory.
const INTERPRETER_CALL: u64 = u64::from_le_bytes(*b"\xd1\x4c\x8b\x65\xe0\x44\x8b\x4d");

/// The fields of objects count from their tagged pointers, and the slots from the frame pointer.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct V8 {
    pub marker_slot: i64,
    pub function_slot: i64,
    pub bytecode_array_slot: i64,
    pub bytecode_offset_slot: i64,
    pub function_shared: i64,
    pub shared_script: i64,
    pub shared_literal_id: i64,
    pub script_id: i64,
    pub array_length: i64,
    pub first_bytecode: i64,
}

/// Returns as much of the eight bytes at an instruction as a detail can hold.
#[inline(always)]
pub const fn fingerprint(bytes: u64) -> u64 {
    bytes & ((1 << DETAIL_BITS) - 1)
}

impl Walker for V8 {
    const NUMBER: u64 = 3;

    #[inline(always)]
    fn step(&self, rule: &Rule, cursor: &mut Cursor, target: &impl Target) -> Option<Step> {
        // Such a rule is that of another runtime, in an addon.
        if rule.return_offset != 0 {
            return None;
        }
        let mut fp = cursor.registers.fp.get(&|address| target.stack(address))?;
        let mut return_offset = rule.cfa_offset;
        if rule.fp_offset == code::HANDLER {
            if return_offset == IN_FRAME {
                fp = target.stack(fp)?;
            }
            return_offset = IN_FRAME;
        }
        cursor.registers.fp = Saved { value: fp, address: 0 };
        let mut register = rule.bx_offset as usize;
        let mut is_interpreted = matches!(rule.fp_offset, code::INTERPRETER | code::HANDLER);
        let mut has_function = is_interpreted || rule.fp_offset == code::BORROWS_FRAME;
        let mut is_in_register = rule.fp_offset == code::RETURNS_BY_REGISTER;
        let mut function = 0;
        cursor.details[0] = kind::INTERPRETED;
        match rule.fp_offset {
            code::GENERATED => {
                let bytes = target.read(cursor.registers.pc).unwrap_or(0);
                is_interpreted = bytes == INTERPRETER_CALL;
                if !is_interpreted {
                    cursor.details = [kind::COMPILED, 0, fingerprint(bytes)];
                }
                (return_offset, has_function) = (IN_FRAME, true);
                if cursor.depth == 0 {
                    match find_return(bytes, cursor, target) {
                        Return::InFrame => {}
                        Return::Entering => {
                            return_offset = 0;
                            function = cursor.general[Register::Di as usize];
                        }
                        Return::OnStack(offset) => return_offset = offset,
                        Return::InRegister(number) => (is_in_register, register) = (true, number),
                    }
                    has_function = return_offset == IN_FRAME
                        && !is_in_register
                        && fp.wrapping_sub(cursor.registers.sp) >= 16;
                }
            }
            code::ENTERING => function = cursor.register(Register::Di).unwrap_or(0),
            _ => {}
        }
        if has_function {
            let marker = target.stack(fp.wrapping_add_signed(self.marker_slot)).unwrap_or(!1);
            if marker % 2 != 0 {
                function = target.stack(fp.wrapping_add_signed(self.function_slot)).unwrap_or(0);
            } else if marker / 2 < FRAME_TYPES {
                cursor.details = [(marker / 2) << kind::BITS | kind::MARKED, 0, 0];
            }
        }
        if function != 0 {
            self.describe(function, cursor, target);
            if is_interpreted {
                cursor.details[2] = self.bytecode_offset(cursor, target).unwrap_or(0);
            }
        }
        if cursor.details[0] == kind::INTERPRETED {
            cursor.details[0] = 0;
        }
        let sp = cursor.registers.sp;
        let (address, sp) = if is_in_register {
            (*cursor.general.get(register).filter(|_| cursor.depth == 0)?, sp)
        } else if return_offset == IN_FRAME {
            // The frame pointer is then followed.
            return None;
        } else {
            let slot = sp.wrapping_add_signed(return_offset.into());
            (target.stack(slot)?, slot.wrapping_add(8))
        };
        cursor.registers.followed_fp = 0;
        cursor.registers.return_to(address, sp)
    }
}

impl V8 {
    /// Returns the ids of a `SharedFunctionInfo`'s script and of its place in that. They stay the
    /// same when the garbage collector moves it, and tell it from what takes its address.
    #[inline(always)]
    pub fn identity(&self, shared: u64, target: &impl Target) -> Option<u64> {
        let literal: u32 = target.read(shared.wrapping_add_signed(self.shared_literal_id))?;
        let script: u64 = target.read(shared.wrapping_add_signed(self.shared_script))?;
        let id: u64 = target.read(script.wrapping_add_signed(self.script_id))?;
        Some(fingerprint(id >> 32 << 32 | u64::from(literal)))
    }

    #[inline(always)]
    fn describe(&self, function: u64, cursor: &mut Cursor, target: &impl Target) {
        if let Some(shared) = target.read(function.wrapping_add_signed(self.function_shared))
            && let Some(identity) = self.identity(shared, target)
        {
            cursor.details[0] |= shared << kind::BITS;
            cursor.details[1] = identity;
        }
    }

    /// The frame has the offset only as of the last call. The leaf has the present one in a
    /// register, unless it has put that to another use.
    #[inline(always)]
    fn bytecode_offset(&self, cursor: &Cursor, target: &impl Target) -> Option<u64> {
        let fp = cursor.registers.fp.value;
        let slot = fp.wrapping_add_signed(self.bytecode_offset_slot);
        if slot < cursor.registers.sp {
            return None;
        }
        let array = cursor.register(Register::R12).unwrap_or(0);
        let offset = cursor.general[Register::R9 as usize];
        if array != 0 && target.stack(fp.wrapping_add_signed(self.bytecode_array_slot))? == array {
            let length: u64 = target.read(array.wrapping_add_signed(self.array_length))?;
            if offset.wrapping_sub(self.first_bytecode as u64) < length >> 32 {
                return Some(offset);
            }
        }
        Some(target.stack(slot)? >> 32)
    }
}

enum Return {
    InFrame,
    /// It is at the top of the stack, and the function is in `rdi`.
    Entering,
    OnStack(i32),
    InRegister(usize),
}

/// Finds the return address of generated code at the leaf, which begins with these `bytes`. V8's
/// compilers have only a few prologues and epilogues, and all between them has a frame.
#[inline(always)]
fn find_return(bytes: u64, cursor: &Cursor, target: &impl Target) -> Return {
    // The second byte of a `push` of one of r8 to r11, which `pt_regs` has in reverse order.
    let pushed = |byte: u8| Return::InRegister(Register::R8 as usize - usize::from(byte & 3));
    match bytes.to_le_bytes() {
        // `push rbp; mov rbp, rsp`
        [0x55, 0x48, 0x89, 0xe5, ..] => return Return::OnStack(0),
        [0x48, 0x89, 0xe5, ..] => return Return::OnStack(8),
        // `ret`, and the jump over it that is taken if there are surplus arguments.
        [0xc2 | 0xc3, ..] | [0x7f, 3, 0xc2, ..] | [0x0f, 0x8f, 3, 0, 0, 0, 0xc2, _] => {
            return Return::OnStack(0);
        }
        // Those are dropped by `pop r; lea rsp, [..]; push r; ret`.
        [0x41, 0x58..=0x5b, _, 0x8d, 0x24 | 0x64, ..] => return Return::OnStack(0),
        [_, 0x8d, 0x24, _, 0x41, push, 0xc3, _]
        | [_, 0x8d, 0x64, _, _, 0x41, push, 0xc3]
        | [0x41, push @ 0x50..=0x53, 0xc3, ..] => return pushed(push),
        _ => {}
    }
    let pc = cursor.registers.pc;
    // `mov rsp, rbp; pop rbp`
    if target.read(pc.wrapping_sub(4)) == Some(u32::from_le_bytes([0x48, 0x8b, 0xe5, 0x5d])) {
        return Return::OnStack(0);
    }
    // A function is called with its own address in `rcx`.
    let entry = cursor.general[Register::Cx as usize];
    if pc.wrapping_sub(entry) > 15 {
        return Return::InFrame;
    }
    match target.read::<u64>(entry).unwrap_or(0).to_le_bytes() {
        // Optimised code tests whether it is still valid, and baseline code loads the size of its
        // frame and its bytecode for the builtin that makes the frame.
        [0x48, 0x8b, 0x59, ..]
        | [0x33, 0xdb, 0x49, 0xbc, ..]
        | [0xbb, _, _, _, _, 0x49, 0xbc, _] => Return::Entering,
        _ => Return::InFrame,
    }
}
