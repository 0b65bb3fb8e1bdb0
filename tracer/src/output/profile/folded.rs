//! Folded stacks: `process;root;…;leaf VALUE`.

use std::io::{self, Write};

use crate::model::profile::{Label, Profile};
use crate::output::changes::StackChanges;

/// Writes a line for each stack.
pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut folded = profile.folded();
    folded.rows.truncate(profile.top.unwrap_or(usize::MAX));
    write_rows(out, &folded.labels, &folded.rows, u64::to_string)
}

/// Writes a line for each stack with its two values, as FlameGraph's `difffolded.pl` does.
pub fn write_changes(out: &mut dyn Write, changes: &StackChanges) -> io::Result<()> {
    write_rows(out, &changes.labels, &changes.rows, both_values)
}

/// Gives the end of a line that has the values before and after.
pub fn both_values([before, after]: &[u64; 2]) -> String {
    format!("{before} {after}")
}

/// In the order of their stacks' text, as other tools write them.
fn write_rows<T>(
    out: &mut dyn Write,
    labels: &[Label],
    rows: &[(Vec<u32>, T)],
    show: fn(&T) -> String,
) -> io::Result<()> {
    let labels: Vec<_> = labels.iter().map(|label| escape(&label.text)).collect();
    // The text of all rows at once could take many times the memory of their numbers.
    let text_from = |stack: &[u32], depth: usize| {
        let separator = (depth + 1 < stack.len()).then_some(b';');
        labels[stack[depth] as usize].bytes().chain(separator)
    };
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by(|(left, _), (right, _)| {
        let differs = |depth: &usize| {
            left[*depth] != right[*depth]
                && labels[left[*depth] as usize] != labels[right[*depth] as usize]
        };
        match (0..left.len().min(right.len())).find(differs) {
            Some(depth) => text_from(left, depth).cmp(text_from(right, depth)),
            None => left.len().cmp(&right.len()),
        }
    });
    rows.into_iter()
        .try_for_each(|(stack, value)| writeln!(out, "{} {}", join(&labels, stack), show(value)))
}

/// Gives the text of a stack, from labels that have been escaped.
pub fn join(labels: &[String], stack: &[u32]) -> String {
    stack.iter().map(|&label| &*labels[label as usize]).collect::<Vec<_>>().join(";")
}

/// Alters a label so that it cannot be read as two frames, a comment or a value, since the format
/// has no quoting.
pub fn escape(label: &str) -> String {
    let mut text = label.trim_start().replace(';', ":");
    if let Some((name, last)) = text.trim_end().rsplit_once(' ')
        && last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        text = format!("{name}_{last}");
    }
    if text.is_empty() || text.starts_with('#') { format!("_{text}") } else { text }
}

#[test]
fn a_name_cannot_pass_for_syntax() {
    let escaped = ["a;b", "worker 12", "# note", " ", "f (a.py:3)"].map(escape);
    assert_eq!(escaped, ["a:b", "worker_12", "_# note", "_", "f (a.py:3)"]);
}
