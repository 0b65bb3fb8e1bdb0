//! Adding up the samples of one event, each by its period as `perf report` does.

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashMap;

use crate::collectors::{cpu, offcpu};
use crate::files::reading::Reading;
use crate::files::stacks::count_in_each_profile;
use crate::model::name::{cut, printable};
use crate::model::weight::{
    UNNAMED_EVENT, Weight, is_cpu_time, is_other_than_cpu_time, split_modifiers,
};

const MAX_EVENT_BYTES: usize = 256;

#[derive(Default)]
pub struct Tally {
    /// Samples of different events do not add up, so only those of one count. It has several names
    /// if it was sampled apart in user space and in the kernel.
    names: Vec<Vec<u8>>,
    is_preferred: bool,
    /// The samples and the sum of their periods, by the number of their stack.
    stacks: HashMap<u32, (u64, u64)>,
    samples: u64,
    other_samples: u64,
    /// The shortest period and the longest. A sample without one has 1.
    periods: Option<(u64, u64)>,
    has_periods: bool,
}

/// A processor with two kinds of core has one event under two names.
fn on_any_core(event: &[u8]) -> Cow<'_, [u8]> {
    event
        .strip_prefix(b"cpu_atom/")
        .map_or(event.into(), |rest| [b"cpu_core/", rest].concat().into())
}

/// Whether an event measures what the profile that was asked for is of.
fn is_preferred(event: &[u8], reading: &Reading) -> bool {
    let event = printable(event);
    let profiles = &reading.profiles;
    match event.starts_with("offcpu-time") {
        true => profiles.contains(&offcpu::KIND),
        false => profiles.contains(&cpu::KIND) && is_cpu_time(&event),
    }
}

/// Whether two names are of one event at different levels of privilege, as `cycles:u` and
/// `cycles:k` are. If the levels overlapped, adding them would count some time twice.
fn complement_each_other(first: &[u8], second: &[u8]) -> bool {
    const LEVELS: [char; 3] = ['u', 'k', 'h'];
    let names = [first, second].map(printable);
    let [(event, modifiers), (other_event, other_modifiers)] =
        names.each_ref().map(|name| split_modifiers(name));
    event == other_event
        && modifiers.contains(LEVELS)
        && other_modifiers.contains(LEVELS)
        && !LEVELS.iter().any(|&level| modifiers.contains(level) && other_modifiers.contains(level))
}

impl Tally {
    /// Whether a sample of this event counts. Those of the first event do, until one that measures
    /// time takes its place.
    pub fn accepts(&mut self, event: &[u8], reading: &Reading) -> bool {
        let event = on_any_core(cut(event, MAX_EVENT_BYTES));
        if self.names.iter().any(|name| **name == *event) {
            return true;
        }
        let has_event = !self.names.is_empty();
        if has_event && self.names.iter().all(|name| complement_each_other(name, &event)) {
            self.names.push(event.into());
            return true;
        }
        let is_better = !self.is_preferred && is_preferred(&event, reading);
        if has_event && !is_better {
            self.other_samples += 1;
            return false;
        }
        *self = Self {
            names: vec![event.into()],
            is_preferred: is_better,
            other_samples: self.other_samples + self.samples,
            ..Self::default()
        };
        true
    }

    /// Adds a sample of the event that was last accepted.
    pub fn add(&mut self, stack: u32, period: Option<u64>) {
        self.has_periods |= period.is_some();
        let period = period.unwrap_or(1);
        let (shortest, longest) = self.periods.unwrap_or((period, period));
        self.periods = Some((shortest.min(period), longest.max(period)));
        let (samples, sum) = self.stacks.entry(stack).or_default();
        *samples += 1;
        *sum = sum.saturating_add(period);
        self.samples += 1;
    }

    /// Passes on the values: numbers of samples if all weigh the same, and else sums of periods.
    pub fn finish(self, reading: &mut Reading) -> Result<()> {
        let Some((shortest, longest)) = self.periods else { return Ok(()) };
        let names = self.names.iter().map(|name| printable(name));
        let names: Vec<_> =
            names.map(|name| if name.is_empty() { UNNAMED_EVENT.into() } else { name }).collect();
        let event = &*names[0];
        let names = names.join(" and ");
        if !self.is_preferred && is_other_than_cpu_time(event) {
            reading.quality().note(format!("these are samples of {names}, and not of CPU time"));
        }
        if self.other_samples > 0 {
            reading.quality().note(format!(
                "only the samples of {names} are counted, and not {} of other events; \
                 `perf script --per-event-dump` writes a file for each",
                self.other_samples
            ));
        }
        let is_weighted = shortest != longest;
        let weight = if is_weighted {
            reading.quality().note(format!(
                "the samples of {names} have different periods, so each is weighted by its period"
            ));
            Weight::Periods { event: event.into() }
        } else if self.has_periods && longest > 0 {
            Weight::Samples { event: event.into(), period: longest }
        } else if is_other_than_cpu_time(event) {
            Weight::Counts { event: event.into() }
        } else {
            Weight::Plain
        };
        let factor = reading.weigh_as(&weight)?;
        self.stacks.into_iter().try_for_each(|(stack, (samples, periods))| {
            let value = if is_weighted { periods } else { samples };
            count_in_each_profile(reading, stack, value.saturating_mul(factor))
        })
    }
}
