//! V8's frames. Each has a frame pointer, below which is either a context and the
//! JavaScript function, or a small even number that marks another type of frame.

mod aarch64;
mod conventions;
mod x86_64;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::conventions::{Conventions, Return};
pub use self::conventions::{IN_FRAME, IN_LINK};
use crate::stack::DETAIL_BITS;
use crate::unwind::{Rule, Saved, Step};
use crate::walk::{Cursor, Target, Walker};

/// What a managed rule's `fp_offset` says of its code. Its `cfa_offset` is how far above the stack
/// pointer the return address is, or else [`IN_FRAME`] or [`IN_LINK`].
pub mod code {
    /// It is in anonymous memory, so nothing is known.
    pub const GENERATED: i16 = 0;
    /// The frame is that of an interpreted function.
    pub const INTERPRETER: i16 = 1;
    /// The frame is that of some function, whose place in its own code is not known.
    pub const BORROWS_FRAME: i16 = 2;
    /// A function is being entered, and is still only in its register.
    pub const ENTERING: i16 = 3;
    /// It runs one bytecode, and stands for the interpreted function too, so that each of those
    /// takes only one of a stack's frames.
    pub const HANDLER: i16 = 4;
    /// The return address is in the [`crate::walk::Register`] whose number is the `bx_offset`.
    pub const RETURNS_BY_REGISTER: i16 = 5;
}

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
    /// The type of the frames of regular expressions.
    pub regexp_frame: u64,
}

/// Returns as much of the eight bytes at an instruction as a detail can hold.
#[inline(always)]
pub const fn fingerprint(bytes: u64) -> u64 {
    bytes & ((1 << DETAIL_BITS) - 1)
}

#[inline(always)]
fn conventions(target: &impl Target) -> Conventions {
    if target.is_arm64() { aarch64::CONVENTIONS } else { x86_64::CONVENTIONS }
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
                is_interpreted = bytes == conventions(target).interpreter_call;
                if !is_interpreted {
                    cursor.details = [kind::COMPILED, 0, fingerprint(bytes)];
                }
                return_offset = IN_FRAME;
                has_function = true;
                if cursor.depth == 0 {
                    let found = match target.is_arm64() {
                        true => aarch64::find_return(cursor, target),
                        false => x86_64::find_return(bytes, cursor, target),
                    };
                    match found {
                        Return::Entering(offset) => {
                            return_offset = offset;
                            function = cursor.numbered(conventions(target).function).unwrap_or(0);
                        }
                        Return::At(offset) => return_offset = offset,
                        Return::InRegister(number) => (is_in_register, register) = (true, number),
                    }
                    has_function = return_offset == IN_FRAME
                        && !is_in_register
                        && fp.wrapping_sub(cursor.registers.sp) >= 16;
                }
            }
            code::ENTERING => function = cursor.numbered(conventions(target).function).unwrap_or(0),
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
            (cursor.numbered(register)?, sp)
        } else if return_offset == IN_LINK {
            (cursor.registers.link, sp)
        } else if target.is_arm64()
            && cursor.details[0] == self.regexp_frame << kind::BITS | kind::MARKED
        {
            cursor.registers.fp.address = fp;
            (target.stack(fp.wrapping_add(8))?, fp.wrapping_add(aarch64::ABOVE_REGEXP))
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
        let array = cursor.numbered(conventions(target).bytecode_array).unwrap_or(0);
        let offset = cursor.numbered(conventions(target).bytecode_offset).unwrap_or(0);
        if array != 0 && target.stack(fp.wrapping_add_signed(self.bytecode_array_slot))? == array {
            let length: u64 = target.read(array.wrapping_add_signed(self.array_length))?;
            if offset.wrapping_sub(self.first_bytecode as u64) < length >> 32 {
                return Some(offset);
            }
        }
        Some(target.stack(slot)? >> 32)
    }
}
