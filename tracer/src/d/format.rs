//! The formats of `printf` and `printa`.

#[derive(Clone, Debug, Default)]
pub struct Conversion {
    pub letter: u8,
    pub flags: Vec<u8>,
    pub width: Option<Number>,
    pub precision: Option<Number>,
    /// From `h`, `l` and their like.
    pub bytes: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Given(usize),
    /// `*`: it is the next argument.
    Taken,
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(Vec<u8>),
    Conversion(Conversion),
}

/// Rust's own formatting takes no more.
pub const MAX_WIDTH: usize = u16::MAX as usize;

impl Conversion {
    /// Returns whether a character or a string is one of `wchar_t`, as for `%wc` and `%ls`.
    pub fn is_wide(&self) -> bool {
        self.bytes == Some(8)
    }

    /// Returns whether the conversion has the flag character `flag`, such as `-` or `@`.
    pub fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }
}

/// Splits a format into literal text and conversions. Widths and precisions are capped at
/// `MAX_WIDTH`. An unknown or unfinished conversion is an error.
pub fn parse(mut rest: &[u8]) -> Result<Vec<Piece>, String> {
    fn take<'a>(rest: &mut &'a [u8], is_part: impl Fn(&u8) -> bool) -> &'a [u8] {
        let part;
        (part, *rest) = rest.split_at(rest.iter().take_while(|byte| is_part(byte)).count());
        part
    }
    fn number(rest: &mut &[u8]) -> Option<Number> {
        if let Some(after) = rest.strip_prefix(b"*") {
            *rest = after;
            return Some(Number::Taken);
        }
        str::from_utf8(take(rest, u8::is_ascii_digit))
            .ok()?
            .parse()
            .ok()
            .map(|number: usize| Number::Given(number.min(MAX_WIDTH)))
    }
    let mut pieces = Vec::new();
    loop {
        pieces.push(Piece::Text(take(&mut rest, |byte| *byte != b'%').into()));
        let Some(after) = rest.strip_prefix(b"%") else { return Ok(pieces) };
        rest = after;
        let mut conversion = Conversion {
            flags: take(&mut rest, |byte| b"#0-+ '@".contains(byte)).into(),
            ..Conversion::default()
        };
        conversion.width = if take(&mut rest, |byte| *byte == b'?').is_empty() {
            number(&mut rest)
        } else {
            Some(Number::Given(16))
        };
        if !take(&mut rest, |byte| *byte == b'.').is_empty() {
            conversion.precision = number(&mut rest).or(Some(Number::Given(0)));
        }
        let size = take(&mut rest, |byte| b"hlLjztw@".contains(byte));
        conversion.flags.extend(size.iter().filter(|byte| **byte == b'@'));
        conversion.bytes = match size.iter().filter(|byte| **byte != b'@').collect::<Vec<_>>()[..] {
            [] => None,
            [b'h'] => Some(2),
            [b'h', b'h'] => Some(1),
            _ => Some(8),
        };
        conversion.letter = *rest
            .split_off_first()
            .ok_or("the format ends within a conversion; write %% for a percent sign")?;
        pieces.push(match conversion.letter {
            b'%' if conversion.flags.is_empty() && conversion.width.is_none() => {
                Piece::Text("%".into())
            }
            letter if b"diuoxXcCsSpaAkYTeEfgGIP".contains(&letter) => Piece::Conversion(conversion),
            letter => {
                return Err(format!(
                    "the conversion %{} is unknown, or not supported",
                    char::from(letter)
                ));
            }
        });
    }
}
