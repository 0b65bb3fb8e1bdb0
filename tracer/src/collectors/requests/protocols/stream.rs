//! Reading lines and messages from one direction of a connection, across transfers and gaps.
//!
//! What lies within one transfer is borrowed from it. Only what is split is copied.

use std::borrow::Cow;
use std::mem;

use bstr::ByteSlice;

use super::Payload;

/// Why it is no longer known where the next message starts.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Lost {
    /// Bytes that would tell were not copied.
    Hidden,
    /// The bytes are not what the protocol allows.
    Garbled,
}

impl<'a> Payload<'a> {
    /// Returns a payload of which nothing is missing.
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { head: bytes, missing: 0, tail: &[] }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.head.is_empty() && self.missing == 0 && self.tail.is_empty()
    }

    /// Returns the bytes that are known at the end.
    pub(super) fn ending(&self) -> &'a [u8] {
        if self.missing == 0 && self.tail.is_empty() { self.head } else { self.tail }
    }

    /// Passes over up to `count` bytes, seen or not, and returns how many there were.
    #[inline]
    pub(super) fn skip(&mut self, count: u64) -> u64 {
        if count < self.head.len() as u64 {
            self.head = &self.head[count as usize..];
            return count;
        }
        self.skip_past_head(count)
    }

    fn skip_past_head(&mut self, count: u64) -> u64 {
        let mut left = count;
        loop {
            let seen = left.min(self.head.len() as u64);
            self.head = &self.head[seen as usize..];
            let unseen = (left - seen).min(self.missing);
            self.missing -= unseen;
            left -= seen + unseen;
            if !self.head.is_empty() || self.missing > 0 || self.tail.is_empty() {
                return count - left;
            }
            self.head = mem::take(&mut self.tail);
        }
    }
}

/// Adds as many of the bytes as fit within `limit`.
fn append(buffer: &mut Vec<u8>, bytes: &[u8], limit: usize) {
    buffer.extend_from_slice(&bytes[..bytes.len().min(limit.saturating_sub(buffer.len()))]);
}

/// Reads lines.
#[derive(Default)]
pub(super) struct Lines {
    start: Vec<u8>,
}

impl Lines {
    /// Returns whether no part of a line has been read.
    pub fn is_between(&self) -> bool {
        self.start.is_empty()
    }

    /// Returns the first `limit` bytes of the next line, with its ending, once all of it has come.
    #[inline]
    pub fn next<'a>(
        &mut self,
        input: &mut Payload<'a>,
        limit: usize,
    ) -> Result<Option<Cow<'a, [u8]>>, Lost> {
        while !input.is_empty() {
            let seen = input.head;
            if seen.is_empty() {
                return Err(Lost::Hidden);
            }
            let end = seen.find_byte(b'\n').map(|position| position + 1);
            let part = &seen[..end.unwrap_or(seen.len())];
            input.skip(part.len() as u64);
            if end.is_some() && self.start.is_empty() {
                return Ok(Some(part[..part.len().min(limit)].into()));
            }
            append(&mut self.start, part, limit);
            if end.is_some() {
                return Ok(Some(mem::take(&mut self.start).into()));
            }
        }
        Ok(None)
    }
}

/// Reads a run of bytes whose length is known, and keeps its start.
#[derive(Default)]
pub(super) struct Run {
    left: u64,
    limit: usize,
    start: Vec<u8>,
}

impl Run {
    /// Expects `length` bytes, of which the first `limit` are wanted.
    pub fn new(length: u64, limit: usize) -> Self {
        Self { left: length, limit: length.min(limit as u64) as usize, start: Vec::new() }
    }

    /// Returns the wanted bytes that came before any gap, once the last of the run has passed.
    pub fn finish<'a>(&mut self, input: &mut Payload<'a>) -> Option<Cow<'a, [u8]>> {
        let before = *input;
        let passed = input.skip(self.left);
        self.left -= passed;
        let seen = &before.head[..passed.min(before.head.len() as u64) as usize];
        if self.left == 0 && self.start.is_empty() {
            return Some(seen[..seen.len().min(self.limit)].into());
        }
        append(&mut self.start, seen, self.limit);
        if passed > seen.len() as u64 {
            self.limit = self.start.len();
        }
        (self.left == 0).then(|| mem::take(&mut self.start).into())
    }
}

/// The longest header of any protocol's messages, which is HTTP/2's.
const MAX_HEADER_BYTES: usize = 9;

/// A message's header, padded with zeros.
pub(super) type Header = [u8; MAX_HEADER_BYTES];

/// A part of a message that has come.
pub(super) enum Part<'a> {
    /// The caller must now say how long the body is, with [`Messages::expect`].
    Header(Header),
    /// The message has ended. These are its header, and what was wanted and seen of its body.
    Body(Header, Cow<'a, [u8]>),
}

/// Reads messages that have a header of fixed size, which holds the length of their body.
#[derive(Default)]
pub(super) struct Messages {
    header: Header,
    filled: usize,
    body: Option<Run>,
}

impl Messages {
    /// Returns whether no part of a message has been read.
    pub fn is_between(&self) -> bool {
        self.filled == 0 && self.body.is_none()
    }

    /// Says that the header just read is followed by `length` bytes, of which `limit` are wanted.
    pub fn expect(&mut self, length: u32, limit: usize) {
        self.body = Some(Run::new(length.into(), limit));
    }

    /// Returns the next part, or nothing if the input ends first.
    #[inline]
    pub fn next<'a>(
        &mut self,
        input: &mut Payload<'a>,
        header_bytes: usize,
    ) -> Result<Option<Part<'a>>, Lost> {
        if let Some(run) = &mut self.body {
            let Some(body) = run.finish(input) else { return Ok(None) };
            self.body = None;
            return Ok(Some(Part::Body(self.header, body)));
        }
        while self.filled < header_bytes {
            if input.is_empty() {
                return Ok(None);
            }
            let count = input.head.len().min(header_bytes - self.filled);
            if count == 0 {
                return Err(Lost::Hidden);
            }
            self.header[self.filled..][..count].copy_from_slice(&input.head[..count]);
            self.filled += count;
            input.skip(count as u64);
        }
        self.filled = 0;
        Ok(Some(Part::Header(self.header)))
    }
}

/// Returns the number that up to four bytes hold, the most significant first.
pub(super) fn big_endian(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// Returns the number that up to four bytes hold, the least significant first.
pub(super) fn little_endian(bytes: &[u8]) -> u32 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// Returns the number that the bytes spell in decimal digits and nothing else.
pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |number: u64, &digit: &u8| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

/// Returns whether the bytes start with `prefix`, or nothing if they are too few to tell.
pub(super) fn starts_with(bytes: &[u8], prefix: &[u8]) -> Option<bool> {
    let is_match = bytes.starts_with(prefix);
    (is_match || !prefix.starts_with(bytes)).then_some(is_match)
}
