//! The Linux backend: loads the kernel programs, and reads their maps and rings.

pub mod btf;
mod calls;
mod cgroups;
pub mod clock;
mod config;
mod globs;
mod groups;
pub mod host;
pub mod library;
pub mod maps;
mod merge;
pub mod probes;
mod python;
mod recorder;
pub mod ring;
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

use self::calls::CallCounters;
use self::clock::Clock;
use self::groups::Groups;
pub use self::groups::check_rules;
use self::probes::Probes;
use self::stacks::Stacks;
use self::summary::Accounts;
use self::timeline::Timeline;
use self::wakeup::Explainer;
use super::{Request, Sink};
use crate::model::calls::CallTable;
use crate::model::input::{Census, Input, Snapshot, Start};
use crate::model::plan::Plan;
use crate::model::quality::Quality;
pub use crate::symbols::launch::code_files;

/// How soon the end of the targets is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Reading the symbols for the first stacks can take a second, and slices must not merge meanwhile.
const WAITING_SLICES: usize = 20;

/// Snapshots take no more than this part of a CPU, as a divisor; large ones come less often.
const SNAPSHOT_SHARE: u64 = 10;

/// The accounts of ended threads are taken out of the kernel in batches of this size.
const THREADS_PER_COLLECTION: u64 = 4096;
const RUNNING_CALLS_NOTE: &str = "Python calls that began before the attach, such as a main loop, have no row; -c cpu shows their time";
const SECCOMP_NOTE: &str =
    "a traced thread has a seccomp filter; any calls that it refuses are not counted";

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
    calls: CallCounters,
    stacks: Option<Stacks>,
    accounts: Option<Accounts>,
    explainer: Option<Explainer>,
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
        let mut probes = Probes::load(plan, &selection)?;
        let calls = CallCounters::new(&mut probes, &plan.needs)?;
        let timeline = plan.needs.timeline.then(|| Timeline::new(&mut probes)).transpose()?;
        let mut stacks = plan
            .needs
            .takes_stacks()
            .then(|| Stacks::new(&mut probes, plan, clock, sink))
            .transpose()?;
        let accounts = plan.needs.summary.then(|| Accounts::new(&mut probes)).transpose()?;
        let explainer = Explainer::new(&mut probes, &plan.needs, clock)?;
        // The hooks go first, so that no task is born between the scan and them.
        let (attaches, mut groups) = (plan.targets.may_run_already(), None);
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
        if attaches && accounts.is_some() {
            probes.run_over_tasks("open_accounts")?;
        }
        stacks.iter_mut().try_for_each(|stacks| stacks.begin(&mut probes, attaches))?;
        Ok((
            Self {
                plan,
                sink,
                probes,
                clock,
                part_began,
                calls,
                stacks,
                accounts,
                explainer,
                groups,
                unsent: None,
            },
            timeline,
        ))
    }

    /// Returns when the session should end. Never waits for the sink: a stuck output must not
    /// keep the probes on the target.
    fn watch(&mut self, requests: &Receiver<Request>) -> Result<()> {
        let plan = self.plan;
        let period = plan.snapshot_interval.map(|it| it.as_nanos() as u64);
        let began = self.part_began;
        let mut next_snapshot = period.map(|period| began + period);
        let mut deadline =
            plan.duration.map(|duration| self.part_began + duration.as_nanos() as u64);
        let (mut reported, mut collected) = (None, 0);
        loop {
            let now = census(&self.probes.status()?);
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
                    deadline.zip(plan.duration).map(|(it, more)| it + more.as_nanos() as u64);
                self.cut()?;
            } else if next_snapshot.is_some_and(|time| time <= self.clock.now()) {
                let (time, cpu_ns) = (self.clock.now(), clock::thread_cpu_ns());
                self.offer_snapshot()?;
                let earliest = time + SNAPSHOT_SHARE * (clock::thread_cpu_ns() - cpu_ns);
                next_snapshot =
                    period.map(|period| began + (earliest - began + 1).next_multiple_of(period));
            }
            self.stacks.iter_mut().try_for_each(|stacks| stacks.tend(&mut self.probes))?;
            if now.ever - now.alive > collected + THREADS_PER_COLLECTION {
                collected = now.ever - now.alive;
                self.accounts.iter_mut().try_for_each(Accounts::collect)?;
            }
            // Groups have no end to notice.
            let interval = if plan.needs.by_group { Duration::MAX } else { POLL_INTERVAL };
            let until = |time: u64| Duration::from_nanos(time.saturating_sub(self.clock.now()));
            match requests.recv_timeout(
                deadline.into_iter().chain(next_snapshot).map(until).fold(interval, Duration::min),
            ) {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(Request::Snapshot) => {
                    let snapshot = self.snapshot()?;
                    self.send(snapshot)?
                }
                Ok(Request::Regroup(rules, done)) => {
                    let mut groups = self.groups.iter_mut();
                    let _ =
                        done.send(groups.try_for_each(|it| it.follow(&rules, &mut self.probes)));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// Counts the waits in progress, and gives the duration of the part.
    fn end_part(&mut self) -> Result<u64> {
        let now = self.clock.now();
        self.settle(true)?;
        Ok(now - std::mem::replace(&mut self.part_began, now))
    }

    fn settle(&mut self, with_accounts: bool) -> Result<()> {
        self.stacks.iter().try_for_each(|stacks| stacks.settle(&mut self.probes))?;
        if with_accounts && self.accounts.is_some() {
            self.probes.run_over_tasks("publish_accounts")?;
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        let cut = Input::Cut { duration_ns: self.end_part()? };
        let snapshot = self.snapshot()?;
        self.stacks.as_mut().map_or(Ok(()), |stacks| stacks.publish(snapshot, Some(cut)))
    }

    /// Skipped while the outputs are behind; the next snapshot then holds what this one would have.
    fn offer_snapshot(&mut self) -> Result<()> {
        let is_slice = self.plan.is_recorded;
        let may_wait = if is_slice { WAITING_SLICES } else { 0 };
        if self.unsent.is_none() && self.stacks.as_ref().map_or(0, Stacks::backlog) <= may_wait {
            let elapsed_ns = self.clock.now() - self.part_began;
            self.settle(is_slice)?;
            let snapshot =
                if is_slice { self.whole_snapshot(elapsed_ns)? } else { self.snapshot()? };
            match &mut self.stacks {
                Some(stacks) => stacks.publish(snapshot, None)?,
                None => self.unsent = Some(Input::Snapshot(snapshot.into())),
            }
        }
        if let Some(Err(TrySendError::Full(input))) =
            self.unsent.take().map(|it| self.sink.try_send(Ok(it)))
        {
            self.unsent = input.ok();
        }
        Ok(())
    }

    fn detach(&mut self) -> Result<()> {
        if self.explainer.is_some() {
            self.probes.run_over_tasks("report_unfinished_waits")?;
        }
        self.stacks.iter_mut().try_for_each(|stacks| stacks.stop(&mut self.probes))?;
        self.probes.detach();
        self.explainer.iter_mut().for_each(Explainer::finish);
        Ok(())
    }

    fn send_last_snapshot(&mut self, duration_ns: u64) -> Result<()> {
        let _ = self.unsent.take().map(|input| self.sink.send(Ok(input)));
        let snapshot = self.whole_snapshot(duration_ns)?;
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

    /// With the parts that are large, and that only a recording takes before the end.
    fn whole_snapshot(&mut self, elapsed_ns: u64) -> Result<Snapshot> {
        let threads = self.accounts.as_mut().map(Accounts::read).transpose()?.unwrap_or_default();
        let mut snapshot = Snapshot { elapsed_ns, threads, ..self.snapshot()? };
        self.explainer.iter_mut().try_for_each(|explainer| explainer.fill(&mut snapshot))?;
        Ok(snapshot)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let mut quality = Quality::default();
        let status = self.probes.account(&mut quality)?;
        if status.filtered != 0 && self.plan.needs.call_tables.contains(&CallTable::Syscall) {
            quality.notes.push(SECCOMP_NOTE.into());
        }
        quality.notes.extend(python::cost_note(&status));
        if self.plan.needs.python_calls && self.plan.targets.may_run_already() {
            quality.notes.push(RUNNING_CALLS_NOTE.into());
        }
        if status.unseen_switches > 0 {
            let count = status.unseen_switches;
            quality.notes.push(format!("the kernel did not report {count} of the whole session's switches; the threads' CPU clocks stood in for them"));
        }
        let groups = self.groups.as_mut().map(|groups| groups.read(&mut self.probes));
        let groups = groups.transpose()?.unwrap_or_default();
        Ok(Snapshot { calls: self.calls.read()?, groups, quality, ..Snapshot::default() })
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
