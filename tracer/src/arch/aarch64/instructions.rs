//! The addresses that arm64 code uses. It takes two instructions to make one, and three to jump
//! through a slot, so these are followed from one to the next.

use std::sync::LazyLock;

use aya::util::KernelVersion;

use super::operation::{Operation, decode};
use crate::arch::{Flow, Instruction};

/// A callee must preserve the registers from this one on.
const FIRST_SAVED: usize = 19;

static EMULATES_NOP: LazyLock<bool> = LazyLock::new(|| {
    KernelVersion::current().is_ok_and(|version| version >= KernelVersion::new(6, 13, 0))
});

#[derive(Clone, Copy)]
enum Value {
    Unknown,
    Page(u64),
    ReadFrom(u64),
}

struct State {
    /// By register, with room for the stack pointer and the zero register.
    values: [Value; 33],
    is_in_atomic_sequence: bool,
}

/// Decodes the instructions in `bytes` to what they share with those of other CPUs.
pub fn instructions(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let mut state = State { values: [Value::Unknown; 33], is_in_atomic_sequence: false };
    let words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    decode(bytes, address).zip(words).map(move |((address, operation), word)| {
        // A probe between an exclusive load and its store would make their loop run for ever.
        let is_refused = state.is_in_atomic_sequence || is_refused(operation, word);
        let instruction = Instruction {
            address,
            end: address.wrapping_add(4),
            flow: state.flow(operation),
            data: state.data(operation),
            is_emulated: is_emulated(operation) && !is_refused,
            is_refused,
        };
        state.follow(operation, instruction.data);
        instruction
    })
}

impl State {
    fn flow(&self, operation: Operation) -> Flow {
        match operation {
            Operation::JumpTo { register }
                if let Value::ReadFrom(slot) = self.values[usize::from(register)] =>
            {
                Flow::IndirectJump(Some(slot))
            }
            _ => operation.flow(),
        }
    }

    fn data(&self, operation: Operation) -> Option<u64> {
        let (base, offset) = match operation {
            Operation::Address { address, .. } | Operation::LoadLiteral { address, .. } => {
                return Some(address);
            }
            Operation::Add { from, amount, .. } => (from, amount),
            Operation::Load(transfer) | Operation::Store(transfer) => {
                (transfer.base, transfer.offset)
            }
            _ => return None,
        };
        let Value::Page(page) = self.values[usize::from(base)] else { return None };
        Some(page.wrapping_add_signed(offset))
    }

    fn follow(&mut self, operation: Operation, data: Option<u64>) {
        operation.written().for_each(|to| self.values[usize::from(to)] = Value::Unknown);
        match (operation, data) {
            (Operation::Page { to, page }, _) => self.values[usize::from(to)] = Value::Page(page),
            (Operation::Load(load), Some(slot)) => {
                self.values[usize::from(load.registers[0])] = Value::ReadFrom(slot);
            }
            (Operation::Control(Flow::Call(_)), _) => {
                self.values[..FIRST_SAVED].fill(Value::Unknown)
            }
            (Operation::LoadExclusive { .. }, _) => self.is_in_atomic_sequence = true,
            (Operation::StoreExclusive { .. }, _) => self.is_in_atomic_sequence = false,
            _ => {}
        }
    }
}

/// The list is that of the kernel's `arch/arm64/kernel/probes/decode-insn.c`.
fn is_emulated(operation: Operation) -> bool {
    match operation {
        Operation::Page { .. } | Operation::Address { .. } | Operation::JumpTo { .. } => true,
        Operation::Control(_) => true,
        Operation::Nop => *EMULATES_NOP,
        _ => false,
    }
}

/// The list is from the same file. `word` is the operation's encoding.
fn is_refused(operation: Operation, word: u32) -> bool {
    let is_exception = word >> 24 == 0xd4;
    // Such as `retaa`.
    let is_authenticated_branch = word & 0xfe00_0800 == 0xd600_0800;
    is_exception
        || is_authenticated_branch
        || matches!(
            operation,
            Operation::LoadLiteral { .. }
                | Operation::LoadExclusive { .. }
                | Operation::Control(Flow::Trap)
        )
}

#[test]
fn nothing_is_probed_within_an_atomic_sequence_or_at_an_authenticated_return() {
    // `ldaxr w0, [x1]; b.ne .+8; stlxr w2, w0, [x1]; cbnz w2, .-12; retaa; ret`
    let words = [0x885f_fc20_u32, 0x5400_0041, 0x8802_fc20, 0x35ff_ffa2, 0xd65f_0bff, 0xd65f_03c0];
    let code = words.map(u32::to_le_bytes).concat();
    let refused = instructions(&code, 0).map(|instruction| instruction.is_refused);
    assert_eq!(Vec::from_iter(refused), [true, true, true, false, true, false]);
}

#[test]
fn an_address_and_a_slot_are_put_together_from_their_parts() {
    // `adrp x16, .+0x1000; ldr x17, [x16, 24]; add x16, x16, 24; br x17; ldr x17, [x16, 24]`
    let words = [0xb000_0010_u32, 0xf940_0e11, 0x9100_6210, 0xd61f_0220, 0xf940_0e11];
    let code = words.map(u32::to_le_bytes).concat();
    let all = Vec::from_iter(instructions(&code, 0x1010));
    let data = Vec::from_iter(all.iter().map(|instruction| instruction.data));
    assert_eq!(data, [None, Some(0x2018), Some(0x2018), None, None]);
    assert_eq!(all[3].flow, Flow::IndirectJump(Some(0x2018)));
}
