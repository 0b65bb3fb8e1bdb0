//! What x86-64's instructions do to the addresses among which an ifunc resolver chooses.

use std::collections::BTreeSet;

use iced_x86::{ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::state::{Interpreter, Location, Values};
use crate::arch::x86_64::{decode, is_write};

/// `rax`, `rcx`, `rdx`, `rsi`, `rdi`, and `r8` to `r11`.
pub const LOST_IN_A_CALL: [u8; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

/// Carries out the instruction in `bytes`, which is at `address` and does not branch.
pub fn step(file: &Interpreter<'_>, bytes: &[u8], address: u64, values: &mut Values) {
    let Some(instruction) = &decode(bytes, address).next() else { return };
    let target = location(instruction, 0);
    let is_conditional = instruction.condition_code() != ConditionCode::None;
    let moved = match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
            as_entry(file, instruction.ip_rel_memory_address())
        }
        Mnemonic::Mov => source(file, instruction, values),
        _ if is_conditional && instruction.op_count() == 2 => {
            let kept = target.and_then(|target| values.get(&target));
            kept.zip(source(file, instruction, values)).map(|(kept, moved)| kept | &moved)
        }
        _ => None,
    };
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let written = info.used_registers().iter().filter(|used| is_write(used.access()));
    for register in written.filter_map(|used| number(used.register())) {
        values.remove(&Location::Register(register));
    }
    if let Some(target) = target.filter(|_| is_write(info.op0_access())) {
        values.remove(&target);
        values.extend(moved.map(|moved| (target, moved)));
    }
}

/// Returns the functions whose address the second operand can be.
fn source(
    file: &Interpreter<'_>,
    instruction: &Instruction,
    values: &Values,
) -> Option<BTreeSet<u64>> {
    if instruction.op1_kind() == OpKind::Memory && instruction.is_ip_rel_memory_operand() {
        return as_entry(file, (file.address_in)(instruction.ip_rel_memory_address())?);
    }
    match instruction.try_immediate(1) {
        Ok(address) => as_entry(file, address),
        Err(_) => values.get(&location(instruction, 1)?).cloned(),
    }
}

fn as_entry(file: &Interpreter<'_>, address: u64) -> Option<BTreeSet<u64>> {
    file.code.is_entry(address).then(|| [address].into())
}

fn number(register: Register) -> Option<u8> {
    register.is_gpr().then(|| register.full_register().number() as u8)
}

fn location(instruction: &Instruction, operand: u32) -> Option<Location> {
    let base = instruction.memory_base();
    let is_on_stack = [Register::RBP, Register::RSP].contains(&base)
        && instruction.memory_index() == Register::None;
    match instruction.op_kind(operand) {
        _ if operand >= instruction.op_count() => None,
        OpKind::Register => number(instruction.op_register(operand)).map(Location::Register),
        OpKind::Memory if is_on_stack => {
            Some(Location::Stack(number(base)?, instruction.memory_displacement64()))
        }
        _ => None,
    }
}
