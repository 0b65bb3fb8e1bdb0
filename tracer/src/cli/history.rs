//! `tracer history`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Usage;
use super::daemon::state_dir;
use super::report::Report;
use super::reporting::Reporting;
use crate::history::{Folder, Window, times, usual_collectors};
use crate::incidents;
use crate::model::name::shell_word;
use crate::model::options::Replay;
use crate::model::period::Period;

/// Report on a past time, from the history that the daemon keeps
///
/// A TIME is -10m, 14:05, a date and time as in RFC 3339, or Unix seconds.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct History {
    /// The daemon's state_dir [default: that of /etc/tracer/tracer.toml, or /var/lib/tracer]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Only this group; `?` stands for any character (repeatable)
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// The start of the window [default: five minutes before its end]
    #[arg(long, alias = "since", value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,
    /// The end of the window [default: now]
    #[arg(long, alias = "until", value_name = "TIME", allow_hyphen_values = true)]
    to: Option<String>,
    /// Compare with an earlier window of the same length, which starts at this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, conflicts_with = "out_dir")]
    diff: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
}

const EXAMPLES: &str = "\
Examples:
  sudo tracer history                                  the last five minutes of all groups
  sudo tracer history --group web --from 14:05 --to 14:10
  sudo tracer history --group web --from -1h -o web.html
  sudo tracer history --group web --diff -1h           what has changed since an hour ago";

impl History {
    /// Reads the window, or with `--diff` two, and writes the reports. Returns the exit status.
    pub fn execute(self) -> Result<u8> {
        let window = times::window(self.from.as_deref(), self.to.as_deref(), ["--from", "--to"]);
        let window = window.map_err(Usage)?;
        let earlier =
            self.diff.as_deref().map(|start| times::window_like(&window, start, "--diff"));
        let earlier = earlier.transpose().map_err(Usage)?;
        let formats =
            Vec::from_iter(self.reporting.requests()?.iter().map(|request| request.format));
        let usual = usual_collectors(&formats, earlier.is_some());
        let command = self.command(&window);
        let state_dir = state_dir(self.state_dir);
        let folder = Folder::under(&state_dir);
        let read = |times| {
            folder.read(&Window { times, groups: self.group.clone(), max_rows: usize::MAX })
        };

        let report = Report::with(self.reporting, earlier.is_some());
        let complete = match earlier {
            Some(earlier) => report.write_changes(|| {
                Ok([read(earlier)?, read(window)?].map(|excerpt| excerpt.into_input(&usual)))
            })?,
            None => {
                let mut excerpt = read(window)?;
                if let count @ 1.. = count_incidents(&state_dir, &excerpt.period) {
                    let note = format!(
                        "{count} incident(s) began in this time; `tracer incidents` lists them"
                    );
                    excerpt.period.quality.note(note);
                }
                let collectors = excerpt.description.collectors.clone();
                let diagnosis = excerpt.diagnosis_of_each_group();
                let replay = Replay { command, collectors, is_excerpt: true };
                report.write(excerpt.into_input(&usual), Some(replay), diagnosis)?
            }
        };
        Ok(report.exit_status(complete))
    }

    /// Returns the command that gives the same window at any later time.
    fn command(&self, window: &Range<u64>) -> String {
        let mut words = vec!["tracer history".into()];
        let folder = self.state_dir.iter().map(|path| path.as_os_str().as_encoded_bytes());
        words.extend(folder.map(|path| format!("--state-dir {}", shell_word(path))));
        words.extend(
            self.group.iter().map(|name| format!("--group {}", shell_word(name.as_bytes()))),
        );
        let [from, to] = [window.start, window.end].map(|ns| ns / 1_000_000_000);
        words.push(format!("--from {from} --to {}", to.max(from + 1)));
        words.join(" ")
    }
}

/// An answer names the worst of a window, and a wide one can have much else in it.
fn count_incidents(state_dir: &Path, period: &Period) -> usize {
    let folder = incidents::Folder::under(state_dir);
    let newest_first = folder.list(None).into_iter().flatten().flatten().map(|(_, one)| one);
    let since = newest_first.take_while(|incident| incident.time_ns >= period.times.start);
    since
        .filter(|incident| {
            incident.time_ns < period.times.end && period.groups.contains_key(&incident.group)
        })
        .count()
}
