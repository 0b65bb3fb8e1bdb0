//! A profile as its hottest functions and stacks.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::model::profile::{Folded, FrameKind, Profile, ProfileKind};

const FUNCTIONS: usize = 15;
const STACKS: usize = 5;

pub fn write(out: &mut dyn Write, name: &str, profile: &Profile) -> io::Result<()> {
    let (total, unit) = (profile.total(), profile.kind.unit());
    let rate = profile.frequency.map(|rate| format!(" at {rate} Hz")).unwrap_or_default();
    writeln!(out, "{name}: {total} {unit}{rate}")?;
    if total == 0 {
        return Ok(());
    }
    let folded = profile.folded();
    let share = |value: u64| 100.0 * value as f64 / total as f64;

    writeln!(out, "\n  self   total  function")?;
    for (label, own, all) in
        functions(&folded, profile.kind).into_iter().take(profile.top.unwrap_or(FUNCTIONS))
    {
        writeln!(out, "{:5.1}%  {:5.1}%  {label}", share(own), share(all))?;
    }
    for (row, value) in folded.rows.iter().take(profile.top.unwrap_or(STACKS)) {
        let tasks =
            row.iter().take_while(|&&label| folded.labels[label as usize].kind.is_none()).count();
        let (tasks, frames) = row.split_at(tasks);
        let tasks = folded.texts(tasks).collect::<Vec<_>>().join("/");
        writeln!(out, "\n{:5.1}%  {value} {unit}  {tasks}", share(*value))?;
        folded.texts(frames).rev().try_for_each(|frame| writeln!(out, "        {frame}"))?;
    }
    Ok(())
}

/// Each function with its own value and that of all stacks through it, the hottest first.
fn functions(folded: &Folded, kind: ProfileKind) -> Vec<(&str, u64, u64)> {
    let mut rows: Vec<_> = folded.labels.iter().map(|label| (&*label.text, 0, 0)).collect();
    let mut last_seen_in = vec![usize::MAX; rows.len()];
    for (index, (row, value)) in folded.rows.iter().enumerate() {
        // Every wait ends in the scheduler, so the function that asked for it says more.
        let is_informative = |label: &&u32| {
            kind != ProfileKind::OffCpu
                || folded.labels[**label as usize].kind != Some(FrameKind::Kernel)
        };
        if let Some(&leaf) = row.iter().rfind(is_informative) {
            rows[leaf as usize].1 += value;
        }
        for &label in row {
            if std::mem::replace(&mut last_seen_in[label as usize], index) != index {
                rows[label as usize].2 += value;
            }
        }
    }
    rows.retain(|(_, own, _)| *own > 0);
    rows.sort_by_key(|&(label, own, _)| (Reverse(own), label));
    rows
}
