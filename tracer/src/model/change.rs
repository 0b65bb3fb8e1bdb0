//! How a report differs between two inputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::profile::{Label, ProfileKind};

pub struct Changes {
    pub measures: Vec<Measure>,
    pub stacks: Option<StackChanges>,
    /// How many rows to show of each measure.
    pub top: Option<usize>,
}

/// One column of a report.
pub struct Measure {
    /// It ends in `_ns` if it is a time.
    pub name: &'static str,
    /// The greatest change first, ties by name.
    pub rows: Vec<Change>,
    /// `None` if the rows do not add up.
    pub total: Option<Change>,
}

pub struct Change {
    pub name: String,
    pub before: u64,
    pub after: u64,
}

impl Change {
    /// Returns the later value minus the earlier one.
    pub fn amount(&self) -> i64 {
        self.after.wrapping_sub(self.before).cast_signed()
    }
}

pub struct StackChanges {
    pub kind: ProfileKind,
    pub unit: &'static str,
    pub labels: Vec<Label>,
    /// See [`super::profile::Profile::qualnames`].
    pub qualnames: BTreeMap<String, Arc<str>>,
    /// Numbers of labels, the root first, with the values before and after.
    pub rows: Vec<(Vec<u32>, [u64; 2])>,
}

impl StackChanges {
    /// Returns the sums over all stacks, before and after.
    pub fn totals(&self) -> [u64; 2] {
        [0, 1].map(|side| self.rows.iter().map(|(_, values)| values[side]).sum())
    }
}
