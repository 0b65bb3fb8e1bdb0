//! What an ifunc resolver can return. A resolver is the target's code, so it is read and never run.

mod aarch64;
mod state;
mod x86_64;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

pub use self::state::Interpreter;
use self::state::{Location, Values};
use super::{Cpu, Flow};

/// For one resolver, over all of its paths. glibc's longest takes a few hundred.
const MAX_STEPS: usize = 20_000;
/// An unoptimised resolver calls the function that chooses.
const MAX_CALL_DEPTH: usize = 3;
/// A function returns its value in `rax` or in `x0`.
const RESULT: Location = Location::Register(0);

impl Interpreter<'_> {
    /// Returns the entry addresses of all the versions that a resolver can return, whatever the
    /// machine, or `None` if its code does not tell.
    pub fn versions(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        let mut steps_left = MAX_STEPS;
        let versions = self.returned(resolver, 0, &mut steps_left)?;
        let are_functions = versions.iter().all(|version| self.code.is_entry(*version));
        (are_functions && !versions.is_empty()).then_some(versions)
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
            let instruction = self.code.instruction(address)?;
            match instruction.flow {
                Flow::Return => {
                    returned.extend(values.get(&RESULT)?);
                    continue;
                }
                Flow::Jump(target) => {
                    paths.push((target, values));
                    continue;
                }
                Flow::IndirectJump(_) | Flow::Invalid => return None,
                Flow::Trap => continue,
                Flow::Branch(target) => paths.push((target, values.clone())),
                Flow::Call(callee) => {
                    for register in self.lost_in_a_call() {
                        values.remove(&Location::Register(*register));
                    }
                    // A callee that cannot be followed must not use up the caller's steps.
                    let mut own_steps = *steps_left / 8;
                    let result = callee
                        .filter(|_| depth < MAX_CALL_DEPTH)
                        .and_then(|callee| self.returned(callee, depth + 1, &mut own_steps));
                    *steps_left -= *steps_left / 8 - own_steps;
                    values.extend(result.map(|all| (RESULT, all)));
                }
                Flow::Next => self.step(address..instruction.end, &mut values),
            }
            // A call that never returns can be the last instruction of its function.
            let function = self.code.function(address);
            if function.is_none_or(|function| function.contains(&instruction.end)) {
                paths.push((instruction.end, values));
            }
        }
        Some(returned)
    }

    fn lost_in_a_call(&self) -> &'static [u8] {
        match self.code.cpu() {
            Cpu::X86_64 => &x86_64::LOST_IN_A_CALL,
            Cpu::Arm64 => &aarch64::LOST_IN_A_CALL,
        }
    }

    /// Carries out the instruction at these addresses, which does not branch.
    fn step(&self, addresses: Range<u64>, values: &mut Values) {
        let step = match self.code.cpu() {
            Cpu::X86_64 => x86_64::step,
            Cpu::Arm64 => aarch64::step,
        };
        step(self, self.code.code_at(&addresses), addresses.start, values)
    }
}
