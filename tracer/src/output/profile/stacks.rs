//! DTrace's layout for an aggregation of stacks: the leaf first, and the smallest value first.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use crate::model::profile::{Frame, FrameKind, Profile};

const HEADING: &str =
    "CPU     ID                    FUNCTION:NAME\n  0      2                             :END \n";
const INDENT: &str = "              ";

/// Writes a profile as DTrace prints stacks. With `top`, only the largest are written.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let lines: Vec<_> = profile.frames.iter().map(Frame::with_offset).collect();
    // A runtime's frames that differ only in a line that is not shown are one.
    let mut first_with_text = HashMap::new();
    let shown_as: Vec<_> = (profile.frames.iter().zip(&lines).zip(0u32..))
        .map(|((frame, text), number)| match frame.kind {
            FrameKind::Runtime(_) => *first_with_text.entry(text).or_insert(number),
            _ => number,
        })
        .collect();
    // The layout has no place for the process, so its stacks add up with those of the others.
    let mut merged = BTreeMap::<_, u64>::new();
    for (stack, value) in &profile.stacks {
        let frames: Vec<_> = stack.frames.iter().map(|&frame| shown_as[frame as usize]).collect();
        *merged.entry((&stack.thread, frames)).or_default() += value;
    }
    let mut rows: Vec<_> = merged.into_iter().collect();
    rows.sort_by_key(|(_, value)| *value);

    writeln!(out, "{HEADING}")?;
    for ((thread, frames), value) in
        &rows[rows.len().saturating_sub(profile.top.unwrap_or(usize::MAX))..]
    {
        if let Some(thread) = thread {
            // A line of digits alone would be read as the value.
            let is_number = thread
                .text()
                .trim()
                .trim_start_matches('+')
                .bytes()
                .all(|byte| byte.is_ascii_digit());
            writeln!(out, "  {}{thread}", if is_number { "thread-" } else { "" })?;
        } else if frames.is_empty() {
            writeln!(out, "{INDENT}{}", Frame::INCOMPLETE)?;
        }
        for &frame in frames.iter().rev() {
            writeln!(out, "{INDENT}{}", lines[frame as usize])?;
        }
        writeln!(out, "{value:17}\n")?;
    }
    Ok(())
}
