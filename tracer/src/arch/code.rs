//! The flow of control in machine code: the jumps, the parts and the exits of functions.

use std::collections::HashSet;
use std::ops::Range;

use tracer_ebpf::unwind::{Rule, cfa};

use super::{Cpu, Flow, Instruction};

/// Larger than any evaluator.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// The code of a file, by virtual address.
pub trait MachineCode {
    /// Returns the CPU that it is for.
    fn cpu(&self) -> Cpu;

    /// Reads `length` bytes of the file.
    fn bytes(&self, address: u64, length: u64) -> Option<&[u8]>;

    /// Returns the addresses of the function around `address`, from the unwind table.
    fn function(&self, address: u64) -> Option<Range<u64>>;

    /// Returns the unwind rule that holds at `address`.
    fn rule(&self, address: u64) -> Option<Rule>;
}

/// How the flow of control leaves a stretch of code before its end.
#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    To(u64),
    /// It returns, or jumps to where only a register says.
    Away,
}

/// Returns the first turn that the code at `address` is likely to take. A forward branch is taken
/// to be rare, and a loop to repeat once: `loops` keeps the branches of those that have.
pub fn next_turn(
    mut code: impl Iterator<Item = Instruction>,
    loops: &mut Vec<u64>,
) -> Option<Turn> {
    code.find_map(|Instruction { address, flow, .. }| match flow {
        Flow::Jump(target) => Some(Turn::To(target)),
        Flow::Branch(target) if target <= address && !loops.contains(&address) => {
            loops.push(address);
            Some(Turn::To(target))
        }
        Flow::Return | Flow::IndirectJump(_) => Some(Turn::Away),
        _ => None,
    })
}

