//! The help: what was lost, what the columns mean, and the keys.

use ratatui::style::Stylize;
use ratatui::text::Line;

use super::text::wrapped;
use crate::runtimes;
use crate::top::keys::HELP;
use crate::top::state::State;

const COLUMNS: [(&str, &str); 6] = [
    ("BUSY", "the next three as a bar, or the time of its requests if that is more"),
    ("CPU%  █", "time on a CPU, where 100 is all the time of one thread"),
    ("WAIT% ▒", "time waiting for a CPU"),
    ("HELD% ░", "time blocked, and not for lack of work: on a lock, a disk or a reply"),
    (
        "REQ/S ERR",
        "the requests that it has served, and how many have failed; ≥ if some may be missing",
    ),
    ("P50 P99", "half of those took at most this long, and 99% at most that"),
];

/// Returns the lines of the help.
pub fn lines(state: &State, width: u16) -> Vec<Line<'static>> {
    let mut lines = losses(state, width);
    for (title, entries) in [("Keys", &HELP[..]), ("Columns", &COLUMNS)] {
        lines.push(title.bold().into());
        lines.extend(
            entries
                .iter()
                .flat_map(|(name, meaning)| wrapped(&format!("{name:10}"), meaning, width)),
        );
    }
    lines
}

/// Returns the account of what was lost in the window, unless nothing was.
pub fn losses(state: &State, width: u16) -> Vec<Line<'static>> {
    let losses = state.timeline.window.quality().losses(&runtimes::losses());
    let title =
        (!losses.is_empty()).then(|| "Lost in this time, among all processes".red().bold().into());
    title.into_iter().chain(losses.iter().flat_map(|loss| wrapped("- ", loss, width))).collect()
}
