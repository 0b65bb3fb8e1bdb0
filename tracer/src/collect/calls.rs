//! `syscall`, `futex`, `fcntl`, `socketcall` and their like: calls by name or operation.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Collector, Options};
use crate::model::calls::{CallStats, CallTable, Returns};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::report::{Body, Table};

struct Calls {
    table: CallTable,
    options: Options,
    rows: Vec<CallStats>,
}

/// Makes the collector that reports the calls of one table.
pub fn collector(table: CallTable, options: &Options) -> Box<dyn Collector> {
    Box::new(Calls { table, options: options.clone(), rows: Vec::new() })
}

impl Collector for Calls {
    fn require(&self, needs: &mut Needs) {
        needs.call_tables.insert(self.table);
        needs.latency |= self.options.latency;
    }

    fn fold(&mut self, input: &Input) {
        if let Input::Snapshot(snapshot) = input {
            let mine = snapshot.calls.iter().filter(|row| row.call.table == self.table);
            self.rows = mine.cloned().collect();
        }
    }

    fn report(&mut self, _: &mut Quality) -> Body {
        let mut by_call = BTreeMap::new();
        for CallStats { call, entered, returns } in std::mem::take(&mut self.rows) {
            let row = by_call.entry(call.clone()).or_insert(CallStats::untimed(call, 0));
            row.entered += entered;
            row.returns.merge(&returns);
        }
        let mut rows: Vec<_> = by_call.into_values().collect();
        rows.sort_by_key(|row| Reverse(row.entered));
        let total = rows.iter().map(|row| row.entered).sum();
        let returns = (self.options.latency && self.table <= CallTable::Socketcall).then(|| {
            let mut all = Returns::default();
            rows.iter().for_each(|row| all.merge(&row.returns));
            all
        });
        let mut abis = rows.iter().filter_map(|row| row.call.abi);
        let mixes_abis = abis.next().is_some_and(|first| abis.any(|abi| abi != first));
        rows.truncate(self.options.top.unwrap_or(usize::MAX));
        Body::Table(Table { kind: self.table, rows, total, returns, mixes_abis })
    }
}
