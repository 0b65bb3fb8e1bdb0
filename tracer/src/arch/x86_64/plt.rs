//! The stubs of the procedure linkage table.

use std::ops::Range;

use super::code::{decode, slot_of_jump};

/// A stub that is nothing but its jump may have half of this.
const STUB_BYTES: u64 = 16;

/// Lists the stubs in the section at `address`: the slot that each jumps through, and its
/// addresses.
pub fn stubs(section: &[u8], address: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
    let section_end = address.saturating_add(section.len() as u64);
    decode(section, address).filter_map(move |jump| {
        let within = jump.ip().wrapping_sub(address);
        let is_first = within % (STUB_BYTES / 2) == 0;
        let start = jump.ip().wrapping_sub(if is_first { 0 } else { within % STUB_BYTES });
        Some((slot_of_jump(&jump)?, start..start.saturating_add(STUB_BYTES).min(section_end)))
    })
}
