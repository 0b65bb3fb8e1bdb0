//! A profile as its hottest functions and stacks.

use std::io::{self, Write};

use crate::model::profile::Profile;

const FUNCTIONS: usize = 15;
const STACKS: usize = 5;

/// Writes a profile's total, its hottest functions, and its largest stacks with the leaf first.
pub fn write(out: &mut dyn Write, name: &str, profile: &Profile) -> io::Result<()> {
    let total = profile.total();
    let unit = profile.unit();
    let rate = profile.frequency.map(|rate| format!(" at {rate} Hz")).unwrap_or_default();
    writeln!(out, "{name}: {total} {unit}{rate}")?;
    if total == 0 {
        return Ok(());
    }
    let folded = profile.folded();
    let share = |value: u64| 100.0 * value as f64 / total as f64;

    writeln!(out, "\n  self   total  function")?;
    for (label, own, all) in
        folded.functions(profile.kind).into_iter().take(profile.top.unwrap_or(FUNCTIONS))
    {
        writeln!(out, "{:5.1}%  {:5.1}%  {label}", share(own), share(all))?;
    }
    for (row, value) in folded.rows.iter().take(profile.top.unwrap_or(STACKS)) {
        let tasks =
            row.iter().take_while(|&&label| folded.labels[label as usize].kind.is_none()).count();
        let (tasks, frames) = row.split_at(tasks);
        let tasks = folded.texts(tasks).collect::<Vec<_>>().join("/");
        writeln!(
            out,
            "{}",
            format!("\n{:5.1}%  {value} {unit}  {tasks}", share(*value)).trim_end()
        )?;
        folded.texts(frames).rev().try_for_each(|frame| writeln!(out, "        {frame}"))?;
    }
    Ok(())
}
