//! The traces of rr, the recorder for reverse debugging: its events, counted in tables.

pub mod dump;
pub mod folder;
pub mod old;

use foldhash::HashMap;

use super::text;
use crate::model::calls::{Abi, Call, CallTable, Operation};
use crate::model::name::printable;
use crate::model::table;

pub const RAW_DUMP_OF_TODAY: &str = "it is the output of `rr dump -r` from a modern rr, which \
    does not say which system call an event is; use `rr dump | tracer report -`";

/// Returns whether a line is the heading of today's `rr dump -r`, which tracer refuses.
pub fn is_raw_dump_of_today(line: &[u8]) -> bool {
    text::words(line).take(4).eq(["global_time", "tid", "reason", "ticks"].map(str::as_bytes))
}

/// What tells the rows of a table apart, beside their names.
type Key = (CallTable, i64, Option<Abi>);

#[derive(Default)]
struct Tables {
    /// An empty name is left for the number to give.
    counts: HashMap<Key, HashMap<Box<[u8]>, u64>>,
    operations: HashMap<(Abi, i64), Option<Operation>>,
}

impl Tables {
    fn count(&mut self, key: Key, name: &[u8]) {
        let names = self.counts.entry(key).or_default();
        match names.get_mut(name) {
            Some(count) => *count += 1,
            None => drop(names.insert(name.into(), 1)),
        }
    }

    /// `arguments` gives the call's first two.
    fn count_operation(
        &mut self,
        abi: Abi,
        number: i64,
        arguments: impl FnOnce() -> Option<[i32; 2]>,
    ) -> Option<()> {
        let operation = self
            .operations
            .entry((abi, number))
            .or_insert_with(|| Operation::of(abi.syscall_name(number)?));
        if let Some(operation) = *operation {
            let (table, number) = operation.row(arguments()?);
            self.count((table, number, None), b"");
        }
        Some(())
    }

    /// `name_of` names a system call or an event by its number.
    fn into_tables(self, name_of: fn(i64) -> String) -> table::Tables {
        let mut tables = table::Tables::default();
        for ((table, number, abi), names) in self.counts {
            for (name, count) in names {
                let name = match table {
                    _ if !name.is_empty() => printable(&name).into(),
                    CallTable::Futex | CallTable::Fcntl | CallTable::Socketcall => {
                        Call::operation(table, number).name
                    }
                    CallTable::InstructionsPerBranch => number.to_string(),
                    _ => name_of(number),
                };
                tables.add(Call { table, name, number, abi }, [count]);
            }
        }
        tables
    }
}
