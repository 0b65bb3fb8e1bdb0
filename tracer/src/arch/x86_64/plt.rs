//! The stubs of the procedure linkage table.

use std::ops::Range;

use super::instructions::instructions;
use crate::arch::Flow;

/// A stub that is nothing but its jump may have half of this.
const STUB_BYTES: u64 = 16;

/// Lists the stubs in the section at `address`: the slot that each jumps through, and its
/// addresses.
pub fn stubs(section: &[u8], address: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
    let section_end = address.saturating_add(section.len() as u64);
    instructions(section, address).filter_map(move |jump| {
        let Flow::IndirectJump(Some(slot)) = jump.flow else { return None };
        let within = jump.address.wrapping_sub(address);
        let is_first = within % (STUB_BYTES / 2) == 0;
        let start = jump.address.wrapping_sub(if is_first { 0 } else { within % STUB_BYTES });
        Some((slot, start..start.saturating_add(STUB_BYTES).min(section_end)))
    })
}
