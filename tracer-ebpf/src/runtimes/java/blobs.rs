//! The frames of compiled methods and of stubs, whose blobs say how large they are.

use super::built::Built;
use super::x86_64::{self, Instructions, begins};
use super::{Caller, Code, HotSpot, Span, aarch64, at, frame_pointer, is_above_java, mark_as_java};
use crate::unwind::Registers;
use crate::walk::{Cursor, Register, Target};

/// Each leads back by up to 254 segments, which is 32 KB.
const MAX_HOPS: u32 = 12;
const FREE_SEGMENT: u8 = 0xff;
/// So many slots are tried for a return address that is not where the blob says.
const SEARCHED_SLOTS: u64 = 16;
/// A method has at most 255 words of arguments, and an adapter aligns them.
const MAX_ARGUMENT_BYTES: u64 = 258 * 8;
/// The call stub reaches no further from the place that Java code returns to.
const CALL_STUB_REACH: u64 = 256;

crate::shared! {
    #[derive(Default)]
    pub struct CodeHeap {
        pub reserved: Span,
        /// A byte for each segment: 0 at the first of a block, and otherwise how far to go back.
        pub segment_map: u64,
    }

    /// The offsets in a `CodeBlob`, and in the `nmethod` that extends it.
    pub struct BlobFields {
        pub segment_shift: u32,
        /// The size of what comes before the blob in its block.
        pub block_header: u32,
        pub name: u32,
        pub size: u32,
        pub header_size: u32,
        pub frame_size: u32,
        pub frame_complete: u32,
        /// The `header_size` of a compiled method.
        pub nmethod_size: u32,
        pub compile_id: u32,
        pub original_pc: u32,
        /// 1 if the three below hold addresses, and 0 if they hold distances from the blob.
        pub has_addresses: u32,
        pub code: u32,
        pub deoptimisers: [u32; 2],
    }
}

impl BlobFields {
    /// Reads one of the fields that lead to a place in the blob's code.
    #[inline(always)]
    pub fn place(&self, blob: u64, field: u32, target: &impl Target) -> Option<u64> {
        let value: u64 = target.read(at(blob, field))?;
        Some(if self.has_addresses != 0 { value } else { at(blob, value as u32) })
    }
}

