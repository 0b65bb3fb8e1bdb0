//! D's tokens. A probe's description is no token, so the parser asks for each as it needs it.

use std::cell::Cell;

use bstr::ByteSlice;

use super::tree::Literal;
use crate::d::diagnostic::{Result, Span};

const SIGNS: [&str; 47] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "^^",
    "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "+", "-", "*", "/", "%", "&", "|", "^", "~",
    "!", "<", ">", "=", "?", ":", ";", ",", ".", "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    Aggregation(String),
    Integer(Literal),
    Text(Vec<u8>),
    Sign(&'static str),
    End,
}

/// What `$1` and its like stand for.
#[derive(Default)]
pub struct Macros {
    /// The values of `$0`, `$1` and so on.
    pub arguments: Vec<String>,
    pub target: Option<u32>,
    /// Whether a missing argument is 0, or an empty string, rather than an error.
    pub has_defaults: bool,
    pub highest_used: Cell<usize>,
    pub lacked_target: Cell<bool>,
}

impl Macros {
    fn value(&self, name: &str, is_text: bool) -> Option<String> {
        use rustix::process as own;
        if let Ok(number) = name.parse::<usize>() {
            self.highest_used.set(self.highest_used.get().max(number));
            return self
                .arguments
                .get(number)
                .cloned()
                .or(self.has_defaults.then(|| if is_text { "" } else { "0" }.into()));
        }
        let id = match name {
            // Scripts that serve several purposes name it whether or not there is one.
            "target" => {
                self.lacked_target.set(self.target.is_none());
                self.target.unwrap_or(0)
            }
            "pid" => std::process::id(),
            "ppid" => own::Pid::as_raw(own::getppid()).cast_unsigned(),
            "pgid" => own::getpgrp().as_raw_pid().cast_unsigned(),
            "sid" => own::getsid(None).ok()?.as_raw_pid().cast_unsigned(),
            "uid" => own::getuid().as_raw(),
            "euid" => own::geteuid().as_raw(),
            "gid" => own::getgid().as_raw(),
            "egid" => own::getegid().as_raw(),
            _ => return None,
        };
        Some(id.to_string())
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a [u8],
    macros: &'a Macros,
    place: Span,
}

fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_`".contains(byte)).count()
}

fn ascii(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl<'a> Lexer<'a> {
    /// Creates a lexer at the start of `text`. `source` is the script's index, or `None` for
    /// built-in text.
    pub fn new(text: &'a [u8], source: Option<usize>, macros: &'a Macros) -> Self {
        Self { text, macros, place: Span { source, start: 0 } }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.place.start..]
    }

    /// Skips white space and comments, and returns where the next token begins.
    pub fn skip_space(&mut self) -> Result<Span> {
        loop {
            self.place.start += match self.rest() {
                [b'/', b'*', inner @ ..] => {
                    4 + inner.find("*/").ok_or(self.place.mistake(
                        "this comment has no end; close \
                        it with */",
                    ))?
                }
                line @ [b'/', b'/', ..] => line.find_byte(b'\n').unwrap_or(line.len()),
                [b'\\', b'\n', ..] | [9..=13 | b' ', ..] => 1,
                _ => return Ok(self.place),
            };
        }
    }

    /// Reads a probe description, and returns where it begins and its text with macros replaced.
    pub fn description(&mut self) -> Result<(Span, String)> {
        let span = self.skip_space()?;
        let mut text = String::new();
        while let [byte, ..] = self.rest() {
            match byte {
                b'$' => text += &self.macro_text(true)?.0,
                _ if byte.is_ascii_alphanumeric() || b"_-:*?[]!.\\`+<>".contains(byte) => {
                    text.push(char::from(*byte));
                    self.place.start += 1;
                }
                _ => break,
            }
        }
        span.require(
            !text.is_empty(),
            "expected a probe; a clause begins with one, such as BEGIN or syscall::read:entry",
        )?;
        Ok((span, text))
    }

    /// Reads a macro such as `$1` or `$$1`, and returns its value and whether that is to be a
    /// string.
    fn macro_text(&mut self, is_in_description: bool) -> Result<(String, bool)> {
        let span = self.place;
        let is_text = self.rest().starts_with(b"$$");
        self.place.start += 1 + usize::from(is_text);
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        let name =
            ascii(&self.rest()[..if digits > 0 { digits } else { word_length(self.rest()) }]);
        self.place.start += name.len();
        let hint = "give it after the script, or use -x defaultargs";
        let lacks_target = name == "target" && is_in_description && self.macros.target.is_none();
        span.require(!lacks_target, "$target has no value; name a process with -p or -c")?;
        let value = self.macros.value(&name, is_text || is_in_description);
        Ok((
            value.ok_or_else(|| span.mistake(format!("${name} has no value; {hint}")))?,
            is_text || name == "0",
        ))
    }

    /// Consumes and returns the next token, with macros replaced. At the end of the text it returns
    /// `Token::End`.
    pub fn next(&mut self) -> Result<Token> {
        let span = self.skip_space()?;
        let rest = self.rest();
        let word = &rest[..word_length(rest)];
        let (token, length) = match rest {
            [] => (Token::End, 0),
            [b'$', ..] => return self.macro_token(),
            [b'"', ..] => return self.quoted().map(Token::Text),
            [b'\'', ..] => {
                let bytes = self.quoted()?;
                span.require(
                    (1..=8).contains(&bytes.len()),
                    "a character constant has from 1 to 8 characters",
                )?;
                let value = bytes.iter().fold(0, |value, byte| value << 8 | u64::from(*byte));
                return Ok(Token::Integer(Literal {
                    value,
                    is_unsigned: false,
                    is_long: false,
                    is_decimal: true,
                }));
            }
            [b'@', name @ ..] => {
                (Token::Aggregation(ascii(&name[..word_length(name)])), 1 + word_length(name))
            }
            [b'0'..=b'9', ..] => {
                span.require(
                    rest.get(word.len()) != Some(&b'.'),
                    "D has no floating-point numbers; scale an integer",
                )?;
                (
                    Token::Integer(
                        integer(&ascii(word))
                            .ok_or(span.mistake("this is not a valid 64-bit integer"))?,
                    ),
                    word.len(),
                )
            }
            _ if !word.is_empty() => (Token::Word(ascii(word)), word.len()),
            _ => {
                let sign = SIGNS.iter().find(|sign| rest.starts_with(sign.as_bytes()));
                sign.map(|sign| (Token::Sign(sign), sign.len()))
                    .ok_or(span.mistake("D has no such character"))?
            }
        };
        self.place.start += length;
        Ok(token)
    }

    /// Reads a macro as one token, whatever its value holds.
    fn macro_token(&mut self) -> Result<Token> {
        let span = self.place;
        let (text, is_text) = self.macro_text(false)?;
        let negative = text.strip_prefix('-').and_then(integer);
        match negative
            .map(|literal| Literal {
                value: literal.value.wrapping_neg(),
                is_long: true,
                ..literal
            })
            .or(integer(text.trim_start_matches('+')))
        {
            _ if is_text => Ok(Token::Text(text.into())),
            Some(literal) => Ok(Token::Integer(literal)),
            None if !text.is_empty() && word_length(text.as_bytes()) == text.len() => {
                Ok(Token::Word(text))
            }
            None => span.refuse(format!(
                "the argument {text:?} is neither a number nor a name; write $$ for a string"
            )),
        }
    }

    fn quoted(&mut self) -> Result<Vec<u8>> {
        let span = self.place;
        let quote = self.rest()[0];
        let mut rest = &self.rest()[1..];
        let mut bytes = Vec::new();
        loop {
            let number = |digits: &[u8], radix, most| {
                let values =
                    digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
                values.fold((0, 0), |(value, count): (u32, usize), digit| {
                    (value.wrapping_mul(radix) + digit, count + 1)
                })
            };
            let (byte, length) = match rest {
                [] | [b'\n', ..] => return span.refuse("this quote is not closed on its line"),
                [byte, after @ ..] if *byte == quote => {
                    self.place.start = self.text.len() - after.len();
                    return Ok(bytes);
                }
                [b'\\', b'\n', ..] => (None, 2),
                [b'\\', b'0'..=b'7', ..] => {
                    (Some(number(&rest[1..], 8, 3).0 as u8), 1 + number(&rest[1..], 8, 3).1)
                }
                [b'\\', b'x', digits @ ..] => {
                    (Some(number(digits, 16, 2).0 as u8), 2 + number(digits, 16, 2).1)
                }
                [b'\\', letter, ..] => {
                    match b"abtnvfr".iter().position(|escape| escape == letter) {
                        Some(index) => (Some(7 + index as u8), 2),
                        None if [b'\\', b'"', quote].contains(letter) => (Some(*letter), 2),
                        // Unlike C, D keeps the backslash of `\?` too.
                        None => (Some(b'\\'), 1),
                    }
                }
                [byte, ..] => (Some(*byte), 1),
            };
            bytes.extend(byte);
            rest = &rest[length..];
        }
    }
}

fn integer(word: &str) -> Option<Literal> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = word[digits.len()..].to_lowercase();
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', _, ..] => (digits, 8),
        _ => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| ["", "u", "l", "ul", "lu", "ll", "ull", "llu"].contains(&&*suffix))?;
    let is_unsigned = suffix.contains('u') || value > i64::MAX.cast_unsigned();
    Some(Literal { value, is_unsigned, is_long: suffix.contains('l'), is_decimal: radix == 10 })
}
