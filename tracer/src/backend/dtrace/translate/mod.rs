//! From the script's records to slices and events.

mod rows;
mod stacks;
mod totals;

use std::collections::{BTreeMap, VecDeque};

use self::rows::Rows;
use self::stacks::Stacks;
pub use self::totals::Totals;
use super::records::Record;
use super::setup::Setup;
use crate::model::input::{Answer, Input};
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::model::slice::{Origin, Slice, ThreadName};
use crate::model::table::Tables;

/// How much may wait for an output that is slow or stuck. Beyond the first, rows and long waits are
/// dropped and counted. Beyond the second, a later slice stands for those that are due.
const MAX_WAITING_ROWS: usize = 1 << 20;
const MAX_WAITING_SLICES: usize = 32;
/// A chronology takes the memory of about so many rows.
const ROWS_PER_WAIT: usize = 32;
const ROWS_PER_BATCH: usize = 4096;

fn rows_in(input: &Input) -> usize {
    match input {
        Input::Events(rows) => rows.len(),
        Input::Flow(rows) => rows.len(),
        Input::SlowWait(_) => ROWS_PER_WAIT,
        _ => 0,
    }
}

/// What a collector makes of the aggregations for one group: all that they have counted so far.
pub struct Reading<'a> {
    pub group: i64,
    pub needs: &'a Needs,
    pub tables: Tables,
    pub threads: Vec<ThreadName>,
    pub quality: &'a mut Quality,
}

/// The records of a collector that are printed as things happen.
#[derive(Clone, Copy)]
pub struct Stream {
    pub kinds: &'static [&'static str],
    /// They are read late, in the order of their first number, which is their time.
    pub is_sorted: bool,
    pub open: for<'a> fn(&'a Setup<'a>) -> Box<dyn Reader + 'a>,
}

/// Reads the records of a [`Stream`].
pub trait Reader {
    /// Takes the next records, and returns the inputs that they complete.
    fn take(&mut self, records: &[Record], clock: Clock) -> Vec<Input>;

    /// Adds what it has kept for the next slice.
    fn fill(&mut self, _slice: &mut Slice) {}
}

struct OpenStream<'a> {
    stream: Stream,
    rows: Rows,
    reader: Box<dyn Reader + 'a>,
}

/// `timestamp` and `walltimestamp` as the script began. The second is too coarse to read again.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    began: i64,
    unix: i64,
}

impl Clock {
    fn elapsed(self, time: i64) -> u64 {
        time.saturating_sub(self.began).max(0).cast_unsigned()
    }

    /// Returns the Unix time at which the script began.
    pub fn started_ns(self) -> u64 {
        self.to_unix(self.began)
    }

    /// Converts a `timestamp` to Unix time.
    pub fn to_unix(self, time: i64) -> u64 {
        time.saturating_sub(self.began).saturating_add(self.unix).max(0).cast_unsigned()
    }
}

/// Returns a record's number as a count or a duration, with 0 in place of a negative one.
pub fn amount(number: i64) -> u64 {
    number.max(0).cast_unsigned()
}

pub struct Translator<'a> {
    setup: &'a Setup<'a>,
    clock: Option<Clock>,
    /// The aggregations as they were last printed in whole, and as they are being printed.
    printed: Vec<Record>,
    printing: Vec<Record>,
    /// When that was.
    now: i64,
    has_ended: bool,
    part_began_ns: u64,
    asked: usize,
    /// Whether too many rows were waiting for the outputs at the last tick.
    is_backed_up: bool,
    streams: Vec<OpenStream<'a>>,
    stacks: Stacks,
    /// The losses and notes that are not worked out from the aggregations.
    quality: Quality,
    /// What the slices so far have had. The tables are by group.
    sent_quality: Quality,
    sent_tables: BTreeMap<i64, Tables>,
    sent_threads: BTreeMap<u64, ThreadName>,
}

