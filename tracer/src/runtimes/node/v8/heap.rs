//! Reading the objects in V8's heap, which the garbage collector can move or free at any time.

use zerocopy::{FromBytes, IntoBytes};

use super::layout::{Layout, field};
use crate::system::memory::Memory;

const MAX_TABLE_BYTES: u64 = 1 << 20;
const MAX_STRING_PARTS: usize = 1 << 14;
const CHUNK_CHARACTERS: u64 = 1 << 16;

/// The bits of a string's type.
mod string {
    pub const SHAPE: u16 = 7;
    pub const FLAT: u16 = 0;
    pub const JOINED: u16 = 1;
    pub const EXTERNAL: u16 = 2;
    pub const SLICED: u16 = 3;
    pub const FORWARDED: u16 = 5;
    pub const ONE_BYTE: u16 = 8;
    /// Only the embedder knows where the characters are.
    pub const UNCACHED: u16 = 16;
}

/// Objects are given by tagged pointers, which are their addresses plus 1.
#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
}

/// Tells whether a word can be a tagged pointer.
pub fn is_object(word: u64) -> bool {
    word % 8 == 1 && (1 << 12..1 << 47).contains(&word)
}

impl Heap<'_> {
    /// Reads a field of an object.
    pub fn field<T: FromBytes + IntoBytes>(&self, object: u64, offset: u64) -> Option<T> {
        self.memory.read(is_object(object).then(|| object - 1)?.checked_add(offset)?)
    }

    /// Reads a field that holds a small integer.
    pub fn integer(&self, object: u64, offset: u64) -> Option<i32> {
        let [tag, value]: [i32; 2] = self.field(object, offset)?;
        (tag == 0).then_some(value)
    }

    /// Returns the type of an object.
    pub fn type_of(&self, object: u64) -> Option<u16> {
        self.field(self.field(object, 0)?, self.layout.map_type)
    }

    /// Returns the object if it has this type.
    pub fn checked(&self, object: u64, wanted: u16) -> Option<u64> {
        (self.type_of(object)? == wanted).then_some(object)
    }

    /// Returns an element of an array. A weak reference is made a strong one.
    pub fn element(&self, array: u64, index: u64) -> Option<u64> {
        (index < self.length(array)?).then_some(())?;
        Some(self.field::<u64>(array, field::ARRAY_DATA + 8 * index)? & !2)
    }

    /// Returns the content of an array of bytes.
    pub fn byte_array(&self, array: u64) -> Option<Vec<u8>> {
        self.layout.types.byte_arrays.contains(&self.type_of(array)?).then_some(())?;
        self.bytes(array, field::ARRAY_DATA)
    }

    /// Returns the bytes of an array in which they begin at this offset.
    pub fn bytes(&self, array: u64, offset: u64) -> Option<Vec<u8>> {
        let length = self.length(array).filter(|length| *length <= MAX_TABLE_BYTES)?;
        self.memory.bytes(array - 1 + offset, length as usize)
    }

    fn length(&self, array: u64) -> Option<u64> {
        self.integer(array, field::ARRAY_LENGTH)?.try_into().ok()
    }

    /// Returns how many UTF-16 units an object has, if it is a string.
    pub fn string_length(&self, object: u64) -> Option<u64> {
        (self.type_of(object)? < self.layout.types.first_nonstring).then_some(())?;
        self.field::<u32>(object, self.layout.string_length).map(u64::from)
    }

    /// Returns a string, cut after `limit` UTF-16 units.
    pub fn text(&self, object: u64, limit: u64) -> Option<String> {
        let mut units = Vec::new();
        self.visit_string(object, limit, |unit| units.push(unit))?;
        Some(String::from_utf16_lossy(&units))
    }

    /// Calls `visit` with each of a string's first `limit` UTF-16 units.
    pub fn visit_string(&self, object: u64, limit: u64, mut visit: impl FnMut(u16)) -> Option<()> {
        let Layout { string_parts, string_characters, .. } = *self.layout;
        let mut pending = vec![(object, 0..self.string_length(object)?.min(limit))];
        for _ in 0..MAX_STRING_PARTS {
            let Some((object, units)) = pending.pop() else { return Some(()) };
            if units.is_empty() {
                continue;
            }
            (units.end <= self.string_length(object)?).then_some(())?;
            let kind = self.type_of(object)?;
            let part = || self.field::<u64>(object, string_parts);
            let data: u64 = match kind & string::SHAPE {
                string::FLAT => object - 1 + string_characters,
                string::EXTERNAL if kind & string::UNCACHED == 0 => {
                    self.field(object, field::EXTERNAL_STRING_DATA)?
                }
                string::JOINED => {
                    let [first, second]: [u64; 2] = self.field(object, string_parts)?;
                    let seam = self.string_length(first)?;
                    let later = units.start.saturating_sub(seam)..units.end.saturating_sub(seam);
                    pending.extend([(second, later), (first, units.start..units.end.min(seam))]);
                    continue;
                }
                string::SLICED => {
                    let skipped = u64::try_from(self.integer(object, string_parts + 8)?).ok()?;
                    pending.push((part()?, units.start + skipped..units.end + skipped));
                    continue;
                }
                string::FORWARDED => {
                    pending.push((part()?, units));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & string::ONE_BYTE == 0 { 2 } else { 1 };
            for start in units.clone().step_by(CHUNK_CHARACTERS as usize) {
                let length = (units.end - start).min(CHUNK_CHARACTERS) * width;
                let bytes = self.memory.bytes(data.checked_add(start * width)?, length as usize)?;
                if width == 1 {
                    bytes.iter().for_each(|byte| visit((*byte).into()));
                } else {
                    bytes.as_chunks().0.iter().for_each(|unit| visit(u16::from_le_bytes(*unit)));
                }
            }
        }
        None
    }

    /// Returns what the walker takes as the identity of a `SharedFunctionInfo`, if this is one.
    pub fn identity(&self, shared: u64) -> Option<u64> {
        self.layout.walker.identity(self.checked(shared, self.layout.types.shared)?, &self.memory)
    }
}
