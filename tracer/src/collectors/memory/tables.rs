//! The tables of `memory`, beside its profile.
//!
//! Resident bytes are anonymous and shared memory, without the pages of files. A process keeps the
//! name that it had when a row was counted, so its rows belong together by [`Task::identity`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::table::Column::{self, Max, Sum};
use crate::model::table::{Declaration, Owner, Table, Tables};
use crate::model::task::Task;

pub const QUARTER_NS: u64 = 250_000_000;

pub const ALL: &[Declaration] = &[Declaration::of::<ResidentIn>(), Declaration::of::<AddedBy>()];

/// Its lowest, its highest and its last resident size in a quarter of a second.
///
/// A quarter has no row if the size stayed as it was, or was 0 throughout.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResidentIn {
    pub process: Task,
    /// Counted from 0, at the start of the session. In the history it counts from the Unix epoch, and
    /// its row is for a whole slice.
    pub quarter: u64,
}

impl Table for ResidentIn {
    const NAME: &'static str = "resident_in";
    const COLUMNS: &'static [Column] = &[Max; 3];

    fn owner(&self) -> Owner {
        Owner::Process(self.process)
    }
}

/// Of the bytes that a stack added to a process, those that are still held (signed); all of them;
/// the pages that they came in, each of which is a fault; and how many of those were sampled.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AddedBy {
    pub process: Task,
    /// Its number among the slices' names; `None` if its description was lost.
    pub stack: Option<u32>,
}

impl Table for AddedBy {
    const NAME: &'static str = "added_by";
    const COLUMNS: &'static [Column] = &[Sum; 4];
    const HAS_STACKS: bool = true;

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        self.stack = self.stack.and_then(number);
    }

    fn owner(&self) -> Owner {
        Owner::Process(self.process)
    }
}

/// Leaves each process one row of [`ResidentIn`] for all of its quarters.
pub fn thin(tables: &mut Tables) {
    let mut rows = Vec::from_iter(tables.rows::<ResidentIn, 3>());
    rows.sort_unstable_by_key(|(key, _)| key.quarter);
    let mut merged = BTreeMap::new();
    for (key, sizes @ [lowest, highest, last]) in rows {
        let (_, all) = merged.entry(key.process.identity()).or_insert((key.clone(), sizes));
        *all = [lowest.min(all[0]), highest.max(all[1]), last];
    }
    tables.remove::<ResidentIn>();
    merged.into_values().for_each(|(key, sizes)| tables.add(key, sizes));
}
