//! HotSpot's compressed streams of numbers, which hold lines, scopes and fields.

use crate::system::memory::Memory;

/// No page begins within a block, so one that is read for its first byte is all there.
const BLOCK_BYTES: u64 = 64;
/// A byte below this ends a number.
const CONTINUED: u8 = 192;

#[derive(Clone, Copy)]
pub struct Encoding {
    /// It is added to each byte of a number.
    bias: u8,
}

impl Encoding {
    /// Returns the encoding of a major version. From 20 on, no byte of a number is 0.
    pub fn of_version(version: i32) -> Self {
        Self { bias: (version >= 20).into() }
    }

    /// Opens the stream at an address.
    pub fn stream(self, memory: &dyn Memory, address: u64) -> Stream<'_> {
        Stream { memory, encoding: self, next_block: address, block: Vec::new().into_iter() }
    }
}

pub struct Stream<'a> {
    memory: &'a dyn Memory,
    encoding: Encoding,
    next_block: u64,
    block: std::vec::IntoIter<u8>,
}

impl Stream<'_> {
    /// Reads a plain byte.
    pub fn byte(&mut self) -> Option<u8> {
        if self.block.len() == 0 {
            let length = BLOCK_BYTES - self.next_block % BLOCK_BYTES;
            self.block = self.memory.bytes(self.next_block, length as usize)?.into_iter();
            self.next_block = self.next_block.checked_add(length)?;
        }
        self.block.next()
    }

    /// Reads a number of up to five bytes, each of which counts 64 times as much as the last.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..5 {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.encoding.bias)?) << (6 * index));
            if byte < CONTINUED {
                break;
            }
        }
        Some(sum)
    }

    /// Reads a number that has its sign in the lowest bit.
    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|bits| (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    }
}
