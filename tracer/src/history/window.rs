//! Reading what the history has of some groups in some time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::encoder::Description;
use super::{Folder, MAX_FILE_NS, answers};
use crate::collectors;
use crate::collectors::requests::tables::end_open_requests;
use crate::collectors::summary::report::Diagnosis;
use crate::files::Inputs;
use crate::model::glob::is_named;
use crate::model::name::printable;
use crate::model::period::{Period, PeriodSum};
use crate::model::quality::Quality;
use crate::model::slice::Slice;
use crate::model::stack_limits::MAX_DEPTH;
use crate::model::units::{brief, local, now_ns};
use crate::recording::Reader;

/// Less than this between two files, or at an end of the window, is no gap.
const GAP_NS: u64 = 1_000_000_000;
/// No slice that has not been thinned is longer, unless its daemon was held up.
pub const MAX_SLICE_NS: u64 = 10_000_000_000;
const MAX_LISTED: usize = 20;

pub struct Window {
    /// In Unix time.
    pub times: Range<u64>,
    /// All of them, if there are none.
    pub groups: Vec<String>,
    /// A window with more rows and stacks than this is refused, as they take too much memory.
    pub max_rows: usize,
}

/// What the history has of a window.
pub struct Excerpt {
    pub period: Period,
    /// The time that it has slices of, which is less than the period's if there are gaps.
    pub covered_ns: u64,
    pub description: Description,
}

#[derive(Default)]
struct Reading {
    sum: PeriodSum,
    covered: Vec<Range<u64>>,
    description: Option<Description>,
    /// The longest slice of any thinned file.
    thinned_to_ns: u64,
    /// What is to be said of the history itself.
    remarks: Quality,
}

impl Folder {
    /// Adds up the slices of a window. Fails if there are none, or none of one of its groups.
    pub fn read(&self, window: &Window) -> Result<Excerpt> {
        let starts = self.times()?;
        let mut reading = Reading::default();
        for time in &starts {
            let start_ns = time.as_nanosecond() as u64;
            let path = self.0.path(*time);
            if start_ns < window.times.end
                && start_ns + MAX_FILE_NS + GAP_NS > window.times.start
                && let Err(error) = reading.add_file(&path, window)
            {
                let name = printable(path.as_os_str().as_encoded_bytes()).into_owned();
                reading.remarks.note(format!("{name} could not be read to its end: {error:#}"));
            }
            ensure!(
                reading.sum.row_count() <= window.max_rows,
                "that window holds too much for a page; choose a shorter one or one group, or run \
                 `tracer history`"
            );
        }
        let Reading { sum, mut covered, description, thinned_to_ns, mut remarks } = reading;
        covered.sort_by_key(|times| times.start);
        let ends = covered
            .first()
            .map(|first| first.start)
            .zip(covered.iter().map(|times| times.end).max());
        let (Some((start, end)), Some(description)) = (ends, description) else {
            let [from, to] = [window.times.start, window.times.end].map(local);
            let written = |time| self.0.path(time).metadata().and_then(|file| file.modified()).ok();
            let end =
                starts.last().and_then(|last| jiff::Timestamp::try_from(written(*last)?).ok());
            let hint = match starts.first().copied().zip(end) {
                Some(ends) => {
                    let [first, last] =
                        <[_; 2]>::from(ends).map(|end| local(end.as_nanosecond() as u64));
                    format!("it begins at {first}, and was last written at {last}")
                }
                None => "a daemon writes its first slice after five seconds".into(),
            };
            let problems: String = remarks.notes.iter().map(|note| format!("; {note}")).collect();
            bail!("the history has nothing from {from} to {to}; {hint}{problems}");
        };
        let mut period = sum.finish(start..end);
        let is_known = |wanted: &&String| period.groups.keys().any(|name| is_named(name, wanted));
        if let Some(unknown) = window.groups.iter().find(|wanted| !is_known(wanted)) {
            let all =
                self.read(&Window { times: window.times.clone(), groups: Vec::new(), ..*window })?;
            let names = Vec::from_iter(all.period.groups.into_keys().take(MAX_LISTED));
            bail!(
                "the history of that time has no group {unknown:?}; it has: {}",
                names.join(", ")
            );
        }
        period.groups.values_mut().for_each(end_open_requests);
        let thinned = match thinned_to_ns {
            0 => String::new(),
            ns => format!(", thinned to slices of {} and to fewer paths of requests", brief(ns)),
        };
        period.quality.note(format!(
            "this is the history from {} to {}{thinned}",
            local(start),
            local(end)
        ));
        if !period.quality.is_complete() {
            period.quality.note("the history counts its losses for all groups together");
        }
        note_gaps(&covered, &window.times, thinned_to_ns, &mut remarks);
        period.quality.merge(&remarks);
        let covered_ns = covered.iter().map(|times| times.end - times.start).sum();
        Ok(Excerpt { period, covered_ns, description })
    }
}

