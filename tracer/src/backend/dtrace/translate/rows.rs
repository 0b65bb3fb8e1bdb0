//! The rows of the timeline and of Python's flow. They come a CPU at a time, so they wait here
//! until none that is earlier can be expected.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::totals::{PythonFilter, function};
use super::{Clock, amount};
use crate::backend::dtrace::records::Record;
use crate::model::event::{Event, Op};
use crate::model::input::Input;
use crate::model::name::Comm;
use crate::model::plan::Needs;
use crate::model::python::FlowEvent;

/// Forty of dtrace's rounds over the CPUs.
const DELAY_NS: i64 = 2_000_000_000;
const ROWS_PER_BATCH: usize = 4096;

pub struct Rows {
    filter: PythonFilter,
    /// By time, and then in the order in which they came.
    waiting: BTreeMap<(i64, u64), Record>,
    count: u64,
    passed_until: i64,
    /// By pid and tid: the CPU time of each thread that has had its START.
    started: HashMap<(u32, u32), u64>,
    last_row_ns: u64,
    /// How many came after later ones had been passed on.
    pub late: u64,
}

impl Rows {
    /// Creates an empty queue, which filters Python's flow by the globs in `needs`.
    pub fn new(needs: &Needs) -> Self {
        let (waiting, started) = Default::default();
        Self {
            filter: PythonFilter::new(needs),
            waiting,
            count: 0,
            passed_until: 0,
            started,
            last_row_ns: 0,
            late: 0,
        }
    }

    /// Queues the record of a row. If later rows have already been passed on, it is dropped and
    /// counted in `late`.
    pub fn add(&mut self, record: Record) {
        let [time] = record.numbers();
        self.count += 1;
        if time < self.passed_until {
            self.late += 1;
        } else {
            self.waiting.insert((time, self.count), record);
        }
    }

    /// Moves to `outbox`, in order, the rows that are more than `DELAY_NS` older than `now`. With
    /// no `now`, it moves all that are left.
    pub fn pass_on(&mut self, now: Option<i64>, clock: Clock, outbox: &mut VecDeque<Input>) {
        self.passed_until = now.map_or(i64::MAX, |now| now - DELAY_NS).max(self.passed_until);
        self.last_row_ns = self.last_row_ns.max(clock.to_unix(clock.began));
        let later = self.waiting.split_off(&(self.passed_until, 0));
        let mut events = Vec::new();
        let mut flow = Vec::new();
        for record in std::mem::replace(&mut self.waiting, later).into_values() {
            let [time, pid, tid, value, first_line, line] = record.numbers();
            let wall_ns = clock.to_unix(time);
            let pid = pid as u32;
            let tid = tid as u32;
            if record.kind == "flow" {
                let function = Some(function(&record, first_line))
                    .filter(|function| self.filter.allows(function));
                flow.extend(function.map(|function| FlowEvent {
                    wall_ns,
                    pid,
                    tid,
                    is_call: value != 0,
                    function,
                    line: line as u32,
                }));
            } else {
                let row =
                    Event { wall_ns, pid, tid, comm: Comm::new(record.text(0)), op: Op::Start };
                self.add_events(&record, row, &mut events);
            }
        }
        outbox.extend(events.chunks(ROWS_PER_BATCH).map(|rows| Input::Events(rows.into())));
        outbox.extend(flow.chunks(ROWS_PER_BATCH).map(|rows| Input::Flow(rows.into())));
    }

    /// START and EXIT are made here, so that they fit the rows between them.
    fn add_events(&mut self, record: &Record, row: Event, events: &mut Vec<Event>) {
        let [_, _, _, value, has_ended] = record.numbers();
        let op = match &*record.kind {
            "read" => Op::Read { bytes: amount(value) },
            "write" => Op::Write { bytes: amount(value) },
            _ => Op::Sched { cpu_ns: amount(value) },
        };
        let thread = (row.pid, row.tid);
        let ran_ns = op.cpu_ns().unwrap_or(0);
        let cpu_ns = self.started.entry(thread).or_insert_with(|| {
            events.push(Event {
                wall_ns: row.wall_ns.saturating_sub(ran_ns).max(self.last_row_ns).min(row.wall_ns),
                ..row
            });
            0
        });
        *cpu_ns += ran_ns;
        events.push(Event { op, ..row });
        if has_ended != 0 {
            events.extend(
                self.started.remove(&thread).map(|cpu_ns| Event { op: Op::Exit { cpu_ns }, ..row }),
            );
        }
        self.last_row_ns = row.wall_ns;
    }
}
