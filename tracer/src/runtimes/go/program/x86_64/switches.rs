//! The rules of the runtime's assembly that moves the stack pointer by itself, which the table does
//! not record. They are read off its instructions, so they hold at each one, in any version.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use tracer_ebpf::unwind::{Rule, cfa};

use crate::arch::Cpu;
use crate::arch::x86_64::{FRAMES, decode};
use crate::runtimes::go::program::frames::{StackSwitch, crossing_rule, ordinary_rule};
use crate::runtimes::go::program::values::Values;
use crate::symbols::only;

const CPU: Cpu = Cpu::X86_64;

/// What is known of the stack pointer.
#[derive(Clone, Copy, PartialEq)]
enum Sp {
    AsInTable,
    OnOtherStack,
    /// It was lowered or aligned.
    Moved,
    /// The same, and its old value is at this offset from it.
    Stored(i32),
}

/// Returns the rule at each instruction of a function, with its offset. These functions are
/// straight runs that end in a return, and each run changes the stack at most once and back.
pub fn rules(code: &[u8], sizes: &Values, elsewhere: StackSwitch) -> Vec<(u32, Rule)> {
    let mut state = State { sp: Sp::AsInTable, copy: None, frame: None, frame_when_moved: None };
    let rule = |instruction: Instruction| {
        let offset = instruction.ip32();
        let size = sizes.at(offset)?;
        let rule = state.rule(size, elsewhere);
        state.follow(&instruction, size, sizes.at(instruction.next_ip32()) != Some(size));
        Some((offset, rule))
    };
    decode(code, 0).map_while(rule).collect()
}

struct State {
    sp: Sp,
    /// A register to which the stack pointer was copied before it moved.
    copy: Option<Register>,
    /// The offset of the CFA from the frame pointer, while that points into the frame.
    frame: Option<i32>,
    frame_when_moved: Option<i32>,
}

impl State {
    fn rule(&self, size: u32, elsewhere: StackSwitch) -> Rule {
        // Without a way of its own, a function may or may not have changed the stack by now.
        let is_in_doubt = elsewhere == StackSwitch::Unknown && self.frame_when_moved.is_some();
        let frame = self.frame.filter(|_| size > 0 && (is_in_doubt || self.sp != Sp::AsInTable));
        match (self.sp, elsewhere, frame) {
            (Sp::OnOtherStack, StackSwitch::Root, _) => only(cfa::ROOT),
            (Sp::OnOtherStack, StackSwitch::Cross(crossing), _) => {
                crossing_rule(CPU, crossing, size)
            }
            (_, _, Some(cfa_offset)) => {
                Rule { cfa: cfa::FP, cfa_offset, ..ordinary_rule(CPU, size) }
            }
            (Sp::AsInTable, ..) => ordinary_rule(CPU, size),
            (Sp::Stored(cfa_offset), ..) if size == 0 => {
                Rule { cfa: cfa::STORED_AT_SP, cfa_offset, ..FRAMES.at_entry }
            }
            _ => only(cfa::UNSUPPORTED),
        }
    }

    /// Takes in an instruction. `is_in_table` says that the table records its change of the stack.
    fn follow(&mut self, instruction: &Instruction, size: u32, is_in_table: bool) {
        let from = instruction.op1_register();
        let is_in_frame = instruction.memory_base() == Register::RSP;
        let displacement = instruction.memory_displacement32() as i32;
        let to_cfa = (self.sp == Sp::AsInTable).then_some(ordinary_rule(CPU, size).cfa_offset);
        match (instruction.mnemonic(), instruction.op0_register()) {
            (Mnemonic::Ret, _) => (self.sp, self.frame) = (Sp::AsInTable, self.frame_when_moved),
            (Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test, _) => {}
            (_, Register::RSP) if is_in_table => {}
            (Mnemonic::Mov, Register::RSP) if self.sp != Sp::AsInTable => self.sp = Sp::AsInTable,
            (_, Register::RSP) if self.sp != Sp::AsInTable => {}
            (mnemonic, Register::RSP) => {
                self.sp = if mnemonic == Mnemonic::Mov { Sp::OnOtherStack } else { Sp::Moved };
                self.frame_when_moved = self.frame;
            }
            (Mnemonic::Mov, Register::RBP) if from == Register::RSP => self.frame = to_cfa,
            (Mnemonic::Lea, Register::RBP) if is_in_frame => {
                self.frame = to_cfa.and_then(|offset| offset.checked_sub(displacement));
            }
            (_, Register::RBP | Register::EBP) => self.frame = None,
            (Mnemonic::Mov, to) if from == Register::RSP && to_cfa.is_some() => {
                self.copy = Some(to)
            }
            (Mnemonic::Mov, _)
                if instruction.op0_kind() == OpKind::Memory
                    && self.sp == Sp::Moved
                    && is_in_frame
                    && Some(from) == self.copy =>
            {
                self.sp = Sp::Stored(displacement);
            }
            _ => {}
        }
    }
}
