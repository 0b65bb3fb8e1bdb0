//! The instructions with which HotSpot builds a frame on arm64 and takes it down.

use super::built::Built;
use crate::runtimes::arm64::{Word, has_left_frame};
use crate::walk::Target;

/// The interpreter's registers.
pub const METHOD: usize = 12;
pub const BYTECODE_POINTER: usize = 22;
/// The test of whether a method is still valid follows its frame, within so many instructions.
const PROLOGUE_WORDS: i64 = 16;
/// A call can be followed by so many instructions that do nothing but mark it.
const MARK_WORDS: i64 = 3;

/// Tells how far a compiled method has come with its frame, before that is complete.
#[inline(always)]
pub fn in_prologue(pc: u64, target: &impl Target) -> Built {
    for back in 1..=PROLOGUE_WORDS {
        let word = Word::at(pc, -back, target);
        if word.stores_record() {
            return Built::All;
        } else if word == Word::PUSH_RECORD {
            return Built::SavedFp;
        } else if word.lowers_stack() {
            // A large frame is made in the other order, and its size may take an instruction.
            let is_pushed = |before: i64| Word::at(pc, -back - before, target) == Word::PUSH_RECORD;
            return if is_pushed(1) || is_pushed(2) { Built::All } else { Built::AllButFp };
        }
    }
    Built::Nothing
}

/// Tells how much of its frame a compiled method still has, after that was complete.
#[inline(always)]
pub fn in_body(pc: u64, target: &impl Target) -> Built {
    if Word::at(pc, 0, target) == Word::POP_RECORD {
        Built::SavedFp
    } else if Word::at(pc, -1, target).loads_record() {
        Built::AllButFp
    } else if has_left_frame(pc, target) {
        Built::Nothing
    } else {
        Built::All
    }
}

/// Returns how many bytes a compiled method has pushed below its frame for a call to native code,
/// as far as the instructions at `pc` show by popping them.
#[inline(always)]
pub fn pushed_bytes(pc: u64, target: &impl Target) -> u64 {
    for index in 0..=MARK_WORDS + 1 {
        let word = Word::at(pc, index, target);
        // `nop` and `movk xzr`.
        let is_mark = word.0 == 0xd503_201f || word.0 & 0xff80_001f == 0xf280_001f;
        if !(is_mark || index == 0 && word.is_call()) {
            let is_epilogue = Word::at(pc, index + 1, target) == Word::POP_RECORD;
            return word.popped_bytes().filter(|_| !is_epilogue).unwrap_or(0);
        }
    }
    0
}

/// Tells whether an adapter has yet to note its caller's stack pointer. It first looks for
/// compiled code, by `ldr x8, [x12, N]` and `cbz x8`, and then moves `sp` to a register.
#[inline(always)]
pub fn is_before_noting_sp(pc: u64, target: &impl Target) -> bool {
    let Word(word) = Word::at(pc, 0, target);
    word & 0xffc0_03ff == 0xf940_0188
        || word & 0xff00_001f == 0xb400_0008
        || word & 0xffff_ffe0 == 0x9100_03e0
}

/// Returns where the call before a return address goes, if the code says so.
#[inline(always)]
pub fn call_target(return_address: u64, target: &impl Target) -> Option<u64> {
    let distance = Word::at(return_address, -1, target).call_distance()?;
    Some(return_address.wrapping_add_signed(distance - 4))
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromBytes, IntoBytes};

    use super::*;

    /// Instructions that begin at address 0.
    struct Code<const WORDS: usize>([u32; WORDS]);

    impl<const WORDS: usize> Target for Code<WORDS> {
        fn stack(&self, _: u64) -> Option<u64> {
            None
        }

        fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
            Some(T::read_from_prefix(self.0.as_bytes().get(address as usize..)?).ok()?.0)
        }
    }

    impl<const WORDS: usize> Code<WORDS> {
        fn stages(&self, stage: impl Fn(u64, &Self) -> Built) -> [Built; WORDS] {
            core::array::from_fn(|index| stage(4 * index as u64, self))
        }
    }

    const NOP: u32 = 0xd503_201f;

    #[test]
    fn a_small_frame_has_its_size_before_its_record() {
        // sub sp, sp, 48; stp x29, x30, [sp, 32]; nop
        let prologue = Code([0xd100_c3ff, 0xa902_7bfd, NOP]);
        assert!(prologue.stages(in_prologue) == [Built::Nothing, Built::AllButFp, Built::All]);
        // ldp x29, x30, [sp, 32]; add sp, sp, 48; ret
        let epilogue = Code([0xa942_7bfd, 0x9100_c3ff, Word::RETURN.0]);
        assert!(epilogue.stages(in_body) == [Built::All, Built::AllButFp, Built::Nothing]);
    }

    #[test]
    fn a_large_frame_has_its_record_before_its_size() {
        // The record is pushed; sub sp, sp, 1024; nop
        let prologue = Code([Word::PUSH_RECORD.0, 0xd110_03ff, NOP]);
        assert!(prologue.stages(in_prologue) == [Built::Nothing, Built::SavedFp, Built::All]);
        // add sp, sp, 1024; the record is popped; ret
        let epilogue = Code([0x9110_03ff, Word::POP_RECORD.0, Word::RETURN.0]);
        assert!(epilogue.stages(in_body) == [Built::All, Built::SavedFp, Built::Nothing]);
        assert_eq!(pushed_bytes(0, &epilogue), 0);
    }

    #[test]
    fn what_is_popped_after_a_call_was_pushed_for_it() {
        // blr x8; nop; add sp, sp, 16; nop
        let code = Code([0xd63f_0100, NOP, 0x9100_43ff, NOP]);
        assert_eq!([0, 4, 8, 12].map(|pc| pushed_bytes(pc, &code)), [16, 16, 16, 0]);
    }
}
