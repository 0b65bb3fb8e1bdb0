//! The tables of calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::calls::{Call, CallTable};
use crate::model::histogram::{self, Histogram};
use crate::model::table::Column::{self, Sum};
use crate::model::table::{Table, Tables};

/// Entries, and errors.
impl Table for Call {
    const NAME: &'static str = "call";
    const COLUMNS: &'static [Column] = &[Sum; 2];
}

/// The count and the time of the returns in one bucket of durations.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Returned {
    pub call: Call,
    pub bucket: u16,
}

impl Table for Returned {
    const NAME: &'static str = "returns";
    const COLUMNS: &'static [Column] = &[Sum; 2];

    fn check(&self) -> Result<(), String> {
        histogram::check_bucket(self.bucket)
    }
}

/// A call's rows of both.
#[derive(Clone, Debug)]
pub struct CallStats {
    pub call: Call,
    pub entered: u64,
    pub returns: Returns,
}

/// The calls that were seen to enter and to return.
#[derive(Clone, Debug, Default)]
pub struct Returns {
    pub errors: u64,
    pub durations: Histogram,
}

impl CallStats {
    /// Makes a row for a call that was entered this many times, with no returns recorded.
    pub fn untimed(call: Call, entered: u64) -> Self {
        Self { call, entered, returns: Returns::default() }
    }

    /// Adds the row to the tables.
    pub fn add_to(&self, tables: &mut Tables) {
        tables.add(self.call.clone(), [self.entered, self.returns.errors]);
        for (bucket, count, ns) in self.returns.durations.buckets() {
            tables.add(Returned { call: self.call.clone(), bucket }, [count, ns]);
        }
    }

    /// Returns the rows of one kind of call, in the order of their names.
    pub fn all_in(tables: &Tables, table: CallTable) -> Vec<Self> {
        let mut rows = BTreeMap::new();
        for (call, [entered, errors]) in tables.rows::<Call, 2>() {
            let returns = Returns { errors, ..Returns::default() };
            rows.insert(call, Self { call: call.clone(), entered, returns });
        }
        for (Returned { call, bucket }, [count, ns]) in tables.rows() {
            let row = rows.entry(call).or_insert_with(|| Self::untimed(call.clone(), 0));
            row.returns.durations.add(*bucket, count, ns);
        }
        rows.into_values().filter(|row| row.call.table == table).collect()
    }
}

impl Returns {
    /// Adds the errors and durations of `other` to these.
    pub fn merge(&mut self, other: &Self) {
        self.errors += other.errors;
        self.durations.merge(&other.durations);
    }
}
