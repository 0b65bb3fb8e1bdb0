//! The Linux backend: loads the kernel programs, and reads their maps and rings.

mod architecture;
pub mod btf;
mod calls;
mod cgroups;
pub mod clock;
mod config;
mod features;
mod globs;
mod groups;
pub mod host;
pub mod library;
pub mod maps;
mod merge;
pub mod probes;
mod python;
mod reader;
mod recorder;
pub mod ring;
mod setup;
mod stacks;
mod summary;
pub mod sys;
mod targets;
mod timeline;
pub mod uprobe;
mod wakeup;

use std::sync::mpsc::{Receiver, RecvTimeoutError, TrySendError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tracer_ebpf::status::Status;

use self::clock::Clock;
use self::groups::Groups;
pub use self::groups::check_rules;
use self::probes::Probes;
use self::reader::{Detail, Reader};
use self::stacks::Stacks;
use self::timeline::Timeline;
use super::{Request, Sink};
use crate::model::input::{Census, Input, Snapshot, Start};
use crate::model::plan::Plan;
pub use crate::symbols::launch::code_files;

/// How soon the end of the targets is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Reading the symbols for the first stacks can take a second, and slices must not merge meanwhile.
const WAITING_SLICES: usize = 20;

/// Snapshots take at most one part in this many of a CPU's time, so large ones come less often.
const SNAPSHOT_SHARE: u64 = 10;

/// Runs a whole session: loads and attaches the programs, sends inputs to `sink` until the targets
/// end, the time is up or a stop is requested, and then sends the last snapshot.
pub(super) fn trace(plan: &Plan, sink: &Sink, requests: &Receiver<Request>) -> Result<()> {
    targets::check(&plan.targets)?;
    let (mut tracing, timeline) = Tracing::start(plan, sink).map_err(host::explain)?;
    let clock = tracing.clock;
    let _ = sink.send(Ok(Input::Started(Start {
        backend: "ebpf".into(),
        started_ns: clock.to_unix(tracing.part_began),
    })));

    let duration_ns = thread::scope(|scope| -> Result<u64> {
        let mut draining = Vec::new();
        if let Some(timeline) = timeline {
            let (waiter, open) = timeline.waiter()?;
            draining.push(open);
            scope.spawn(move || timeline.drain(&waiter, clock, sink));
        }
        tracing.watch(requests)?;
        let duration_ns = tracing.end_part()?;
        tracing.detach()?;
        drop(draining);
        Ok(duration_ns)
    })?;
    let _ = sink.send(Ok(Input::Census(census(&tracing.probes.status()?))));
    tracing.send_last_snapshot(duration_ns)?;
    let _ = sink.send(Ok(Input::Ended { duration_ns }));
    Ok(())
}

struct Tracing<'a> {
    plan: &'a Plan,
    sink: &'a Sink,
    probes: Probes,
    clock: Clock,
    /// When the session began, or was last cut.
    part_began: u64,
    readers: Vec<Box<dyn Reader>>,
    /// If there are any, snapshots go to the sink by way of their threads.
    stacks: Option<Stacks>,
    groups: Option<Groups>,
    /// A snapshot for which the sink had no room.
    unsent: Option<Input>,
}

