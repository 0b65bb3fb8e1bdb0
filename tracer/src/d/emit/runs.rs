//! Runs of bytes, each left in the scratch space.

use super::Emitter;
use super::code::{Alu, CONTEXT, Helper, If, KEPT, R0, R1, R2, R3, R4, R5, Register, SCRATCH};
use super::layout::scratch;
use crate::d::ir::{Access, Datum, Int, Origin, Run};
use crate::d::providers::{Part, Probe};
const ONES: i64 = 0x0101_0101_0101_0101;

/// A register, and an offset from it.
type Place = (Register, i16);

fn words(bytes: u32) -> impl Iterator<Item = i16> {
    (0..bytes.min(scratch::MAX_BYTES) as i16).step_by(8)
}

impl Emitter<'_> {
    /// Emits code that zeroes `bytes` of the scratch space from `offset`, in whole words.
    pub(super) fn zero(&mut self, offset: i16, bytes: u32) {
        words(bytes).for_each(|word| self.code.store(8, SCRATCH, offset.wrapping_add(word), 0));
    }

    /// Emits code that copies exactly `bytes` from one place to another, by way of R5.
    pub(super) fn copy(&mut self, (to, to_offset): Place, (from, from_offset): Place, bytes: u32) {
        let whole = bytes / 8 * 8;
        for (size, at) in
            words(whole).map(|at| (8, at)).chain((whole..bytes).map(|at| (1, at as i16)))
        {
            self.code.load(size, R5, from, from_offset.wrapping_add(at));
            self.code.store(size, to, to_offset.wrapping_add(at), R5);
        }
    }

    /// Emits code that evaluates `run` into newly reserved scratch space, and returns its offset.
    pub(super) fn run(&mut self, run: &Run) -> i16 {
        let offset = self.allocate(run.bytes);
        let free = self.free;
        self.fill(offset, run);
        self.free = free;
        offset
    }

    /// Emits code that evaluates `datum` into the scratch space at `offset`. An integer takes one
    /// word; a run is cut to `bytes`, or padded with zeros.
    pub(super) fn put(&mut self, offset: i16, bytes: u32, datum: &Datum) {
        match datum {
            Datum::Int(int) => {
                self.int(int);
                self.code.store(8, SCRATCH, offset, R0);
            }
            Datum::Run(run) => self.put_run(offset, bytes, run),
        }
    }

    /// Emits code that evaluates `run` into the scratch space at `offset`, cut to `bytes` or padded
    /// with zeros.
    pub(super) fn put_run(&mut self, offset: i16, bytes: u32, run: &Run) {
        if run.bytes > bytes {
            let whole = self.run(run);
            return self.copy((SCRATCH, offset), (SCRATCH, whole), bytes);
        }
        self.fill(offset, run);
        self.zero(offset.wrapping_add(run.bytes as i16), bytes - run.bytes);
    }

    fn fill(&mut self, offset: i16, &Run { bytes, ref origin }: &Run) {
        match origin {
            Origin::Constant(text) => {
                for at in words(bytes) {
                    let part = text.iter().skip(at as usize).take(8).rev();
                    let word = part.fold(0, |word, byte| word << 8 | i64::from(*byte));
                    self.code.constant(R0, word);
                    self.code.store(8, SCRATCH, offset.wrapping_add(at), R0);
                }
            }
            Origin::Load(access, exact) => self.load_run(offset, bytes, access, *exact),
            Origin::Store(access, exact, value) => self.store_run(offset, access, *exact, value),
            Origin::Read { address_and_length, is_string, is_user } => {
                self.read(offset, bytes, address_and_length, *is_string, *is_user)
            }
            Origin::Choose(condition, sides) => {
                self.branch(condition, |emitter, side| emitter.put_run(offset, bytes, &sides[side]))
            }
            Origin::After(effect, run) => {
                self.effect(effect);
                self.fill(offset, run);
            }
            Origin::Join(parts) => self.join(offset, bytes, parts),
            Origin::Quietly(run) => self.quietly(|emitter| emitter.fill(offset, run)),
            Origin::Case { text, is_upper } => {
                self.fill(offset, text);
                let first = if *is_upper { b'a' } else { b'A' };
                words(bytes).for_each(|at| self.change_case(offset + at, first));
            }
            Origin::ProbeText(part) => self.probe_text(offset, bytes, *part),
            Origin::KernelStack => {
                self.code.set(R1, CONTEXT);
                self.code.set_sum(R2, SCRATCH, i32::from(offset));
                self.code.set(R3, bytes.cast_signed());
                self.code.set(R4, 0);
                self.code.call(Helper::Stack);
            }
        }
    }

    fn probe_text(&mut self, offset: i16, bytes: u32, part: Part) {
        let probes = &self.program.sites[self.site].site.probes;
        let longest = bytes.min(self.program.options.string_bytes) as usize - 1;
        let padded = |probe: &Probe| {
            let text = probe.text(part).bytes().take(longest);
            text.chain(std::iter::repeat(0)).take(bytes as usize).collect::<Vec<_>>()
        };
        self.address_of_constant(R1, probes.iter().flat_map(padded).collect());
        self.code.load(8, R0, SCRATCH, scratch::PROBE);
        self.clamp(R0, probes.len() as i32 - 1);
        self.code.alu(Alu::Multiply, R0, bytes.cast_signed());
        self.code.alu(Alu::Add, R1, R0);
        self.copy((SCRATCH, offset), (R1, 0), bytes);
    }

    /// Emits code that copies `length` bytes from a user or kernel address to a variable, and
    /// leaves 0 in R0. The length is limited to half of the variable's size.
    pub(super) fn copy_to(&mut self, to: &Access, [address, length]: &[Int; 2], is_user: bool) {
        let held = self.allocate(16);
        let half = self.program.variables[to.variable].bytes / 2;
        self.put(held, 8, &Datum::Int(address.clone()));
        self.put(held + 8, 8, &Datum::Int(length.clone()));
        self.address(to, half, false);
        self.code.set(R1, R0);
        self.code.load(8, R2, SCRATCH, held + 8);
        self.clamp(R2, half.cast_signed());
        self.code.load(8, KEPT, SCRATCH, held);
        self.code.set(R3, KEPT);
        self.code.call(if is_user { Helper::ReadUser } else { Helper::ReadKernel });
        self.require_readable();
        self.code.set(R0, 0);
    }

    /// Emits code that limits `register`, taken as unsigned, to `most`.
    fn clamp(&mut self, register: Register, most: i32) {
        let fits = self.code.label();
        self.code.jump_if(register, If::BelowOrEqual, most, fits);
        self.code.set(register, most);
        self.code.place(fits);
    }

    fn read(
        &mut self,
        offset: i16,
        bytes: u32,
        [address, length]: &[Int; 2],
        is_string: bool,
        is_user: bool,
    ) {
        self.int(address);
        self.keeping(KEPT, |emitter| emitter.int(length));
        self.zero(offset, bytes);
        self.code.set(R2, R0);
        let most = if is_string { bytes.min(self.program.options.string_bytes) } else { bytes };
        self.clamp(R2, most.cast_signed());
        self.code.set_sum(R1, SCRATCH, i32::from(offset));
        self.code.set(R3, KEPT);
        let helpers = [
            [Helper::ReadKernel, Helper::ReadUser],
            [Helper::ReadKernelString, Helper::ReadUserString],
        ];
        self.code.call(helpers[usize::from(is_string)][usize::from(is_user)]);
        self.require_readable();
    }

    /// Emits a copy of a string in the scratch space to the address in R1. R0 is then its length.
    fn copy_string(&mut self, from: i16, most: u32) {
        self.code.set(R2, most.cast_signed());
        self.code.set_sum(R3, SCRATCH, i32::from(from));
        self.code.call(Helper::ReadKernelString);
        self.code.alu(Alu::Subtract, R0, 1);
    }

    /// Emits code that leaves in R0 the length of the string at `offset` in the scratch space.
    pub(super) fn length(&mut self, offset: i16, bytes: u32) {
        let copy = self.allocate(bytes);
        self.code.set_sum(R1, SCRATCH, i32::from(copy));
        self.copy_string(offset, bytes);
    }

    fn join(&mut self, offset: i16, bytes: u32, [first, second]: &[Run; 2]) {
        let start = self.run(first);
        let end = self.run(second);
        let both = self.allocate(first.bytes + second.bytes);
        self.code.set_sum(R1, SCRATCH, i32::from(both));
        self.copy_string(start, first.bytes);
        self.launder();
        self.clamp(R0, first.bytes.cast_signed());
        self.code.set_sum(R1, SCRATCH, i32::from(both));
        self.code.alu(Alu::Add, R1, R0);
        self.copy_string(end, second.bytes);
        self.zero(offset, bytes);
        self.code.set_sum(R1, SCRATCH, i32::from(offset));
        self.copy_string(both, bytes.min(self.program.options.string_bytes));
    }

    /// Leaves in R0 the high bit of each byte of R1 whose other bits, with `addend`, reach it.
    fn carries(&mut self, addend: u8) {
        self.code.constant(R0, 0x7f * ONES);
        self.code.alu(Alu::And, R0, R1);
        self.code.constant(R3, ONES.wrapping_mul(addend.into()));
        self.code.alu(Alu::Add, R0, R3);
    }

    /// Flips the case of those of the eight bytes at `offset` that are among the 26 letters from
    /// `first`.
    fn change_case(&mut self, offset: i16, first: u8) {
        self.code.load(8, R1, SCRATCH, offset);
        self.carries(0x80 - first);
        self.code.set(R2, R0);
        self.carries(0x80 - first - 26);
        self.code.alu(Alu::Or, R0, R1);
        self.code.alu(Alu::Xor, R0, -1);
        self.code.alu(Alu::And, R0, R2);
        self.code.constant(R3, ONES << 7);
        self.code.alu(Alu::And, R0, R3);
        self.code.alu(Alu::ShiftRight, R0, 2);
        self.code.alu(Alu::Xor, R1, R0);
        self.code.store(8, SCRATCH, offset, R1);
    }

    /// Emits code that compares two strings bytewise, and leaves -1, 0 or 1 in R0.
    pub(super) fn compare(&mut self, runs: &[Run; 2]) {
        let offsets = runs.each_ref().map(|run| self.run(run));
        let differ = self.code.label();
        let end = self.code.label();
        // The shorter one has its zero within itself.
        for at in words(runs[0].bytes.min(runs[1].bytes)) {
            self.code.load(8, R1, SCRATCH, offsets[0].wrapping_add(at));
            self.code.load(8, R2, SCRATCH, offsets[1].wrapping_add(at));
            self.code.jump_if(R1, If::NotEqual, R2, differ);
        }
        self.code.set(R0, 0);
        self.code.jump(end);
        self.code.place(differ);
        [R1, R2].into_iter().for_each(|word| self.code.make_big_endian(word));
        self.code.set(R0, 1);
        self.code.jump_if(R1, If::Above, R2, end);
        self.code.set(R0, -1);
        self.code.place(end);
        self.launder();
    }

    /// Emits code that leaves in R0 the first or last position within `bounds` at which `part`
    /// matches `text` (or does not, without `is_match`), or else -1. At each position, the words of
    /// the part are compared under a mask of its bytes that are not 0.
    pub(super) fn find(
        &mut self,
        [text, part]: &[Run; 2],
        bounds: &[Int; 2],
        is_last: bool,
        is_match: bool,
    ) {
        let padded = self.allocate(text.bytes + part.bytes);
        let limits = self.allocate(24);
        let masks = self.allocate(part.bytes);
        self.put_run(padded, text.bytes + part.bytes, text);
        let wanted = self.run(part);
        let found = limits + 16;
        (0..)
            .zip(bounds)
            .for_each(|(index, bound)| self.put(limits + 8 * index, 8, &Datum::Int(bound.clone())));
        for at in words(part.bytes) {
            self.code.load(8, R1, SCRATCH, wanted + at);
            self.carries(0x7f);
            self.code.alu(Alu::Or, R0, R1);
            self.code.alu(Alu::ShiftRight, R0, 7);
            self.code.constant(R3, ONES);
            self.code.alu(Alu::And, R0, R3);
            self.code.alu(Alu::Multiply, R0, 0xff);
            self.code.store(8, SCRATCH, masks + at, R0);
        }
        let [again, next, end] = [(); 3].map(|()| self.code.label());
        self.code.store(8, SCRATCH, found, -1);
        self.code.set(KEPT, 0);
        self.code.place(again);
        self.code.load(8, R1, SCRATCH, limits + 8);
        self.code.jump_if(R1, If::Less, KEPT, end);
        self.code.load(8, R1, SCRATCH, limits);
        self.code.jump_if(R1, If::Greater, KEPT, next);
        self.code.set_sum(R4, SCRATCH, KEPT);
        self.code.set(R0, 0);
        for at in words(part.bytes) {
            self.code.load(8, R1, R4, padded + at);
            for (operation, other) in [(Alu::Xor, wanted), (Alu::And, masks)] {
                self.code.load(8, R2, SCRATCH, other + at);
                self.code.alu(operation, R1, R2);
            }
            self.code.alu(Alu::Or, R0, R1);
        }
        self.code.jump_if(R0, if is_match { If::NotEqual } else { If::Equal }, 0, next);
        self.code.store(8, SCRATCH, found, KEPT);
        if !is_last {
            self.code.jump(end);
        }
        self.code.place(next);
        self.code.alu(Alu::Add, KEPT, 1);
        self.code.jump_if(KEPT, If::Below, text.bytes.cast_signed(), again);
        self.code.place(end);
        self.code.load(8, R0, SCRATCH, found);
    }
}
