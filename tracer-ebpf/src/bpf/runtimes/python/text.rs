//! Where the characters of a Python string or bytes object lie in the target's memory.

use tracer_ebpf::python::{ABSENT, MAX_NAME_BYTES};

use super::Python;
use crate::memory::Memory;

/// Flags in the state of a string.
const COMPACT: u32 = 1 << 3;
const ASCII: u32 = 1 << 4;

/// A range of the target's memory that holds characters.
#[derive(Clone, Copy)]
pub struct Text {
    pub address: u64,
    pub bytes: u32,
    /// The bytes in each character, or 0 for a bytes object.
    pub width: u8,
}

impl<M: Memory> Python<M> {
    /// Locates the first `limit` bytes of a bytes object.
    #[inline(always)]
    pub(super) fn bytes(&self, object: u64, limit: usize) -> Text {
        let length: u64 = self.read(object, self.layout().header);
        let address = object.wrapping_add(self.layout().bytes_data.into());
        Text { address, bytes: length.min(limit as u64) as u32, width: 0 }
    }

    /// Locates the string in a member of a code object. Gives `None` if it is not a compact string,
    /// which all names in code objects are.
    #[inline(always)]
    pub(super) fn name(&self, code: u64, member: u16) -> Option<Text> {
        let object = self.read(code, member);
        let [length, _hash, state] = self.read(object, self.layout().header);
        self.string(object, length, state)
    }

    /// Locates the characters of a string, given its `length` and `state` fields.
    #[inline(always)]
    pub(super) fn string(&self, object: u64, length: u64, state: u64) -> Option<Text> {
        let layout = self.layout();
        if layout.ascii_data == ABSENT {
            let address = object.wrapping_add(layout.bytes_data.into());
            return Some(Text {
                address,
                bytes: length.min(MAX_NAME_BYTES as u64) as u32,
                width: 0,
            });
        }
        let state = state as u32 >> (layout.width_shift % 32);
        let data = if state & ASCII != 0 { layout.ascii_data } else { layout.wide_data };
        let address = object.wrapping_add(data.into());
        let width = state as u8 & 7;
        let bytes = length.wrapping_mul(width.into()).min(MAX_NAME_BYTES as u64) as u32;
        (state & COMPACT != 0).then_some(Text { address, bytes, width })
    }
}