impl<'a> Tracing<'a> {
    fn start(plan: &'a Plan, sink: &'a Sink) -> Result<(Self, Option<Timeline>)> {
        super::require_essentials(plan.backend)?;
        host::raise_open_files_limit();
        let clock = Clock::new();
        let selection = targets::Selection::new(&plan.targets)?;
        let mut probes = features::load(plan, &selection)?;
        let timeline = plan.needs.timeline.then(|| Timeline::new(&mut probes)).transpose()?;
        let mut stacks = plan
            .needs
            .takes_stacks()
            .then(|| Stacks::new(&mut probes, plan, clock, sink))
            .transpose()?;
        let mut readers = features::open_readers(&mut probes, plan, clock)?;
        // The hooks go first, so that no task is born between the scan and them.
        let attaches = plan.targets.may_run_already();
        let mut groups = None;
        if let Some(rules) = &plan.targets.rules {
            let groups = groups.insert(Groups::new(&mut probes, &plan.needs, sink)?);
            probes.attach_planned()?;
            groups.follow(rules, &mut probes)?;
        } else {
            selection.install(&mut probes)?;
            probes.attach_planned()?;
            if attaches {
                targets::seed(&plan.targets, &mut probes)?;
            }
        }
        stacks.iter_mut().try_for_each(|stacks| stacks.prepare(&mut probes, &plan.targets))?;
        let part_began = clock.now();
        readers.iter_mut().try_for_each(|reader| reader.begin(&mut probes))?;
        stacks.iter_mut().try_for_each(|stacks| stacks.begin(&mut probes, attaches))?;
        Ok((
            Self { plan, sink, probes, clock, part_began, readers, stacks, groups, unsent: None },
            timeline,
        ))
    }

