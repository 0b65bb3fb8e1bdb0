//! Decoding x86-64's instructions.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, OpAccess};

use crate::arch::{Flow, Instruction};

/// Decodes the instructions in `bytes` in full. The first is at `address`.
pub fn decode(bytes: &[u8], address: u64) -> impl Iterator<Item = iced_x86::Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter()
}

/// Decodes the instructions in `bytes` to what they share with those of other CPUs.
pub fn instructions(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    decode(bytes, address).map(|instruction| Instruction {
        address: instruction.ip(),
        end: instruction.next_ip(),
        flow: flow(&instruction),
        data: data(&instruction),
        is_emulated: is_emulated(&instruction),
        is_refused: false,
    })
}

/// Returns where control goes after an instruction.
pub fn flow(instruction: &iced_x86::Instruction) -> Flow {
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        _ if instruction.is_invalid() => Flow::Invalid,
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::Call | FlowControl::IndirectCall => {
            Flow::Call(instruction.is_call_near().then_some(target))
        }
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::IndirectBranch => Flow::IndirectJump(data(instruction)),
        FlowControl::Return => Flow::Return,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Trap,
    }
}

fn data(instruction: &iced_x86::Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

/// The list is that of the kernel's `arch/x86/kernel/uprobes.c`.
fn is_emulated(instruction: &iced_x86::Instruction) -> bool {
    instruction.is_jcc_short_or_near()
        || instruction.is_jmp_short_or_near()
        || instruction.is_call_near()
        || (instruction.code() == Code::Push_r64 && instruction.len() <= 2)
        || (instruction.code() == Code::Nopd && instruction.len() == 1)
}

/// Tells whether an instruction with this kind of access to an operand may change it.
pub fn is_write(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}
