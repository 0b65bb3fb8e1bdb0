//! Statements: what they record, and what they aggregate.

use super::Emitter;
use super::code::{Alu, If, Label, R0, R1, R2, SCRATCH};
use super::layout::{self, Plain, control, header, scratch};
use super::link::Map;
use crate::d::ir::{Aggregation, Datum, Function, Int, Loss, Reading, Statement};

impl Emitter<'_> {
    /// Emits the code of `statements`. `offsets` are those of the clause's actions in its record.
    pub(super) fn statements(&mut self, statements: &[Statement], offsets: &[u32]) {
        for statement in statements {
            self.free = self.layout.scratch_bytes;
            match statement {
                Statement::At(place) => self.place = *place as i32,
                Statement::Evaluate(datum) => self.effect(datum),
                Statement::If(condition, then, otherwise) => self
                    .branch(condition, |emitter, side| {
                        emitter.statements([then, otherwise][side], offsets)
                    }),
                Statement::Record(action, data) => {
                    let record = self.layout.record;
                    let mut offset = record.wrapping_add(offsets[*action] as i16);
                    for datum in data {
                        self.put(offset, datum.bytes(), datum);
                        offset = offset.wrapping_add(datum.bytes() as i16);
                    }
                    self.code.store(
                        1,
                        SCRATCH,
                        record.wrapping_add(header::BYTES as i16 + *action as i16),
                        1,
                    );
                }
                Statement::Aggregate { aggregation, keys, key_looks, bucket, words } => {
                    let has_several = self.program.aggregations[*aggregation].key_looks.len() > 1;
                    let key_looks = has_several.then_some(Int::from(*key_looks as i64));
                    let hidden = key_looks.into_iter().chain(bucket.clone()).map(Datum::Int);
                    let keys: Vec<_> = keys.iter().cloned().chain(hidden).collect();
                    self.aggregate(*aggregation, &keys, words)
                }
            }
        }
    }

    fn aggregate(&mut self, index: usize, keys: &[Datum], words: &[Int]) {
        let aggregation = &self.program.aggregations[index];
        let end = self.code.label();
        let bytes = 8 * aggregation.words;
        let cpu = Datum::Int(Int::Reading(Reading::Cpu));
        let key = self.layout.plain[index]
            .is_none()
            .then(|| self.key(keys.iter().chain([&cpu]), &layout::key_sizes(aggregation)));
        let held = self.allocate(bytes);
        (0..)
            .zip(words)
            .for_each(|(place, word)| self.put(held + 8 * place, 8, &Datum::Int(word.clone())));
        if let Some(key) = key {
            // A runtime's probe can sleep until its slot has been emptied and another key has it.
            let may_sleep = self.program.sites[self.site].site.hook.runtime().is_some();
            if let Some(slots) = self.layout.slots[index].filter(|_| !may_sleep) {
                let taken = self.code.label();
                self.find_slot(slots, key, taken);
                self.fold(aggregation, held, end);
                self.code.jump(end);
                self.code.place(taken);
            }
            // Both ways are whole, as one call cannot be verified for two maps and stay fast.
            let other = self.code.label();
            self.load_control(R0, control::HALF);
            self.code.jump_if(R0, If::NotEqual, 0, other);
            for half in 0..2 {
                self.entry(Map::Aggregation { index, half }, key, bytes, Loss::Aggregation);
                self.code.jump_if(R0, If::Equal, 0, end);
                self.fold(aggregation, held, end);
                if half == 0 {
                    self.code.jump(end);
                    self.code.place(other);
                }
            }
        } else if let Some(Plain { offset, rows }) = self.layout.plain[index] {
            self.address_on_cpu(offset);
            self.load_control(R1, control::HALF);
            self.code.alu(Alu::And, R1, 1);
            if rows > 1 {
                self.code.alu(Alu::Multiply, R1, rows.cast_signed());
                self.code.load(8, R2, SCRATCH, scratch::PROBE);
                self.code.jump_if(R2, If::AboveOrEqual, rows.cast_signed(), end);
                self.code.alu(Alu::Add, R1, R2);
            }
            self.code.alu(Alu::Multiply, R1, bytes.cast_signed());
            self.code.alu(Alu::Add, R0, R1);
            self.fold(aggregation, held, end);
        }
        self.code.place(end);
    }

    /// Merges the words at `held` in the scratch space into the aggregation's words at R0.
    fn fold(&mut self, aggregation: &Aggregation, held: i16, end: Label) {
        for at in (0..aggregation.words as i16).map(|place| 8 * place) {
            self.code.load(8, R1, SCRATCH, held + at);
            if at > 0 && matches!(aggregation.function, Function::Min | Function::Max) {
                self.code.load(8, R2, R0, at);
                self.code.jump_if(R1, If::BelowOrEqual, R2, end);
                self.code.store(8, R0, at, R1);
            } else {
                // The value is this CPU's own, but a probe in an interrupt may have it too.
                self.code.add_atomically(R0, at, R1);
            }
        }
    }
}