impl<'a> Translator<'a> {
    /// Creates a translator that has the notes of the session's earlier dtrace, if there was one,
    /// and the dialect's caveats for the wanted collectors.
    pub fn new(setup: &'a Setup<'a>, notes: Vec<String>) -> Self {
        let mut quality = Quality { notes, ..Quality::default() };
        let mut note = |name, caveat| quality.note(format!("{name}: with DTrace, {caveat}"));
        for (name, part) in setup.collectors() {
            let caveats = part.caveats.iter().filter(|(systems, _)| systems.include(setup.dialect));
            caveats.for_each(|(_, caveat)| note(name, *caveat));
        }
        if let Some(caveat) = setup.profiles().next().and(setup.dialect.stack_caveat) {
            note("stacks", caveat);
        }
        let streams = setup.parts(|_| true).into_iter().filter_map(|part| part.stream);
        let open = |stream: Stream| OpenStream {
            stream,
            rows: Rows::default(),
            reader: (stream.open)(setup),
        };
        Self {
            setup,
            clock: None,
            printed: Vec::new(),
            printing: Vec::new(),
            now: 0,
            has_ended: false,
            part_began_ns: 0,
            asked: 0,
            is_backed_up: false,
            streams: streams.map(open).collect(),
            stacks: Stacks::new(setup),
            quality,
            sent_quality: Quality::default(),
            sent_tables: BTreeMap::new(),
            sent_threads: BTreeMap::new(),
        }
    }

    /// Returns the Unix time at which the script began, or `None` until it has said so.
    pub fn started_ns(&self) -> Option<u64> {
        self.clock.map(Clock::started_ns)
    }

    /// Returns whether the record of the script's END clause has arrived.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Asks for one more slice, which comes with the next tick.
    pub fn ask_for_slice(&mut self) {
        self.asked += 1;
    }

    /// Counts a loss. The complaint about the first error in a probe is also kept as a note.
    pub fn lose(&mut self, reason: &str, count: u64, complaint: &str) {
        let quality = &mut self.quality;
        if reason == "dtrace_probe_errors" && !quality.lost.contains_key(reason) {
            quality.note(complaint);
        }
        quality.lose(reason, count);
    }

    /// Handles one record of the script, and adds to `outbox` any inputs that it completes.
    pub fn take(&mut self, record: Record, outbox: &mut VecDeque<Input>) {
        let clock = self.clock.unwrap_or_default();
        let is_its_own = |open: &&mut OpenStream| open.stream.kinds.contains(&&*record.kind);
        if let Some(OpenStream { stream, rows, reader }) = self.streams.iter_mut().find(is_its_own)
        {
            let dropped = if stream.is_sorted {
                u64::from(self.is_backed_up || !rows.add(record))
            } else if self.is_backed_up {
                reader.take(&[record], clock).len() as u64
            } else {
                outbox.extend(reader.take(&[record], clock));
                0
            };
            return self.quality.lose("dtrace_drops", dropped);
        }
        let [time, second] = record.numbers();
        match &*record.kind {
            "began" => {
                self.clock = Some(Clock { began: time, unix: second });
                self.now = time;
            }
            "stack" => self.stacks.add(&record),
            // Another CPU's last tick can be printed after the end.
            _ if self.has_ended => {}
            "tick" | "ended" => {
                self.now = time;
                self.has_ended = record.kind == "ended";
                self.printed = std::mem::take(&mut self.printing);
                if !self.has_ended {
                    self.tick(outbox);
                }
            }
            _ => self.printing.push(record),
        }
    }

    fn tick(&mut self, outbox: &mut VecDeque<Input>) {
        let plan = self.setup.plan;
        self.pass_on_rows(Some(self.now), outbox);
        self.is_backed_up = outbox.iter().map(rows_in).sum::<usize>() > MAX_WAITING_ROWS;
        self.answer(outbox);
        let slices = outbox.iter().filter(|input| matches!(input, Input::Slice(_))).count();
        if slices >= MAX_WAITING_SLICES {
            return;
        }
        let duration_ns = self.part_ns();
        let is_cut = plan.repeat
            && plan.duration.is_some_and(|duration| u128::from(duration_ns) >= duration.as_nanos());
        if is_cut || plan.slice_interval.is_some() {
            outbox.push_back(Input::Slice(self.slice()));
        }
        if is_cut {
            self.part_began_ns += duration_ns;
            self.stacks.begin_anew();
            self.sent_threads.clear();
            outbox.push_back(Input::Cut { duration_ns });
        }
    }

