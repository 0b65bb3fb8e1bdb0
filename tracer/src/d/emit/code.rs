//! BPF instructions, with labels for their jumps.

use super::link::{Instruction, Map, Reference};

/// References to maps and routines, each with the index of its instruction.
type References = Vec<(usize, Reference)>;
use crate::d::ir::Routine;

#[derive(Clone, Copy, PartialEq)]
pub struct Register(u8);

/// R0 holds a helper's result, and R1 to R5 its arguments. A helper preserves none of them.
pub const R0: Register = Register(0);
pub const R1: Register = Register(1);
pub const R2: Register = Register(2);
pub const R3: Register = Register(3);
pub const R4: Register = Register(4);
pub const R5: Register = Register(5);
pub const CONTEXT: Register = Register(6);
/// It keeps a value across a helper, but never across an expression.
pub const KEPT: Register = Register(7);
/// The variables of the probe's thread; 0 until they have been found.
pub const THREAD: Register = Register(8);
pub const SCRATCH: Register = Register(9);
pub const STACK: Register = Register(10);

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number)
    }
}

#[derive(Clone, Copy)]
pub enum Alu {
    Add = 0x00,
    Subtract = 0x10,
    Multiply = 0x20,
    Divide = 0x30,
    Or = 0x40,
    And = 0x50,
    ShiftLeft = 0x60,
    ShiftRight = 0x70,
    Remainder = 0x90,
    Xor = 0xa0,
    Move = 0xb0,
    ShiftRightSigned = 0xc0,
}

#[derive(Clone, Copy)]
pub enum If {
    Equal = 0x10,
    Above = 0x20,
    AboveOrEqual = 0x30,
    NotEqual = 0x50,
    Greater = 0x60,
    GreaterOrEqual = 0x70,
    Below = 0xa0,
    BelowOrEqual = 0xb0,
    Less = 0xc0,
    LessOrEqual = 0xd0,
}

#[derive(Clone, Copy)]
pub enum Helper {
    Lookup = 1,
    Update = 2,
    Delete = 3,
    Time = 5,
    Random = 7,
    Cpu = 8,
    Task = 35,
    Stack = 67,
    ReadUser = 112,
    ReadKernel = 113,
    ReadUserString = 114,
    ReadKernelString = 115,
    Output = 130,
    TypedTask = 158,
    Cookie = 174,
    Registers = 175,
    Loop = 181,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

/// The instructions of a function, and what some of them refer to.
#[derive(Default)]
struct Function {
    instructions: Vec<Instruction>,
    jumps: Vec<(usize, Label)>,
    references: References,
}

#[derive(Default)]
pub struct Code {
    current: Function,
    /// The finished functions, each with its label.
    others: Vec<(Label, Function)>,
    /// For each label, its position in its function, and whether anything refers to it.
    labels: Vec<(usize, bool)>,
}

fn size_bits(bytes: u8) -> u8 {
    match bytes {
        1 => 0x10,
        2 => 0x08,
        4 => 0x00,
        _ => 0x18,
    }
}

impl Code {
    fn push(&mut self, operation: u8, target: Register, source: u8, offset: i16, immediate: i32) {
        self.current.instructions.push(Instruction {
            operation,
            registers: source << 4 | target.0,
            offset,
            immediate,
        });
    }

    fn push_with(&mut self, operation: u8, target: Register, operand: Operand) {
        match operand {
            Operand::Register(source) => self.push(operation | 0x08, target, source.0, 0, 0),
            Operand::Number(number) => self.push(operation, target, 0, 0, number),
        }
    }

    /// Emits the 64-bit operation `target = target OPERATION operand`.
    pub fn alu(&mut self, operation: Alu, target: Register, operand: impl Into<Operand>) {
        self.push_with(operation as u8 | 0x07, target, operand.into());
    }

    /// Emits `target = operand`.
    pub fn set(&mut self, target: Register, operand: impl Into<Operand>) {
        self.alu(Alu::Move, target, operand);
    }

    /// Emits `target = base + offset`, as two instructions.
    pub fn set_sum(&mut self, target: Register, base: Register, offset: impl Into<Operand>) {
        self.set(target, base);
        self.alu(Alu::Add, target, offset);
    }

    /// Emits `target = value`, with a wide instruction only if the value needs more than 32 bits.
    pub fn constant(&mut self, target: Register, value: i64) {
        match i32::try_from(value) {
            Ok(small) => self.set(target, small),
            Err(_) => self.wide(target, 0, value as i32, (value >> 32) as i32),
        }
    }

    fn wide(&mut self, target: Register, kind: u8, low: i32, high: i32) {
        self.push(Instruction::WIDE, target, kind, 0, low);
        self.push(0, R0, 0, 0, high);
    }

    fn refer_to(&mut self, reference: Reference) {
        self.current.references.push((self.current.instructions.len(), reference));
    }

    /// Emits a load of a pointer to `map`, whose descriptor is filled in at link time.
    pub fn map(&mut self, target: Register, map: Map) {
        self.refer_to(Reference::Map(map));
        self.wide(target, 1, 0, 0);
    }

    /// Emits a load of the address at `offset` within the only value of an array map.
    pub fn map_value(&mut self, target: Register, map: Map, offset: u32) {
        self.refer_to(Reference::Map(map));
        self.wide(target, 2, 0, offset.cast_signed());
    }

