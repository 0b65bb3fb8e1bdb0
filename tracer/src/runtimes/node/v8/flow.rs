//! Following the instructions of a builtin, to learn where its return address is at each. Many
//! have a frame only on their slow paths, and some move the address while they push arguments.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

const MAX_DEPTH: i64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Return {
    /// So many bytes above the stack pointer.
    OnStack(i32),
    InRegister(Register),
    /// Above the frame pointer. The first two words below that, which say whose frame it is, are
    /// counted as they are pushed.
    InFrame {
        words: u8,
    },
    /// The frame pointer is still good, but may be the caller's.
    Lost,
}

impl Return {
    pub const IN_WHOLE_FRAME: Self = Self::InFrame { words: 2 };

    fn moved(offset: i32, by: i64) -> Self {
        let offset = i64::from(offset).saturating_add(by);
        if (0..MAX_DEPTH).contains(&offset) { Self::OnStack(offset as i32) } else { Self::Lost }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub place: Return,
    /// It may have had a frame, and left that.
    pub has_left: bool,
}

struct Flow<'a> {
    decoder: Decoder<'a>,
    /// By offset: the length of the instruction there, and the state before it.
    known: Vec<Option<(u8, State)>>,
    /// The offsets of the jumps through tables, with their states.
    switches: Vec<(usize, State)>,
}

/// Divides all of a builtin's code into runs that have one state.
pub fn follow(code: &[u8], at_entry: Return) -> Vec<(Range<usize>, State)> {
    let decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut flow = Flow { decoder, known: vec![None; code.len()], switches: Vec::new() };
    flow.spread(0, State { place: at_entry, has_left: false }, true);
    let mut runs = Vec::<(Range<usize>, State)>::new();
    let mut offset = 0;
    while offset < code.len() {
        // No jump leads to the cases of a switch, or to the handlers of exceptions.
        if flow.known[offset].is_none() && !matches!(code[offset], 0xcc | 0x90 | 0x66 | 0x0f) {
            let switch = flow.switches.iter().rev().take(64).find(|(jump, _)| *jump < offset);
            let handler = State { place: Return::IN_WHOLE_FRAME, has_left: false };
            flow.spread(offset, switch.map_or(handler, |(_, state)| *state), false);
        }
        let (length, state) = match flow.known[offset] {
            Some((length, state)) => (length.into(), Some(state)),
            None => (flow.padding(offset), None),
        };
        let end = code.len().min(offset + length);
        match runs.last_mut() {
            Some((run, last)) if state.is_none_or(|state| state == *last) => run.end = end,
            _ => runs.extend(state.map(|state| (offset..end, state))),
        }
        offset = end;
    }
    runs
}

impl Flow<'_> {
    fn decode(&mut self, offset: usize) -> Instruction {
        let _ = self.decoder.set_position(offset);
        self.decoder.set_ip(offset as u64);
        self.decoder.decode()
    }

    /// Returns how many bytes to pass over where no instruction is known.
    fn padding(&mut self, offset: usize) -> usize {
        let length = self.decode(offset).len().max(1);
        let mut inside = self.known[offset..].iter().take(length);
        inside.position(Option::is_some).unwrap_or(length)
    }

    /// Gives states to all that can be reached from an offset. What is not `certain` may be data,
    /// and changes no state that is known.
    fn spread(&mut self, offset: usize, state: State, certain: bool) {
        let mut pending = vec![(offset, state)];
        while let Some((offset, mut state)) = pending.pop() {
            let Some(&known) = self.known.get(offset) else { continue };
            if let Some((_, earlier)) = known {
                state = earlier.join(state);
                if state == earlier || !certain {
                    continue;
                }
            }
            let instruction = self.decode(offset);
            self.known[offset] = Some((instruction.len().max(1) as u8, state));
            let after = state.after(&instruction);
            let next = (instruction.next_ip() as usize, after);
            let target = (instruction.near_branch_target() as usize, after);
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {
                    pending.push(next)
                }
                FlowControl::ConditionalBranch => pending.extend([target, next]),
                FlowControl::UnconditionalBranch => pending.push(target),
                // The table's address is in V8's scratch register.
                FlowControl::IndirectBranch
                    if [instruction.op0_register(), instruction.memory_base()]
                        .contains(&Register::R10) =>
                {
                    self.switches.push((offset, state))
                }
                _ => {}
            }
        }
    }
}

