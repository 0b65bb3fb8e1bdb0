//! Looking at the beginning of an input, and decoding its text.

use std::io::{self, Cursor, Read};

use bstr::ByteSlice;
use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// An input's kind is told from this much of it, and the rest of the line in which that ends.
const HEAD_BYTES: usize = 256 << 10;
pub const MAX_LINE_BYTES: usize = 16 << 20;

pub type Bytes = Box<dyn Read + Send>;

/// A stream whose beginning can be looked at.
pub struct Peeked {
    pub head: Vec<u8>,
    /// Whether the head is all of the stream.
    pub is_whole: bool,
    rest: Bytes,
}

impl Peeked {
    /// Reads the head of a stream.
    pub fn new(rest: Bytes) -> io::Result<Self> {
        let mut peeked = Self { head: Vec::new(), is_whole: false, rest };
        peeked.read_more()?;
        Ok(peeked)
    }

    /// Lengthens the head, and gives what is new.
    fn read_more(&mut self) -> io::Result<&[u8]> {
        let start = self.head.len();
        let read = (&mut self.rest).take(HEAD_BYTES as u64).read_to_end(&mut self.head);
        let count = read.map_err(|error| {
            io::Error::other(format!("cannot read on after byte {}: {error}", self.head.len()))
        })?;
        self.is_whole = count < HEAD_BYTES;
        Ok(&self.head[start..])
    }

    /// Reads on to the end of the head's last line, unless that is too long.
    fn with_last_line(mut self) -> io::Result<Self> {
        while !self.is_whole && self.head.len() <= HEAD_BYTES + MAX_LINE_BYTES {
            if self.read_more()?.find_byteset("\n\r").is_some() {
                break;
            }
        }
        Ok(self)
    }

    /// Gives the whole stream, from its first byte.
    pub fn into_bytes(self) -> Bytes {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }

    /// Decodes the stream to UTF-8 without a byte order mark. If its lines end in carriage returns
    /// alone, those become line feeds.
    pub fn into_text(self) -> io::Result<Self> {
        let unmarked = match self.head[..] {
            [1..0x80, 0, 1..0x80, 0, ..] => Some(UTF_16LE),
            [0, 1..0x80, 0, 1..0x80, ..] => Some(UTF_16BE),
            _ => None,
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(unmarked).utf8_passthru(true).strip_bom(true);
        let text = Self::new(Box::new(decoder.build(self.into_bytes())))?.with_last_line()?;
        let count = |byte| text.head.find_iter(&[byte]).count();
        if count(b'\n') <= 1 && count(b'\r') > count(b'\n') {
            return Self::new(Box::new(CarriageReturns(text.into_bytes())))?.with_last_line();
        }
        Ok(text)
    }
}

/// Turns carriage returns into line feeds, for text whose lines end in them alone.
struct CarriageReturns(Bytes);

impl Read for CarriageReturns {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(bytes)?;
        bytes[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}
