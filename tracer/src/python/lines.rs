//! From a frame's position to its line, in the three formats of line table that CPython has had.

use super::Version;

/// `position` is as the frame has it; a frame that has not begun is at its first line.
pub fn line_at(version: Version, table: &[u8], first_line: u32, position: i32) -> u32 {
    let Ok(position) = u64::try_from(position) else { return first_line };
    let lines = match version {
        Version(3, 10) => in_ranges(table, 2 * position),
        Version(3, 11..) => in_locations(table, position / 2),
        _ => in_increments(table, position, version.0 == 3),
    };
    u32::try_from(i64::from(first_line) + lines).unwrap_or(0).max(first_line)
}

/// `co_lnotab`: pairs of a step in bytes, and a step in lines that holds from there.
fn in_increments(table: &[u8], position: u64, is_signed: bool) -> i64 {
    let mut start = 0;
    let passed = table.as_chunks().0.iter().take_while(|[bytes, _]| {
        start += u64::from(*bytes);
        start <= position
    });
    passed.map(|&[_, lines]| if is_signed { i64::from(lines as i8) } else { lines.into() }).sum()
}

/// 3.10: pairs of a length in bytes, and the step in lines that leads to that range.
fn in_ranges(table: &[u8], position: u64) -> i64 {
    const NO_LINE: i8 = -128;
    let (mut end, mut lines) = (0, 0);
    for &[bytes, step] in table.as_chunks().0 {
        if end > position {
            break;
        }
        end += u64::from(bytes);
        lines += if step as i8 == NO_LINE { 0 } else { i64::from(step as i8) };
    }
    lines
}

/// From 3.11: entries whose first byte, and no other, has its top bit set.
fn in_locations(table: &[u8], instruction: u64) -> i64 {
    let (mut end, mut lines) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        if end > instruction {
            break;
        }
        end += u64::from(entry[0] & 7) + 1;
        lines += match entry[0] >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        };
    }
    lines
}

fn signed_varint(bytes: &[u8]) -> i64 {
    let length = 1 + bytes.iter().take(5).take_while(|byte| *byte & 0x40 != 0).count();
    let value =
        bytes.iter().take(length).rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}
