//! A value for each instruction of a function, such as its line or the size of its frame.

use crate::system::memory::Memory;

const CHUNK_BYTES: u64 = 32;

/// Each value, with the offset in the function up to which it holds. The offsets increase.
#[derive(Default)]
pub struct Values(pub Vec<(u32, i32)>);

impl Values {
    /// Reads up to `limit` values of a function that has `size` bytes. They are encoded as pairs
    /// of varints: the change in the value, with its sign in the lowest bit, and for how many
    /// times `step` bytes it holds.
    pub fn read(memory: &dyn Memory, address: u64, size: u32, step: u32, limit: usize) -> Self {
        let chunk = |index| {
            memory.read::<[u8; CHUNK_BYTES as usize]>(address.checked_add(index * CHUNK_BYTES)?)
        };
        let mut bytes = (0..).map_while(chunk).flatten();
        let mut values = Vec::new();
        let mut end = 0;
        let mut value = -1_i32;
        while end < size
            && values.len() < limit
            && let Some(change) = varint(&mut bytes).filter(|change| *change != 0 || end == 0)
            && let Some(length @ 1..) = varint(&mut bytes)
        {
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.saturating_add(length.saturating_mul(step)).min(size);
            values.push((end, value));
        }
        Self(values)
    }

    /// Returns the value at an offset in the function, unless there is none or it is negative.
    pub fn at(&self, offset: u32) -> Option<u32> {
        let (_, value) = self.0.get(self.0.partition_point(|(end, _)| *end <= offset))?;
        u32::try_from(*value).ok()
    }

    /// Lists the offset at which each value begins to hold, with the value unless it is negative.
    pub fn starts(&self) -> impl Iterator<Item = (u32, Option<u32>)> {
        let starts = [0].into_iter().chain(self.0.iter().map(|(end, _)| *end));
        starts.zip(self.0.iter().map(|(_, value)| u32::try_from(*value).ok()))
    }

    /// Returns the offset at which the last value ends. Only padding follows that.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |(end, _)| *end)
    }
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.next()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
