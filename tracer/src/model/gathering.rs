//! Making periods of the slices of a backend that has rules.

use super::period::{Period, PeriodSum};
use super::quality::Quality;
use super::slice::Names;
use super::table::Tables;

/// A slice whose groups have the names that people know them by.
pub struct NamedSlice {
    pub end_ns: u64,
    pub groups: Vec<(String, Tables)>,
    pub names: Names,
    pub quality: Quality,
}

#[derive(Default)]
pub struct Gathering {
    waiting: Vec<NamedSlice>,
    /// The backend's frames and stacks, since its numbering last began.
    names: Names,
    last_end_ns: u64,
}

impl Gathering {
    /// Takes the next slice.
    pub fn add(&mut self, slice: NamedSlice) {
        self.waiting.push(slice);
    }

    /// Adds up the slices to `end_ns`, which was at this Unix time. Those of a scrape can overtake the
    /// rest, and then wait.
    pub fn finish(&mut self, end_ns: u64, unix_ns: u64) -> Period {
        let mut sum = PeriodSum::default();
        let slices = self.waiting.extract_if(.., |slice| slice.end_ns <= end_ns);
        for NamedSlice { end_ns: own_end_ns, groups, names, mut quality } in slices {
            if names.begins_anew {
                self.names = Names::default();
            }
            self.names.frames.extend(names.frames);
            self.names.stacks.extend(names.stacks);
            self.names.threads = names.threads;
            // Each has all the notes so far, and some of those have a running count.
            quality.notes.retain(|_| own_end_ns == end_ns);
            sum.add(groups, &self.names, &quality);
        }
        let ns = end_ns - std::mem::replace(&mut self.last_end_ns, end_ns);
        sum.finish(unix_ns.saturating_sub(ns)..unix_ns)
    }
}
