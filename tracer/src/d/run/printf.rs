//! The formats of `printf` and `printa`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::cells::{Cell, Names, Width, number};
use super::tables::Table;
use super::{display, rows};
use crate::d::Options;
use crate::d::format::{Conversion, MAX_WIDTH, Number, Piece};
use crate::d::ir::{Scalar, SymbolPart};
use crate::model::name::printable;

/// Formats `cells` as `printf` or `printa` does. For `printa`, `cells` are how the key is shown,
/// and each `%@` takes the next table's value; after the last table, it shows that one's again.
pub fn format(
    out: &mut Vec<u8>,
    pieces: &[Piece],
    cells: &[Cell],
    (tables, key): (&[&Table], &[Cell]),
    names: &mut Names,
    options: &Options,
) {
    let mut rest = cells.iter();
    let mut values = tables.iter().chain(tables.last().into_iter().cycle());
    for piece in pieces {
        let conversion = match piece {
            Piece::Text(text) => {
                out.extend(text);
                continue;
            }
            Piece::Conversion(conversion) => conversion,
        };
        let [width, precision] = [conversion.width, conversion.precision].map(|size| match size? {
            Number::Given(given) => Some(given as i64),
            Number::Taken => Some(number(rest.next()).min(MAX_WIDTH as i64)),
        });
        let shape = (width.unwrap_or(0), precision.and_then(|precision| precision.try_into().ok()));
        if !conversion.has(b'@') {
            rest.next().into_iter().for_each(|cell| convert(out, conversion, shape, cell, names));
        } else if let Some(table) = values.next() {
            let totals = table.rows.get(key).cloned().unwrap_or_default();
            if !rows::distribution(out, table, &totals, options) {
                convert(
                    out,
                    conversion,
                    shape,
                    &Cell::Integer(table.value(&totals) / i128::from(table.normal), Width(8)),
                    names,
                );
            }
        }
    }
}

/// The width is negative for a field that is filled on its right.
fn convert(
    out: &mut Vec<u8>,
    conversion: &Conversion,
    (width, precision): (i64, Option<usize>),
    cell: &Cell,
    names: &mut Names,
) {
    let is_left = conversion.has(b'-') || width < 0;
    let width = (width.unsigned_abs() as usize).min(crate::d::format::MAX_WIDTH);
    let text = match (conversion.letter, cell) {
        (_, Cell::Stack(frames)) => {
            return display::stack(out, frames, if is_left { width } else { 0 });
        }
        (b'S', Cell::Text(text)) => escape(text),
        (b'I', Cell::Text(address)) => {
            names.hosts.host_name(address).map_or(address.clone(), Into::into)
        }
        (b's', Cell::Bytes(bytes)) => {
            let codes = bytes.as_chunks().0.iter().map(|code| u32::from_ne_bytes(*code));
            wide(codes.take_while(|code| *code != 0).take(precision.unwrap_or(usize::MAX)))
        }
        (_, Cell::Float(bits)) => {
            return out.extend(float(
                conversion,
                if is_left { -(width as i32) } else { width as i32 },
                precision,
                f64::from_bits(*bits),
            ));
        }
        // For dtrace a precision of 0 is none.
        (_, Cell::Text(text) | Cell::Bytes(text)) => text
            [..precision.filter(|length| *length > 0).unwrap_or(usize::MAX).min(text.len())]
            .into(),
        (_, Cell::Symbol(name)) => name.clone().into(),
        (letter, &Cell::Integer(value, Width(bytes))) => match letter {
            b'c' if conversion.is_wide() => wide([value as u32].into_iter()),
            b'P' => names.hosts.service_name(value as u16).unwrap_or(value.to_string()).into(),
            b'c' => vec![value as u8],
            b'C' => escape(&[value as u8]),
            b'a' => names.name(None, value as u64, 0, SymbolPart::Address).into(),
            b'A' => names.name_in_target(value as u64).into(),
            b'Y' | b'T' => {
                let time = Timestamp::from_nanosecond(value)
                    .unwrap_or_default()
                    .to_zoned_datetime(TimeZone::system());
                time.strftime(if letter == b'Y' {
                    "%Y %b %e %H:%M:%S"
                } else {
                    "%a, %d %b %Y %H:%M:%S %Z"
                })
                .to_string()
                .into()
            }
            _ => {
                integer(conversion, if is_left { 0 } else { width }, precision, value, bytes).into()
            }
        },
    };
    let padding = vec![b' '; width.saturating_sub(text.len())];
    out.extend(if is_left { [text, padding] } else { [padding, text] }.concat());
}

fn float(conversion: &Conversion, width: i32, precision: Option<usize>, value: f64) -> Vec<u8> {
    let flags = conversion.flags.iter().copied().filter(|flag| b"#0+ ".contains(flag));
    let format: Vec<_> =
        [b'%'].into_iter().chain(flags).chain([b'*', b'.', b'*', conversion.letter, 0]).collect();
    let mut text = vec![0u8; 2 * crate::d::format::MAX_WIDTH];
    let precision = precision.map_or(-1, |digits| digits as i32);
    // SAFETY: the checker lets only e, f and g have a float, so the format takes exactly these
    // arguments.
    let length = unsafe {
        libc::snprintf(
            text.as_mut_ptr().cast(),
            text.len(),
            format.as_ptr().cast(),
            width,
            precision,
            value,
        )
    };
    text.truncate(length.max(0) as usize);
    text
}

fn wide(codes: impl Iterator<Item = u32>) -> Vec<u8> {
    let text: String =
        codes.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
    printable(text.as_bytes()).as_bytes().into()
}

fn escape(text: &[u8]) -> Vec<u8> {
    let escape = |&byte: &u8| match byte {
        7..=13 => vec![b'\\', b"abtnvfr"[usize::from(byte) - 7]],
        b'"' | b'\\' => vec![b'\\', byte],
        b' '..=b'~' => vec![byte],
        _ => format!("\\{byte:03o}").into(),
    };
    text.iter().flat_map(escape).collect()
}

/// `%d` shows an unsigned type as that, and `%x` a negative number in the width of its type.
fn integer(
    conversion: &Conversion,
    width: usize,
    precision: Option<usize>,
    value: i128,
    bytes: u8,
) -> String {
    let letter = conversion.letter;
    let bytes = conversion.bytes.unwrap_or(bytes);
    let value = match letter {
        b'd' | b'i' if conversion.bytes.is_none() => value,
        b'd' | b'i' => Scalar { bytes, is_signed: true }.wrap(value as i64).into(),
        _ => Scalar { bytes, is_signed: false }.wrap(value as i64).cast_unsigned().into(),
    };
    let magnitude = value.unsigned_abs();
    let is_marked = conversion.has(b'#') && value != 0;
    let (prefix, digits) = match letter {
        b'o' => (if is_marked { "0" } else { "" }, format!("{magnitude:o}")),
        b'x' | b'p' => (if is_marked { "0x" } else { "" }, format!("{magnitude:x}")),
        b'X' => (if is_marked { "0X" } else { "" }, format!("{magnitude:X}")),
        _ if value < 0 => ("-", magnitude.to_string()),
        b'd' | b'i' if conversion.has(b'+') => ("+", magnitude.to_string()),
        b'd' | b'i' if conversion.has(b' ') => (" ", magnitude.to_string()),
        _ => ("", magnitude.to_string()),
    };
    let least = precision.unwrap_or(if conversion.has(b'0') {
        width.saturating_sub(prefix.len())
    } else {
        0
    });
    format!("{prefix}{}{digits}", "0".repeat(least.saturating_sub(digits.len())))
}
