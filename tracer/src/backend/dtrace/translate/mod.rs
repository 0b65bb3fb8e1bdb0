//! From the script's records to the collectors' input.

mod groups;
mod rows;
mod stacks;
#[cfg(test)]
mod tests;
mod totals;
mod waits;

use std::collections::VecDeque;

use self::groups::Groups;
use self::rows::Rows;
use self::stacks::Stacks;
use self::totals::Totals;
use self::waits::{Stories, Story};
use super::Dialect;
use super::records::Record;
use crate::model::group::{GroupCounts, SlowWait};
use crate::model::input::{Input, Snapshot};
use crate::model::plan::{Plan, WakeupNeeds};
use crate::model::profile::ProfileKind;
use crate::model::python::FunctionStats;
use crate::model::quality::Quality;
use crate::model::worst::Worst;

/// How much may wait for an output that is slow or stuck. Beyond the first, rows and long waits are
/// dropped and counted. Beyond the second, a later snapshot stands for those that are due.
const MAX_WAITING_ROWS: usize = 1 << 20;
const MAX_WAITING_SNAPSHOTS: usize = 32;
/// A chronology takes the memory of about so many rows.
const ROWS_PER_WAIT: usize = 32;

fn rows_in(input: &Input) -> usize {
    match input {
        Input::Events(rows) => rows.len(),
        Input::Flow(rows) => rows.len(),
        Input::SlowWait(_) => ROWS_PER_WAIT,
        _ => 0,
    }
}

/// What a dtrace that has ended leaves to the next one of its session.
#[derive(Default)]
pub struct Earlier {
    quality: Quality,
    python: Vec<FunctionStats>,
    groups: Vec<GroupCounts>,
}

/// `timestamp` and `walltimestamp` as the script began. The second is too coarse to read again.
#[derive(Clone, Copy, Default)]
struct Clock {
    began: i64,
    unix: i64,
}

impl Clock {
    fn elapsed(self, time: i64) -> u64 {
        time.saturating_sub(self.began).max(0).cast_unsigned()
    }

    fn to_unix(self, time: i64) -> u64 {
        time.saturating_sub(self.began).saturating_add(self.unix).max(0).cast_unsigned()
    }
}

fn amount(number: i64) -> u64 {
    number.max(0).cast_unsigned()
}

pub struct Translator<'a> {
    plan: &'a Plan,
    dialect: &'static Dialect,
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
    rows: Rows,
    stacks: Stacks,
    stories: Stories,
    worst: Worst,
    groups: Groups,
    earlier: Earlier,
}

impl<'a> Translator<'a> {
    /// Creates a translator that goes on from `earlier`, and notes the dialect's caveats for the
    /// plan's collectors.
    pub fn new(plan: &'a Plan, dialect: &'static Dialect, mut earlier: Earlier) -> Self {
        let profiles = [(ProfileKind::OffCpu, "offcpu"), (ProfileKind::Syscall, "syscall-stacks")];
        let profiles = profiles.into_iter().filter(|(kind, _)| plan.needs.profiles.contains(kind));
        let stacks = plan.needs.profiles.first().map(|_| "stacks");
        for collector in plan.needs.collectors().chain(profiles.map(|(_, name)| name)).chain(stacks)
        {
            dialect.caveats(collector).for_each(|caveat| {
                earlier.quality.note(format!("{collector}: with DTrace, {caveat}"))
            });
        }
        Self {
            plan,
            dialect,
            clock: None,
            printed: Vec::new(),
            printing: Vec::new(),
            now: 0,
            has_ended: false,
            part_began_ns: 0,
            asked: 0,
            is_backed_up: false,
            rows: Rows::new(&plan.needs),
            stacks: Stacks::new(&plan.needs),
            stories: Stories::default(),
            worst: Worst::new(
                plan.needs.wakeup.unwrap_or(WakeupNeeds { explain: 0, threshold_ns: None }),
            ),
            groups: Groups::default(),
            earlier,
        }
    }

    /// Returns the Unix time at which the script began, or `None` until it has said so.
    pub fn started_ns(&self) -> Option<u64> {
        self.clock.map(|clock| clock.to_unix(clock.began))
    }

    /// Returns whether the record of the script's END clause has arrived.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Asks for one more snapshot, which comes with the next tick.
    pub fn ask_for_snapshot(&mut self) {
        self.asked += 1;
    }

    /// Counts a loss. The complaint about the first error in a probe is also kept as a note.
    pub fn lose(&mut self, reason: &str, count: u64, complaint: &str) {
        let quality = &mut self.earlier.quality;
        if reason == "dtrace_probe_errors" && !quality.lost.contains_key(reason) {
            quality.note(complaint);
        }
        quality.lose(reason, count);
    }

