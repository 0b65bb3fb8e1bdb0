//! A short name from an open set, such as that of a language or of a kind of profile.

use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 16;

/// It is lower-case ASCII, and as cheap to copy and compare as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Tag([u8; MAX_BYTES]);

impl Tag {
    /// Makes a tag from a name of up to 16 bytes that is written in the code.
    pub const fn new(name: &str) -> Self {
        let mut bytes = [0; MAX_BYTES];
        bytes.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self(bytes)
    }

    /// Returns the name.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }

    /// Returns the name with a capital, as a language has it in a sentence.
    pub fn capitalised(self) -> String {
        let (first, rest) = self.as_str().split_at(1);
        first.to_ascii_uppercase() + rest
    }
}

impl TryFrom<String> for Tag {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        match is_plain && (1..=MAX_BYTES).contains(&name.len()) {
            true => Ok(Self::new(&name)),
            false => Err(format!("{name:?} is no kind of frame or profile")),
        }
    }
}

impl From<Tag> for String {
    fn from(tag: Tag) -> Self {
        tag.as_str().into()
    }
}
