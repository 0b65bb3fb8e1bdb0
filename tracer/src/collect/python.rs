//! `python`, `python-flow` and `gil`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Collector, Options};
use crate::model::input::{Input, Snapshot};
use crate::model::plan::Needs;
use crate::model::python::{FunctionStats, GilWait, Rows};
use crate::model::report::Body;

const JIT_NOTE: &str = "Python's JIT hid calls, so no counts are given; run the target with \
                        PYTHON_JIT=0, or sample it with -c cpu";

#[derive(Clone, Copy)]
pub enum Kind {
    Calls,
    Flow,
    Gil,
}

struct Python {
    kind: Kind,
    options: Options,
    last: Snapshot,
}

pub fn collector(kind: Kind, options: &Options) -> Box<dyn Collector> {
    Box::new(Python { kind, options: options.clone(), last: Snapshot::default() })
}

impl Collector for Python {
    fn require(&self, needs: &mut Needs) {
        *match self.kind {
            Kind::Calls => &mut needs.python_calls,
            Kind::Flow => &mut needs.python_flow,
            Kind::Gil => &mut needs.gil,
        } = true;
        needs.frames = self.options.frames;
        needs.python_files.clone_from(&self.options.python_files);
        needs.python_functions.clone_from(&self.options.python_functions);
    }

    fn fold(&mut self, input: &Input) {
        if let Input::Snapshot(snapshot) = input {
            let Snapshot { python, gil, quality, .. } = &**snapshot;
            self.last = Snapshot {
                python: python.clone(),
                gil: gil.clone(),
                quality: quality.clone(),
                ..Snapshot::default()
            };
        }
    }

    fn report(&mut self, notes: &mut Vec<String>) -> Body {
        let (last, top) = (std::mem::take(&mut self.last), self.options.top);
        match self.kind {
            Kind::Calls if last.quality.lost.contains_key("python_jit") => {
                notes.push(JIT_NOTE.into());
                Body::Functions(Rows { all: Vec::new(), top })
            }
            Kind::Calls => Body::Functions(Rows { all: by_function(last.python), top }),
            Kind::Flow => Body::Streamed,
            Kind::Gil => Body::Gil(Rows { all: by_holder(last.gil), top }),
        }
    }
}

/// One function may have been counted in several interpreters.
fn by_function(rows: Vec<FunctionStats>) -> Vec<FunctionStats> {
    let mut sums = BTreeMap::<_, [u64; 3]>::new();
    for row in rows {
        let [calls, exclusive, inclusive] = sums.entry(row.function).or_default();
        (*calls, *exclusive, *inclusive) =
            (*calls + row.calls, *exclusive + row.exclusive_ns, *inclusive + row.inclusive_ns);
    }
    let row = |(function, [calls, exclusive_ns, inclusive_ns]): (_, [u64; 3])| FunctionStats {
        function,
        calls,
        exclusive_ns,
        inclusive_ns,
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.calls));
    rows
}

fn by_holder(mut rows: Vec<GilWait>) -> Vec<GilWait> {
    rows.sort_by_key(|row| (Reverse(row.wait_ns), row.waiter_tid, row.holder_tid));
    rows
}
