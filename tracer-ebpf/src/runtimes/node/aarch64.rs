//! The prologues and the epilogues of the code that V8 generates for arm64.

use super::conventions::{Conventions, IN_FRAME, IN_LINK, Return};
use crate::runtimes::arm64::{Word, has_left_frame};
use crate::walk::{Cursor, Target};

pub const CONVENTIONS: Conventions = Conventions {
    function: 1,
    bytecode_array: 20,
    bytecode_offset: 19,
    interpreter_call: u64::from_le_bytes(*b"\xd6\xb4\x03\x5e\xf8\xb3\xc3\x9d"),
};

/// A regular expression saves `x19` to `x28` before it makes its frame, so its caller's stack
/// pointer is this far above its frame pointer.
pub const ABOVE_REGEXP: u64 = 16 + 80;
/// Optimised code tests whether it is still valid before it makes its frame, in fewer instructions.
const PROLOGUE_WORDS: i64 = 12;

/// Finds the return address of generated code at the leaf.
#[inline(always)]
pub fn find_return(cursor: &Cursor, target: &impl Target) -> Return {
    let pc = cursor.registers.pc;
    if has_left_frame(pc, target) {
        return Return::At(IN_LINK);
    }
    for index in 0..PROLOGUE_WORDS {
        let word = Word::at(pc, index, target);
        if word.sets_frame_pointer() {
            // Only JavaScript sets it to the stack pointer itself.
            let is_function = word.0 >> 10 & 0xfff == 0;
            return if is_function { Return::Entering(IN_LINK) } else { Return::At(IN_LINK) };
        }
        if word.is_call() || word.is_jump() || word == Word::POP_RECORD {
            break;
        }
    }
    // A frame that is still empty is about to get its function, unless it is being left.
    let is_empty = cursor.registers.fp.value == cursor.registers.sp
        && Word::at(pc, 0, target) != Word::POP_RECORD;
    if is_empty { Return::Entering(IN_FRAME) } else { Return::At(IN_FRAME) }
}
