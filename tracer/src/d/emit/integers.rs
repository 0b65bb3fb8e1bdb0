//! Integers, each left in R0.

use super::Emitter;
use super::code::{Alu, CONTEXT, Helper, If, KEPT, Label, Operand, R0, R1, R2, R3, R4, SCRATCH};
use super::layout::scratch;
use crate::d::ir::{Datum, Int, Operator, Reading, Routine, Scalar, fault};
use crate::d::providers::Hook;

/// The test under which a comparison is false.
fn opposite(operator: Operator, is_signed: bool) -> Option<If> {
    let by_sign = |signed, unsigned| if is_signed { signed } else { unsigned };
    Some(match operator {
        Operator::Equal => If::NotEqual,
        Operator::NotEqual => If::Equal,
        Operator::Less => by_sign(If::GreaterOrEqual, If::AboveOrEqual),
        Operator::LessOrEqual => by_sign(If::Greater, If::Above),
        Operator::Greater => by_sign(If::LessOrEqual, If::BelowOrEqual),
        Operator::GreaterOrEqual => by_sign(If::Less, If::Below),
        _ => return None,
    })
}

impl Emitter<'_> {
    /// Emits code that evaluates `int` and leaves its value in R0.
    pub(super) fn int(&mut self, int: &Int) {
        match int {
            Int::Constant(value) => self.code.constant(R0, *value),
            Int::Reading(reading) => self.reading(*reading),
            Int::Load(access, scalar) => self.load_int(access, *scalar),
            Int::Store(access, scalar, value) => self.store_int(access, *scalar, value),
            Int::Swap(access, value) => self.swap(access, value),
            Int::Read { address, scalar, is_user } => self.read_int(address, *scalar, *is_user),
            Int::Copy { to, address_and_length, is_user } => {
                self.copy_to(to, address_and_length, *is_user)
            }
            Int::Quietly(value) => self.quietly(|emitter| emitter.int(value)),
            Int::Repeat(limit, step) => self.repeat(*limit, step),
            Int::Fault(kind, value) => {
                self.int(value);
                self.code.set(KEPT, R0);
                self.code.set(R0, 0);
                self.require(R0, If::NotEqual, 0, *kind);
            }
            // The verifier refuses code that follows a plain jump.
            Int::Quit => {
                self.code.set(R0, 0);
                self.code.jump_if(R0, If::Equal, 0, self.end);
            }
            Int::Count(drop) => self.count(*drop),
            Int::Forget(task) => self.forget(task),
            Int::Binary { operator, is_signed, .. }
                if opposite(*operator, *is_signed).is_some() =>
            {
                self.choose(int, &1.into(), &0.into())
            }
            Int::Binary { operator, is_signed, operands } => {
                self.arithmetic(*operator, *is_signed, operands)
            }
            Int::Wrap(scalar, value) => {
                self.int(value);
                self.wrap(*scalar);
            }
            Int::Choose(parts) => self.choose(&parts[0], &parts[1], &parts[2]),
            Int::After(effect, value) => {
                self.effect(effect);
                self.int(value);
            }
            Int::AtMost(value, limit) => {
                self.int(value);
                self.code.set(KEPT, R0);
                self.require(R0, If::BelowOrEqual, limit.cast_signed(), fault::INDEX);
            }
            Int::AddressOf(access) => {
                self.address(access, 1, false);
                self.launder();
            }
            Int::AddressOfRun(run) => {
                let offset = self.run(run);
                self.code.set_sum(R0, SCRATCH, i32::from(offset));
                self.launder();
            }
            Int::FloorToPower(value) => {
                self.int(value);
                for (operation, shift) in [1, 2, 4, 8, 16, 32]
                    .map(|shift| (Alu::Or, shift))
                    .into_iter()
                    .chain([(Alu::Xor, 1)])
                {
                    self.code.set(R1, R0);
                    self.code.alu(Alu::ShiftRight, R1, shift);
                    self.code.alu(operation, R0, R1);
                }
            }
            Int::Compare(runs) => self.compare(runs),
            Int::Length(text) => {
                let offset = self.run(text);
                self.length(offset, text.bytes);
            }
            Int::Find { text_and_part, bounds, is_last, is_match } => {
                self.find(text_and_part, bounds, *is_last, *is_match)
            }
        }
    }

    /// Runs `work`, in whose code a failed read of memory is not a fault.
    pub(super) fn quietly(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.is_quiet, true);
        work(self);
        self.is_quiet = outer;
    }

    /// Emits a fault for the case that the preceding helper failed to read from the address in
    /// [`KEPT`]. Within `quietly` it emits nothing.
    pub(super) fn require_readable(&mut self) {
        if !self.is_quiet {
            self.require(R0, If::GreaterOrEqual, 0, fault::ADDRESS);
        }
    }

    /// Leaves in R0 a pointer whose type the verifier knows, and gives the offset from that.
    fn typed_pointer(&mut self, address: &Int) -> Option<i16> {
        let &Int::Reading(reading @ (Reading::InTask(offset) | Reading::InRegisters(offset))) =
            address
        else {
            return None;
        };
        self.code.call(Helper::TypedTask);
        if matches!(reading, Reading::InRegisters(_)) {
            self.code.set(R1, R0);
            self.code.call(Helper::Registers);
        }
        Some(offset)
    }

    fn read_int(&mut self, address: &Int, scalar: Scalar, is_user: bool) {
        if let Some(offset) = self.typed_pointer(address) {
            self.code.load(scalar.bytes, R0, R0, offset);
            if scalar.bytes == 8 {
                self.launder();
            }
        } else {
            self.int(address);
            self.code.set(KEPT, R0);
            self.code.set_sum(R1, SCRATCH, i32::from(scratch::WORD));
            self.code.set(R2, i32::from(scalar.bytes));
            self.code.set(R3, R0);
            self.code.call(if is_user { Helper::ReadUser } else { Helper::ReadKernel });
            self.require_readable();
            self.code.load(scalar.bytes, R0, SCRATCH, scratch::WORD);
        }
        self.extend(scalar);
    }

    /// Emits code that evaluates `datum` only for its side effects.
    pub(super) fn effect(&mut self, datum: &Datum) {
        let free = self.free;
        match datum {
            Datum::Int(int) => self.int(int),
            Datum::Run(run) => _ = self.run(run),
        }
        // An integer that is stored may be the address of a run.
        self.free = if matches!(datum, Datum::Run(_)) { free } else { self.free };
    }

    fn wrap(&mut self, scalar: Scalar) {
        let unused = 64 - 8 * i32::from(scalar.bytes);
        self.code.alu(Alu::ShiftLeft, R0, unused);
        self.code.alu(
            if scalar.is_signed { Alu::ShiftRightSigned } else { Alu::ShiftRight },
            R0,
            unused,
        );
    }

    /// Emits the sign extension that a narrow signed type needs after a load, which fills in zeros.
    pub(super) fn extend(&mut self, scalar: Scalar) {
        if scalar.is_signed && scalar.bytes < 8 {
            self.wrap(scalar);
        }
    }

    fn reading(&mut self, reading: Reading) {
        match reading {
            Reading::Timestamp => {
                let known = self.code.label();
                self.code.load(8, R0, SCRATCH, scratch::TIME);
                self.code.jump_if(R0, If::NotEqual, 0, known);
                self.code.call(Helper::Time);
                self.code.store(8, SCRATCH, scratch::TIME, R0);
                self.code.place(known);
                self.code.load(8, R0, SCRATCH, scratch::TIME);
            }
            Reading::Cpu => self.code.call(Helper::Cpu),
            Reading::Random => self.code.call(Helper::Random),
            Reading::Task => self.code.call(Helper::Task),
            Reading::InTask(offset) | Reading::InRegisters(offset) => {
                self.typed_pointer(&Int::Reading(reading));
                self.launder();
                self.code.alu(Alu::Add, R0, i32::from(offset));
            }
            Reading::Cookie => {
                self.code.set(R1, CONTEXT);
                self.code.call(Helper::Cookie);
            }
            Reading::Round => self.code.load(8, R0, SCRATCH, scratch::ROUND),
            Reading::Item => self.code.load(8, R0, SCRATCH, scratch::ITEM),
            Reading::Routine(routine) => {
                if !Routine::UNWINDING.contains(&routine) {
                    self.code.load(8, R1, SCRATCH, scratch::ROUND);
                }
                self.code.call_routine(routine);
                self.launder();
            }
            Reading::Context(offset) => {
                self.code.load(8, R0, CONTEXT, offset);
                // The verifier knows the types of a function's arguments.
                if matches!(self.program.sites[self.site].site.hook, Hook::KernelFunction { .. }) {
                    self.launder();
                }
            }
            Reading::Probe => self.code.load(8, R0, SCRATCH, scratch::PROBE),
            Reading::Enabling => {
                self.code.set(R0, self.layout.enabling_ids[self.enabling].cast_signed())
            }
            Reading::RecordedBytes => {
                let actions = &self.program.enablings[self.enabling].actions;
                let fields = actions.iter().flat_map(|(_, fields)| fields);
                self.code.constant(R0, fields.map(|field| i64::from(field.bytes)).sum())
            }
            Reading::Fault(offset) => self.code.load(8, R0, SCRATCH, scratch::FAULT + offset),
        }
    }

    /// Evaluates both operands. Leaves the left one in R0, and returns where the right one is.
    fn operands(&mut self, [left, right]: &[Int; 2]) -> Operand {
        self.int(left);
        if let Some(small) = right.constant().and_then(|constant| i32::try_from(constant).ok()) {
            return small.into();
        }
        self.keeping(R0, |emitter| {
            emitter.int(right);
            emitter.code.set(R1, R0);
        });
        R1.into()
    }

    /// Emits code that evaluates `condition`, and jumps to `label` if it is 0.
    pub(super) fn jump_if_false(&mut self, condition: &Int, label: Label) {
        match condition {
            Int::Constant(value) if *value != 0 => {}
            Int::Binary { operator: Operator::NotEqual, operands, .. }
                if operands[1].constant() == Some(0) =>
            {
                self.jump_if_false(&operands[0], label)
            }
            Int::Binary { operator, is_signed, operands }
                if let Some(test) = opposite(*operator, *is_signed) =>
            {
                let right = self.operands(operands);
                self.code.jump_if(R0, test, right, label);
            }
            Int::Choose(parts) if parts[2].constant() == Some(0) => {
                parts[..2].iter().for_each(|part| self.jump_if_false(part, label))
            }
            Int::Choose(parts) => self
                .branch(&parts[0], |emitter, side| emitter.jump_if_false(&parts[1 + side], label)),
            _ => {
                self.int(condition);
                self.code.jump_if(R0, If::Equal, 0, label);
            }
        }
    }

    /// Emits an if-else. `side` emits each arm: it gets 0 for the true one and 1 for the false one,
    /// and is not called for an arm that a constant condition rules out.
    pub(super) fn branch(&mut self, condition: &Int, mut side: impl FnMut(&mut Self, usize)) {
        if let Some(known) = condition.constant() {
            return side(self, usize::from(known == 0));
        }
        let otherwise = self.code.label();
        let end = self.code.label();
        self.jump_if_false(condition, otherwise);
        side(self, 0);
        if self.code.is_reached(otherwise) {
            self.code.jump(end);
            self.code.place(otherwise);
            side(self, 1);
        }
        self.code.place(end);
    }

    fn choose(&mut self, condition: &Int, then: &Int, otherwise: &Int) {
        self.branch(condition, |emitter, side| emitter.int([then, otherwise][side]));
        // Otherwise the verifier would follow each way through all that comes after.
        self.launder();
    }

    fn arithmetic(&mut self, operator: Operator, is_signed: bool, operands: &[Int; 2]) {
        let right = self.operands(operands);
        let operation = match operator {
            Operator::Divide | Operator::Remainder => {
                return self.divide(right, is_signed, operator == Operator::Divide);
            }
            Operator::Subtract => Alu::Subtract,
            Operator::Multiply => Alu::Multiply,
            Operator::And => Alu::And,
            Operator::Or => Alu::Or,
            Operator::Xor => Alu::Xor,
            Operator::ShiftLeft => Alu::ShiftLeft,
            Operator::ShiftRight if is_signed => Alu::ShiftRightSigned,
            Operator::ShiftRight => Alu::ShiftRight,
            _ => Alu::Add,
        };
        match (operator, right) {
            (Operator::ShiftLeft | Operator::ShiftRight, Operand::Number(count)) => {
                self.code.alu(operation, R0, count & 63)
            }
            _ => self.code.alu(operation, R0, right),
        }
    }

    /// Linux 6.1 divides only what is unsigned.
    fn divide(&mut self, right: Operand, is_signed: bool, is_quotient: bool) {
        self.code.set(R1, right);
        self.code.set(KEPT, 0);
        self.require(R1, If::NotEqual, 0, fault::DIVISION);
        let negate_if = |emitter: &mut Self, value, sign| {
            emitter.code.alu(Alu::Xor, value, sign);
            emitter.code.alu(Alu::Subtract, value, sign);
        };
        for (value, sign) in [(R0, R3), (R1, R4)].into_iter().filter(|_| is_signed) {
            self.code.set(sign, value);
            self.code.alu(Alu::ShiftRightSigned, sign, 63);
            negate_if(self, value, sign);
        }
        self.code.alu(if is_quotient { Alu::Divide } else { Alu::Remainder }, R0, R1);
        if is_signed {
            if is_quotient {
                self.code.alu(Alu::Xor, R3, R4);
            }
            negate_if(self, R0, R3);
        }
    }
}
