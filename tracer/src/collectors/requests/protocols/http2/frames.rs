//! The headers of HTTP/2's frames, and telling them from other bytes.

use super::super::stream::big_endian;

pub const HEADER_BYTES: usize = 9;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const PRIORITY: u8 = 2;
pub const RESET: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PUSH_PROMISE: u8 = 5;
pub const PING: u8 = 6;
pub const GO_AWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;
/// The highest type that an extension in use has.
const LAST_EXTENSION: u8 = 0x10;

pub const END_STREAM: u8 = 0x01;
pub const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const HAS_PRIORITY: u8 = 0x20;

/// No frame is longer unless its receiver has allowed that.
const USUAL_MAX_BYTES: u32 = 1 << 14;

#[derive(Clone, Copy)]
pub struct Frame {
    pub length: u32,
    pub kind: u8,
    flags: u8,
    pub stream: u32,
}

impl Frame {
    pub fn new(header: &[u8; HEADER_BYTES]) -> Self {
        let length = big_endian(&header[..3]);
        Self { length, kind: header[3], flags: header[4], stream: big_endian(&header[5..]) }
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Returns whether a peer that keeps to the protocol could have sent it.
    pub fn is_valid(self) -> bool {
        let has_stream = self.stream != 0;
        let (flags, is_valid) = match self.kind {
            DATA => (END_STREAM | PADDED, has_stream),
            HEADERS => (END_STREAM | END_HEADERS | PADDED | HAS_PRIORITY, has_stream),
            PRIORITY => (0, has_stream && self.length == 5),
            RESET => (0, has_stream && self.length == 4),
            SETTINGS => (1, !has_stream && self.length.is_multiple_of(6)),
            PUSH_PROMISE => (END_HEADERS | PADDED, has_stream),
            PING => (1, !has_stream && self.length == 8),
            GO_AWAY => (0, !has_stream && self.length >= 8),
            WINDOW_UPDATE => (0, self.length == 4),
            CONTINUATION => (END_HEADERS, has_stream),
            kind => (0, kind <= LAST_EXTENSION && !has_stream),
        };
        is_valid && self.flags & !flags == 0 && self.stream >> 31 == 0
    }

    /// Returns whether it is of a common kind and size, which other bytes seldom look like.
    pub fn is_convincing(self) -> bool {
        let is_common = match self.kind {
            DATA | HEADERS => self.stream % 2 == 1 && self.stream < 1 << 28,
            kind => matches!(kind, RESET | SETTINGS | PING | WINDOW_UPDATE),
        };
        is_common && self.is_valid() && self.length <= USUAL_MAX_BYTES
    }

    /// Returns the part of a block of headers that the body holds, or that its start does.
    pub fn fragment(self, body: &[u8]) -> Option<&[u8]> {
        let padding = if self.has(PADDED) { usize::from(*body.first()?) } else { 0 };
        let start = usize::from(self.has(PADDED))
            + if self.has(HAS_PRIORITY) { 5 } else { 0 }
            + if self.kind == PUSH_PROMISE { 4 } else { 0 };
        body.get(start..(self.length as usize).checked_sub(padding)?.min(body.len()))
    }
}

/// Returns whether frames are likely to start here: several in a row, or one that ends with the
/// bytes.
fn is_boundary(bytes: &[u8]) -> bool {
    let Some(first) = bytes.first_chunk().map(Frame::new) else { return false };
    let rest = bytes.get(HEADER_BYTES + first.length as usize..);
    let is_next =
        |rest: &[u8]| rest.first_chunk().is_some_and(|next| Frame::new(next).is_convincing());
    first.is_convincing() && rest.is_some_and(|rest| rest.is_empty() || is_next(rest))
}

/// Returns where the first frame starts in a transfer that may begin in the middle of one.
pub fn find_boundary(bytes: &[u8]) -> Option<usize> {
    if bytes.first_chunk().is_some_and(|header| Frame::new(header).is_convincing()) {
        return Some(0);
    }
    (1..bytes.len()).find(|&start| bytes[start] == 0 && is_boundary(&bytes[start..]))
}
