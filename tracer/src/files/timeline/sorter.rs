//! The order of a timeline's rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, ensure};

use super::accounts::Accounts;
use crate::files::reading::Reading;
use crate::model::event::Event;

/// DTrace writes one CPU's rows after another's, so a row may come this many too late.
const MAX_DISORDER: usize = 1 << 17;

/// Puts rows in the order of time, and those of one time in the order in which they came.
#[derive(Default)]
pub struct Sorter {
    in_order: VecDeque<Event>,
    late: BTreeMap<(u64, u64), Event>,
    count: u64,
    accounts: Option<Accounts>,
}

impl Sorter {
    /// Takes the next row of the file.
    pub fn add(&mut self, event: Event, reading: &mut Reading) -> Result<()> {
        self.count += 1;
        ensure!(
            self.accounts.as_ref().is_none_or(|accounts| accounts.now_ns <= event.wall_ns),
            "it is more than {MAX_DISORDER} rows out of order; sort the rows by wall_nsec"
        );
        if self.in_order.back().is_none_or(|last| last.wall_ns <= event.wall_ns) {
            self.in_order.push_back(event);
        } else {
            self.late.insert((event.wall_ns, self.count), event);
        }
        if self.in_order.len() + self.late.len() > MAX_DISORDER {
            self.pass_on(reading).map(drop)
        } else {
            Ok(())
        }
    }

    /// Passes on the earliest row. Returns false if no row is left.
    fn pass_on(&mut self, reading: &mut Reading) -> Result<bool> {
        let first_ns = self.in_order.front().map(|event| Reverse(event.wall_ns));
        let late = self
            .late
            .first_entry()
            .filter(|entry| Some(Reverse(entry.key().0)) > first_ns)
            .map(|entry| entry.remove());
        let Some(event) = late.or_else(|| self.in_order.pop_front()) else { return Ok(false) };
        let accounts = self.accounts.get_or_insert_with(|| {
            Accounts::new(event.wall_ns, reading.begin("csv", event.wall_ns))
        });
        accounts.add(&event)?;
        reading.add_row(event).map(|()| true)
    }

    /// Passes on the rows that are left, and the summary of all.
    pub fn finish(mut self, reading: &mut Reading) -> Result<()> {
        while self.pass_on(reading)? {}
        match self.accounts {
            Some(accounts) => accounts.finish(reading),
            None => {
                reading.begin("csv", 0);
                Ok(())
            }
        }
    }
}
