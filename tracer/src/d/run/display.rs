//! How dtrace prints what a script gives no format for.

use super::cells::{Cell, Width};
use crate::d::Options;
use crate::d::ir::{DisplayKind, Scalar};
use crate::d::options::Dialect;

/// Appends text.
pub fn put(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes());
}

/// Prints a value as the `trace` action does.
pub fn traced(out: &mut Vec<u8>, value: &Cell, look: DisplayKind, options: &Options) {
    match (value, look) {
        (Cell::Text(text), _) if options.shows_bytes => {
            let mut padded = text.clone();
            padded.resize(options.string_bytes as usize, 0);
            key(out, &Cell::Bytes(padded), options)
        }
        // It goes by the size alone, and takes the two larger sizes as signed.
        (&Cell::Integer(value, Width(bytes)), _) if options.dialect == Dialect::Illumos => {
            let value = Scalar { bytes, is_signed: bytes >= 4 }.wrap(value as i64);
            match options.quiet {
                true => put(out, &value.to_string()),
                false => key(out, &Cell::Integer(value.into(), Width(bytes)), options),
            }
        }
        (Cell::Integer(value, _), _) if options.quiet => put(out, &value.to_string()),
        (Cell::Text(text), _) if options.quiet => out.extend(text),
        (Cell::Integer(value, _), DisplayKind::Integer(Scalar { bytes, is_signed })) => put(
            out,
            &format!(
                " {value:0$}",
                [3, 5, 10, 20 - usize::from(is_signed)][bytes.ilog2() as usize]
            ),
        ),
        (Cell::Text(text), _) => padded(out, text, 33),
        _ => key(out, value, options),
    }
}

fn padded(out: &mut Vec<u8>, text: &[u8], width: usize) {
    out.extend(b"  ".iter().chain(text));
    out.extend(std::iter::repeat_n(b' ', width.saturating_sub(text.len())));
}

/// Prints one value in dtrace's default format for a key of an aggregation.
pub fn key(out: &mut Vec<u8>, cell: &Cell, options: &Options) {
    match cell {
        Cell::Integer(value, Width(bytes @ (1 | 2))) => {
            let unsigned = Scalar { bytes: *bytes, is_signed: false }.wrap(*value as i64);
            put(out, &format!(" {unsigned:0$}", 1 + 2 * usize::from(*bytes)))
        }
        Cell::Integer(value, Width(bytes)) => {
            put(out, &format!(" {value:0$}", 2 * usize::from(*bytes)))
        }
        Cell::Float(bits) => put(out, &format!(" {:16}", f64::from_bits(*bits))),
        Cell::Text(text) => padded(out, text, 50),
        Cell::Symbol(name) => put(out, &format!("  {name:<50}")),
        Cell::Stack(frames) => stack(out, frames, options.stack_indent),
        Cell::Bytes(bytes) => {
            let heading = "0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f  0123456789abcdef";
            put(out, &format!("\n{:13}{heading}\n", ""));
            for (row, bytes) in bytes.chunks(16).enumerate() {
                let hex: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
                let shown = |byte: &u8| if (b' '..=b'~').contains(byte) { *byte } else { b'.' };
                let text: String = bytes.iter().map(shown).map(char::from).collect();
                put(out, &format!("{:10x}:{hex:48}  {text}\n", 16 * row));
            }
        }
    }
}

/// Prints a stack on lines of its own, one indented frame to a line.
pub fn stack(out: &mut Vec<u8>, frames: &[String], indent: usize) {
    out.push(b'\n');
    frames.iter().for_each(|frame| out.extend(format!("{:indent$}{frame}\n", "").bytes()));
}
