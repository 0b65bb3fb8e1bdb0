//! Reading a file of the history, whose groups stay apart.

use std::ops::Range;

use anyhow::Result;

use super::Reader;
use crate::model::quality::Quality;
use crate::model::slice::Names;
use crate::model::table::Tables;
use crate::recording::Lost;

/// Some slices in a row, added up. Their numbers are those of [`Reader::names`].
pub struct Slices {
    /// In Unix time.
    pub times: Range<u64>,
    pub groups: Vec<(String, Tables)>,
    /// The notes are those of the last.
    pub quality: Quality,
}

impl Reader {
    /// Passes over the groups whose names fail the test.
    pub fn choose_groups(&mut self, is_chosen: impl Fn(&str) -> bool + Send + 'static) {
        self.is_chosen = Box::new(is_chosen);
    }

    /// Returns the names that have been read so far.
    pub fn names(&mut self) -> &mut Names {
        &mut self.sum.names
    }

    /// Returns the Unix time at which the last slice so far ends, unless the file has ended too.
    pub fn position(&self) -> Option<u64> {
        (!self.has_ended).then_some(self.header.start.started_ns + self.sum.end_ns)
    }

    /// Reads until a slice has reached this Unix time, or the file ends.
    pub fn read_until(&mut self, time_ns: u64) -> Result<()> {
        while self.position().is_some_and(|position| position < time_ns) {
            self.advance()?;
        }
        Ok(())
    }

    /// Returns the chosen slices that have been read since the last call, if there are any.
    pub fn take_slices(&mut self) -> Result<Option<Slices>> {
        let Some(Range { start, end }) = self.covered.take() else { return Ok(None) };
        let mut quality = Quality { notes: self.sum.quality.notes.clone(), ..Quality::default() };
        let mut groups = Vec::new();
        for (name, tables) in &mut self.groups {
            let tables = tables.take_values();
            tables.rows().for_each(|(Lost(reason), [events])| quality.lose(reason, events));
            groups.extend(name.clone().zip(Some(tables)).filter(|(_, rows)| rows.magnitude() > 0));
        }
        groups.iter().try_for_each(|(_, tables)| self.check(tables))?;
        let started_ns = self.header.start.started_ns;
        Ok(Some(Slices { times: started_ns + start..started_ns + end, groups, quality }))
    }
}
