//! The D statements that print the timeline's rows, and the events that those become.

use std::collections::HashMap;

use anyhow::Result;

use crate::backend::dtrace::records::Record;
use crate::backend::dtrace::script::{Point, Script};
use crate::backend::dtrace::translate::{Clock, Reader, Stream, amount};
use crate::backend::dtrace::{Facility, Part, Systems};
use crate::model::event::{Event, Op};
use crate::model::input::Input;
use crate::model::name::Comm;

pub const PART: Part = Part {
    caveats: &[(
        Systems::Only("freebsd"),
        "the socket bytes of 32-bit and Linux programs, and of aio_readv and aio_writev, may not \
         be seen",
    )],
    uses: |_| &[Facility::Transfers, Facility::ThreadStates],
    write,
    stream: Some(Stream {
        kinds: &["ran", "read", "write"],
        is_sorted: true,
        open: |_| Box::new(Events::default()),
    }),
    ..Part::EMPTY
};

fn write(script: &mut Script, point: Point) -> Result<()> {
    let row = |kind, numbers: &[&str]| script.record(kind, numbers, &["$PROCESS_NAME"]);
    match point {
        Point::Transfer { is_write } => {
            let kind = if is_write { "write" } else { "read" };
            script.join(row(kind, &["timestamp", "pid", "tid", "this->bytes"]));
        }
        Point::Departure => {
            script.join(row(
                "ran",
                &["this->now", "pid", "tid", "this->ran", "this->next == $ENDED"],
            ));
        }
        Point::Renumbering => {
            let last = row("ran", &["this->now", "pid", "this->thread", "0", "1"]);
            script.clause("$EXEC", "this->next", &[last]);
        }
        _ => {}
    }
    Ok(())
}

#[derive(Default)]
struct Events {
    /// By pid and tid: the CPU time of each thread that has had its START.
    started: HashMap<(u32, u32), u64>,
    last_row_ns: u64,
}

impl Reader for Events {
    fn take(&mut self, records: &[Record], clock: Clock) -> Vec<Input> {
        self.last_row_ns = self.last_row_ns.max(clock.started_ns());
        let mut events = Vec::new();
        for record in records {
            let [time, pid, tid] = record.numbers();
            let row = Event {
                wall_ns: clock.to_unix(time),
                pid: pid as u32,
                tid: tid as u32,
                comm: Comm::new(record.text(0)),
                op: Op::Start,
            };
            self.add_events(record, row, &mut events);
        }
        vec![Input::Events(events)]
    }
}

impl Events {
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
