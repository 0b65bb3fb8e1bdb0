//! The shapes of SQL statements: their words, without literals and comments.

use std::hash::Hasher;

use bstr::ByteSlice;
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer, Word};

/// No more of a statement is read.
pub const MAX_TEXT_BYTES: usize = 2048;

/// The words that statements start with.
const VERBS: &str = "SELECT INSERT UPDATE DELETE BEGIN COMMIT END ROLLBACK WITH SET SHOW ABORT \
    ALTER ANALYSE ANALYZE CALL CHANGE CHECK CHECKPOINT CHECKSUM CLOSE CLUSTER COMMENT COPY CREATE \
    DEALLOCATE DECLARE DESC DESCRIBE DISCARD DO DROP EXECUTE EXPLAIN FETCH FLUSH GET GRANT HANDLER \
    HELP IDENTIFY_SYSTEM IMPORT INSTALL KILL LISTEN LOAD LOCK MERGE MOVE NOTIFY OPTIMIZE PREPARE \
    PURGE REASSIGN REFRESH REINDEX RELEASE RENAME REPAIR REPLACE RESET REVOKE SAVEPOINT SECURITY \
    SHUTDOWN SIGNAL START START_REPLICATION STOP TABLE TRUNCATE UNINSTALL UNLISTEN UNLOCK USE \
    VACUUM VALUES XA";

/// A number of this many digits within an identifier is data, as in the names of savepoints.
const MIN_SERIAL_DIGITS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Dialect {
    Postgres,
    Mysql,
}

