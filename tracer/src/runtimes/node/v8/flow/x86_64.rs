//! What x86-64's instructions do to the return address of a builtin.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use tracer_ebpf::walk::Register as Saved;

use super::state::{Return, State, Step};
use crate::arch::x86_64::{decode, flow};

#[rustfmt::skip]
const REGISTERS: &[(Register, Saved)] = &[
    (Register::RAX, Saved::Ax), (Register::RBX, Saved::Bx), (Register::RCX, Saved::Cx),
    (Register::RDX, Saved::Dx), (Register::RSI, Saved::Si), (Register::RDI, Saved::Di),
    (Register::R8, Saved::R8), (Register::R9, Saved::R9), (Register::R10, Saved::R10),
    (Register::R11, Saved::R11), (Register::R12, Saved::R12), (Register::R14, Saved::R14),
    (Register::R15, Saved::R15), (Register::R13, Saved::R13),
];

/// Takes the step at the start of `code`, which is `offset` bytes into a builtin.
pub fn step(code: &[u8], offset: u64, state: State) -> Option<Step> {
    let instruction = decode(code, offset).next()?;
    Some(Step {
        bytes: instruction.len().max(1),
        flow: flow(&instruction),
        after: after(state, &instruction),
        uses_scratch: [instruction.op0_register(), instruction.memory_base()]
            .contains(&Register::R10),
        is_padding: matches!(code[0], 0xcc | 0x90 | 0x66 | 0x0f),
    })
}

/// Returns the place of a register among those that the walker has.
fn place_of(register: Register) -> Option<u8> {
    REGISTERS.iter().find(|(own, _)| *own == register).map(|(_, saved)| *saved as u8)
}

fn after(state: State, instruction: &Instruction) -> State {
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
    let place = match (state.place, mnemonic, written) {
        (_, Mnemonic::Mov, Register::RBP) if instruction.op1_register() == Register::RSP => {
            Return::InFrame { words: 0 }
        }
        (_, Mnemonic::Leave, _) | (Return::InFrame { .. }, Mnemonic::Pop, Register::RBP) => {
            return State { place: Return::OnStack(0), has_left: true };
        }
        (_, _, Register::RBP) => Return::Lost,
        (Return::InFrame { words }, Mnemonic::Push, _) => {
            Return::InFrame { words: (words + 1).min(2) }
        }
        (Return::InRegister(holder), Mnemonic::Push, _) if place_of(first) == Some(holder) => {
            Return::OnStack(0)
        }
        (Return::InRegister(holder), _, _)
            if place_of(written) == Some(holder) || mnemonic == Mnemonic::Call =>
        {
            Return::Lost
        }
        (Return::OnStack(offset), Mnemonic::Push, _) if stack_slot() == Some(offset.into()) => {
            Return::OnStack(0)
        }
        (Return::OnStack(offset), Mnemonic::Push | Mnemonic::Pushfq, _) => Return::moved(offset, 8),
        (Return::OnStack(0), Mnemonic::Pop, _) if first != Register::None => {
            place_of(first).map_or(Return::Lost, Return::InRegister)
        }
        (Return::OnStack(offset), Mnemonic::Pop | Mnemonic::Popfq, _) => Return::moved(offset, -8),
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
    State { place, ..state }
}
