//! What `print` shows: a value and its members, with their types.

pub mod illumos;
pub mod oracle;

use crate::d::outline::Outline;

/// An offset in bits, and the width if it is that of a bit field.
type Place = (usize, u32);

fn bytes_of<'a>(all: &'a [u8], outline: &Outline, (bit, _): Place) -> &'a [u8] {
    let rest = all.get(bit / 8..).unwrap_or_default();
    &rest[..rest.len().min(outline.bytes as usize)]
}

fn integer(all: &[u8], outline: &Outline, (bit, bits): Place, is_signed: bool) -> i128 {
    let bytes = all.iter().skip(bit / 8).take(16).rev();
    let all = bytes.fold(0, |all, byte| all << 8 | u128::from(*byte)) >> (bit % 8);
    let unused = 128 - if bits == 0 { 8 * outline.bytes } else { bits }.clamp(1, 128);
    if is_signed {
        (all << unused).cast_signed() >> unused
    } else {
        (all << unused >> unused).cast_signed()
    }
}
