//! The frames of interpreted methods, which always have a frame pointer.

use super::x86_64::{Instructions, Return};
use super::{Caller, Code, HotSpot, Span, aarch64, at, frame_pointer, mark_as_java};
use crate::HASH_MULTIPLIER;
use crate::runtimes::arm64::{Word, has_left_frame};
use crate::stack::DETAIL_BITS;
use crate::unwind::Registers;
use crate::walk::{Cursor, Register, Target};

/// How far below the frame pointer each is. The first differs from what the return address implies,
/// as the callee extends its caller's frame by its local variables.
const CALLER_SP: u64 = 8;
const METHOD: u64 = 3 * 8;
const BYTECODE_POINTER: u64 = 8 * 8;
const ARM64_BYTECODE_POINTER: u64 = 9 * 8;

/// The bits of an identity that hold the random hash of the class's name.
const NAME_HASH: u64 = 0xffff;

crate::shared! {
    pub struct Interpreter {
        pub code: Span,
        /// For Java and for native methods, synchronized or not.
        pub entries: [MethodEntry; 4],
        /// On arm64, the number of the register in which a method gets its caller's stack pointer.
        pub caller_sp_register: u64,
    }

    /// The code that builds a frame, by offsets in the interpreter.
    #[derive(Default)]
    pub struct MethodEntry {
        pub start: u32,
        /// `pop rax` takes the return address off the stack, to put the local variables there.
        /// arm64 has no such step.
        pub pop: u32,
        /// `push rbp; mov rbp, rsp; push r13` follows when that is back. On arm64, this is where
        /// the frame pointer is set.
        pub enter: u32,
        /// The frame has its method and its bytecode pointer.
        pub end: u32,
    }

    /// The offsets that lead from a `Method` to its class's name.
    pub struct MethodFields {
        pub const_method: u32,
        /// These three are in the `ConstMethod`.
        pub constant_pool: u32,
        /// The indices of the method's name and signature follow it.
        pub code_size: u32,
        pub bytecodes: u32,
        pub pool_holder: u32,
        pub class_name: u32,
    }
}

/// Where the parts of a method are.
pub struct Method {
    pub const_method: u64,
    pub constant_pool: u64,
    pub class_name: u64,
    pub bytecodes: Span,
    /// Tells it from a method that has its address after its class is unloaded.
    pub identity: u64,
}

impl Method {
    /// Tells whether this is the method that had `identity` in a sample. The kernel cannot read the
    /// name of a class whose page of the shared archive is not mapped yet, but those never go.
    pub fn has_identity(&self, identity: u64) -> bool {
        identity == self.identity || identity == self.identity & !NAME_HASH
    }
}

impl MethodFields {
    /// Reads the `Method` at an address.
    #[inline(always)]
    pub fn read(&self, method: u64, target: &impl Target) -> Option<Method> {
        let const_method = target.read(at(method, self.const_method))?;
        let shape: u64 = target.read(at(const_method, self.code_size))?;
        let constant_pool = target.read(at(const_method, self.constant_pool))?;
        let class = target.read(at(constant_pool, self.pool_holder))?;
        let class_name: u64 = target.read(at(class, self.class_name))?;
        // A symbol begins with 16 bits that count references, and then has its hash.
        let name_hash: u16 = target.read(at(class_name, 2)).unwrap_or(0);
        let mixed =
            (shape.wrapping_mul(HASH_MULTIPLIER) ^ class_name).wrapping_mul(HASH_MULTIPLIER);
        Some(Method {
            const_method,
            constant_pool,
            class_name,
            bytecodes: Span { start: at(const_method, self.bytecodes), bytes: shape & 0xffff },
            identity: mixed >> (64 - DETAIL_BITS) & !NAME_HASH | u64::from(name_hash),
        })
    }
}

