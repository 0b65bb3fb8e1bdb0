//! What an ifunc resolver can return. A resolver is the target's code, so it is read and never run.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::MachineCode;

/// For one resolver, over all of its paths. glibc's longest takes a few hundred.
const MAX_STEPS: usize = 20_000;
/// An unoptimised resolver calls the function that chooses.
const MAX_CALL_DEPTH: usize = 3;
const MAX_INSTRUCTION_BYTES: u64 = 15;
const LOST_IN_A_CALL: [Register; 9] = {
    use Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Location {
    Register(Register),
    /// At an offset from `%rbp` or `%rsp`.
    Stack(Register, u64),
}

/// The addresses of functions that each location can hold. One that is missing can hold anything.
type Values = BTreeMap<Location, BTreeSet<u64>>;

pub struct Interpreter<'a> {
    pub code: &'a dyn MachineCode,
    /// Gives the address in this file that the dynamic linker puts in a slot.
    pub address_in: &'a dyn Fn(u64) -> Option<u64>,
}

impl Interpreter<'_> {
    /// Returns the entry addresses of all the versions that a resolver can return, whatever the
    /// machine, or `None` if its code does not tell.
    pub fn versions(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        let mut steps_left = MAX_STEPS;
        self.returned(resolver, 0, &mut steps_left).filter(|versions| !versions.is_empty())
    }

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let first = |bytes| self.code.instructions(&(address..address.checked_add(bytes)?)).next();
        // The last instruction of a segment has fewer bytes after it.
        (1..=MAX_INSTRUCTION_BYTES).rev().find_map(first).filter(|first| !first.is_invalid())
    }

    /// Follows every path through a function, and gives all that it can return.
    fn returned(&self, entry: u64, depth: usize, steps_left: &mut usize) -> Option<BTreeSet<u64>> {
        let mut paths = vec![(entry, Values::new())];
        let mut seen = HashSet::new();
        let mut returned = BTreeSet::new();
        while let Some((address, mut values)) = paths.pop() {
            if !seen.insert((address, values.clone())) {
                continue;
            }
            *steps_left = steps_left.checked_sub(1)?;
            let instruction = self.instruction(address)?;
            let target = instruction.near_branch_target();
            match instruction.flow_control() {
                FlowControl::Return => {
                    returned.extend(values.get(&Location::Register(Register::RAX))?);
                    continue;
                }
                FlowControl::UnconditionalBranch => {
                    paths.push((target, values));
                    continue;
                }
                FlowControl::IndirectBranch => return None,
                FlowControl::Exception | FlowControl::Interrupt => continue,
                FlowControl::ConditionalBranch => paths.push((target, values.clone())),
                FlowControl::Call | FlowControl::IndirectCall => {
                    for register in LOST_IN_A_CALL {
                        values.remove(&Location::Register(register));
                    }
                    let is_followed = instruction.is_call_near() && depth < MAX_CALL_DEPTH;
                    // A callee that cannot be followed must not use up the caller's steps.
                    let mut own_steps = *steps_left / 8;
                    let result =
                        is_followed.then(|| self.returned(target, depth + 1, &mut own_steps));
                    *steps_left -= *steps_left / 8 - own_steps;
                    values.extend(
                        result.flatten().map(|all| (Location::Register(Register::RAX), all)),
                    );
                }
                _ => self.step(&instruction, &mut values),
            }
            // A call that never returns can be the last instruction of its function.
            let function = self.code.function(address);
            if function.is_none_or(|function| function.contains(&instruction.next_ip())) {
                paths.push((instruction.next_ip(), values));
            }
        }
        Some(returned)
    }

    /// Carries out an instruction that does not branch.
    fn step(&self, instruction: &Instruction, values: &mut Values) {
        let target = location(instruction, 0);
        let is_conditional = instruction.condition_code() != iced_x86::ConditionCode::None;
        let moved = match instruction.mnemonic() {
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                self.as_entry(instruction.ip_rel_memory_address())
            }
            Mnemonic::Mov => self.source(instruction, values),
            _ if is_conditional && instruction.op_count() == 2 => {
                let kept = target.and_then(|target| values.get(&target));
                kept.zip(self.source(instruction, values)).map(|(kept, moved)| kept | &moved)
            }
            _ => None,
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        for used in info.used_registers().iter().filter(|used| is_write(used.access())) {
            values.remove(&Location::Register(used.register().full_register()));
        }
        if let Some(target) = target.filter(|_| is_write(info.op0_access())) {
            values.remove(&target);
            values.extend(moved.map(|moved| (target, moved)));
        }
    }

    /// The entries that the second operand can be.
    fn source(&self, instruction: &Instruction, values: &Values) -> Option<BTreeSet<u64>> {
        if instruction.op1_kind() == OpKind::Memory && instruction.is_ip_rel_memory_operand() {
            return self.as_entry((self.address_in)(instruction.ip_rel_memory_address())?);
        }
        match instruction.try_immediate(1) {
            Ok(address) => self.as_entry(address),
            Err(_) => values.get(&location(instruction, 1)?).cloned(),
        }
    }

    fn as_entry(&self, address: u64) -> Option<BTreeSet<u64>> {
        self.code.is_entry(address).then(|| [address].into())
    }
}

/// Tells whether an instruction with this kind of access to an operand may change it.
pub(super) fn is_write(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn location(instruction: &Instruction, operand: u32) -> Option<Location> {
    let base = instruction.memory_base();
    let is_on_stack = [Register::RBP, Register::RSP].contains(&base)
        && instruction.memory_index() == Register::None;
    match instruction.op_kind(operand) {
        _ if operand >= instruction.op_count() => None,
        OpKind::Register => {
            Some(Location::Register(instruction.op_register(operand).full_register()))
        }
        OpKind::Memory if is_on_stack => {
            Some(Location::Stack(base, instruction.memory_displacement64()))
        }
        _ => None,
    }
}