    /// Handles one record of the script, and adds to `outbox` any inputs that it completes.
    pub fn take(&mut self, record: Record, outbox: &mut VecDeque<Input>) {
        let clock = self.clock.unwrap_or_default();
        let [time, second] = record.numbers();
        match &*record.kind {
            "began" => (self.clock, self.now) = (Some(Clock { began: time, unix: second }), time),
            "ran" | "read" | "write" | "flow" if self.is_backed_up => {
                self.lose("dtrace_drops", 1, "")
            }
            "ran" | "read" | "write" | "flow" => self.rows.add(record),
            "stack" => self.stacks.add(&record),
            "switch" => self.stories.add_switch(&record),
            "wait" => {
                let Story { chronology, group, owner_groups } = self.stories.tell(&record, clock);
                match groups::origin(self.plan, group) {
                    Some(_) if self.is_backed_up => self.lose("dtrace_drops", 1, ""),
                    Some(origin) => {
                        let origin_of = |group| groups::origin(self.plan, group);
                        let owner_origins = owner_groups.into_iter().map(origin_of).collect();
                        let slow = SlowWait { origin, chronology, owner_origins };
                        outbox.push_back(Input::SlowWait(slow.into()))
                    }
                    None => self.worst.offer(chronology),
                }
            }
            // Another CPU's last tick can be printed after the end.
            _ if self.has_ended => {}
            "tick" | "ended" => {
                (self.now, self.has_ended) = (time, record.kind == "ended");
                self.printed = std::mem::take(&mut self.printing);
                if !self.has_ended {
                    self.tick(clock, outbox);
                }
            }
            _ => self.printing.push(record),
        }
    }

    fn tick(&mut self, clock: Clock, outbox: &mut VecDeque<Input>) {
        self.rows.pass_on(Some(self.now), clock, outbox);
        let part_ns = clock.elapsed(self.now).saturating_sub(self.part_began_ns);
        self.is_backed_up = outbox.iter().map(rows_in).sum::<usize>() > MAX_WAITING_ROWS;
        let snapshots = outbox.iter().filter(|input| matches!(input, Input::Snapshot(_))).count();
        let has_room = snapshots < MAX_WAITING_SNAPSHOTS;
        let is_cut = has_room
            && self.plan.repeat
            && self
                .plan
                .duration
                .is_some_and(|duration| u128::from(part_ns) >= duration.as_nanos());
        let unasked = usize::from(is_cut || (has_room && self.plan.snapshot_interval.is_some()));
        for _ in 0..std::mem::take(&mut self.asked).max(unasked) {
            outbox.push_back(Input::Snapshot(self.snapshot().into()));
        }
        if is_cut {
            self.part_began_ns += part_ns;
            self.stacks.begin_anew();
            outbox.push_back(Input::Cut { duration_ns: part_ns });
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        let clock = self.clock.unwrap_or_default();
        let totals = Totals::new(&self.printed, self.plan, self.dialect);
        let mut snapshot = Snapshot { elapsed_ns: clock.elapsed(self.now), ..Snapshot::default() };
        snapshot.wakeups.worst = self.worst.take(&mut self.earlier.quality);
        snapshot.quality = self.earlier.quality.clone();
        snapshot.quality.lose("dtrace_drops", self.rows.late);
        snapshot
            .quality
            .lose("uncounted_io", totals.of("uncounted").map(|[count]| amount(count)).sum());
        snapshot.python = [&self.earlier.python[..], &totals.python()].concat();
        if self.plan.needs.traces_python_calls()
            && self.has_ended
            && totals.of::<0>("python").next().is_none()
        {
            snapshot.quality.note("no probe of Python fired; does the interpreter have them?");
        }
        if self.plan.needs.by_group {
            snapshot.groups = std::mem::take(&mut self.earlier.groups);
            snapshot.groups.extend(self.groups.news(&totals, self.plan));
        } else {
            (snapshot.calls, snapshot.threads) = (totals.calls(), totals.threads(self.now));
            snapshot.wakeups.latencies = totals.waits();
        }
        self.stacks.fill(&mut snapshot, self.has_ended.then_some(&totals));
        snapshot
    }

    /// Adds the remaining rows, the last snapshot and the end of the session to `outbox`.
    pub fn finish(&mut self, outbox: &mut VecDeque<Input>) {
        let clock = self.clock.unwrap_or_default();
        self.rows.pass_on(None, clock, outbox);
        outbox.push_back(Input::Snapshot(self.snapshot().into()));
        outbox.push_back(Input::Ended {
            duration_ns: clock.elapsed(self.now).saturating_sub(self.part_began_ns),
        });
    }

    /// Returns the counts that the next dtrace of the session takes over, and counts the restart as
    /// a loss.
    pub fn into_earlier(mut self) -> Earlier {
        let Snapshot { mut quality, python, mut groups, .. } = self.snapshot();
        quality.lose("dtrace_restarts", 1);
        groups.iter_mut().for_each(|group| group.threads = 0);
        Earlier { quality, python, groups }
    }
}
