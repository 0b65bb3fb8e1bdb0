//! What the user sees while a session runs: warnings about its targets, and a status line.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use crate::collector::Collector;
use crate::files::Meter;
use crate::model::input::{Census, Input};
use crate::model::plan::Targets;

use crate::system::console;

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    /// The selectors that may match nothing, as the user gave them.
    patterns: String,
    /// The session outlasts the given pids only for the sake of their descendants.
    ends_with_targets: bool,
    began: Instant,
    /// When the status line was last drawn; `None` if there is no status line.
    drawn: Option<Instant>,
    /// For a session that reads files.
    meter: Option<Meter>,
    census: Option<Census>,
    rows: u64,
    /// What the collectors count, by label.
    counts: BTreeMap<&'static str, u64>,
    lost: u64,
}

impl Progress {
    /// How fresh the status line's figures are.
    pub const SLICE_INTERVAL: Duration = Duration::from_millis(500);

    /// Returns whether standard error is a terminal that can show a status line.
    pub fn can_draw() -> bool {
        io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    /// Makes the display for a live session. It warns about `targets` even with no status line.
    pub fn new(targets: &Targets, status_line: bool) -> Self {
        let comms = targets.comms.iter().map(|glob| format!("--comm '{}'", glob.text));
        let cgroups = targets.cgroups.iter().map(|glob| format!("--cgroup '{}'", glob.text));
        Self {
            patterns: comms.chain(cgroups).collect::<Vec<_>>().join(" or "),
            ends_with_targets: !targets.is_open_ended() && targets.launched.is_none(),
            began: Instant::now(),
            drawn: status_line.then(Instant::now),
            meter: None,
            census: None,
            rows: 0,
            counts: BTreeMap::new(),
            lost: 0,
        }
    }

    /// Makes a display with no status line, and no targets to warn about.
    pub fn silent() -> Self {
        Self::new(&Targets::default(), false)
    }

    /// Makes the display for a session that reads files, whose status line shows `meter`.
    pub fn of_reading(meter: Meter, status_line: bool) -> Self {
        let mut progress = Self::new(&Targets::default(), status_line);
        progress.meter = Some(meter);
        progress
    }

    /// Updates the status line's figures from an input, and warns about the targets if need be.
    pub(super) fn observe(&mut self, input: &Input, collectors: &[&Collector]) {
        match input {
            Input::Events(events) => self.rows += events.len() as u64,
            Input::Flow(events) => self.rows += events.len() as u64,
            Input::Slice(slice) if self.drawn.is_some() => {
                for collector in collectors {
                    let Some((label, count)) = collector.progress else { continue };
                    let counts = slice.groups.values().map(|group| count(collector, &group.tables));
                    *self.counts.entry(label).or_default() += counts.sum::<u64>();
                }
                self.lost += slice.quality.lost.values().sum::<u64>();
            }
            Input::Census(census) => self.count_threads(*census),
            _ => {}
        }
    }

    fn count_threads(&mut self, now: Census) {
        let before = self.census.replace(now);
        if before.is_none() && !now.matched && !self.patterns.is_empty() {
            self.say(&format!("warning: nothing matches {} yet; waiting for it", self.patterns));
        }
        let named_ended =
            before.is_some_and(|census| census.named_alive > 0) && now.named_alive == 0;
        if self.ends_with_targets && named_ended && now.alive > 0 {
            self.say("the given processes have exited; still tracing their descendants");
        }
    }

    fn say(&self, message: &str) {
        self.erase();
        console::say(message);
    }

    /// Clears the status line, if there is one, so that other text can be written.
    pub(super) fn erase(&self) {
        if self.drawn.is_some() {
            console::write(ERASE_LINE);
        }
    }

    /// Redraws the status line, if there is one and it was not drawn just now.
    pub(super) fn refresh(&mut self) {
        if self.drawn.is_none_or(|drawn| drawn.elapsed() < REDRAW_INTERVAL) {
            return;
        }
        self.drawn = Some(Instant::now());
        let seconds = self.began.elapsed().as_secs_f64();
        let mut line = format!(
            "{seconds:.1} s  {}",
            self.meter.as_ref().map_or_else(|| self.counts(), Meter::to_string)
        );
        // A line that wraps could not be erased.
        let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        line.truncate(usize::from(columns.wrapping_sub(1)));
        console::write(&format!("{ERASE_LINE}{line}"));
    }

    fn counts(&self) -> String {
        let mut line = format!("threads: {}", self.census.map_or(0, |census| census.alive));
        for (label, count) in self.counts.iter().chain([(&"rows", &self.rows)]) {
            if *count > 0 {
                line += &format!("  {label}: {count}");
            }
        }
        line + &format!("  lost: {}", self.lost)
    }

    /// Returns a note for the report if the targets' patterns have never matched a thread.
    pub(super) fn note(&self) -> Option<String> {
        let never_matched =
            self.census.is_some_and(|census| census.ever == 0) && !self.patterns.is_empty();
        never_matched.then(|| format!("nothing matched {}", self.patterns))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
