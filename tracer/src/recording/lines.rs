//! The lines of a recording that have passed their checksums, made safe to show.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use flate2::bufread::GzDecoder;

use crate::model::name::printable;

const MAX_MEMBER_BYTES: u64 = 256 << 20;

pub struct Lines {
    file: BufReader<Counted>,
    is_plain: bool,
    member: Vec<u8>,
    taken: usize,
    /// Where the member began in the file.
    pub offset: u64,
}

struct Counted(Box<dyn Read + Send>, u64);

impl Read for Counted {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes).inspect(|count| self.1 += *count as u64)
    }
}

impl Lines {
    /// Starts to read a recording, which may have been decompressed.
    pub fn new(file: Box<dyn Read + Send>) -> io::Result<Self> {
        let mut file = BufReader::new(Counted(file, 0));
        let is_plain = file.fill_buf()?.starts_with(b"{");
        Ok(Self { file, is_plain, member: Vec::new(), taken: 0, offset: 0 })
    }

    /// Returns the next line that is not blank, or `None` at the end of what is whole.
    pub fn next(&mut self) -> Result<Option<Cow<'_, str>>> {
        loop {
            while self.member.get(self.taken).is_some_and(u8::is_ascii_whitespace) {
                self.taken += 1;
            }
            if self.taken < self.member.len() {
                break;
            }
            if !self.read_member()? {
                return Ok(None);
            }
        }
        let rest = &self.member[self.taken..];
        let line = &rest[..rest.find_byte(b'\n').unwrap_or(rest.len())];
        self.taken += line.len();
        Ok(Some(harmless(line.trim_ascii_end())))
    }

    fn read_member(&mut self) -> Result<bool> {
        self.member.clear();
        self.taken = 0;
        self.offset = self.file.get_ref().1 - self.file.buffer().len() as u64;
        // After a crash, a file system may give zeros for what it had not written.
        if matches!(self.file.fill_buf()?, [] | [0, ..]) {
            return Ok(false);
        }
        let read = match self.is_plain {
            true => (&mut self.file).take(MAX_MEMBER_BYTES).read_until(b'\n', &mut self.member),
            false => {
                GzDecoder::new(&mut self.file).take(MAX_MEMBER_BYTES).read_to_end(&mut self.member)
            }
        };
        ensure!(
            (self.member.len() as u64) < MAX_MEMBER_BYTES,
            "a part of it is larger than 256 MiB; if it was recompressed, decompress it first"
        );
        match read {
            Ok(_) => Ok(!self.is_plain || self.member.ends_with(b"\n")),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.member.clear();
                Ok(false)
            }
            Err(error) => bail!("{error}"),
        }
    }
}

/// tracer writes only printable text, but the file may be another's work. Whatever else it holds,
/// raw or as an escape of JSON, comes out as the text of an escape.
fn harmless(line: &[u8]) -> Cow<'_, str> {
    let text = printable(line);
    if !text.contains('\\') {
        return text;
    }
    let mut safe = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        safe.push(character);
        if character == '\\' {
            safe.push(characters.next_if(|next| matches!(next, '"' | '\\' | '/')).unwrap_or('\\'));
        }
    }
    safe.into()
}

#[test]
fn no_control_character_comes_through() {
    let text: String = serde_json::from_str(&harmless(b"\"a\\u001b\x1b\\n\\\\n\\\"\"")).unwrap();
    assert_eq!(text, r#"a\u001b\x1b\n\n""#);
}