fn is_verb(word: &[u8]) -> bool {
    VERBS.split(' ').any(|verb| verb.as_bytes().eq_ignore_ascii_case(word))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Returns whether the text starts like a statement, or nothing if it is too short to tell.
pub fn is_statement(mut text: &[u8]) -> Option<bool> {
    loop {
        text = match text.trim_ascii_start() {
            [] | [b'/' | b'-'] => return None,
            [b'(', rest @ ..] => rest,
            [b'/', b'*', rest @ ..] => rest.split_once_str("*/")?.1,
            [b'-', b'-', rest @ ..] => rest.split_once_str("\n")?.1,
            text => {
                let word = text.split(|&byte| !is_in_word(byte)).next()?;
                let is_match = is_verb(word);
                return (is_match || word.len() < text.len()).then_some(is_match);
            }
        };
    }
}

/// Hashes the text but for its plain numbers, strings and comments, which do not change its shape.
/// From anything that takes a tokenizer to understand, all is hashed.
pub(super) fn hash(text: &[u8], hasher: &mut impl Hasher) {
    let mut hashed = 0;
    let mut position = 0;
    let is_special = |byte: &u8| matches!(byte, b'"'..=b'\'' | b'-' | b'/'..=b'9' | b'`');
    while let Some(plain) = text[position..].iter().position(is_special) {
        position += plain;
        let byte = text[position];
        let rest = &text[position + 1..];
        let quoted = || rest.find_byteset([byte, b'\\']).filter(|&end| rest[end] == byte);
        // How many of the bytes after this one go with it, and whether they can be left out.
        let span = match (byte, rest.first()) {
            (b'\'', _) => quoted().map(|end| (end + 1, true)),
            (b'"' | b'`', _) => quoted().map(|end| (end + 1, false)),
            (b'/', Some(b'*')) => {
                let end = rest[1..].find("*/").filter(|&end| !rest[..end + 2].contains_str("/*"));
                end.map(|end| (end + 3, true))
            }
            (b'0'..=b'9', _)
                if matches!(text[..position], [.., b' ' | b'(' | b'+'..=b'-' | b'<'..=b'>']) =>
            {
                Some((rest.iter().take_while(|byte| byte.is_ascii_digit()).count(), true))
            }
            (b'$', Some(b'0'..=b'9')) => Some((0, false)),
            (b'$' | b'#', _) | (b'-', Some(b'-')) => None,
            _ => Some((0, false)),
        };
        let Some((length, is_data)) = span else { break };
        if is_data {
            hasher.write(&text[hashed..position]);
            hasher.write_u8(if byte.is_ascii_digit() { b'0' } else { byte });
            hashed = position + 1 + length;
        }
        position += 1 + length;
    }
    hasher.write(&text[hashed..]);
}

/// A token of a shape.
#[derive(PartialEq)]
struct Piece {
    text: String,
    /// Whether there is a space before it.
    is_spaced: bool,
}

#[derive(Default)]
struct Shape {
    pieces: Vec<Piece>,
    /// Where the parentheses that are open are.
    open: Vec<usize>,
}

impl Shape {
    fn ends_with(&self, texts: &[&str]) -> bool {
        let mut last = self.pieces.iter().rev();
        texts
            .iter()
            .rev()
            .all(|text| last.next().is_some_and(|piece| piece.text.eq_ignore_ascii_case(text)))
    }

    fn push(&mut self, text: String, is_spaced: bool) {
        let is_spaced = match text.as_str() {
            "," | ")" | ";" => false,
            _ => !self.ends_with(&["("]) && (is_spaced || self.ends_with(&[","])),
        };
        let start = if text == ")" { self.open.pop() } else { None };
        if text == "(" {
            self.open.push(self.pieces.len());
        }
        self.pieces.push(Piece { text, is_spaced });
        if let Some(start) = start {
            self.drop_repeated_row(start);
        }
    }

    /// Adds a literal. It takes in its sign, and a list of literals is as one.
    fn push_literal(&mut self, mut is_spaced: bool) {
        if let [.., before, sign] = &self.pieces[..]
            && matches!(sign.text.as_str(), "-" | "+")
            && (!before
                .text
                .ends_with(|last: char| last.is_alphanumeric() || "_?)]\"`".contains(last))
                || (sign.is_spaced && !is_spaced))
        {
            is_spaced = sign.is_spaced;
            self.pieces.pop();
        }
        if self.ends_with(&["?", ","]) {
            self.pieces.pop();
        } else if !self.ends_with(&["?"]) {
            self.push("?".into(), is_spaced);
        }
    }

    /// Drops the parentheses that start here if they follow a comma and the same again.
    fn drop_repeated_row(&mut self, start: usize) {
        let (before, row) = self.pieces.split_at(start);
        if let Some((comma, before)) = before.split_last()
            && comma.text == ","
            && before.ends_with(&row[1..])
            && before.len().checked_sub(row.len()).is_some_and(|first| before[first].text == "(")
        {
            self.pieces.truncate(start - 1);
        }
    }

    /// Returns whether a word is a value in this place, although it has no quotes.
    fn is_value(&self, word: &Word) -> bool {
        let sets_password = || {
            let follows = |words: &[&str]| self.ends_with(words);
            let is_definition = |verb: &Piece| {
                ["CREATE", "ALTER", "GRANT", "SET", "CHANGE"]
                    .iter()
                    .any(|known| verb.text.eq_ignore_ascii_case(known))
            };
            self.pieces.first().is_some_and(is_definition)
                && (follows(&["PASSWORD"])
                    || follows(&["PASSWORD", "="])
                    || follows(&["IDENTIFIED", "BY"]))
        };
        match word.keyword {
            Keyword::TRUE | Keyword::FALSE | Keyword::NULL => {
                !self.ends_with(&["IS"]) && !self.ends_with(&["NOT"])
            }
            _ => {
                (word.quote_style.is_none()
                    && word.value.starts_with(|first: char| first.is_ascii_digit()))
                    || sets_password()
            }
        }
    }

    /// Drops what is left of a row or a list that was cut, so that it does not matter where.
    fn drop_unfinished(&mut self) {
        if let Some(&start) = self.open.first()
            && start >= 2
            && self.pieces[start - 2].text == ")"
            && self.pieces[start - 1].text == ","
        {
            self.pieces.truncate(start);
        }
        self.pieces.pop_if(|last| last.text == ",");
    }
}

/// Returns the word without the serial numbers in it.
fn identifier(word: &Word) -> String {
    let text = word.to_string();
    let runs =
        text.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    let is_serial = |run: &[u8]| run.len() >= MIN_SERIAL_DIGITS && run[0].is_ascii_digit();
    runs.map(|run| if is_serial(run) { "?".into() } else { run.to_str_lossy() }).collect()
}

/// Returns the text of a token that is an operator or punctuation. Whatever else the tokenizer may
/// return, now or in a later version, is taken for a literal.
fn symbol(token: &Token) -> Option<String> {
    let is_symbol =
        |text: &String| text.chars().all(|part| "!#%&()*+,-./:;<=>?@[]^{|}~".contains(part));
    Some(token.to_string()).filter(|text| text != "?" && is_symbol(text))
}

/// Returns whether a literal would end elsewhere if the server took backslashes the other way, as a
/// setting can make it. The text of the next literal could then be taken for words.
fn is_ambiguous(token: &Token) -> bool {
    let (text, quote) = match token {
        Token::SingleQuotedString(text)
        | Token::NationalStringLiteral(text)
        | Token::SingleQuotedByteStringLiteral(text)
        | Token::HexStringLiteral(text) => (text, "\\'"),
        Token::DoubleQuotedString(text) | Token::DoubleQuotedByteStringLiteral(text) => {
            (text, "\\\"")
        }
        _ => return false,
    };
    text.contains(quote) || (text.len() - text.trim_end_matches('\\').len()) % 2 == 1
}

/// Returns the shape of a statement, of which this is only the start if `is_cut`. Text that is not
/// a statement has none: it could be data.
pub(super) fn shape(dialect: Dialect, text: &[u8], mut is_cut: bool) -> Option<String> {
    // MySQL runs what is in such a comment, and the tokenizer would show it.
    let mut text = text.to_str_lossy().into_owned();
    // A literal in it could have the end of a comment, and what follows that would pass for code.
    let has_literal = |(start, _): &(usize, &str)| {
        let comment = text[*start..].split("*/").next().unwrap_or_default();
        comment.contains(['\'', '"'])
    };
    if let Some((start, _)) = text.match_indices("/*!").find(has_literal) {
        text.truncate(start);
        is_cut = true;
    }
    let text = text.replace("/*!", "/* ");
    let syntax: &dyn sqlparser::dialect::Dialect = match dialect {
        Dialect::Postgres => &PostgreSqlDialect {},
        Dialect::Mysql => &MySqlDialect {},
    };
    let mut tokens = Vec::new();
    // It stops before a literal or a comment that does not end.
    let mut tokenizer = Tokenizer::new(syntax, &text).with_unescape(false);
    let is_complete = tokenizer.tokenize_with_location_into_buf(&mut tokens).is_ok();
    if is_cut && is_complete {
        tokens.pop();
    }
    is_cut |= !is_complete;
    let mut shape = Shape::default();
    let mut is_spaced = false;
    for token in tokens.iter().map(|token| &token.token) {
        match token {
            Token::Whitespace(_) => {}
            // The tokenizer splits numbers such as 0b101 and 1_000.
            Token::Word(_) if !is_spaced && shape.ends_with(&["?"]) => {}
            Token::Word(word) if shape.is_value(word) => shape.push_literal(is_spaced),
            Token::Word(word) => shape.push(identifier(word), is_spaced),
            _ => match symbol(token) {
                Some(text) => shape.push(text, is_spaced),
                None => shape.push_literal(is_spaced),
            },
        }
        is_spaced = matches!(token, Token::Whitespace(_));
        if is_ambiguous(token) {
            is_cut = true;
            break;
        }
    }
    if is_cut {
        shape.drop_unfinished();
    }
    while shape.pieces.pop_if(|last| last.text == ";").is_some() {}
    match shape.pieces.iter().find(|piece| piece.text != "(") {
        None => return (!is_cut).then(|| "[empty]".into()),
        Some(first) if !is_verb(first.text.as_bytes()) => {
            return (!is_cut).then(|| "[unknown statement]".into());
        }
        Some(_) => {}
    }
    let parts =
        shape.pieces.iter().flat_map(|piece| [if piece.is_spaced { " " } else { "" }, &piece.text]);
    Some(parts.chain(is_cut.then_some(" …")).collect::<String>().trim_start().into())
}
