//! The aggregations that only grow, as they were printed at one moment.

use std::collections::HashMap;

use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::setup::Setup;
use crate::model::calls::{Call, CallTable};
use crate::model::name::printable;

pub struct Totals<'a> {
    pub setup: &'a Setup<'a>,
    /// The `timestamp` of that moment.
    pub now: i64,
    /// Whether the script has ended.
    pub is_last: bool,
    records: &'a [Record],
    /// The name of each call, by the value that `call_of` has for it in the script.
    call_names: HashMap<i64, String>,
}

impl<'a> Totals<'a> {
    /// Wraps the records of one printing, and learns the names of system calls from them.
    pub(super) fn new(records: &'a [Record], setup: &'a Setup, now: i64, is_last: bool) -> Self {
        let mut totals = Self { setup, now, is_last, records, call_names: HashMap::new() };
        let name = |record: &Record| {
            let [_, abi, number] = record.numbers();
            ((abi << 32 | number & 0xffff_ffff) + 1, totals.syscall(record).name)
        };
        totals.call_names = totals.records("calls").map(name).collect();
        totals
    }

    /// Returns the records of this kind, in the order in which they were printed.
    pub fn records(&self, kind: &'a str) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.records.iter().filter(move |record| record.kind == kind)
    }

    /// Returns the first `N` numbers of each record of this kind.
    pub fn of<const N: usize>(&self, kind: &'a str) -> impl Iterator<Item = [i64; N]> + use<'a, N> {
        self.records(kind).map(Record::numbers)
    }

    /// Returns the records of this kind whose first number is this group's.
    pub fn of_group(
        &self,
        kind: &'a str,
        group: i64,
    ) -> impl Iterator<Item = &'a Record> + use<'a> {
        self.records(kind).filter(move |record| record.numbers() == [group])
    }

    /// Returns the system call of a record that begins with a group, an ABI and a call's number.
    pub fn syscall(&self, record: &Record) -> Call {
        let [_, abi, number] = record.numbers();
        match self.setup.dialect.abis.get(abi as usize) {
            Some(abi) => Call::syscall(*abi, number),
            None => Call {
                table: CallTable::Syscall,
                name: printable(record.text(0)).into(),
                number,
                abi: None,
            },
        }
    }

    /// Returns the name of the call that a value of the script's `call_of` stands for.
    pub fn call_name(&self, call: i64) -> Option<String> {
        self.call_names.get(&call).cloned()
    }
}