impl HotSpot {
    /// Describes a frame that is outside the interpreter, and finds its caller.
    #[inline(always)]
    pub(super) fn caller_of_blob(
        &self,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Caller> {
        let blob = self.find_blob(cursor.registers.pc, target)?;
        let header_size: u16 = target.read(at(blob, self.blob.header_size))?;
        let is_method = u32::from(header_size) == self.blob.nmethod_size;
        let words: i32 = target.read(at(blob, self.blob.frame_size))?;
        let sp = cursor.registers.sp;
        let mut slot = sp.wrapping_add(u64::from(words.max(1).cast_unsigned() - 1) * 8);
        let is_returned_to = is_above_java(cursor);
        let link = cursor.registers.link;
        if is_method {
            match self.describe_method(blob, cursor, target)? {
                Built::Nothing if target.is_arm64() => return Some(Caller { pc: link, sp }),
                Built::Nothing => slot = sp,
                Built::SavedFp => slot = at(sp, 8),
                Built::AllButFp => {
                    let pc = if target.is_arm64() { link } else { target.stack(slot)? };
                    return Some(Caller { pc, sp: at(slot, 8) });
                }
                Built::All if is_returned_to => {}
                Built::All => {
                    let next = at(cursor.registers.pc, (cursor.depth != 0).into());
                    slot = slot.wrapping_add(match target.is_arm64() {
                        true => aarch64::pushed_bytes(next, target),
                        false => Instructions::at(next, target)?.pushed_bytes(),
                    });
                }
            }
        } else {
            let name = target.read(at(blob, self.blob.name))?;
            cursor.details = Code::Stub { blob, name, is_returned_to }.encode();
            // That is an upcall stub, or the barrier below the frames of a virtual thread.
            if is_returned_to {
                return Caller::by_frame_pointer(&mut cursor.registers, target);
            }
            let name = target.read(name).unwrap_or(0);
            if cursor.depth == 0 && (begins(name, b"I2C/C2I") || begins(name, b"MethodHa")) {
                return match target.is_arm64() {
                    true => self.caller_of_arm64_adapter(cursor, target),
                    false => self.caller_of_adapter(cursor, target),
                };
            }
            if target.is_arm64() && (cursor.depth == 0 || words <= 0) {
                return self.caller_of_arm64_stub(blob, cursor, target);
            }
            let is_frameless = begins(name, b"vtable")
                || begins(name, b"InlineCa")
                || begins(name, b"jni_fast")
                || begins(name, b"flush_ic");
            if is_frameless {
                return Caller::by_slot(sp, &mut cursor.registers, target);
            }
        }
        // Only the call stub returns to native code.
        let fits = (is_method || words > 0)
            && target.stack(slot).is_some_and(|address| self.code_cache.contains(address));
        // A stub's size holds only at its calls.
        if !fits || !is_method && cursor.depth == 0 {
            let fp = frame_pointer(&cursor.registers, target).unwrap_or(sp);
            let starts = if is_method { [sp, at(slot, 8)] } else { [at(fp, 8), sp] };
            let from_call_stub = cursor.registers.pc.abs_diff(self.call_stub_return);
            match self.search(starts, blob, is_method, target) {
                Some(found) => slot = found,
                None if from_call_stub < CALL_STUB_REACH => slot = at(fp, 8),
                None if fits => {}
                None => return None,
            }
        }
        Caller::by_slot(slot, &mut cursor.registers, target)
    }

    #[inline(always)]
    fn find_blob(&self, pc: u64, target: &impl Target) -> Option<u64> {
        let [first, second, third] = &self.heaps;
        let CodeHeap { reserved, segment_map } = *match () {
            () if first.reserved.contains(pc) => first,
            () if second.reserved.contains(pc) => second,
            () => third,
        };
        let mut segment = pc.wrapping_sub(reserved.start).wrapping_shr(self.blob.segment_shift);
        for _ in 0..MAX_HOPS {
            match target.read(segment_map.wrapping_add(segment))? {
                0 => {
                    let block = segment.wrapping_shl(self.blob.segment_shift);
                    return Some(at(reserved.start.wrapping_add(block), self.blob.block_header));
                }
                FREE_SEGMENT => break,
                hop => segment = segment.wrapping_sub(hop.into()),
            }
        }
        None
    }

    /// Sets the details of a compiled method's frame, and tells how much of the frame there is.
    #[inline(always)]
    fn describe_method(
        &self,
        blob: u64,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Built> {
        let fields = &self.blob;
        let mut pc = cursor.registers.pc;
        let mut built = Built::All;
        if cursor.depth == 0 {
            let complete: i16 = target.read(at(blob, fields.frame_complete))?;
            let body =
                fields.place(blob, fields.code, target)?.wrapping_add_signed(complete.into());
            built = match (target.is_arm64(), pc < body) {
                (true, true) => aarch64::in_prologue(pc, target),
                (true, false) => aarch64::in_body(pc, target),
                (false, true) => Instructions::at(pc, target)?.in_prologue(),
                (false, false) => Instructions::at(pc, target)?.in_body(),
            };
            if pc < body || built != Built::All {
                pc = blob;
            }
        } else if fields.place(blob, fields.deoptimisers[0], target)? == at(pc, 1)
            || fields.place(blob, fields.deoptimisers[1], target)? == at(pc, 1)
        {
            // Its return address was replaced when its code was discarded, and is kept in the
            // frame.
            let offset = target.read(at(blob, fields.original_pc))?;
            pc = target.stack(at(cursor.registers.sp, offset))?.wrapping_sub(1);
        }
        let compile_id = target.read::<u32>(at(blob, fields.compile_id))?.into();
        let offset = pc.wrapping_sub(blob);
        cursor.details =
            Code::Compiled { blob, compile_id, offset, is_leaf: cursor.depth == 0 }.encode();
        mark_as_java(cursor);
        Some(built)
    }

    /// An adapter moves the arguments between registers and the stack, and the return address with
    /// them. It leaves `rbp` alone.
    #[inline(always)]
    fn caller_of_adapter(&self, cursor: &Cursor, target: &impl Target) -> Option<Caller> {
        let instructions = Instructions::at(cursor.registers.pc, target)?;
        let sp = cursor.registers.sp;
        let held = cursor.register(Register::Ax)?;
        if instructions.notes_stack_pointer() {
            return Some(Caller { pc: held, sp });
        }
        let top = target.stack(sp)?;
        let is_held = instructions.moves_return_address() || !self.code_cache.contains(top);
        let pc = if is_held { held } else { top };
        let noted = cursor.register(Register::R13)?;
        let has_moved = pc == held && noted.wrapping_sub(sp) <= MAX_ARGUMENT_BYTES;
        let sp = if has_moved { noted } else { at(sp, 8) };
        self.code_cache.contains(pc).then_some(Caller { pc, sp })
    }

    /// On arm64 an adapter leaves the return address in the link register.
    #[inline(always)]
    fn caller_of_arm64_adapter(&self, cursor: &Cursor, target: &impl Target) -> Option<Caller> {
        let Registers { pc, sp, link, .. } = cursor.registers;
        let noted = cursor.numbered(self.interpreter.caller_sp_register as usize)?;
        let has_moved = noted.wrapping_sub(sp) <= MAX_ARGUMENT_BYTES
            && !aarch64::is_before_noting_sp(pc, target);
        self.code_cache
            .contains(link)
            .then_some(Caller { pc: link, sp: if has_moved { noted } else { sp } })
    }

    /// On arm64 a stub either sets the frame pointer, or calls nothing and keeps the return address
    /// in the link register.
    #[inline(always)]
    fn caller_of_arm64_stub(
        &self,
        blob: u64,
        cursor: &mut Cursor,
        target: &impl Target,
    ) -> Option<Caller> {
        let Registers { sp, link, .. } = cursor.registers;
        let has_called = cursor.depth != 0 || self.span_of(blob, target)?.contains(link);
        let saved = frame_pointer(&cursor.registers, target).and_then(|fp| target.stack(at(fp, 8)));
        match has_called || saved == Some(link) {
            true => Caller::by_frame_pointer(&mut cursor.registers, target),
            false => Some(Caller { pc: link, sp }),
        }
    }

    #[inline(always)]
    fn span_of(&self, blob: u64, target: &impl Target) -> Option<Span> {
        let size: u32 = target.read(at(blob, self.blob.size))?;
        Some(Span { start: blob, bytes: size.into() })
    }

    /// Finds the slot of a return address, among two from the first start and more from the second.
    /// A stack is full of old ones, so it takes only that of a call to this very blob. The
    /// interpreter calls methods through a register, but its frame is checked in the next step.
    #[inline(always)]
    fn search(
        &self,
        [first, second]: [u64; 2],
        blob: u64,
        is_method: bool,
        target: &impl Target,
    ) -> Option<u64> {
        let blob = self.span_of(blob, target)?;
        let callee_before = |address| match target.is_arm64() {
            true => aarch64::call_target(address, target),
            false => x86_64::call_target(address, target),
        };
        let mut slot = first;
        for index in 0..SEARCHED_SLOTS {
            let address = target.stack(slot).unwrap_or(0);
            if is_method && self.interpreter.code.contains(address)
                || self.code_cache.contains(address)
                    && callee_before(address).is_some_and(|callee| blob.contains(callee))
            {
                return Some(slot);
            }
            slot = if index == 1 { second } else { at(slot, 8) };
        }
        None
    }
}
