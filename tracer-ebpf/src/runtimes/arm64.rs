//! Recognising the arm64 instructions with which generated code builds its frames and leaves them.

use crate::walk::Target;

/// One instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word(pub u32);

impl Word {
    pub const RETURN: Self = Self(0xd65f_03c0);
    /// `stp x29, x30, [sp, -16]!`
    pub const PUSH_RECORD: Self = Self(0xa9bf_7bfd);
    /// `ldp x29, x30, [sp], 16`
    pub const POP_RECORD: Self = Self(0xa8c1_7bfd);

    /// Reads the instruction that is so many after the one at `pc`. It is 0 if that fails.
    #[inline(always)]
    pub fn at(pc: u64, index: i64, target: &impl Target) -> Self {
        Self(target.read(pc.wrapping_add_signed(4 * index)).unwrap_or(0))
    }

    /// Tells whether it is `stp x29, x30, [sp, N]`.
    #[inline(always)]
    pub fn stores_record(self) -> bool {
        self.0 & 0xffc0_7fff == 0xa900_7bfd
    }

    /// Tells whether it is `ldp x29, x30, [sp, N]`.
    #[inline(always)]
    pub fn loads_record(self) -> bool {
        self.0 & 0xffc0_7fff == 0xa940_7bfd
    }

    /// Tells whether it is `mov x29, sp` or `add x29, sp, N`.
    #[inline(always)]
    pub fn sets_frame_pointer(self) -> bool {
        self.0 & 0xffc0_03ff == 0x9100_03fd
    }

    /// Tells whether it is `sub sp, sp, N`, with a constant or a register.
    #[inline(always)]
    pub fn lowers_stack(self) -> bool {
        self.0 & 0xff80_03ff == 0xd100_03ff || self.0 & 0xffe0_03ff == 0xcb20_03ff
    }

    /// Returns the bytes that `add sp, sp, N` or `ldp …, [sp], N` takes off the stack.
    #[inline(always)]
    pub fn popped_bytes(self) -> Option<u64> {
        if self.0 & 0xffc0_03ff == 0x9100_03ff {
            Some((self.0 >> 10 & 0xfff).into())
        } else {
            (self.0 & 0xffe0_03e0 == 0xa8c0_03e0).then_some((8 * (self.0 >> 15 & 0x3f)).into())
        }
    }

    /// Tells whether it is `bl` or `blr`.
    #[inline(always)]
    pub fn is_call(self) -> bool {
        self.call_distance().is_some() || self.0 & 0xffff_fc1f == 0xd63f_0000
    }

    /// Returns how many bytes `bl` leads on.
    #[inline(always)]
    pub fn call_distance(self) -> Option<i64> {
        (self.0 >> 26 == 0x25).then_some(((self.0 << 6).cast_signed() >> 4).into())
    }

    /// Tells whether it is `b`.
    #[inline(always)]
    pub fn is_jump(self) -> bool {
        self.0 >> 26 == 0x05
    }

    /// Tells whether it is `br`.
    #[inline(always)]
    pub fn is_indirect_jump(self) -> bool {
        self.0 & 0xffff_fc1f == 0xd61f_0000
    }
}

/// No epilogue has more instructions between restoring the caller's registers and its return.
const EPILOGUE_WORDS: i64 = 8;

/// Tells whether the code at `pc` is about to return, and has restored `x29` and `x30` already.
#[inline(always)]
pub fn has_left_frame(pc: u64, target: &impl Target) -> bool {
    for index in 0..EPILOGUE_WORDS {
        let word = Word::at(pc, index, target);
        let restores = word == Word::POP_RECORD || word.loads_record();
        if restores || word.is_call() || word.is_jump() || word.is_indirect_jump() {
            return false;
        }
        if word == Word::RETURN {
            return true;
        }
    }
    false
}
