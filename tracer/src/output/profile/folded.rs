//! Folded stacks: `process;root;…;leaf VALUE`.

use std::io::{self, Write};

use crate::model::profile::{Folded, Profile};

pub fn write(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let mut folded = profile.folded();
    folded.rows.truncate(profile.top.unwrap_or(usize::MAX));
    lines(&folded).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// In the order of their text, as other tools write them.
pub fn lines(folded: &Folded) -> Vec<String> {
    let labels: Vec<_> = folded.labels.iter().map(|label| escape(&label.text)).collect();
    let line = |(row, value): &(Vec<u32>, u64)| {
        let frames: Vec<_> = row.iter().map(|&label| &*labels[label as usize]).collect();
        format!("{} {value}", frames.join(";"))
    };
    let mut lines: Vec<_> = folded.rows.iter().map(line).collect();
    lines.sort();
    lines
}

/// The format has no quoting, so a name must not read as two frames, a comment or a value.
pub fn escape(label: &str) -> String {
    let mut text = label.trim().replace(';', ":");
    if let Some((name, last)) = text.rsplit_once(' ')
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
