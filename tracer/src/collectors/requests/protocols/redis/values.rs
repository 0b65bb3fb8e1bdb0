//! Finds where RESP's values end. Counting the elements that are due needs no stack, however deeply
//! they nest.

use std::mem;

use super::super::Payload;
use super::super::stream::{Lines, Lost, Run, decimal};

/// No command, and no length in digits, is longer.
pub const MAX_WORD_BYTES: usize = 31;
const WORDS: usize = 3;

/// The start of a value.
#[derive(Default)]
pub struct Value {
    /// The character that gives its type.
    pub kind: u8,
    /// The starts of its first elements.
    words: [[u8; MAX_WORD_BYTES]; WORDS],
    lengths: [u8; WORDS],
    count: u8,
}

impl Value {
    /// Returns its first strings and numbers. Those that it lacks are empty.
    pub fn words(&self) -> [&[u8]; WORDS] {
        std::array::from_fn(|index| &self.words[index][..self.lengths[index].into()])
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn add(&mut self, word: &[u8]) {
        let index = usize::from(self.count);
        if index < WORDS {
            let length = word.len().min(MAX_WORD_BYTES);
            self.words[index][..length].copy_from_slice(&word[..length]);
            self.lengths[index] = length as u8;
            self.count += 1;
        }
    }
}

/// Reads the values of one direction.
#[derive(Default)]
pub struct Values {
    lines: Lines,
    /// The string being read, with the line ending after it, and how much of that is a word.
    string: Option<(Run, usize)>,
    /// How many elements must come before the value is whole.
    due: u64,
    value: Value,
}

impl Values {
    /// Returns whether no part of a value has been read.
    pub fn is_between(&self) -> bool {
        self.due == 0 && self.lines.is_between()
    }

    /// Returns what has come of the value being read.
    pub fn into_start(self) -> Value {
        self.value
    }

    /// Returns the next value, or nothing if the input ends first.
    pub fn next(&mut self, input: &mut Payload) -> Result<Option<Value>, Lost> {
        loop {
            if let Some((run, wanted)) = &mut self.string {
                let Some(word) = run.finish(input) else { return Ok(None) };
                // A part of a word could be taken for another word.
                self.value.add(if word.len() == *wanted { &word } else { &[] });
                self.string = None;
                self.due -= 1;
            } else {
                let Some(line) = self.lines.next(input, MAX_WORD_BYTES)? else { return Ok(None) };
                self.element(&line).ok_or(Lost::Garbled)?;
            }
            if self.due == 0 {
                return Ok(Some(mem::take(&mut self.value)));
            }
        }
    }

    /// Reads the line that starts an element.
    fn element(&mut self, line: &[u8]) -> Option<()> {
        let (&kind, text) = line.split_first()?;
        let text = text.trim_ascii_end();
        self.due = self.due.max(1);
        if self.due == 1 && self.value.kind == 0 {
            self.value.kind = kind;
        }
        let elements = match kind {
            b'$' | b'*' if text == b"-1" => {
                self.value.add(&[]);
                0
            }
            b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => {
                self.value.add(text);
                0
            }
            b'$' | b'!' | b'=' => {
                let length = decimal(text)?;
                let wanted = length.min(MAX_WORD_BYTES as u64) as usize;
                self.string = Some((Run::new(length.checked_add(2)?, wanted), wanted));
                1
            }
            b'*' | b'~' | b'>' => decimal(text)?,
            b'%' => decimal(text)?.checked_mul(2)?,
            // Attributes are a map that comes before the element that it describes.
            b'|' => {
                if self.value.kind == b'|' {
                    self.value.kind = 0;
                }
                decimal(text)?.checked_mul(2)?.checked_add(1)?
            }
            _ => return None,
        };
        self.due = (self.due - 1).checked_add(elements)?;
        Some(())
    }
}