    /// The time since the start, or since the last cut.
    fn part_ns(&self) -> u64 {
        self.clock.unwrap_or_default().elapsed(self.now).saturating_sub(self.part_began_ns)
    }

    fn pass_on_rows(&mut self, now: Option<i64>, outbox: &mut VecDeque<Input>) {
        for OpenStream { rows, reader, .. } in &mut self.streams {
            for batch in rows.pass_on(now).chunks(ROWS_PER_BATCH) {
                outbox.extend(reader.take(batch, self.clock.unwrap_or_default()));
            }
        }
    }

    fn answer(&mut self, outbox: &mut VecDeque<Input>) {
        for _ in 0..std::mem::take(&mut self.asked) {
            outbox.push_back(Input::Slice(self.slice()));
            outbox.extend([Answer::Counters, Answer::All].map(Input::Answered));
        }
    }

    /// Returns what has been gained since the last slice.
    fn slice(&mut self) -> Box<Slice> {
        let setup = self.setup;
        let totals = Totals::new(&self.printed, setup, self.now, self.has_ended);
        let mut slice = Slice { end_ns: self.part_ns(), ..Slice::default() };
        let mut quality = self.quality.clone();
        quality.lose("uncounted_io", totals.of("uncounted").map(|[count]| amount(count)).sum());
        // A script that takes stacks traces only one group.
        let mut stacks = self.stacks.take(&mut slice.names);
        for &(group, needs) in &setup.groups {
            let mut reading = Reading {
                group,
                needs,
                tables: Tables::default(),
                threads: Vec::new(),
                quality: &mut quality,
            };
            for part in setup.parts(|name| needs.has(name)) {
                (part.read)(&totals, &mut reading);
            }
            for name in reading.threads {
                if self.sent_threads.insert(name.serial, name) != Some(name) {
                    slice.names.threads.insert(name.serial, name);
                }
            }
            let gained =
                slice.groups.entry(setup.origin(group).unwrap_or(Origin::Targets)).or_default();
            let sent = self.sent_tables.entry(group).or_default();
            gained.tables.add_gain(&reading.tables, sent);
            if needs.for_metrics {
                // A row whose record was dropped would count twice when it is printed again.
                gained.tables.clear_negative();
            }
            sent.merge(&gained.tables);
            gained.tables.merge(&std::mem::take(&mut stacks));
            let threads = totals.of_group("threads", group).map(Record::numbers);
            gained.threads = threads.map(|[_, threads]| amount(threads)).sum();
        }
        self.stacks.assess(&totals, &mut quality);
        slice.quality = quality.since(&self.sent_quality);
        self.sent_quality.merge(&slice.quality);
        self.streams.iter_mut().for_each(|stream| stream.reader.fill(&mut slice));
        slice.into()
    }

    /// Adds the remaining rows and answers, the last slice and the end of the session to `outbox`.
    pub fn finish(&mut self, outbox: &mut VecDeque<Input>) {
        self.pass_on_rows(None, outbox);
        self.answer(outbox);
        outbox.push_back(Input::Slice(self.slice()));
        outbox.push_back(Input::Ended { duration_ns: self.part_ns() });
    }

    /// Adds the remaining answers and this dtrace's last slice to `outbox`. That slice counts the
    /// restart as a loss, and leaves the numbers of threads to the next dtrace.
    pub fn finish_for_restart(&mut self, outbox: &mut VecDeque<Input>) {
        self.answer(outbox);
        let mut slice = self.slice();
        slice.quality.lose("dtrace_restarts", 1);
        slice.groups.values_mut().for_each(|group| group.threads = 0);
        outbox.push_back(Input::Slice(slice));
    }

    /// Returns the notes that the session's next dtrace takes over.
    pub fn into_notes(self) -> Vec<String> {
        self.quality.notes
    }
}
