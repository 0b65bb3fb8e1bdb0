//! A profile as a report: its hottest functions and stacks.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::model::function::Function;
use crate::model::profile::{Frame, Profile};
use crate::output::html::flame::Tree;
use crate::output::report::{Column, Report};

const FUNCTIONS: usize = 15;
const STACKS: usize = 5;

impl Report for Profile {
    fn write_text(&self, out: &mut dyn Write, name: &str, _: u64) -> io::Result<()> {
        write_text(out, name, self)
    }

    fn write_json(&self, out: &mut dyn Write, _: &str) -> io::Result<()> {
        write_json(out, self)
    }

    fn page_data(&self, rows: usize) -> Value {
        Tree::of(self).page_data(rows)
    }

    fn functions(&self) -> Vec<Function> {
        self.frames.iter().filter_map(Frame::runtime_function).collect()
    }

    fn columns(&self, _: &dyn Fn(&Function) -> String) -> Vec<Column> {
        let folded = self.folded();
        let rows = folded.functions(self.kind).into_iter().map(|(name, own, _)| (name.into(), own));
        vec![Column::new(self.unit(), rows)]
    }
}

/// Writes a profile's total, its hottest functions, and its largest stacks with the leaf first.
fn write_text(out: &mut dyn Write, name: &str, profile: &Profile) -> io::Result<()> {
    let total = profile.total();
    let unit = profile.unit();
    let rate = profile.frequency.map(|rate| format!(" at {rate} Hz")).unwrap_or_default();
    writeln!(out, "{name}: {total} {unit}{rate}")?;
    if total == 0 {
        return Ok(());
    }
    let folded = profile.folded();
    let share = |value: u64| 100.0 * value as f64 / total as f64;

    let activities = profile.by_activity().into_iter();
    let activities: Vec<_> = activities
        .map(|(activity, value)| format!("{:.1}% {}", share(value), activity.title()))
        .collect();
    if !activities.is_empty() {
        writeln!(out, "of which {}", activities.join(", "))?;
    }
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

/// Row by row: as one value, a large profile would take several times the memory.
fn write_json(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    write!(out, "{{\"unit\":\"{}\",\"total\":{},\"stacks\":[", profile.unit(), profile.total())?;
    let folded = profile.folded();
    for (index, (row, value)) in
        folded.rows.iter().take(profile.top.unwrap_or(usize::MAX)).enumerate()
    {
        write!(out, "{}\n{{\"frames\":", if index > 0 { "," } else { "" })?;
        serde_json::to_writer(&mut *out, &folded.texts(row).collect::<Vec<_>>())?;
        if let Some(activity) = folded.activities[index] {
            write!(out, ",\"activity\":\"{}\"", activity.name())?;
        }
        write!(out, ",\"value\":{value}}}")?;
    }
    write!(out, "],\"qualnames\":{}}}", json!(profile.qualnames()))
}
