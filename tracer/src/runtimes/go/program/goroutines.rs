//! The stacks of parked goroutines, read from a process that goes on running.

use std::ops::Range;

use tracer_ebpf::unwind::{Registers, Rule, Step};

use super::table::{Function, Table};
use crate::system::memory::Memory;

/// One look reads so many, and the next begins with others.
const GOROUTINES_PER_LOOK: u64 = 128;
const MAX_GOROUTINES: u64 = 1 << 24;
const MAX_STACK_BYTES: u64 = 64 << 10;
const MAX_FRAMES: usize = 100;
const MAX_DECODED_BYTES: u32 = 4096;
/// The offset of the upper end of a goroutine's stack.
const G_STACK_HIGH: u64 = 8;

/// What a file tells of its goroutines.
#[derive(Clone, Default)]
pub struct GoroutineHints {
    /// The code in which every parked goroutine has stopped.
    parking: Range<u64>,
    /// One of these is the list of all goroutines, which has no symbol in a stripped program.
    variables: Vec<u64>,
}

impl GoroutineHints {
    /// Takes what a function of this name has to tell.
    pub fn take(&mut self, name: &[u8], function: &Function, table: &Table) {
        if name == b"runtime.gopark" {
            self.parking = function.entry..function.entry + u64::from(function.size);
        } else if name == b"runtime.allgadd" {
            let length = function.size.min(MAX_DECODED_BYTES) as usize;
            let code = table.memory.bytes(function.entry, length).unwrap_or_default();
            let instructions = table.cpu.decode(&code, function.entry);
            self.variables = instructions.filter_map(|instruction| instruction.data).collect();
        }
    }
}

pub struct Goroutines<M> {
    pub memory: M,
    pub clues: GoroutineHints,
    /// What the process adds to the file's addresses.
    pub bias: u64,
    /// The offset of a goroutine's saved `sp`, which its `pc` and its own address follow.
    pub g_sched: u64,
    pub looks: u64,
}

impl<M: Memory> Goroutines<M> {
    /// Returns the stacks of a sample of those that are parked, as the file's addresses with the
    /// leaf first, and how many goroutines each stands for.
    pub fn look(&mut self, rule_at: impl Fn(u64) -> Option<Rule>) -> (Vec<Vec<u64>>, f64) {
        let mut lists = self.clues.variables.iter().filter_map(|variable| self.list_at(*variable));
        let Some((array, length)) = lists.next() else { return (Vec::new(), 0.0) };
        let stride = length.div_ceil(GOROUTINES_PER_LOOK);
        self.looks += 1;
        let memory: &dyn Memory = &self.memory;
        let sample = (self.looks % stride..length).step_by(stride as usize);
        let goroutines = sample.filter_map(|index| memory.read(array.wrapping_add(8 * index)));
        (goroutines.filter_map(|g| self.stack(g, &rule_at)).collect(), stride as f64)
    }

    /// Returns the array and the length of a slice of goroutines, if a variable is that.
    fn list_at(&self, variable: u64) -> Option<(u64, u64)> {
        let memory: &dyn Memory = &self.memory;
        let [array, length, capacity]: [u64; 3] = memory.read(variable.wrapping_add(self.bias))?;
        let is_slice = (1..=MAX_GOROUTINES).contains(&length)
            && (length..=2 * MAX_GOROUTINES).contains(&capacity);
        is_slice.then(|| self.saved(memory.read(array)?))?.map(|_| (array, length))
    }

    fn saved(&self, g: u64) -> Option<[u64; 2]> {
        let memory: &dyn Memory = &self.memory;
        let [sp, pc, itself]: [u64; 3] = memory.read(g.wrapping_add(self.g_sched))?;
        (itself == g).then_some([sp, pc])
    }

    fn stack(&self, g: u64, rule_at: impl Fn(u64) -> Option<Rule>) -> Option<Vec<u64>> {
        // The runtime clears the saved `sp` as it resumes a goroutine.
        let [sp, pc] = self.saved(g).filter(|[sp, pc]| {
            *sp != 0 && self.clues.parking.contains(&pc.wrapping_sub(self.bias))
        })?;
        let memory: &dyn Memory = &self.memory;
        let high: u64 = memory.read(g.wrapping_add(G_STACK_HIGH))?;
        let bytes = memory.bytes(sp, high.checked_sub(sp)?.min(MAX_STACK_BYTES) as usize)?;
        self.saved(g).filter(|now| *now == [sp, pc])?;

        let word = |address: u64| {
            let rest = bytes.get(usize::try_from(address.checked_sub(sp)?).ok()?..)?;
            rest.first_chunk().copied().map(u64::from_ne_bytes)
        };
        let mut registers = Registers { pc: pc.wrapping_sub(1), sp, ..Registers::default() };
        let mut addresses = Vec::new();
        while addresses.len() < MAX_FRAMES {
            let address = registers.pc.wrapping_sub(self.bias);
            addresses.push(address);
            match registers.step(&rule_at(address)?, word) {
                Step::Caller => {}
                Step::Root => return Some(addresses),
                Step::Broken => break,
            }
        }
        // One that does not reach its root may have changed while it was read.
        None
    }
}
