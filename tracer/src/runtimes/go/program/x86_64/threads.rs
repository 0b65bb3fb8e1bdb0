//! Reading the offsets of a goroutine's fields off x86-64's `systemstack`.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use tracer_ebpf::runtimes::go::Go;

use crate::arch::x86_64::decode;
use crate::runtimes::go::program::threads::Threads;

/// Follows the loads that lead to the last one of the stack pointer, backwards.
pub fn from_systemstack(code: &[u8], address: u64) -> Option<Threads> {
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
    let mut threads =
        Threads { walker: Go { current_g, g_m, g_sched, g_link: 0, m_curg }, slot: None };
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
