//! The cells of a table, as people and spreadsheets write them.

use anyhow::{Result, bail};

use crate::files::reading::MAX_VALUE;
use crate::files::text;

/// What may stand between groups of three digits.
const SEPARATORS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’', '_'];

/// Gives a cell without the space around it. After a space, a CSV parser takes quotes for text, so
/// those come off here.
pub fn content(cell: &[u8]) -> &[u8] {
    let trimmed = match cell.is_ascii() {
        true => cell.trim_ascii(),
        false => str::from_utf8(cell).map_or(cell.trim_ascii(), |text| text.trim().as_bytes()),
    };
    match trimmed {
        [b'"', quoted @ .., b'"'] if cell[0] != b'"' => quoted,
        _ => trimmed,
    }
}

/// Gives a text without the apostrophe that keeps a spreadsheet from running it as a formula.
pub fn unguarded(cell: &[u8]) -> &[u8] {
    let is_formula =
        |rest: &&[u8]| matches!(rest.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]);
    cell.strip_prefix(b"'").filter(is_formula).unwrap_or(cell)
}

/// Gives the number that two cells would be, had a comma before thousands or decimals split it.
pub fn joined_number(first: &[u8], second: &[u8]) -> Option<String> {
    text::number(first, 10)?;
    let is_likely = text::number(second, 10)? == 0 || (first.len() <= 3 && second.len() == 3);
    is_likely.then(|| format!("{},{}", first.escape_ascii(), second.escape_ascii()))
}

/// How a row writes its numbers, all of which are whole.
pub struct Numbers {
    /// What `400,000` means depends on whether the comma is one of these.
    thousands_separator: Option<char>,
    decimal_mark: Option<char>,
}

impl Numbers {
    /// Learns from a number that has too many digits to be read in two ways.
    pub fn written_like(large: &[u8]) -> Self {
        let marks = || large.iter().filter(|byte| b",.".contains(byte)).map(|&byte| byte.into());
        let count = |mark: char| marks().filter(|other: &char| *other == mark).count();
        Self {
            thousands_separator: marks().next().filter(|mark| count(*mark) > 1),
            decimal_mark: marks().next_back().filter(|mark| count(*mark) == 1),
        }
    }

    /// Reads the number in a cell of this column.
    pub fn whole(&self, cell: &[u8], column: &str) -> Result<u64> {
        let number = match text::number(cell, 10) {
            Some(plain) => Ok(plain),
            None => self.formatted(&String::from_utf8_lossy(cell)),
        };
        match number {
            Ok(number) if number < MAX_VALUE => Ok(number),
            Ok(_) => bail!("its {column} is {}, which is too large", text::excerpt(cell)),
            Err(_) if cell.is_empty() => bail!("its {column} is empty; fill it, or remove the row"),
            Err(fault) => bail!("its {column} is {}{fault}", text::excerpt(cell)),
        }
    }

    /// The error continues a sentence that has quoted the cell.
    fn formatted(&self, cell: &str) -> Result<u64, &'static str> {
        const NO_NUMBER: &str = ", which is no whole number; correct it, or remove the row";
        let digits = |digits: &str| text::number(digits.as_bytes(), 10);
        // An apostrophe keeps a spreadsheet from rounding it.
        let cell = cell.strip_prefix('\'').unwrap_or(cell);
        if let Some((mantissa, exponent)) = cell.split_once(['e', 'E']) {
            let (units, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
            let exponent = digits(exponent.trim_start_matches('+')).ok_or(NO_NUMBER)?;
            let Some((shifted, rest)) = fraction.split_at_checked(exponent as usize) else {
                return Err(": a spreadsheet has rounded it; \
                            use the original, or import that column as text");
            };
            let is_whole = rest.bytes().all(|digit| digit == b'0');
            return digits(&[units, shifted].concat()).filter(|_| is_whole).ok_or(NO_NUMBER);
        }
        let mut integer = cell;
        if let Some((before, zeros)) = cell.rsplit_once(['.', ','])
            && digits(zeros) == Some(0)
        {
            let mark = cell[before.len()..].chars().next();
            let could_be_group = zeros.len() == 3 && ungrouped(cell).is_some();
            if !could_be_group || self.decimal_mark == mark {
                integer = before;
            } else if before.len() <= 3 && self.thousands_separator != mark {
                return Err(", which could be thousands or have three decimals; \
                            save the numbers without separators");
            }
        }
        // With a decimal mark, `1.448` is a fraction.
        let has_fraction = self.decimal_mark.is_some_and(|mark| integer.contains(mark));
        digits(integer).or_else(|| ungrouped(integer).filter(|_| !has_fraction)).ok_or(NO_NUMBER)
    }
}

/// Reads digits in groups of three, with the same separator between all of them.
fn ungrouped(number: &str) -> Option<u64> {
    let separator = number.chars().find(|character| SEPARATORS.contains(character))?;
    let mut groups = number.split(separator);
    let first = groups.next()?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3);
    text::number(number.replace(separator, "").as_bytes(), 10).filter(|_| is_grouped)
}

#[test]
fn a_number_is_read_only_if_it_has_one_meaning() {
    let read = |large: &str, cell: &str| {
        Numbers::written_like(large.as_bytes()).whole(cell.as_bytes(), "it").ok()
    };
    for (cell, number) in [
        ("68,0", Some(68)),
        ("1,448", Some(1448)),
        ("1.500.000", Some(1_500_000)),
        ("1,500,000.00", Some(1_500_000)),
        ("400\u{a0}000", Some(400_000)),
        ("4.00000E+05", Some(400_000)),
        ("'12", Some(12)),
        ("0.000", Some(0)),
        ("400,000", None),
        ("4E+05", None),
        ("1.25E+1", None),
        ("1,5", None),
        ("-1", None),
    ] {
        assert_eq!(read("1800000000", cell), number, "{cell}");
    }
    assert_eq!(read("1,800,000,000", "400,000"), Some(400_000));
    assert_eq!(read("1800000000,000", "400,000"), Some(400));
    assert_eq!(read("1800000000,000", "1,448"), None);
}