impl<'f> dyn MachineCode + 'f {
    /// Decodes the instructions at `addresses`, up to `MAX_FUNCTION_BYTES`. It yields none if the
    /// bytes cannot be read.
    pub fn instructions<'a>(
        &'a self,
        addresses: &Range<u64>,
    ) -> impl Iterator<Item = Instruction> + use<'a, 'f> {
        self.cpu().decode(self.code_at(addresses), addresses.start)
    }

    /// Returns the bytes that [`Self::instructions`] decodes.
    pub fn code_at(&self, addresses: &Range<u64>) -> &[u8] {
        let length = (addresses.end - addresses.start).min(MAX_FUNCTION_BYTES);
        self.bytes(addresses.start, length).unwrap_or_default()
    }

    /// Decodes the instruction at `address`.
    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        let first = |bytes| self.instructions(&(address..address.checked_add(bytes)?)).next();
        // The last instruction of a segment has fewer bytes after it.
        (1..=MAX_INSTRUCTION_BYTES).rev().find_map(first)
    }

    /// Tells whether a function begins at `address`.
    pub fn is_entry(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| function.start == address)
    }

    /// Tells whether an instruction of `function` addresses any of the `bytes` at `start`.
    pub fn refers_to(&self, function: &Range<u64>, start: u64, bytes: u64) -> bool {
        let mut used = self.instructions(function).filter_map(|instruction| instruction.data);
        used.any(|address| address.wrapping_sub(start) < bytes)
    }

    /// Lists the targets of the direct jumps at `addresses`, conditional or not.
    pub fn jump_targets<'a>(
        &'a self,
        addresses: &Range<u64>,
    ) -> impl Iterator<Item = u64> + use<'a, 'f> {
        self.instructions(addresses).filter_map(|instruction| instruction.flow.jump_target())
    }

    /// Tells whether this is an entry of the PLT, which a tail call jumps into the middle of.
    fn is_stub(&self, address: u64) -> bool {
        // A mark for indirect branches can come first, and arm64 takes three steps to its target.
        let (count, bytes) = if self.cpu() == Cpu::Arm64 { (5, 20) } else { (2, 16) };
        let mut first = self.instructions(&(address..address.saturating_add(bytes))).take(count);
        first.any(|instruction| matches!(instruction.flow, Flow::IndirectJump(Some(_))))
    }

    /// Tells whether the stack has a frame at `address`. It has none where a function begins.
    pub fn has_frame_at(&self, address: u64) -> bool {
        self.rule(address).is_some_and(|rule| match rule.cfa {
            cfa::SP => rule.cfa_offset > self.cpu().frames().at_entry.cfa_offset,
            cfa::FP => true,
            _ => false,
        })
    }

    /// The jumps in `part` that lead to another entry of the unwind table, each with that entry.
    fn jumps_out_of(&self, part: Range<u64>) -> impl Iterator<Item = (Flow, Range<u64>)> {
        self.instructions(&part).filter_map(move |Instruction { flow, .. }| {
            let leaves = |target: &u64| !part.contains(target) && !self.is_stub(*target);
            Some((flow, self.function(flow.jump_target().filter(leaves)?)?))
        })
    }

    /// Returns the addresses of a function, and then of the parts that a compiler or BOLT has moved
    /// away from it.
    ///
    /// A tail call leads to the start of a function, with no frame on the stack. Any other jump
    /// stays within the function.
    pub fn parts_of_function(&self, entry: u64) -> Option<Vec<Range<u64>>> {
        let main = self.function(entry)?;
        let mut seen = HashSet::from([main.start]);
        let mut parts = vec![main.clone()];
        let mut searched = 0;
        let mut searched_bytes = 0;
        while searched < parts.len() && searched_bytes < MAX_FUNCTION_BYTES {
            let part = parts[searched].clone();
            searched += 1;
            searched_bytes += part.end - part.start;
            for (jump, other) in self.jumps_out_of(part) {
                let target = jump.jump_target()?;
                if (target != other.start || self.has_frame_at(target)) && seen.insert(other.start)
                {
                    parts.push(other);
                }
            }
        }
        // The cold part of a function without a frame looks like a function, but few compilers
        // make a tail call with a conditional jump.
        if parts.len() == 1 {
            let branch = self.jumps_out_of(main).find(|(jump, _)| matches!(jump, Flow::Branch(_)));
            parts.extend(branch.map(|(_, cold)| cold));
        }
        Some(parts)
    }

    /// Returns the addresses of a function's returns and tail calls, and whether those are all.
    /// `entries` are where functions begin: a branch to one is a tail call, and not to a cold part.
    pub fn exits(&self, function: &Range<u64>, entries: &HashSet<u64>) -> (Vec<u64>, bool) {
        let parts =
            self.parts_of_function(function.start).filter(|parts| parts[0].start == function.start);
        let mut parts = parts.unwrap_or_else(|| vec![function.clone()]);
        parts.retain(|part| part.start == function.start || !entries.contains(&part.start));
        let is_outward = |target| !parts.iter().any(|part| part.contains(&target));
        let leaves = |instruction: &&Instruction| match instruction.flow {
            Flow::Return => true,
            Flow::Jump(target) => is_outward(target),
            // Any other may be a `switch`.
            Flow::IndirectJump(slot) => slot.is_some(),
            _ => false,
        };
        let all: Vec<_> = parts.iter().flat_map(|part| self.instructions(part)).collect();
        let mut flows = all.iter().map(|instruction| instruction.flow);
        let is_code = flows.clone().all(|flow| flow != Flow::Invalid);
        let may_leave =
            flows.any(|flow| matches!(flow, Flow::Branch(target) if is_outward(target)));
        let exits = all.iter().filter(|_| is_code).filter(leaves);
        let are_all = is_code && !may_leave && exits.clone().all(|exit| !exit.is_refused);
        (exits.filter(|exit| !exit.is_refused).map(|exit| exit.address).collect(), are_all)
    }
}

#[test]
fn a_loop_turns_once_and_a_forward_branch_never() {
    // `je +2; jne -4; ret`
    let code = [0x74, 0x02, 0x75, 0xfc, 0xc3];
    let mut loops = Vec::new();
    let mut turn = |code| next_turn(Cpu::X86_64.decode(code, 100), &mut loops);
    assert_eq!(turn(&code), Some(Turn::To(100)));
    assert_eq!(turn(&code[..4]), None);
    assert_eq!(turn(&code), Some(Turn::Away));
}
