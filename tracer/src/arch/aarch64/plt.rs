//! The stubs of the procedure linkage table.

use std::ops::Range;

use super::instructions::instructions;
use crate::arch::Flow;

/// Lists the stubs in the section at `address`: the slot that each jumps through, and its
/// addresses. Their size depends on the linker's options, so each begins where the last has ended.
pub fn stubs(section: &[u8], address: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
    let mut start = address;
    instructions(section, address).filter_map(move |jump| {
        let Flow::IndirectJump(Some(slot)) = jump.flow else { return None };
        Some((slot, std::mem::replace(&mut start, jump.end)..jump.end))
    })
}
