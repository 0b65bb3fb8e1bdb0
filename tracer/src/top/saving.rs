//! Writing what the screen shows as a recording.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashSet;

use super::figures::Process;
use super::rows::Key;
use super::state::{State, View};
use crate::collectors::BY_PROCESS;
use crate::history::Description;
use crate::model::input::Start;
use crate::model::slice::{Slice, Sum};
use crate::output::Format;
use crate::recording::Writer;
use crate::system::dated_files::name_at;
use crate::system::destination::{Destination, unwritable};

const NAMESAKES: &str = "the CPU profile is grouped by process name, so it also includes processes that were not on \
     the screen";

/// Saves the row that has been entered, or else all rows that pass the filter, in the current folder.
/// Returns a sentence that says where.
pub fn save(state: &State) -> Result<String> {
    let window = &state.timeline.window;
    let times =
        window.times().context("there is no data to save yet; wait for the first update")?;
    let keys = match &state.view {
        View::Detail { key, .. } => HashSet::from_iter([key]),
        View::List => state.rows.iter().map(|row| &row.key).collect(),
    };
    let is_shown = |process: &Process| keys.contains(&Key::of(process, state.listing.by_group));
    anyhow::ensure!(window.processes().any(is_shown), "no process is shown");

    let mut quality = window.quality();
    if window.has_namesakes(is_shown) {
        quality.note(NAMESAKES);
    }
    let Sum { tables, names, .. } = window.sum(is_shown);
    let mut slice = Slice { end_ns: window.ns(), names, quality, ..Slice::default() };
    *slice.tables() = tables;
    let Description { mut collectors, options } = window.description.clone();
    collectors.retain(|name| BY_PROCESS.contains(&name.as_str()));
    let start = Start { backend: "ebpf".into(), started_ns: times.start };
    let bytes = Writer::new(collectors, options, None).encode(&start, slice)?;

    let path = free_path(&format!("top-{}", name_at(times.start)));
    let name = path.display().to_string();
    let written = Destination::private_file(&path)
        .and_then(|mut file| file.write_all(&bytes).and_then(|()| file.commit()));
    written.map_err(|error| unwritable(&name, &error))?;
    Ok(format!("Saved {name}. For a page, run: tracer report {name} -o report.html"))
}

/// Several rows of one time can be saved, and none replaces another.
fn free_path(stem: &str) -> PathBuf {
    let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
    let mut paths = suffixes
        .map(|suffix| PathBuf::from(format!("{stem}{suffix}{}", Format::Recording.extension())));
    paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}
