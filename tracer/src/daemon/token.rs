//! The secret that opens the pages.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use bstr::ByteSlice;
use subtle::ConstantTimeEq;

use super::config::{self, Config};

const MIN_CHARACTERS: usize = 16;

#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Reads the token from `token_file`, or returns `None` if that is not set. Fails if the file
    /// is open to every user, or is not one word of 16 or more ASCII characters.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        let read = |path: &Path| {
            Self::read(path).with_context(|| format!("cannot use the token in {}", path.display()))
        };
        config.token_file.as_deref().map(read).transpose()
    }

    fn read(path: &Path) -> Result<Self> {
        let text = config::read_text(path)?;
        ensure!(
            path.metadata()?.mode() & 0o006 == 0,
            "it is open to every user; run `chmod o=` on it"
        );
        let token = text.trim();
        ensure!(
            token.len() >= MIN_CHARACTERS && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "expected one word of {MIN_CHARACTERS} or more ASCII characters, as `openssl rand -hex 16` gives"
        );
        Ok(Self(token.into()))
    }

    /// Returns whether an `Authorization` header has the token: as a bearer token, or as the
    /// password of any user, which is what browsers can send.
    pub fn admits(&self, authorization: &str) -> bool {
        let (scheme, given) = authorization.split_once(' ').unwrap_or_default();
        let given = match &*scheme.to_ascii_lowercase() {
            "bearer" => given.trim().as_bytes().to_vec(),
            "basic" => {
                let pair =
                    base64::prelude::BASE64_STANDARD.decode(given.trim()).unwrap_or_default();
                pair.split_once_str(":").unwrap_or_default().1.to_vec()
            }
            _ => return false,
        };
        given.ct_eq(self.0.as_bytes()).into()
    }
}