impl HotSpot {
    /// Describes a frame that is in the interpreter, and finds its caller.
    #[inline(always)]
    pub(super) fn interpreted_caller(
        &self,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Caller> {
        cursor.details = Code::Interpreter.encode();
        mark_as_java(cursor);
        if cursor.depth == 0 {
            let offset = cursor.registers.pc.wrapping_sub(self.interpreter.code.start) as u32;
            for entry in &self.interpreter.entries {
                if (entry.start..entry.end).contains(&offset) {
                    return self.caller_at_entry(*entry, offset, cursor, target);
                }
            }
            if target.is_arm64() {
                if has_left_frame(cursor.registers.pc, target) {
                    return caller_after_leaving(cursor, target);
                }
            } else if let Some(stage) = Instructions::at(cursor.registers.pc, target)?.in_return() {
                return caller_at_return(stage, cursor, target);
            }
        }
        let fp = frame_pointer(&cursor.registers, target)?;
        let method = target.stack(fp.wrapping_sub(METHOD))?;
        let Method { bytecodes, identity, .. } = self.method.read(method, target)?;
        // The frame's copy is brought up to date only for calls.
        let (register, slot) = match target.is_arm64() {
            true => (aarch64::BYTECODE_POINTER, ARM64_BYTECODE_POINTER),
            false => (Register::R13 as usize, BYTECODE_POINTER),
        };
        let pointer = match cursor.numbered(register) {
            Some(live) if bytecodes.contains(live) => live,
            _ => target.stack(fp.wrapping_sub(slot))?,
        };
        let index = pointer.wrapping_sub(bytecodes.start);
        let position = if index < bytecodes.bytes { index + 1 } else { 0 };
        cursor.details = Code::Interpreted { method, identity, position }.encode();
        cursor.registers.fp.address = fp;
        Some(Caller { pc: target.stack(at(fp, 8))?, sp: target.stack(fp.wrapping_sub(CALLER_SP))? })
    }

    /// A method is entered with itself and its caller's stack pointer in registers.
    #[inline(always)]
    fn caller_at_entry(
        &self,
        MethodEntry { pop, enter, .. }: MethodEntry,
        offset: u32,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Caller> {
        let register = if target.is_arm64() { aarch64::METHOD } else { Register::Bx as usize };
        let method = cursor.numbered(register)?;
        let identity = self.method.read(method, target)?.identity;
        cursor.details = Code::Interpreted { method, identity, position: 0 }.encode();
        if target.is_arm64() {
            if offset > enter {
                cursor.registers.fp.address = cursor.registers.fp.value;
            }
            let sp = cursor.numbered(self.interpreter.caller_sp_register as usize)?;
            return Some(Caller { pc: cursor.registers.link, sp });
        }
        let mut sp = cursor.register(Register::R13)?;
        let slot = if offset <= pop || offset == enter {
            cursor.registers.sp
        } else if offset < enter {
            return Some(Caller { pc: cursor.register(Register::Ax)?, sp });
        } else if offset.wrapping_sub(enter) <= 4 {
            cursor.registers.fp.address = cursor.registers.sp;
            at(cursor.registers.sp, 8)
        } else {
            let fp = cursor.register(Register::Bp)?;
            cursor.registers.fp.address = fp;
            sp = target.stack(fp.wrapping_sub(CALLER_SP))?;
            at(fp, 8)
        };
        Some(Caller { pc: target.stack(slot)?, sp })
    }
}

#[inline(always)]
fn caller_at_return(stage: Return, cursor: &Cursor, target: &impl Target) -> Option<Caller> {
    let pc = cursor.register(Register::R13)?;
    let sp = cursor.register(Register::Bx)?;
    Some(match stage {
        Return::Left => Caller { pc: target.stack(cursor.registers.sp)?, sp },
        Return::Popped => Caller { pc, sp },
        Return::Restored => Caller { pc, sp: cursor.registers.sp },
    })
}

/// On arm64, the caller's stack pointer is restored last. Until then it is still in the frame that
/// has just been left.
#[inline(always)]
fn caller_after_leaving(cursor: &Cursor, target: &impl Target) -> Option<Caller> {
    let Registers { pc, mut sp, link, .. } = cursor.registers;
    if Word::at(pc, 0, target) != Word::RETURN {
        sp = target.stack(sp.wrapping_sub(16 + CALLER_SP))? & !15;
    }
    Some(Caller { pc: link, sp })
}
