//! `python`, `python-flow` and `gil`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Collector, Options};
use crate::model::input::Input;
use crate::model::plan::Needs;
use crate::model::python::{FunctionStats, GilWait, Rows};
use crate::model::quality::Quality;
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
    functions: Vec<FunctionStats>,
    waits: Vec<GilWait>,
}

/// Makes the `python`, `python-flow` or `gil` collector, as `kind` says.
pub fn collector(kind: Kind, options: &Options) -> Box<dyn Collector> {
    Box::new(Python { kind, options: options.clone(), functions: Vec::new(), waits: Vec::new() })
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
        match (self.kind, input) {
            (Kind::Calls, Input::Snapshot(snapshot)) => self.functions.clone_from(&snapshot.python),
            (Kind::Gil, Input::Snapshot(snapshot)) => self.waits.clone_from(&snapshot.gil),
            _ => {}
        }
    }

    fn report(&mut self, quality: &mut Quality) -> Body {
        let functions = std::mem::take(&mut self.functions);
        let top = self.options.top;
        match self.kind {
            Kind::Calls if quality.lost.contains_key("python_jit") => {
                quality.note(JIT_NOTE);
                Body::Functions(Rows { all: Vec::new(), top })
            }
            Kind::Calls => Body::Functions(Rows { all: by_function(functions), top }),
            Kind::Flow => Body::Streamed,
            Kind::Gil => Body::Gil(Rows { all: by_holder(std::mem::take(&mut self.waits)), top }),
        }
    }
}

/// Adds up the rows of each function, which may have been counted in several interpreters.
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

fn by_holder(rows: Vec<GilWait>) -> Vec<GilWait> {
    let mut sums = BTreeMap::<_, u64>::new();
    for row in rows.into_iter().filter(|row| row.wait_ns > 0) {
        let key = (row.waiter_tid, row.holder_tid, row.instances, row.holder_function);
        *sums.entry(key).or_default() += row.wait_ns;
    }
    let row = |((waiter_tid, holder_tid, instances, holder_function), wait_ns)| GilWait {
        waiter_tid,
        holder_tid,
        instances,
        holder_function,
        wait_ns,
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.wait_ns));
    rows
}
