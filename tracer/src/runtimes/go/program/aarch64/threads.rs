//! Reading the offsets of a goroutine's fields off arm64's `systemstack`.

use tracer_ebpf::runtimes::go::Go;

use crate::arch::aarch64::{FP, Operation, SP, decode};
use crate::runtimes::go::program::threads::Threads;

/// Follows the loads that lead to the last move to the stack pointer, backwards.
pub fn from_systemstack(code: &[u8], address: u64) -> Option<Threads> {
    let operations = Vec::from_iter(decode(code, address).map(|(_, operation)| operation));
    let (last_move, mut register) =
        operations.iter().enumerate().rev().find_map(|(index, operation)| match *operation {
            Operation::Add { to: SP, from, .. } if from != SP => Some((index, from)),
            _ => None,
        })?;
    let mut earlier = operations[..last_move].iter().rev();
    let mut offset = || {
        let Operation::Load(load) = earlier.find(|other| other.writes(register))? else {
            return None;
        };
        register = load.base;
        u64::try_from(load.offset).ok()
    };
    let [g_sched, m_curg, g_m] = [offset()?, offset()?, offset()?];
    // The frame pointer is restored next, and the link register is saved just before that.
    let Operation::Load(load) = operations.get(last_move + 1)? else { return None };
    let g_link = u64::try_from(load.offset_of(FP)? - 8).ok()?;
    Some(Threads { walker: Go { current_g: 0, g_m, g_sched, g_link, m_curg }, slot: None })
}
