//! Functions that are chosen at load time (`STT_GNU_IFUNC`), such as glibc's `strlen`.
//!
//! The symbol is that of a resolver, which runs once and returns the version to use. A running
//! process may have the answer in a slot of the file. Otherwise every version that the resolver can
//! return is probed, and only the chosen one ever fires. A resolver is the target's code, so it is
//! read and never run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::relocations::{self, Content, Slot};
use crate::symbols::code::Code;
use crate::symbols::{Elf, Mapped, Module, file_key};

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

pub struct Resolvers<'a> {
    code: Code<'a>,
    file: &'a Module,
    slots: Vec<Slot<'a>>,
    pid: u32,
}

impl<'a> Resolvers<'a> {
    /// Prepares to read the resolvers of a file that the process `pid` has mapped, or will map.
    pub fn new(elf: &'a Elf<'a>, file: &'a Module, pid: u32) -> Self {
        Self { code: Code::new(elf, file), file, slots: relocations::slots(elf), pid }
    }

    /// Returns the entry addresses of the versions that may run: the one that the process has
    /// chosen, or else all. Returns `None` if not all of them are known to be in this file.
    pub fn versions(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        self.chosen(resolver).map(|version| [version].into()).or_else(|| self.possible(resolver))
    }

    /// Returns the entry addresses of all the versions that a resolver can return, whatever the
    /// machine, or `None` if its code does not tell.
    pub fn possible(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        let mut steps_left = MAX_STEPS;
        self.returned(resolver, 0, &mut steps_left).filter(|versions| !versions.is_empty())
    }

    /// What the dynamic linker has put in the process's slot for this resolver.
    fn chosen(&self, resolver: u64) -> Option<u64> {
        let slot = self.slots.iter().find(|slot| slot.content == Content::ChosenBy(resolver))?;
        let key = |module: &Module| Some(file_key(&module.file()?.metadata().ok()?));
        let own_key = key(self.file)?;
        let mapped = Mapped::all(self.pid)
            .into_iter()
            .find(|mapped| key(&mapped.open()) == Some(own_key))?;
        // Its mapping may begin before the segment that it is of.
        let resolver_offset = self.code.offset(resolver)?.checked_sub(mapped.offset)?;
        let bias = mapped.addresses.start.wrapping_add(resolver_offset).wrapping_sub(resolver);
        let mut word = [0; 8];
        let memory = File::open(format!("/proc/{}/mem", self.pid)).ok()?;
        memory.read_exact_at(&mut word, slot.address.wrapping_add(bias)).ok()?;
        let address = u64::from_ne_bytes(word);
        // Until the linker has come to it, a slot has the resolver or a place in the PLT.
        Some(address.wrapping_sub(bias)).filter(|version| {
            mapped.addresses.contains(&address) && *version != resolver && self.is_entry(*version)
        })
    }

    fn is_entry(&self, address: u64) -> bool {
        self.code.function(address).is_some_and(|function| function.start == address)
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
            let address = instruction.ip_rel_memory_address();
            return match self.slots.iter().find(|slot| slot.address == address)?.content {
                Content::Address(entry) => self.as_entry(entry),
                Content::Symbol { definition, .. } => self.as_entry(definition?),
                Content::ChosenBy(_) => None,
            };
        }
        match instruction.try_immediate(1) {
            Ok(address) => self.as_entry(address),
            Err(_) => values.get(&location(instruction, 1)?).cloned(),
        }
    }

    fn as_entry(&self, address: u64) -> Option<BTreeSet<u64>> {
        self.is_entry(address).then(|| [address].into())
    }
}

/// Tells whether an instruction with this kind of access to an operand may change it.
pub fn is_write(access: OpAccess) -> bool {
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