impl State {
    /// Returns what holds on both paths. No state can change more than a few times.
    fn join(self, other: Self) -> Self {
        let place = match (self.place, other.place) {
            (Return::InFrame { words }, Return::InFrame { words: others }) => {
                Return::InFrame { words: words.max(others) }
            }
            (place, others) if place == others => place,
            _ => Return::Lost,
        };
        Self { place, has_left: self.has_left || other.has_left }
    }

    fn after(self, instruction: &Instruction) -> Self {
        let mnemonic = instruction.mnemonic();
        let first = instruction.op0_register();
        let only_reads = matches!(mnemonic, Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test);
        let written = if only_reads { Register::None } else { first.full_register() };
        let stack_slot = || {
            let is_slot = instruction.memory_base() == Register::RSP
                && instruction.memory_index() == Register::None;
            is_slot.then(|| instruction.memory_displacement64() as i64)
        };
        let constant = || {
            let kinds = [OpKind::Immediate8to64, OpKind::Immediate32to64];
            kinds.contains(&instruction.op1_kind()).then(|| instruction.immediate(1) as i64)
        };
        let place = match (self.place, mnemonic, written) {
            (_, Mnemonic::Mov, Register::RBP) if instruction.op1_register() == Register::RSP => {
                Return::InFrame { words: 0 }
            }
            (_, Mnemonic::Leave, _) | (Return::InFrame { .. }, Mnemonic::Pop, Register::RBP) => {
                return Self { place: Return::OnStack(0), has_left: true };
            }
            (_, _, Register::RBP) => Return::Lost,
            (Return::InFrame { words }, Mnemonic::Push, _) => {
                Return::InFrame { words: (words + 1).min(2) }
            }
            (Return::InRegister(holder), Mnemonic::Push, _) if first == holder => {
                Return::OnStack(0)
            }
            (Return::InRegister(holder), _, _)
                if written == holder || mnemonic == Mnemonic::Call =>
            {
                Return::Lost
            }
            (Return::OnStack(offset), Mnemonic::Push, _) if stack_slot() == Some(offset.into()) => {
                Return::OnStack(0)
            }
            (Return::OnStack(offset), Mnemonic::Push | Mnemonic::Pushfq, _) => {
                Return::moved(offset, 8)
            }
            (Return::OnStack(0), Mnemonic::Pop, _) if first != Register::None => {
                Return::InRegister(first)
            }
            (Return::OnStack(offset), Mnemonic::Pop | Mnemonic::Popfq, _) => {
                Return::moved(offset, -8)
            }
            (Return::OnStack(offset), _, Register::RSP) => {
                let growth = match mnemonic {
                    Mnemonic::Sub => constant(),
                    Mnemonic::Add => constant().map(i64::wrapping_neg),
                    Mnemonic::Lea => stack_slot().map(i64::wrapping_neg),
                    _ => None,
                };
                growth.map_or(Return::Lost, |growth| Return::moved(offset, growth))
            }
            (place, ..) => place,
        };
        Self { place, ..self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn places(code: &[u8]) -> Vec<(usize, Return)> {
        let runs = follow(code, Return::OnStack(0));
        runs.into_iter().map(|(offsets, state)| (offsets.start, state.place)).collect()
    }

    #[test]
    fn only_the_slow_path_has_a_frame() {
        // jz slow; ret; slow: push rbp; mov rbp, rsp; call rax; leave; ret
        let code = b"\x74\x01\xc3\x55\x48\x89\xe5\xff\xd0\xc9\xc3";
        let in_frame = Return::InFrame { words: 0 };
        let on_stack = Return::OnStack;
        assert_eq!(
            places(code),
            [(0, on_stack(0)), (4, on_stack(8)), (7, in_frame), (10, on_stack(0))]
        );
    }

    #[test]
    fn a_loop_of_pushes_loses_the_address_unless_a_register_has_it() {
        // pop rcx; again: push rax; jnz again; push rcx; ret
        let code = b"\x59\x50\x75\xfd\x51\xc3";
        let held = Return::InRegister(Register::RCX);
        assert_eq!(places(code), [(0, Return::OnStack(0)), (1, held), (5, Return::OnStack(0))]);
        assert_eq!(places(&code[1..]), [(0, Return::Lost)]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_bytes_are_covered_without_gaps(code in prop::collection::vec(any::<u8>(), 1..300)) {
            let runs = follow(&code, Return::OnStack(0));
            let mut runs = runs.into_iter().map(|(run, _)| run);
            let end = runs.try_fold(0, |end, run| (run.start == end).then_some(run.end));
            prop_assert_eq!(end, Some(code.len()));
        }
    }
}
