//! The tokens of TSDL, which are those of C.

use anyhow::{Context, Result, bail};
use bstr::ByteSlice;

use crate::files::text;
use crate::model::name::printable;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(u64),
    Text(String),
    Sign(&'static str),
    End,
}

const SIGNS: [&str; 18] =
    [":=", "...", "{", "}", "[", "]", "(", ")", "<", ">", ";", ",", ".", "=", ":", "-", "+", "*"];

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a [u8],
    /// Where `token` begins, and where it ends.
    start: usize,
    end: usize,
    pub token: Token<'a>,
}

impl<'a> Lexer<'a> {
    /// Creates a lexer at the start of `text`. It has no token until it advances.
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, start: 0, end: 0, token: Token::End }
    }

    /// Returns the line and the byte at which the current token begins, for a message.
    pub fn place(&self) -> String {
        format!(
            "line {}, at byte {}",
            1 + self.text[..self.start].find_iter("\n").count(),
            self.start
        )
    }

    /// Returns an excerpt of the current token, or "the end", for a message.
    pub fn found(&self) -> String {
        if self.token == Token::End {
            "the end".into()
        } else {
            text::excerpt(&self.text[self.start..self.end])
        }
    }

    /// Moves to the next token, and returns the one that it was at.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        let rest = self.skip_space()?;
        let word = &rest[..rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count()];
        let (token, length) = match rest {
            [] => (Token::End, 0),
            [b'0'..=b'9', ..] => {
                (Token::Number(number(word).context("this number cannot be read")?), word.len())
            }
            [quote @ (b'"' | b'\''), inner @ ..] => {
                let mut is_escaped = false;
                let is_end = |byte: &u8| {
                    let was_escaped = std::mem::replace(&mut is_escaped, false);
                    is_escaped = !was_escaped && *byte == b'\\';
                    !was_escaped && byte == quote
                };
                let length = inner.iter().position(is_end).context("this string has no end")?;
                (Token::Text(printable(&inner[..length]).into()), length + 2)
            }
            _ if !word.is_empty() => (Token::Word(str::from_utf8(word)?), word.len()),
            _ => match SIGNS.iter().find(|sign| rest.starts_with(sign.as_bytes())) {
                Some(sign) => (Token::Sign(sign), sign.len()),
                None => bail!("{} is not CTF's metadata", text::excerpt(rest)),
            },
        };
        self.end = self.start + length;
        Ok(std::mem::replace(&mut self.token, token))
    }

    fn skip_space(&mut self) -> Result<&'a [u8]> {
        let mut rest = &self.text[self.end..];
        loop {
            self.start = self.text.len() - rest.len();
            rest = match rest {
                [b'/', b'*', comment @ ..] => {
                    comment.split_once_str("*/").context("this comment has no end")?.1
                }
                [b'/', b'/', comment @ ..] => {
                    comment.split_once_str("\n").map_or(&[][..], |(_, after)| after)
                }
                [0 | 9..=13 | b' ', after @ ..] => after,
                _ => return Ok(rest),
            };
        }
    }
}

fn number(word: &[u8]) -> Option<u64> {
    let suffix = word.iter().rev().take_while(|byte| b"uUlL".contains(byte)).count();
    match &word[..word.len() - suffix] {
        [b'0', b'x' | b'X', digits @ ..] => text::number(digits, 16),
        digits @ [b'0', ..] => text::number(digits, 8),
        digits => text::number(digits, 10),
    }
}
