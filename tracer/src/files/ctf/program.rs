//! The programs that read a packet's fields into slots, and the machine that runs them.

use std::ops::RangeInclusive;

use bstr::ByteSlice;

use super::class::Role;
use crate::model::name::Comm;

pub type Slot = u32;

/// The first slots are those of the roles.
pub const ROLE_SLOTS: usize = Role::Time as usize + 1;
/// The data has this many bytes after its end, so that any field can be taken with one load.
pub const PADDING: usize = 16;

pub enum Op {
    Align(u32),
    Integer {
        slot: Slot,
        bits: u32,
        is_signed: bool,
        is_big_endian: bool,
    },
    Leb128 {
        slot: Slot,
        is_signed: bool,
    },
    /// From the low bits that the slot of the time has.
    SetClock {
        bits: u32,
    },
    Text {
        slot: Slot,
        unit: u8,
    },
    Bytes {
        slot: Slot,
        count: Count,
    },
    Skip {
        count: Count,
        bits: u32,
    },
    Repeat {
        count: Count,
        body: Vec<Op>,
    },
    Choose {
        slot: Slot,
        is_signed: bool,
        branches: Vec<Branch>,
        is_optional: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Count {
    Fixed(u64),
    In(Slot),
}

pub struct Branch {
    pub values: Vec<RangeInclusive<i128>>,
    pub body: Vec<Op>,
}

#[derive(Default)]
pub struct Values {
    pub numbers: Vec<u64>,
    /// Of text, only as much is kept as the name of a task can have.
    pub texts: Vec<Comm>,
    pub clock: u64,
}

impl Values {
    /// Returns the integer that is in a slot. A signed one is sign-extended to 64 bits.
    pub fn number(&self, slot: Slot) -> u64 {
        self.numbers[slot as usize]
    }

    fn count(&self, count: Count) -> u64 {
        match count {
            Count::Fixed(count) => count,
            Count::In(slot) => self.number(slot),
        }
    }
}

pub enum Fault {
    /// A field goes on after `end`.
    Short,
    NoChoice,
}

/// Places are in bits from the start of `data`.
pub struct Cursor<'a> {
    pub data: &'a [u8],
    pub place: u64,
    pub end: u64,
    /// Added to a place, it gives that in the packet, by which fields are aligned.
    pub shift: u64,
}

impl Cursor<'_> {
    /// Runs a program from `place`, and stores the fields that it reads in `values`.
    pub fn run(&mut self, program: &[Op], values: &mut Values) -> Result<(), Fault> {
        for op in program {
            match *op {
                Op::Align(bits) => {
                    self.place +=
                        self.place.wrapping_add(self.shift).wrapping_neg() & u64::from(bits - 1)
                }
                Op::Integer { slot, bits, is_signed, is_big_endian } => {
                    let top = self.take_bits(bits, is_big_endian)?;
                    values.numbers[slot as usize] = if is_signed {
                        (top.cast_signed() >> (64 - bits)).cast_unsigned()
                    } else {
                        top >> (64 - bits)
                    };
                }
                Op::Leb128 { slot, is_signed } => {
                    values.numbers[slot as usize] = self.take_leb128(is_signed)?
                }
                Op::SetClock { bits } => {
                    let mask = u64::MAX >> (64 - bits);
                    let step = values.number(Role::Time as Slot).wrapping_sub(values.clock) & mask;
                    values.clock = values.clock.wrapping_add(step);
                }
                Op::Text { slot, unit } => {
                    let rest = self
                        .data
                        .get(self.place as usize / 8..self.end as usize / 8)
                        .ok_or(Fault::Short)?;
                    let unit = usize::from(unit);
                    let length = match unit {
                        1 => rest.find_byte(0),
                        _ => rest
                            .chunks_exact(unit)
                            .position(|character| character.iter().all(|byte| *byte == 0))
                            .map(|index| index * unit),
                    };
                    self.advance(8 * (length.ok_or(Fault::Short)? + unit) as u64)?;
                    values.texts[slot as usize] = Comm::new(rest);
                }
                Op::Bytes { slot, count } => {
                    let count = values.count(count);
                    let start = self.advance(count.saturating_mul(8))? as usize / 8;
                    values.texts[slot as usize] =
                        Comm::new(&self.data[start..start + count as usize]);
                }
                Op::Skip { count, bits } => {
                    self.advance(values.count(count).saturating_mul(bits.into()))?;
                }
                Op::Repeat { count, ref body } => {
                    for _ in 0..values.count(count) {
                        let before = self.place;
                        self.run(body, values)?;
                        // Empty elements could be repeated for ever.
                        if self.place == before {
                            break;
                        }
                    }
                }
                Op::Choose { slot, is_signed, ref branches, is_optional } => {
                    let value = if is_signed {
                        values.number(slot).cast_signed().into()
                    } else {
                        i128::from(values.number(slot))
                    };
                    match branches
                        .iter()
                        .find(|branch| branch.values.iter().any(|range| range.contains(&value)))
                    {
                        Some(branch) => self.run(&branch.body, values)?,
                        None if is_optional => {}
                        None => return Err(Fault::NoChoice),
                    }
                }
            }
        }
        self.advance(0).map(drop)
    }

    /// Moves on by `bits`, and returns the place from before the move.
    fn advance(&mut self, bits: u64) -> Result<u64, Fault> {
        let after =
            self.place.checked_add(bits).filter(|after| *after <= self.end).ok_or(Fault::Short)?;
        Ok(std::mem::replace(&mut self.place, after))
    }

    /// Reads `bits` bits, and returns them at the top of the word.
    fn take_bits(&mut self, bits: u32, is_big_endian: bool) -> Result<u64, Fault> {
        let place = self.advance(bits.into())?;
        let bytes =
            *self.data[place as usize / 8..].first_chunk::<PADDING>().ok_or(Fault::Short)?;
        Ok(match is_big_endian {
            true => (u128::from_be_bytes(bytes) << (place % 8) >> 64) as u64,
            false => ((u128::from_le_bytes(bytes) >> (place % 8)) as u64) << (64 - bits),
        })
    }

    fn take_leb128(&mut self, is_signed: bool) -> Result<u64, Fault> {
        let mut value = 0;
        let mut shift = 0u32;
        loop {
            let byte = self.take_bits(8, false)? >> 56;
            value |= (byte & 0x7f).unbounded_shl(shift);
            shift = shift.saturating_add(7);
            if byte < 0x80 {
                return Ok(if is_signed && byte >= 0x40 {
                    value | u64::MAX.unbounded_shl(shift)
                } else {
                    value
                });
            }
        }
    }
}
