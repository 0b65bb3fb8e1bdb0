//! Reading text a line at a time.

use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;

use super::decode::{Bytes, MAX_LINE_BYTES};
use crate::model::name::{cut, printable};

const BUFFER_BYTES: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Text {
    pub bytes: Bytes,
    /// The lines above the data, such as a title.
    pub above: Vec<u8>,
    /// How many lines and bytes have been read, of the text as it is once decoded.
    pub lines: u64,
    pub offset: u64,
}

impl Text {
    /// Starts to read `bytes` after `above`, the lines at their beginning that come before the
    /// data.
    pub fn after(above: &[u8], mut bytes: Bytes) -> io::Result<Self> {
        let offset = io::copy(&mut (&mut bytes).take(above.len() as u64), &mut io::sink())?;
        let lines = above.find_iter("\n").count() as u64;
        Ok(Self { bytes, above: above.into(), lines, offset })
    }

    /// Visits each line that is not blank, without the space at its end. An error gets its place.
    pub fn for_each_line(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.for_each_line_or_blank(|line| if line.is_empty() { Ok(()) } else { visit(line) })
    }

    /// Visits every line, without the space at its end. An error gets its place.
    pub fn for_each_line_or_blank(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        // Where files were joined, each may have begun with a byte order mark.
        let mut visit = |line: &[u8]| visit(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line));
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut filled = 0;
        loop {
            if filled == buffer.len() {
                ensure!(filled < MAX_LINE_BYTES, "{}: it is longer than 16 MiB", self.place());
                buffer.resize(2 * filled, 0);
            }
            let count = match self.bytes.read(&mut buffer[filled..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map_err(|error| anyhow!("{}: {error}", self.place()))?,
            };
            let whole_lines = match buffer[filled..filled + count].rfind_byte(b'\n') {
                Some(last) => filled + last + 1,
                None if count == 0 => filled,
                None => 0,
            };
            for line in buffer[..whole_lines].lines_with_terminator() {
                visit(line.trim_ascii_end()).with_context(|| self.place())?;
                self.lines += 1;
                self.offset += line.len() as u64;
            }
            if count == 0 {
                return Ok(());
            }
            buffer.copy_within(whole_lines..filled + count, 0);
            filled = filled + count - whole_lines;
        }
    }

    fn place(&self) -> String {
        format!("line {}, at byte {}", self.lines + 1, self.offset)
    }

    /// Returns the error for a text that ends in the middle of `within`, such as "a stack".
    pub fn cut_short(&self, within: &str) -> anyhow::Error {
        anyhow!(
            "line {}, at byte {}: it ends within {within}; copy it again, or remove that",
            self.lines,
            self.offset
        )
    }
}

/// Splits a line at runs of ASCII white space.
pub fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Splits a line at the first `separator`. This runs for each line of a large file, where bstr's
/// `split_once_str` takes several times as long, because it builds a searcher at each call.
pub fn split_once<'a>(line: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let mut start = 0;
    loop {
        start += line[start..].find_byte(separator.as_bytes()[0])?;
        if let Some(after) = line[start..].strip_prefix(separator.as_bytes()) {
            return Some((&line[..start], after));
        }
        start += 1;
    }
}

/// Parses digits in this radix. Returns `None` if there are none, a byte is no digit, or the number
/// overflows.
pub fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let step = |sum: u64, digit: &u8| {
        sum.checked_mul(radix.into())?.checked_add(char::from(*digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, step).filter(|_| !digits.is_empty())
}

/// Reads `81234.500806`, in seconds, as nanoseconds.
pub fn seconds(text: &[u8]) -> Option<u64> {
    let (whole, fraction) = split_once(text, ".")?;
    let scale = 10u64.pow(9u32.checked_sub(fraction.len() as u32)?);
    let ns =
        number(whole, 10)?.checked_mul(1_000_000_000)?.checked_add(number(fraction, 10)? * scale);
    ns.filter(|ns| *ns < super::reading::MAX_VALUE)
}

/// Returns whether a line is a comment, or a shell's prompt or a code fence that was copied with
/// the data.
pub fn is_remark(line: &[u8]) -> bool {
    let mut words = words(line);
    let is_prompt = |word: &[u8]| matches!(word, [b'$' | b'#' | b'%' | b'>']);
    let is_long_prompt = |word: &[u8]| {
        matches!(word, [.., b'$' | b'#' | b'%']) && word.contains(&b'@') && !word.contains(&b';')
    };
    match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
        (b"PS", [.., b'>']) | ([b'#', ..], _) | ([b'`', b'`', b'`', ..], b"") => true,
        (first, second) => {
            is_prompt(first)
                || is_long_prompt(first)
                || (first.contains(&b'@') && matches!(second, [.., b'$' | b'#' | b'%']))
        }
    }
}

/// Returns up to 60 bytes of the beginning of a line, made printable and quoted, for a message.
pub fn excerpt(line: &[u8]) -> String {
    let shown = cut(line.trim_ascii(), 60);
    format!(
        "`{}{}`",
        printable(shown),
        if shown.len() < line.trim_ascii().len() { "..." } else { "" }
    )
}
