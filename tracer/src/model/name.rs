//! Names that come from traced programs, and so may hold any bytes.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Linux keeps this much of a task's name, which is less than any other system does.
const LINUX_COMM_BYTES: usize = 15;

/// The name of a process or thread, with room for what any supported kernel keeps of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Comm([u8; Self::MAX_BYTES]);

impl Comm {
    pub const MAX_BYTES: usize = 32;

    /// Takes the bytes before the first NUL, as many as fit. Kernels cut a long name wherever its
    /// room ends, so a part of a character at the end of one is left out.
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = &bytes[..bytes.len().min(Self::MAX_BYTES)];
        let mut bytes = before_nul(bytes);
        if bytes.len() >= LINUX_COMM_BYTES {
            bytes = whole_characters(bytes);
        }
        let mut name = Self::default();
        name.0[..bytes.len()].copy_from_slice(bytes);
        name
    }

    /// Returns the raw bytes of the name, without the NULs that pad it.
    pub fn bytes(&self) -> &[u8] {
        before_nul(&self.0)
    }

    /// Returns the name as [`printable`] text.
    pub fn text(&self) -> Cow<'_, str> {
        printable(self.bytes())
    }
}

impl Serialize for Comm {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(self.bytes(), serializer)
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

/// The name of a stack's thread: the kernel's, or a longer one that its runtime has for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadName(Arc<[u8]>);

impl ThreadName {
    pub const MAX_BYTES: usize = 256;

    /// Takes as many of the bytes as fit.
    pub fn new(bytes: &[u8]) -> Self {
        Self(cut(bytes, Self::MAX_BYTES).into())
    }

    /// Returns the name as [`printable`] text.
    pub fn text(&self) -> Cow<'_, str> {
        printable(&self.0)
    }
}

impl From<Comm> for ThreadName {
    fn from(name: Comm) -> Self {
        Self::new(name.bytes())
    }
}

impl Serialize for ThreadName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for ThreadName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes: Cow<[u8]>| Self::new(&bytes))
    }
}

impl fmt::Display for ThreadName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text())
    }
}

/// In JSON a name is a string if it is printable, and else an array of bytes.
fn serialize<S: Serializer>(name: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    match printable(name) {
        Cow::Borrowed(text) => serializer.serialize_str(text),
        Cow::Owned(_) => serializer.serialize_bytes(name),
    }
}

/// Returns the bytes of a C string: those before the first NUL, or all if there is none.
pub fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.find_byte(0).unwrap_or(bytes.len())]
}

/// Takes a name that may have been cut, and leaves out the part of a character at its end. A name
/// that is not UTF-8 before that stays whole.
pub fn whole_characters(name: &[u8]) -> &[u8] {
    if name.last().is_none_or(u8::is_ascii) {
        return name;
    }
    match str::from_utf8(name) {
        Err(error) if error.error_len().is_none() => &name[..error.valid_up_to()],
        _ => name,
    }
}

/// Cuts a name to at most `max_bytes`, between two characters.
pub fn cut(name: &[u8], max_bytes: usize) -> &[u8] {
    if name.len() > max_bytes { whole_characters(&name[..max_bytes]) } else { name }
}

/// Gives the text in a buffer of fixed size, which ends at a NUL and may have been cut to fit.
pub fn from_buffer(buffer: &[u8]) -> Cow<'_, str> {
    let name = before_nul(buffer);
    printable(if name.len() + 1 >= buffer.len() { whole_characters(name) } else { name })
}

/// Whether a character could move a terminal's cursor, break a line, or reorder the text around it.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}'..='\u{ffff}')
}

/// Returns the bytes as one line of harmless text. Invalid UTF-8, and characters that could control
/// a terminal, break the line or reorder it, are written as `\xNN`.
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

/// Gives the bytes of which [`printable`] made this text.
pub fn from_printable(mut text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = text.split_first() {
        let digits = text.strip_prefix(b"\\x").and_then(|rest| str::from_utf8(rest.get(..2)?).ok());
        let escaped = digits
            .and_then(|digits| u8::from_str_radix(digits, 16).ok())
            .filter(|byte| !(b' '..=b'~').contains(byte));
        bytes.push(escaped.unwrap_or(first));
        text = if escaped.is_some() { &text[4..] } else { rest };
    }
    bytes.into()
}

/// Returns the bytes as one printable shell word, quoted if need be, for a command that is
/// suggested to the user.
pub fn shell_word(bytes: &[u8]) -> String {
    let word = printable(bytes);
    let is_plain =
        word.chars().all(|character| character.is_alphanumeric() || "/._-+".contains(character));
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
    fn a_name_is_cut_between_characters() {
        let name = "обработчик-запросов-сервера".as_bytes();
        assert_eq!(Comm::new(&name[..15]).text(), "обработ");
        assert_eq!(Comm::new(name).text(), "обработчик-запро");
        assert_eq!(cut("a名".as_bytes(), 3), b"a");
        assert_eq!(from_buffer(b"a\xe5\x90\0"), "a");
        // These were not cut: they are in another encoding.
        assert_eq!(Comm::new(b"caf\xe9").text(), r"caf\xe9");
        assert_eq!(from_buffer(b"caf\xe9\0\0"), r"caf\xe9");
    }

    #[test]
    fn a_thread_name_is_recorded_as_a_comm_was_but_whole() {
        for comm in [Comm::new(b"worker"), Comm::new(b"caf\xe9")] {
            let recorded = serde_json::to_string(&comm).unwrap();
            assert_eq!(serde_json::from_str::<ThreadName>(&recorded).unwrap(), comm.into());
        }
        let long = ThreadName::new("名".repeat(100).as_bytes());
        let recorded = serde_json::to_string(&long).unwrap();
        assert_eq!(serde_json::from_str::<ThreadName>(&recorded).unwrap().text(), "名".repeat(85));
    }

    #[test]
    fn a_comm_ends_at_its_first_nul() {
        assert_eq!(Comm::new(b"ssh\0ython3"), Comm::new(b"ssh"));
    }
}
