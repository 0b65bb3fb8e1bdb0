//! Slots in front of an aggregation's hash table.
//!
//! The kernel's hash function costs more than all the rest of a usual clause, and most aggregations
//! have few keys. So the first key to hash to a slot of its CPU takes that, until tracer next empties
//! the half, and the table gets only the keys that find their slot taken.

use tracer_ebpf::HASH_MULTIPLIER;

use super::Emitter;
use super::code::{Alu, If, Label, R0, R1, R2, R3, SCRATCH};
use super::layout::{Slots, control, slot};

impl Emitter<'_> {
    /// Emits code that leaves in R0 the address of the values in the key's slot, which it takes if
    /// that is free. If another key has it, the code jumps to `taken`.
    pub(super) fn find_slot(&mut self, slots: Slots, key: i16, taken: Label) {
        // The last word of a key is the CPU, which is the same for all that come to these slots.
        let words = || (0..slots.key_words as i16 - 1).map(|word| 8 * word);
        self.address_on_cpu(slots.offset);
        self.code.set(R1, 0);
        self.code.constant(R3, HASH_MULTIPLIER.cast_signed());
        for at in words() {
            self.code.load(8, R2, SCRATCH, key.wrapping_add(at));
            self.code.alu(Alu::Xor, R1, R2);
            self.code.alu(Alu::Multiply, R1, R3);
        }
        self.code.alu(Alu::ShiftRight, R1, (u64::BITS - Slots::COUNT.ilog2()).cast_signed());
        self.load_control(R2, control::HALF);
        self.code.alu(Alu::And, R2, 1);
        self.code.alu(Alu::Multiply, R2, Slots::COUNT.cast_signed());
        self.code.alu(Alu::Add, R1, R2);
        self.code.alu(Alu::Multiply, R1, slots.bytes_each().cast_signed());
        self.code.alu(Alu::Add, R0, R1);

        let [compare, found] = [(); 2].map(|()| self.code.label());
        self.code.load(8, R1, R0, slot::HAS_KEY);
        self.code.jump_if(R1, If::NotEqual, 0, compare);
        // An interrupt, or a probe that preempts this one, may want the slot as the key is written.
        self.code.set(R1, 1);
        self.code.swap(R0, slot::IS_TAKEN, R1);
        self.code.jump_if(R1, If::NotEqual, 0, taken);
        self.copy((R0, slot::KEY), (SCRATCH, key), 8 * slots.key_words);
        self.code.store(8, R0, slot::HAS_KEY, 1);
        self.code.jump(found);

        self.code.place(compare);
        self.code.set(R3, 0);
        for at in words() {
            self.code.load(8, R1, R0, slot::KEY + at);
            self.code.load(8, R2, SCRATCH, key.wrapping_add(at));
            self.code.alu(Alu::Xor, R1, R2);
            self.code.alu(Alu::Or, R3, R1);
        }
        self.code.jump_if(R3, If::NotEqual, 0, taken);
        self.code.place(found);
        self.code.alu(Alu::Add, R0, i32::from(slot::KEY) + 8 * slots.key_words.cast_signed());
    }
}
