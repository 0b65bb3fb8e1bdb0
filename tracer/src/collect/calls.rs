//! `syscall`, `futex`, `fcntl` and `socketcall`: calls by name or operation.

use std::cmp::Reverse;

use super::{Collector, Options};
use crate::model::calls::{CallStats, CallTable, Returns};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::report::{Body, Table};

struct Calls {
    table: CallTable,
    options: Options,
    rows: Vec<CallStats>,
}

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

    fn report(&mut self, _: &mut Vec<String>) -> Body {
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_by(|a, b| (Reverse(a.entered), &a.call).cmp(&(Reverse(b.entered), &b.call)));
        let total = rows.iter().map(|row| row.entered).sum();
        let returns = self.options.latency.then(|| {
            let mut all = Returns::default();
            rows.iter().for_each(|row| all.merge(&row.returns));
            all
        });
        let mixes_abis = rows.windows(2).any(|pair| pair[0].call.abi != pair[1].call.abi);
        rows.truncate(self.options.top.unwrap_or(usize::MAX));
        Body::Table(Table { kind: self.table, rows, total, returns, mixes_abis })
    }
}