    /// Emits a load of a function's address, for a helper that takes a callback.
    pub fn address_of_function(&mut self, target: Register, function: Label) {
        self.leads_to(function);
        self.wide(target, Instruction::FUNCTION, 0, 0);
    }

    /// Emits a conversion of all 64 bits of `target` to big-endian byte order.
    pub fn make_big_endian(&mut self, target: Register) {
        self.push(0xdc, target, 0, 0, 64);
    }

    /// Emits a zero-extending load of 1, 2, 4 or 8 bytes from `base + offset`.
    pub fn load(&mut self, bytes: u8, target: Register, base: Register, offset: i16) {
        self.push(0x61 | size_bits(bytes), target, base.0, offset, 0);
    }

    /// Emits a store of the low 1, 2, 4 or 8 bytes of `value` to `base + offset`.
    pub fn store(&mut self, bytes: u8, base: Register, offset: i16, value: impl Into<Operand>) {
        match value.into() {
            Operand::Register(source) => {
                self.push(0x63 | size_bits(bytes), base, source.0, offset, 0)
            }
            Operand::Number(number) => self.push(0x62 | size_bits(bytes), base, 0, offset, number),
        }
    }

    /// Emits an atomic addition of `value` to the 64-bit word at `base + offset`.
    pub fn add_atomically(&mut self, base: Register, offset: i16, value: Register) {
        self.push(0xdb, base, value.0, offset, 0);
    }

    /// Emits an atomic exchange of `value` with the 64-bit word at `base + offset`.
    pub fn swap(&mut self, base: Register, offset: i16, value: Register) {
        self.push(0xdb, base, value.0, offset, 0xe1);
    }

    /// Emits a call of a kernel helper, which leaves its result in R0 and clobbers R1 to R5.
    pub fn call(&mut self, helper: Helper) {
        self.push(Instruction::CALL, R0, 0, 0, helper as i32);
    }

    /// Emits a call of this program's own function with the given label.
    pub fn call_at(&mut self, function: Label) {
        self.leads_to(function);
        self.push(Instruction::CALL, R0, Instruction::OWN, 0, 0);
    }

    /// Emits a call of a precompiled routine, which is appended to the program at link time.
    pub fn call_routine(&mut self, routine: Routine) {
        self.refer_to(Reference::Routine(routine));
        self.push(Instruction::CALL, R0, Instruction::OWN, 0, 0);
    }

    /// Emits a return from the current function with `result`.
    pub fn exit(&mut self, result: i32) {
        self.set(R0, result);
        self.push(0x95, R0, 0, 0, 0);
    }

    /// Creates a label, which has no position until `place` or `end_function` gives it one.
    pub fn label(&mut self) -> Label {
        self.labels.push((0, false));
        Label(self.labels.len() - 1)
    }

    /// Puts `label` at the next instruction to be emitted.
    pub fn place(&mut self, label: Label) {
        self.labels[label.0].0 = self.current.instructions.len();
    }

    /// Tells whether any instruction so far refers to `label`. The verifier refuses code that
    /// nothing leads to.
    pub fn is_reached(&self, label: Label) -> bool {
        self.labels[label.0].1
    }

    fn leads_to(&mut self, label: Label) {
        self.labels[label.0].1 = true;
        self.current.jumps.push((self.current.instructions.len(), label));
    }

    /// Emits an unconditional jump to `label`.
    pub fn jump(&mut self, label: Label) {
        self.leads_to(label);
        self.push(0x05, R0, 0, 0, 0);
    }

    /// Emits a jump to `label` that is taken if `test` holds between `left` and `right`.
    pub fn jump_if(&mut self, left: Register, test: If, right: impl Into<Operand>, label: Label) {
        self.leads_to(label);
        self.push_with(test as u8 | 0x05, left, right.into());
    }

    /// Suspends the current function and starts another. Pass the result to `end_function`.
    pub fn begin_function(&mut self) -> Suspended {
        Suspended(std::mem::take(&mut self.current))
    }

    /// Ends the current function, gives it `label`, and resumes the suspended one.
    pub fn end_function(&mut self, label: Label, Suspended(outer): Suspended) {
        self.others.push((label, std::mem::replace(&mut self.current, outer)));
    }

    /// Joins the functions and resolves their labels. Returns the instructions with the references
    /// that are left to link, or `None` if a jump is too long.
    pub fn finish(mut self) -> Option<(Vec<Instruction>, References)> {
        let mut start = self.current.instructions.len();
        for (label, function) in &self.others {
            self.labels[label.0].0 = start;
            start += function.instructions.len();
        }
        let mut all = Vec::new();
        let mut references = Vec::new();
        for mut function in
            [self.current].into_iter().chain(self.others.into_iter().map(|other| other.1))
        {
            for (from, Label(label)) in function.jumps {
                let distance = self.labels[label].0 as i64 - from as i64 - 1;
                let instruction = &mut function.instructions[from];
                match instruction.names_function() {
                    true => {
                        instruction.immediate = (distance - all.len() as i64).try_into().ok()?
                    }
                    false => instruction.offset = distance.try_into().ok()?,
                }
            }
            references.extend(
                function.references.into_iter().map(|(at, reference)| (all.len() + at, reference)),
            );
            all.append(&mut function.instructions);
        }
        Some((all, references))
    }
}

pub struct Suspended(Function);
