//! The layout of illumos, FreeBSD and macOS, which is that of a declaration, with numbers in hex.

use super::{Place, bytes_of, integer};
use crate::d::outline::{Content, Outline, Part};
use crate::d::run::cells::Cell;
use crate::model::name::{before_nul, printable};

const INDENT: usize = 4;

/// Prints a value and its members, as the `print` action does.
pub fn print(out: &mut Vec<u8>, outline: &Outline, cells: &[Cell]) {
    let Some(Cell::Bytes(bytes)) = cells.last() else { return };
    let value = as_text(bytes, outline, (0, 0)).unwrap_or_else(|| value(bytes, outline, (0, 0), 0));
    let end = if matches!(outline.content, Content::Record(_)) { "" } else { "\n" };
    out.extend(format!("{} {value}{end}", outline.name).bytes());
}

/// Returns a string, or an array of characters that looks like one, in quotes.
fn as_text(all: &[u8], outline: &Outline, place: Place) -> Option<String> {
    let bytes = bytes_of(all, outline, place);
    let text = before_nul(bytes);
    let is_text = match &outline.content {
        Content::Array(element) => {
            element.name == "char"
                && text.len() < bytes.len()
                && text.iter().all(|byte| (32..127).contains(byte))
        }
        content => matches!(content, Content::Text),
    };
    is_text.then(|| format!("\"{}\"", printable(text)))
}

/// `indent` is that of the line on which the value begins.
fn value(all: &[u8], outline: &Outline, place: Place, indent: usize) -> String {
    // Only so much of a large structure is recorded.
    if place.0 / 8 >= all.len() {
        return "...".into();
    }
    if let Some(text) = as_text(all, outline, place) {
        return format!("[ {text} ]");
    }
    let margin = " ".repeat(indent);
    let inner = indent + INDENT;
    let number = integer(all, outline, place, false);
    match &outline.content {
        Content::Record(parts) => {
            let members = parts.iter().map(|part| member(all, part, place.0, inner));
            format!("{{\n{}{margin}}}", String::from_iter(members))
        }
        Content::Array(element) => {
            let offsets =
                (0..bytes_of(all, outline, place).len()).step_by(element.bytes.max(1) as usize);
            let values =
                offsets.map(|offset| value(all, element, (place.0 + 8 * offset, 0), inner));
            if !matches!(element.content, Content::Record(_)) {
                return format!("[ {} ]", Vec::from_iter(values).join(", "));
            }
            let records = values.map(|value| format!("\n{:inner$}{} {value}", "", element.name));
            format!("[ {}\n{margin}]", Vec::from_iter(records).join(", "))
        }
        Content::Integer { .. } if outline.name == "char" => match number as u8 {
            0 => r"'\0'".into(),
            byte @ 32..127 => format!("'{}'", char::from(byte)),
            byte => format!(r"'\{byte:03o}'"),
        },
        Content::Integer { names, .. } if !names.is_empty() => {
            let value = integer(all, outline, place, true);
            let named = names.iter().find(|enumerator| i128::from(enumerator.1) == value);
            named.map_or(value.to_string(), |enumerator| enumerator.0.clone())
        }
        Content::Float if outline.bytes == 4 => scientific(f32::from_bits(number as u32).into()),
        Content::Float if outline.bytes == 8 => scientific(f64::from_bits(number as u64)),
        _ if number == 0 => "0".into(),
        _ => format!("{number:#x}"),
    }
}

/// As C's `%+.7e`, whose exponent has a sign and two digits.
fn scientific(number: f64) -> String {
    let text = format!("{number:+.7e}");
    let parts = text
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    parts.map_or(text.clone(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

fn member(
    all: &[u8],
    Part { name, bit_offset, bits, outline }: &Part,
    start: usize,
    indent: usize,
) -> String {
    let gap = if outline.name.ends_with('*') { "" } else { " " };
    let label = match bits {
        _ if name.is_empty() => String::new(),
        0 => format!("{gap}{name} ="),
        _ => format!("{gap}{name} :{bits} ="),
    };
    let value = value(all, outline, (start + *bit_offset as usize, *bits), indent);
    format!("{:indent$}{}{label} {value}\n", "", outline.name)
}
