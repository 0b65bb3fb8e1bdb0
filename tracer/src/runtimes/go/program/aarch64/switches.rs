//! The rules of the runtime's assembly that moves the stack pointer by itself, or that saves its
//! registers as C does. They are read off its instructions, so they hold in any version.

use tracer_ebpf::unwind::{Rule, cfa};

use crate::arch::aarch64::{FP, LINK, Operation, SP, X28, decode};
use crate::arch::{Cpu, Flow};
use crate::runtimes::go::program::frames::{StackSwitch, crossing_rule};
use crate::runtimes::go::program::values::Values;
use crate::symbols::only;

/// What is known of the stack pointer.
#[derive(Clone, Copy, Default, PartialEq)]
enum Sp {
    #[default]
    AsInTable,
    OnOtherStack,
    Lowered,
}

#[derive(Default)]
struct State {
    sp: Sp,
    /// A bit for each register that was worked out from the present stack pointer.
    copies: u64,
    /// The offsets from the CFA at which the link register, the frame pointer and the goroutine's
    /// register are saved, or 0.
    saved: [i16; 3],
    /// The offset of the CFA from the frame pointer, while that points into the frame.
    frame: Option<i32>,
    frame_when_moved: Option<i32>,
}

/// Returns the rule at each instruction of a function, with its offset. These functions are
/// straight runs that end in a return, and each run changes the stack at most once and back.
pub fn rules(code: &[u8], sizes: &Values, elsewhere: StackSwitch) -> Vec<(u32, Rule)> {
    let mut state = State::default();
    let rule = |(offset, operation): (u64, Operation)| {
        let size = sizes.at(offset as u32)?;
        let rule = state.rule(size, elsewhere);
        state.follow(operation, size.into());
        Some((offset as u32, rule))
    };
    decode(code, 0).map_while(rule).collect()
}

impl State {
    fn rule(&self, size: u32, elsewhere: StackSwitch) -> Rule {
        let [return_offset, fp_offset, bx_offset] = if size == 0 { [0; 3] } else { self.saved };
        let rule = |cfa, cfa_offset| Rule { cfa, cfa_offset, return_offset, fp_offset, bx_offset };
        match (self.sp, elsewhere, self.frame) {
            (Sp::AsInTable, ..) => rule(cfa::SP, size as i32),
            (Sp::OnOtherStack, StackSwitch::Root, _) => only(cfa::ROOT),
            (Sp::OnOtherStack, StackSwitch::Cross(crossing), _) => {
                crossing_rule(Cpu::Arm64, crossing, size)
            }
            (_, _, Some(cfa_offset)) => rule(cfa::FP, cfa_offset),
            _ => only(cfa::UNSUPPORTED),
        }
    }

    /// Takes in an instruction, before which the frame has `size` bytes.
    fn follow(&mut self, operation: Operation, size: i64) {
        let copies = self.copies | 1 << SP;
        let is_copy = |register: u8| copies >> register & 1 == 1;
        operation.written().for_each(|register| self.copies &= !(1 << register));
        self.frame = self.frame.filter(|_| !operation.writes(FP));
        let is_at_home = self.sp == Sp::AsInTable;
        match operation {
            Operation::Control(Flow::Return) => {
                self.sp = Sp::AsInTable;
                self.frame = self.frame_when_moved;
            }
            Operation::Add { to: SP, from: SP, .. } => {}
            Operation::Add { to: SP, from, .. } => {
                self.frame_when_moved = if is_at_home { self.frame } else { self.frame_when_moved };
                self.sp = match (is_at_home, is_copy(from)) {
                    (true, true) => Sp::Lowered,
                    (true, false) => Sp::OnOtherStack,
                    (false, true) => self.sp,
                    (false, false) => Sp::AsInTable,
                };
                self.copies = 0;
            }
            Operation::Add { to: FP, from: SP, amount } if is_at_home => {
                self.frame = i32::try_from(size - amount).ok();
            }
            Operation::Add { to, from, .. } if is_copy(from) => self.copies |= 1 << to,
            Operation::Store(store) if store.base == SP && is_at_home => {
                for (saved, register) in self.saved.iter_mut().zip([LINK, FP, X28]) {
                    let offset = store.offset_of(register).filter(|_| *saved == 0);
                    *saved =
                        offset.and_then(|offset| (offset - size).try_into().ok()).unwrap_or(*saved);
                }
            }
            _ => {}
        }
    }
}