    /// Returns when the session should end. Never waits for the sink: a stuck output must not
    /// keep the probes on the target.
    fn watch(&mut self, requests: &Receiver<Request>) -> Result<()> {
        let plan = self.plan;
        let period = plan.snapshot_interval.map(|interval| interval.as_nanos() as u64);
        let began = self.part_began;
        let mut next_snapshot = period.map(|period| began + period);
        let mut deadline =
            plan.duration.map(|duration| self.part_began + duration.as_nanos() as u64);
        let mut reported = None;
        loop {
            let status = self.probes.status()?;
            let now = census(&status);
            if reported != Some(now) && self.sink.try_send(Ok(Input::Census(now))).is_ok() {
                reported = Some(now);
            }
            let targets_ended = match plan.targets.launched {
                Some(_) => now.ever > 0 && now.named_alive == 0,
                None => now.alive == 0 && !plan.targets.is_open_ended(),
            };
            let is_due = deadline.is_some_and(|time| time <= self.clock.now());
            if targets_ended || (is_due && !plan.repeat) {
                return Ok(());
            }
            if is_due {
                deadline =
                    deadline.zip(plan.duration).map(|(time, more)| time + more.as_nanos() as u64);
                self.cut()?;
            } else if next_snapshot.is_some_and(|time| time <= self.clock.now()) {
                let time = self.clock.now();
                let cpu_ns = clock::thread_cpu_ns();
                self.offer_snapshot()?;
                let earliest = time + SNAPSHOT_SHARE * (clock::thread_cpu_ns() - cpu_ns);
                next_snapshot =
                    period.map(|period| began + (earliest - began + 1).next_multiple_of(period));
            } else if self.needs_snapshot() {
                self.offer_snapshot()?;
            }
            self.stacks.iter_mut().try_for_each(|stacks| stacks.poll(&mut self.probes))?;
            self.readers.iter_mut().try_for_each(|reader| reader.poll(&status))?;
            // Groups have no end to notice.
            let interval = if plan.needs.by_group { Duration::MAX } else { POLL_INTERVAL };
            let until = |time: u64| Duration::from_nanos(time.saturating_sub(self.clock.now()));
            match requests.recv_timeout(
                deadline.into_iter().chain(next_snapshot).map(until).fold(interval, Duration::min),
            ) {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(Request::Snapshot) => {
                    let snapshot = self.snapshot(Detail::Brief)?;
                    self.send(snapshot)?
                }
                Ok(Request::Regroup(rules, done)) => {
                    let mut groups = self.groups.iter_mut();
                    let _ = done.send(
                        groups.try_for_each(|groups| groups.follow(&rules, &mut self.probes)),
                    );
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Whether to take a snapshot that nobody has asked for. In a recording it would be a slice.
    fn needs_snapshot(&self) -> bool {
        !self.plan.is_recorded && self.stacks.as_ref().is_some_and(Stacks::needs_snapshot)
    }

    /// Counts the waits in progress, and gives the duration of the part.
    fn end_part(&mut self) -> Result<u64> {
        let now = self.clock.now();
        self.flush(Detail::Whole)?;
        Ok(now - std::mem::replace(&mut self.part_began, now))
    }

    fn flush(&mut self, detail: Detail) -> Result<()> {
        self.stacks.iter_mut().try_for_each(|stacks| stacks.flush(&mut self.probes))?;
        if detail == Detail::Whole {
            self.readers.iter_mut().try_for_each(|reader| reader.flush(&mut self.probes))?;
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        let cut = Input::Cut { duration_ns: self.end_part()? };
        let snapshot = self.snapshot(Detail::Brief)?;
        self.stacks.as_mut().map_or(Ok(()), |stacks| stacks.publish(snapshot, Some(cut)))
    }

    /// Skipped while the outputs are behind; the next snapshot then holds what this one would have.
    fn offer_snapshot(&mut self) -> Result<()> {
        let is_slice = self.plan.is_recorded;
        let may_wait = if is_slice { WAITING_SLICES } else { 0 };
        if self.unsent.is_none() && self.stacks.as_ref().map_or(0, Stacks::backlog) <= may_wait {
            let elapsed_ns = self.clock.now() - self.part_began;
            let detail = if is_slice { Detail::Whole } else { Detail::Brief };
            self.flush(detail)?;
            let snapshot = Snapshot { elapsed_ns, ..self.snapshot(detail)? };
            match &mut self.stacks {
                Some(stacks) => stacks.publish(snapshot, None)?,
                None => self.unsent = Some(Input::Snapshot(snapshot.into())),
            }
        }
        if let Some(Err(TrySendError::Full(input))) =
            self.unsent.take().map(|input| self.sink.try_send(Ok(input)))
        {
            self.unsent = input.ok();
        }
        Ok(())
    }

    fn detach(&mut self) -> Result<()> {
        self.readers.iter_mut().try_for_each(|reader| reader.stop(&mut self.probes))?;
        self.stacks.iter_mut().try_for_each(|stacks| stacks.stop(&mut self.probes))?;
        self.probes.detach();
        self.readers.iter_mut().for_each(|reader| reader.drain());
        Ok(())
    }

    fn send_last_snapshot(&mut self, duration_ns: u64) -> Result<()> {
        let _ = self.unsent.take().map(|input| self.sink.send(Ok(input)));
        let snapshot = Snapshot { elapsed_ns: duration_ns, ..self.snapshot(Detail::Whole)? };
        self.send(snapshot)?;
        self.stacks.take().map_or(Ok(()), Stacks::finish)
    }

    fn send(&mut self, snapshot: Snapshot) -> Result<()> {
        match &mut self.stacks {
            Some(stacks) => stacks.publish(snapshot, None)?,
            None => drop(self.sink.send(Ok(Input::Snapshot(snapshot.into())))),
        }
        Ok(())
    }

    fn snapshot(&mut self, detail: Detail) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let status = self.probes.account(&mut snapshot.quality)?;
        self.readers
            .iter_mut()
            .try_for_each(|reader| reader.fill(&mut snapshot, &status, detail))?;
        if status.unseen_switches > 0 {
            snapshot.quality.note(format!(
                "the kernel did not report {} of the whole session's switches; \
                 the threads' CPU clocks stood in for them",
                status.unseen_switches
            ));
        }
        if let Some(groups) = &mut self.groups {
            snapshot.groups = groups.read(&mut self.probes)?;
        }
        Ok(snapshot)
    }
}

fn census(status: &Status) -> Census {
    Census {
        ever: status.started,
        matched: status.matched != 0,
        alive: status.started.saturating_sub(status.ended),
        named_alive: status.named_started.saturating_sub(status.named_ended),
    }
}
