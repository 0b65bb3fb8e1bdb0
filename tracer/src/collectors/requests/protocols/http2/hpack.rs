//! HPACK, for the four fields that matter here, on a table of which only the newest part is known.
//!
//! An entry's index depends only on how many were added after it. So entries that were seen being
//! added can be found without knowing what the table held before, or what it has evicted.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use bstr::ByteSlice;
use httlib_huffman::DecoderSpeed;

const FIRST_DYNAMIC_INDEX: usize = 62;
/// A table of the usual 4,096 bytes cannot hold more.
const MAX_ENTRIES: usize = 128;
const MAX_VALUE_BYTES: usize = 1024;

#[derive(Clone)]
enum Field {
    Method(Value),
    Path(Value),
    /// Its first digit.
    Status(u8),
    GrpcStatus {
        is_error: bool,
    },
}

#[derive(Clone)]
pub enum Value {
    Fixed(&'static [u8]),
    Sent(Arc<[u8]>),
}

impl Value {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Fixed(bytes) => bytes,
            Self::Sent(bytes) => bytes,
        }
    }
}

impl Field {
    /// Returns a field of this name, if it is one that matters.
    fn named(name: &[u8]) -> Option<Self> {
        match name {
            b":method" => Some(Self::Method(Value::Fixed(b""))),
            b":path" => Some(Self::Path(Value::Fixed(b""))),
            b":status" => Some(Self::Status(0)),
            b"grpc-status" => Some(Self::GrpcStatus { is_error: false }),
            _ => None,
        }
    }

    /// Returns a field with the same name and this value.
    fn with(&self, value: &[u8]) -> Self {
        let kept = || {
            let path = &value[..value.find_byteset(b"?#").unwrap_or(value.len())];
            Value::Sent(path[..path.len().min(MAX_VALUE_BYTES)].into())
        };
        match self {
            Self::Method(_) => Self::Method(kept()),
            Self::Path(_) => Self::Path(kept()),
            Self::Status(_) => match value {
                [digit @ b'0'..=b'9', _, _] => Self::Status(digit - b'0'),
                _ => Self::Status(0),
            },
            Self::GrpcStatus { .. } => Self::GrpcStatus { is_error: value != b"0" },
        }
    }
}

/// What is known of a block of headers.
#[derive(Default)]
pub struct Headers {
    pub method: Option<Value>,
    pub path: Option<Value>,
    pub is_error: bool,
    /// The status is from 200 to 299.
    pub is_accepted: bool,
    /// All of the block was seen, and is well formed.
    pub is_sound: bool,
}

/// The table of one direction.
#[derive(Default)]
pub struct Table {
    added: usize,
    /// The fields that matter, each with how many entries had been added before it.
    entries: VecDeque<(usize, Field)>,
}

impl Table {
    /// Reads a block, or as much as there is of it. If that is not all, then entries may have been
    /// missed, which would shift the others, so the table is forgotten.
    pub fn read(&mut self, mut block: &[u8], is_whole: bool) -> Headers {
        let mut headers = Headers { is_sound: is_whole, ..Headers::default() };
        while !block.is_empty() {
            match self.field(&mut block) {
                Some(Some(Field::Method(method))) => headers.method = Some(method),
                Some(Some(Field::Path(path))) => headers.path = Some(path),
                Some(Some(Field::Status(class))) => {
                    headers.is_error |= class >= 5;
                    headers.is_accepted = class == 2;
                }
                Some(Some(Field::GrpcStatus { is_error })) => headers.is_error |= is_error,
                Some(None) => {}
                None => {
                    headers.is_sound = false;
                    break;
                }
            }
        }
        if !headers.is_sound {
            *self = Self::default();
        }
        headers
    }

    /// Reads the next field, and returns it if it matters. It gives up on one that is malformed.
    fn field(&mut self, block: &mut &[u8]) -> Option<Option<Field>> {
        let (index_bits, is_added) = match block.first()? {
            0x80.. => return Some(self.get(integer(block, 7).filter(|&index| index > 0)?)),
            0x40.. => (6, true),
            // The table's new size.
            0x20.. => return integer(block, 5).map(|_| None),
            _ => (4, false),
        };
        let name = match integer(block, index_bits)? {
            0 => Field::named(&Text::read(block)?.decode()?),
            index => self.get(index),
        };
        let value = Text::read(block)?;
        let field = match name {
            Some(name) => Some(name.with(&value.decode()?)),
            None => None,
        };
        if is_added {
            self.entries.extend(field.clone().map(|field| (self.added, field)));
            self.added += 1;
            if self.entries.len() > MAX_ENTRIES {
                self.entries.pop_front();
            }
        }
        Some(field)
    }

    fn get(&self, index: usize) -> Option<Field> {
        match index {
            2 => Some(Field::Method(Value::Fixed(b"GET"))),
            3 => Some(Field::Method(Value::Fixed(b"POST"))),
            4 => Some(Field::Path(Value::Fixed(b"/"))),
            5 => Some(Field::Path(Value::Fixed(b"/index.html"))),
            // These are 200, 204, 206, 304, 400, 404 and 500.
            8..=14 => Some(Field::Status([2, 2, 2, 3, 4, 4, 5][index - 8])),
            _ => {
                let before = self.added.checked_sub(index.checked_sub(FIRST_DYNAMIC_INDEX)? + 1)?;
                let position = self.entries.binary_search_by_key(&before, |entry| entry.0).ok()?;
                Some(self.entries[position].1.clone())
            }
        }
    }
}

/// Reads a number that starts in the low `bits` of a byte.
fn integer(block: &mut &[u8], bits: u32) -> Option<usize> {
    let mask = (1 << bits) - 1;
    let mut number = usize::from(*block.split_off_first()?) & mask;
    if number < mask {
        return Some(number);
    }
    for shift in [0, 7, 14, 21] {
        let byte = block.split_off_first()?;
        number += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// A string as it is sent.
struct Text<'a> {
    bytes: &'a [u8],
    is_compressed: bool,
}

impl<'a> Text<'a> {
    fn read(block: &mut &'a [u8]) -> Option<Self> {
        let is_compressed = block.first()? & 0x80 != 0;
        let length = integer(block, 7)?;
        Some(Self { bytes: block.split_off(..length)?, is_compressed })
    }

    fn decode(&self) -> Option<Cow<'a, [u8]>> {
        if !self.is_compressed {
            return Some(self.bytes.into());
        }
        let mut text = Vec::with_capacity(2 * self.bytes.len());
        httlib_huffman::decode(self.bytes, &mut text, DecoderSpeed::FourBits).ok()?;
        Some(text.into())
    }
}
