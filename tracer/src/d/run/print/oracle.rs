//! Oracle's layout, which is that of a C initializer.

use super::{Place, bytes_of, integer};
use crate::d::outline::{Content, Outline, Part};
use crate::d::run::cells::Cell;
use crate::model::name::{before_nul, printable};

const MARGIN: usize = 44;

/// Prints a value and its members, as the `print` action does. Members that begin at or after byte
/// `limit` are left out, as are those that are 0.
pub fn print(out: &mut Vec<u8>, outline: &Outline, cells: &[Cell], limit: usize) {
    let Some(Cell::Bytes(bytes)) = cells.last() else { return };
    if let [Cell::Integer(address, _), _] = cells {
        out.extend(format!("{address:#x} = *").bytes());
    }
    out.push(b'\n');
    let mut printer =
        Printer { out, bytes, limit: limit.min(bytes.len()), is_cut: false, braces_from: 0 };
    printer.value(0, "", outline, (0, 0), "");
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    bytes: &'a [u8],
    limit: usize,
    is_cut: bool,
    /// Where the closing braces at the end of `out` begin.
    braces_from: usize,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        self.out.extend(format!("{:1$}{text}\n", "", MARGIN + depth).bytes());
        if !text.starts_with('}') {
            self.braces_from = self.out.len();
        }
    }

    fn is_zero(&self, outline: &Outline, place: Place) -> bool {
        match place {
            (_, 0) => bytes_of(self.bytes, outline, place).iter().all(|byte| *byte == 0),
            _ => integer(self.bytes, outline, place, false) == 0,
        }
    }

    /// The first thing beyond the limit is shown as dots, right after the last that is shown.
    fn is_beyond(&mut self, depth: usize, bit: usize) -> bool {
        if bit / 8 >= self.limit && !std::mem::replace(&mut self.is_cut, true) {
            let braces = self.out.split_off(self.braces_from);
            self.line(depth, "...");
            self.out.extend(braces);
        }
        self.is_cut
    }

    fn value(&mut self, depth: usize, label: &str, outline: &Outline, place: Place, end: &str) {
        let start = format!("{label}({})", outline.name);
        let last = match &outline.content {
            Content::Record(parts) => {
                self.line(depth, &format!("{start} {{"));
                self.members(depth + 1, parts, place.0);
                "}".into()
            }
            Content::Array(element) => {
                self.line(depth, &format!("{start} ["));
                self.elements(depth + 1, outline, element, place.0);
                "]".into()
            }
            _ => start + &self.scalar(outline, place),
        };
        self.line(depth, &(last + end));
    }

    fn scalar(&self, outline: &Outline, place: Place) -> String {
        let unsigned = integer(self.bytes, outline, place, false);
        match &outline.content {
            Content::Integer { .. } if outline.name == "char" && (32..127).contains(&unsigned) => {
                format!("'{}'", char::from(unsigned as u8))
            }
            Content::Integer { is_signed, names } => {
                let value = integer(self.bytes, outline, place, *is_signed);
                let named = names.iter().find(|enumerator| i128::from(enumerator.1) == value);
                named.map_or(value.to_string(), |enumerator| enumerator.0.clone())
            }
            Content::Float if outline.bytes == 4 => f32::from_bits(unsigned as u32).to_string(),
            Content::Float if outline.bytes == 8 => f64::from_bits(unsigned as u64).to_string(),
            Content::Text => {
                format!("\"{}\"", printable(before_nul(bytes_of(self.bytes, outline, place))))
            }
            _ => format!("{unsigned:#x}"),
        }
    }

    fn members(&mut self, depth: usize, parts: &[Part], start: usize) {
        for Part { name, bit_offset, bits, outline } in parts {
            let place = (start + *bit_offset as usize, *bits);
            match &outline.content {
                _ if outline.bytes == 0 || self.is_beyond(depth, place.0) => {}
                Content::Record(inner) if name.is_empty() => self.members(depth, inner, place.0),
                _ if self.is_zero(outline, place) => {}
                _ => self.value(depth, &format!(".{name} = "), outline, place, ","),
            }
        }
    }

    /// Characters end at their first 0, and other elements after the last that is not 0.
    fn elements(&mut self, depth: usize, array: &Outline, element: &Outline, start: usize) {
        let bytes = bytes_of(self.bytes, array, (start, 0));
        let used = match &*element.name {
            "char" => before_nul(bytes).len(),
            _ => bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1),
        };
        for offset in (0..used).step_by(element.bytes.max(1) as usize) {
            if !self.is_beyond(depth, start + 8 * offset) {
                self.value(depth, "", element, (start + 8 * offset, 0), ",");
            }
        }
    }
}
