//! Names that come from traced programs, and so may hold any bytes.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The name of a process or thread. Kernels keep about 16 bytes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Comm([u8; 16]);

impl Comm {
    /// Takes the bytes before the first NUL, as many as fit.
    pub fn new(bytes: &[u8]) -> Self {
        let mut name = Self::default();
        for (place, &byte) in name.0.iter_mut().zip(bytes).take_while(|(_, byte)| **byte != 0) {
            *place = byte;
        }
        name
    }

    /// Undoes [`printable`].
    pub fn from_printable(mut text: &[u8]) -> Self {
        let mut bytes = Vec::new();
        while let Some((&first, rest)) = text.split_first() {
            let digits = text.strip_prefix(b"\\x").and_then(|it| str::from_utf8(it.get(..2)?).ok());
            let escaped = digits
                .and_then(|it| u8::from_str_radix(it, 16).ok())
                .filter(|it| !(b' '..=b'~').contains(it));
            bytes.push(escaped.unwrap_or(first));
            text = if escaped.is_some() { &text[4..] } else { rest };
        }
        Self::new(&bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len())]
    }

    pub fn text(&self) -> Cow<'_, str> {
        printable(self.bytes())
    }
}

/// In JSON it is a string if it is printable, and else an array of bytes.
impl Serialize for Comm {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.text() {
            Cow::Borrowed(text) => serializer.serialize_str(text),
            Cow::Owned(_) => serializer.serialize_bytes(self.bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for Comm {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes: Cow<[u8]>| Self::new(&bytes))
    }
}

impl fmt::Display for Comm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text())
    }
}

/// Whether a character could move a terminal's cursor, break a line, or reorder the text around it.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}'..='\u{ffff}')
}

/// The bytes as one line of harmless text: whatever is not is written as `\xNN`.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(is_active)
    {
        return text.into();
    }
    let escape = |text: &mut String, bytes: &[u8]| {
        for byte in bytes {
            let _ = write!(text, "\\x{byte:02x}");
        }
    };
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_active(character) {
                escape(&mut text, character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text.into()
}

/// For a command that is suggested to the user.
pub fn shell_word(bytes: &[u8]) -> String {
    let word = printable(bytes);
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || "/._-+".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_is_not_text_and_keeps_the_rest() {
        assert_eq!(printable("naïve 名".as_bytes()), "naïve 名");
        assert_eq!(printable(b"a\x1b[2J\n\xff"), r"a\x1b[2J\x0a\xff");
        assert_eq!(printable("\u{202e}x".as_bytes()), r"\xe2\x80\xaex");
    }

    #[test]
    fn a_comm_ends_at_its_first_nul() {
        assert_eq!(Comm::new(b"ssh\0ython3"), Comm::new(b"ssh"));
    }
}
