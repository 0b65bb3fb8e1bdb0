//! The flow of control in machine code: the jumps, the parts and the exits of functions.

use std::collections::HashSet;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use tracer_ebpf::unwind::{Rule, cfa};

/// Larger than any evaluator.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;

/// The code of a file, by virtual address.
pub trait MachineCode {
    /// Reads `length` bytes of the file.
    fn bytes(&self, address: u64, length: u64) -> Option<&[u8]>;

    /// Returns the addresses of the function around `address`, from the unwind table.
    fn function(&self, address: u64) -> Option<Range<u64>>;

    /// Returns the unwind rule that holds at `address`.
    fn rule(&self, address: u64) -> Option<&Rule>;
}

/// Decodes the instructions in `bytes`, of which the first is at `address`.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

/// Returns the address of the slot through which an instruction jumps, if it is such a jump.
pub(super) fn slot_of_jump(jump: &Instruction) -> Option<u64> {
    (jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand())
        .then(|| jump.ip_rel_memory_address())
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
pub fn next_turn(bytes: &[u8], address: u64, loops: &mut Vec<u64>) -> Option<Turn> {
    decode(bytes, address).find_map(|instruction| {
        let target = instruction.near_branch_target();
        let is_new_loop = target <= instruction.ip() && !loops.contains(&instruction.ip());
        match instruction.flow_control() {
            FlowControl::UnconditionalBranch => Some(Turn::To(target)),
            FlowControl::ConditionalBranch if is_new_loop => {
                loops.push(instruction.ip());
                Some(Turn::To(target))
            }
            FlowControl::Return | FlowControl::IndirectBranch => Some(Turn::Away),
            _ => None,
        }
    })
}

impl<'f> dyn MachineCode + 'f {
    /// Decodes the instructions at `addresses`, up to `MAX_FUNCTION_BYTES`. It yields none if the
    /// bytes cannot be read.
    pub fn instructions<'a>(
        &'a self,
        addresses: &Range<u64>,
    ) -> impl Iterator<Item = Instruction> + use<'a, 'f> {
        let length = (addresses.end - addresses.start).min(MAX_FUNCTION_BYTES);
        decode(self.bytes(addresses.start, length).unwrap_or_default(), addresses.start)
    }

    /// Tells whether a function begins at `address`.
    pub fn is_entry(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| function.start == address)
    }

    /// Tells whether an instruction of `function` addresses any of the `bytes` at `start`.
    pub fn refers_to(&self, function: &Range<u64>, start: u64, bytes: u64) -> bool {
        self.instructions(function).any(|instruction| {
            instruction.is_ip_rel_memory_operand()
                && instruction.ip_rel_memory_address().wrapping_sub(start) < bytes
        })
    }

    /// Lists the targets of the direct jumps at `addresses`, conditional or not.
    pub fn jump_targets<'a>(
        &'a self,
        addresses: &Range<u64>,
    ) -> impl Iterator<Item = u64> + use<'a, 'f> {
        let is_jump = |instruction: &Instruction| {
            matches!(
                instruction.flow_control(),
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
            )
        };
        self.instructions(addresses).filter(is_jump).map(|jump| jump.near_branch_target())
    }

    /// Whether this is an entry of the PLT, which a tail call jumps into the middle of.
    fn is_stub(&self, address: u64) -> bool {
        let mut first = self.instructions(&(address..address.saturating_add(16))).take(2);
        first.any(|instruction| slot_of_jump(&instruction).is_some())
    }

    /// Tells whether the stack has a frame at `address`. It has none where a function begins.
    pub fn has_frame_at(&self, address: u64) -> bool {
        self.rule(address).is_some_and(|rule| match rule.cfa {
            cfa::SP => rule.cfa_offset > 8,
            cfa::FP => true,
            _ => false,
        })
    }

    /// The jumps in `part` that lead to another entry of the unwind table, each with that entry.
    fn jumps_out_of(&self, part: Range<u64>) -> impl Iterator<Item = (Instruction, Range<u64>)> {
        self.instructions(&part).filter_map(move |jump| {
            let target = jump.near_branch_target();
            let is_jump = jump.is_jcc_short_or_near() || jump.is_jmp_short_or_near();
            let leaves = is_jump && !part.contains(&target) && !self.is_stub(target);
            Some((jump, self.function(Some(target).filter(|_| leaves)?)?))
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
                let target = jump.near_branch_target();
                if (target != other.start || self.has_frame_at(target)) && seen.insert(other.start)
                {
                    parts.push(other);
                }
            }
        }
        // The cold part of a function without a frame looks like a function, but few compilers
        // make a tail call with a conditional jump.
        if parts.len() == 1 {
            let branch = self.jumps_out_of(main).find(|(jump, _)| jump.is_jcc_short_or_near());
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
        let is_outward = |jump: &Instruction| {
            !parts.iter().any(|part| part.contains(&jump.near_branch_target()))
        };
        let leaves = |instruction: &&Instruction| match instruction.flow_control() {
            FlowControl::Return => true,
            FlowControl::UnconditionalBranch => is_outward(instruction),
            // Any other may be a `switch`.
            FlowControl::IndirectBranch => instruction.is_ip_rel_memory_operand(),
            _ => false,
        };
        let all: Vec<_> = parts.iter().flat_map(|part| self.instructions(part)).collect();
        let is_code = !all.iter().any(Instruction::is_invalid);
        let may_leave = all
            .iter()
            .any(|instruction| instruction.is_jcc_short_or_near() && is_outward(instruction));
        let exits = all.iter().filter(|_| is_code).filter(leaves).map(Instruction::ip);
        (exits.collect(), is_code && !may_leave)
    }
}

#[test]
fn a_loop_turns_once_and_a_forward_branch_never() {
    // `je +2; jne -4; ret`
    let code = [0x74, 0x02, 0x75, 0xfc, 0xc3];
    let mut loops = Vec::new();
    assert_eq!(next_turn(&code, 100, &mut loops), Some(Turn::To(100)));
    assert_eq!(next_turn(&code[..4], 100, &mut loops), None);
    assert_eq!(next_turn(&code, 100, &mut loops), Some(Turn::Away));
}
