//! Where the runtime keeps each thread's goroutine. The offsets change with the version and no
//! table has them, so they are read off `systemstack`, which ends by `SP = g.m.curg.sched.sp`.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use tracer_ebpf::runtimes::go::Go;

use crate::arch::x86_64::decode;
use crate::system::memory::Memory;

#[derive(Clone, Copy)]
pub struct Threads {
    walker: Go,
    /// In a library, the address at which the loader writes what `current_g` is to count from.
    slot: Option<u64>,
}

impl Threads {
    /// Follows the loads that lead to the last one of the stack pointer, backwards.
    pub fn from_systemstack(code: &[u8], address: u64) -> Option<Self> {
        let instructions: Vec<_> = decode(code, address).collect();
        let mut earlier = instructions.iter().rev();
        let mut last_move_to = |register| {
            earlier.find(|instruction: &&Instruction| {
                instruction.mnemonic() == Mnemonic::Mov && instruction.op0_register() == register
            })
        };
        let mut register = Register::RSP;
        let mut offset = || {
            let load = last_move_to(register).filter(|load| load.op1_kind() == OpKind::Memory)?;
            register = load.memory_base();
            Some((load.memory_displacement64(), load.segment_prefix()))
        };
        let [(g_sched, _), (m_curg, _), (g_m, _), (current_g, Register::FS)] =
            [offset()?, offset()?, offset()?, offset()?]
        else {
            return None;
        };
        let mut threads = Self { walker: Go { current_g, g_m, g_sched, m_curg }, slot: None };
        if register != Register::None {
            let base = last_move_to(register)?;
            if base.is_ip_rel_memory_operand() {
                threads.slot = Some(base.ip_rel_memory_address());
            } else {
                threads.walker.current_g = current_g.wrapping_add(base.try_immediate(1).ok()?);
            }
        }
        Some(threads)
    }

    /// Returns the walker, if it is the same in every process.
    pub fn fixed(&self) -> Option<Go> {
        self.slot.is_none().then_some(self.walker)
    }

    /// Returns the walker for a process that has loaded the file with this bias.
    pub fn in_process(&self, memory: &dyn Memory, bias: u64) -> Option<Go> {
        let Some(slot) = self.slot else { return Some(self.walker) };
        let base = memory.read::<u64>(slot.wrapping_add(bias)).filter(|base| *base != 0)?;
        Some(Go { current_g: self.walker.current_g.wrapping_add(base), ..self.walker })
    }
}
