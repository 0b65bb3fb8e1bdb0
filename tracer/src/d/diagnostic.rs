//! A mistake in a script, and where it is.

use bstr::ByteSlice;

use crate::model::name::printable;

#[derive(Clone)]
pub struct Source {
    /// For messages, such as "script a.d".
    pub name: String,
    pub text: Vec<u8>,
    /// What a description without a colon names.
    pub last_part: super::Part,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// `None` for the text that is built in.
    pub source: Option<usize>,
    pub start: usize,
}

#[derive(Debug)]
pub struct Mistake {
    pub span: Span,
    /// What is wrong; and after `; `, a hint.
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Mistake>;

impl Source {
    /// Returns the number, from 1, of the line that holds the byte at `offset`. It follows the
    /// markers, such as `# 12 "file"`, with which the preprocessor says where its lines are from.
    pub fn line_at(&self, offset: usize) -> usize {
        let marked = |line: &[u8]| {
            let mut words = str::from_utf8(line.strip_prefix(b"# ")?).ok()?.split(' ');
            words
                .next()?
                .parse::<u32>()
                .ok()
                .filter(|_| words.next().is_some_and(|word| word.starts_with('"')))
        };
        let lines = self.text[..offset.min(self.text.len())].rsplit_str("\n").skip(1);
        let mut passed = 0;
        for line in lines {
            if let Some(next) = marked(line) {
                return next as usize + passed;
            }
            passed += 1;
        }
        1 + passed
    }
}

impl Span {
    /// Returns a compile error that points at this place in the script.
    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake { span: self, message: message.into() }
    }

    /// Returns `Err` with a compile error at this place.
    pub fn refuse<T>(self, message: impl Into<String>) -> Result<T> {
        Err(self.mistake(message))
    }

    /// Fails with a compile error at this place unless `holds` is true.
    pub fn require(self, holds: bool, message: impl Into<String>) -> Result<()> {
        if holds { Ok(()) } else { self.refuse(message) }
    }
}

impl Mistake {
    /// Moves an error in built-in text to `span`, where that text is used, because built-in text
    /// has no line to show. An error in a script keeps its place.
    pub fn at_use(self, span: Span) -> Self {
        if self.span.source.is_some() { self } else { Self { span, ..self } }
    }

    /// Formats the error for the user, with its source line and a caret under the place. An error
    /// in built-in text gives only its message.
    pub fn describe(&self, sources: &[Source]) -> String {
        let message = printable(self.message.as_bytes());
        let Some(source @ Source { name, text, .. }) =
            self.span.source.map(|index| &sources[index])
        else {
            return message.into();
        };
        let (before, after) = text.split_at(self.span.start.min(text.len()));
        let number = source.line_at(self.span.start);
        let show = |part: Option<&[u8]>| {
            let spaced: Vec<_> = part
                .unwrap_or_default()
                .iter()
                .map(|byte| if byte.is_ascii_whitespace() { b' ' } else { *byte })
                .collect();
            printable(&spaced).into_owned()
        };
        let is_end = |byte: &u8| *byte == b'\n';
        let before = show(before.rsplit(is_end).next());
        let after = show(after.split(is_end).next());
        let (what, hint) = message
            .split_once("; ")
            .map_or((&*message, String::new()), |(what, hint)| (what, format!(" {hint}")));
        format!(
            "failed to compile {name}: line {number}: {what}\n  {before}{}\n  {}^{hint}",
            after.trim_end(),
            " ".repeat(before.chars().count())
        )
    }
}