impl Reading {
    /// Adds what a file has of the window, up to any damage.
    fn add_file(&mut self, path: &Path, window: &Window) -> Result<()> {
        let mut reader = match File::open(path) {
            // It has just expired.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => Reader::open(file?)?,
        };
        let started_ns = reader.header.start.started_ns;
        let [from, to] =
            [window.times.start, window.times.end].map(|ns| ns.saturating_sub(started_ns));
        reader.choose(from..to, reader.header.options.wakeup, MAX_DEPTH, &collectors::tables());
        let wanted = window.groups.clone();
        reader.choose_groups(move |name| {
            wanted.is_empty() || wanted.iter().any(|pattern| is_named(name, pattern))
        });
        let outcome = reader.read_until(window.times.end);
        if let Some(slices) = reader.take_slices()? {
            self.sum.move_on();
            self.sum.add(slices.groups, reader.names(), &slices.quality);
            self.covered.push(slices.times);
            let header = reader.header;
            self.thinned_to_ns = self.thinned_to_ns.max(header.thinned_to_ns.unwrap_or(0));
            self.describe(Description { collectors: header.collectors, options: header.options });
        }
        outcome
    }

    /// The window has the options of its last file, and the collectors of any.
    fn describe(&mut self, mut latest: Description) {
        let earlier = self.description.take().map(|earlier| earlier.collectors);
        let earlier = BTreeSet::from_iter(earlier.unwrap_or_else(|| latest.collectors.clone()));
        let own = BTreeSet::from_iter(latest.collectors.iter().cloned());
        for name in earlier.symmetric_difference(&own) {
            self.remarks.note(format!("{name} was collected for only a part of this time"));
        }
        latest.collectors.extend(earlier.difference(&own).cloned());
        self.description = Some(latest);
    }
}

/// A slice is taken or left whole, so the ends of a window may be half of one away from its own.
fn note_gaps(
    covered: &[Range<u64>],
    window: &Range<u64>,
    thinned_to_ns: u64,
    quality: &mut Quality,
) {
    let slack_ns = thinned_to_ns.max(MAX_SLICE_NS) / 2;
    let now_ns = now_ns();
    let mut gaps = Vec::new();
    let mut reached = window.start;
    for (index, times) in covered.iter().enumerate() {
        if times.start > reached + if index == 0 { slack_ns } else { GAP_NS } {
            gaps.push(reached..times.start);
        } else if index > 0 && times.start + GAP_NS < reached {
            quality.note(format!(
                "the clock was set back to {}, so this report covers that time twice",
                local(times.start)
            ));
        }
        reached = if index == 0 { times.end } else { reached.max(times.end) };
    }
    let end = window.end.min(now_ns);
    let is_being_taken = now_ns < reached + MAX_SLICE_NS + GAP_NS;
    if end > reached + slack_ns && !is_being_taken {
        gaps.push(reached..end);
    }
    quality.lose("history_gaps", gaps.len() as u64);
    for gap in gaps.iter().take(MAX_LISTED) {
        quality.note(format!(
            "the history has nothing from {} to {}",
            local(gap.start),
            local(gap.end)
        ));
    }
}

impl Excerpt {
    /// Returns the diagnosis of each of its groups in one, unless it has only one group.
    pub fn diagnosis_of_each_group(&mut self) -> Option<Diagnosis> {
        answers::of_each_group(&mut self.period, &self.description.options, self.covered_ns)
    }

    /// Returns it as an input of reports, which gives those of the `usual` collectors that it has unasked.
    pub fn into_input(self, usual: &[&str]) -> Inputs {
        let Self { period, covered_ns, description: Description { collectors, options } } = self;
        let Period { times, groups, names, quality } = period;
        let mut slice = Slice { end_ns: covered_ns, names, quality, ..Slice::default() };
        groups.values().for_each(|tables| slice.tables().merge(tables));
        let (mut given, on_request): (Vec<_>, Vec<_>) =
            collectors.into_iter().partition(|name| usual.contains(&&**name));
        given.sort_by_key(|name| usual.iter().position(|known| known == name));
        Inputs::of_history(slice, times.start, [given, on_request], options)
    }
}
