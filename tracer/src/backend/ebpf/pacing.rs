//! The course of a session: when it takes slices, what it does at each request, and when it ends.

use std::sync::mpsc::{Receiver, RecvTimeoutError, TrySendError};
use std::time::Duration;

use anyhow::Result;
use tracer_ebpf::status::Status;

use super::draft::Draft;
use super::reader::Detail;
use super::setup::SetUp;
use super::stacks::{Delivery, Route, Stacks};
use super::tracing::{Change, Tracing};
use super::{clock, host, targets};
use crate::backend::{NotStarted, ProfileRequest, Request, Sink};
use crate::model::input::{Answer, Census, Input, Start};
use crate::model::plan::{Plan, Rules};
use crate::model::quality::{LOSSES_OF_STACKS, Quality};
use crate::system::allocator;

/// How soon the end of the targets is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// With rules no target ends, and nothing else is as urgent, unless a profile is being prepared.
const POLL_INTERVAL_WITH_RULES: Duration = Duration::from_secs(1);
/// With rules, the stacks that have been out of use for so long are forgotten.
const RENUMBERING_NS: u64 = 600_000_000_000;
/// How long a reload holds up scrapes for a step of reading the targets' files. An interpreter that
/// is found later counts as probed late.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);
/// Reading the symbols for the first stacks can take a second, and slices must not merge meanwhile.
const WAITING_SLICES: usize = 20;
/// Slices take at most one part in this many of a CPU's time, so large ones come less often.
const SLICE_SHARE: u64 = 10;
/// These losses are a profile's as well as the metrics'. Other losses of stacks are its alone.
const LOSSES_OF_BOTH: [&str; 3] = ["thread_table_full", "probe_skipped", "file_table_full"];

/// Runs a whole session: loads and attaches the programs, sends inputs to `sink` until the targets
/// end, the time is up or a stop is requested, and then sends the last slice.
pub fn trace(plan: &Plan, set_up: SetUp, sink: &Sink, requests: &Receiver<Request>) -> Result<()> {
    targets::check(&plan.targets)?;
    let mut session =
        Session::start(plan, set_up, sink).map_err(host::explain).map_err(NotStarted)?;
    let _ = sink.send(Ok(session.started(session.part_began)));
    session.tracing.slicer.readers.iter_mut().for_each(|reader| reader.stream());
    session.watch(requests)?;
    let end = session.now();
    session.tracing.announce_end(end)?;
    let duration_ns = session.end_part(end)?;
    session.tracing.detach()?;

    let _ = sink.send(Ok(Input::Census(census(&session.tracing.probes.status()?))));
    let _ = session.unsent.take().map(|input| sink.send(Ok(input)));
    let draft = session.tracing.slice(duration_ns, Detail::Whole)?;
    let keeps_history = session.next_whole_slice().is_some();
    let marker = keeps_history.then(|| session.whole_slice(duration_ns, session.part_began));
    session.send(draft, marker, false)?;
    // A daemon with no history has no use for its last slice, and does not wait for files to be read.
    let stacks = session.tracing.stacks.take().filter(|_| session.rules.is_none() || keeps_history);
    stacks.map_or(Ok(()), Stacks::finish)?;
    // The reports are made next, and can use the room of the rings and the symbols.
    drop(session);
    allocator::release_free_pages();
    let _ = sink.send(Ok(Input::Ended { duration_ns }));
    Ok(())
}

struct Session<'a> {
    plan: &'a Plan,
    sink: &'a Sink,
    tracing: Tracing<'a>,
    rules: Option<Rules>,
    /// When the session began, or was last cut.
    part_began: u64,
    /// With rules, when the last whole slice was due, and when the numbering last began anew.
    last_whole_slice: u64,
    last_renumbering: u64,
    /// A slice for which the sink had no room.
    unsent: Option<Input>,
    profile: Option<Profile>,
}

/// A profile of some groups, whose stacks go to a feed of its own.
struct Profile {
    request: ProfileRequest,
    sink: Sink,
    /// `None` while the tables for its stacks are being loaded.
    began: Option<u64>,
    /// The losses that it has yet to be told of.
    lost: Quality,
}

impl Profile {
    fn deadline(&self) -> Option<u64> {
        self.began.map(|time| time + self.request.duration.as_nanos() as u64)
    }
}

impl<'a> Session<'a> {
    fn start(plan: &'a Plan, set_up: SetUp, sink: &'a Sink) -> Result<Self> {
        crate::backend::require_essentials(&host::checks())?;
        host::raise_open_files_limit();
        let mut tracing = Tracing::new(plan, set_up, sink)?;
        tracing.follow(plan.targets.rules.as_ref(), None, Change::Targets)?;
        tracing.is_ready(Duration::MAX)?;
        let part_began = tracing.clock.now();
        tracing
            .slicer
            .readers
            .iter_mut()
            .try_for_each(|reader| reader.begin(&mut tracing.probes))?;
        tracing.begin(plan.targets.may_run_already())?;
        let rules = plan.targets.rules.clone();
        Ok(Self {
            plan,
            sink,
            tracing,
            rules,
            part_began,
            last_whole_slice: part_began,
            last_renumbering: part_began,
            unsent: None,
            profile: None,
        })
    }

    fn now(&self) -> u64 {
        self.tracing.clock.now()
    }

    fn started(&self, time: u64) -> Input {
        Input::Started(Start {
            backend: "ebpf".into(),
            started_ns: self.tracing.clock.to_unix(time),
        })
    }

    /// Returns when the session should end. Never waits for the sink of a session that has outputs:
    /// a stuck one must not keep the probes on the target.
    fn watch(&mut self, requests: &Receiver<Request>) -> Result<()> {
        let plan = self.plan;
        let period = plan.slice_interval.map(|interval| interval.as_nanos() as u64);
        let began = self.part_began;
        let mut next_slice = period.map(|period| began + period);
        let mut deadline = plan.duration.map(|duration| began + duration.as_nanos() as u64);
        let mut reported = None;
        loop {
            let status = self.tracing.probes.status()?;
            let now = census(&status);
            if reported != Some(now) && self.sink.try_send(Ok(Input::Census(now))).is_ok() {
                reported = Some(now);
            }
            let targets_ended = match plan.targets.launched {
                Some(_) => now.ever > 0 && now.named_alive == 0,
                None => now.alive == 0 && !plan.targets.is_open_ended(),
            };
            let is_due = deadline.is_some_and(|time| time <= self.now());
            if targets_ended || (is_due && !plan.repeat) {
                return Ok(());
            }
            if is_due {
                deadline =
                    deadline.zip(plan.duration).map(|(time, more)| time + more.as_nanos() as u64);
                self.cut()?;
            } else if next_slice.is_some_and(|time| time <= self.now()) {
                let time = self.now();
                let cpu_ns = clock::thread_cpu_ns();
                self.offer_slice()?;
                let earliest = time + SLICE_SHARE * (clock::thread_cpu_ns() - cpu_ns);
                next_slice =
                    period.map(|period| began + (earliest - began + 1).next_multiple_of(period));
            } else if self.next_whole_slice().is_some_and(|time| time <= self.now()) {
                self.send_whole_slice()?;
            } else if self.needs_slice() {
                self.offer_slice()?;
            }
            self.tracing.poll(&status)?;
            self.advance_profile()?;

            let interval = match &self.rules {
                _ if !self.tracing.needs_polling() => Duration::MAX,
                Some(rules) if rules.slice_interval.is_some() && self.profile.is_none() => {
                    POLL_INTERVAL_WITH_RULES
                }
                _ => POLL_INTERVAL,
            };
            let end_of_profile = self.profile.as_ref().and_then(Profile::deadline);
            let times = [deadline, next_slice, self.next_whole_slice(), end_of_profile];
            let until = |time: u64| Duration::from_nanos(time.saturating_sub(self.now()));
            match requests
                .recv_timeout(times.into_iter().flatten().map(until).fold(interval, Duration::min))
            {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(Request::Slice) => self.answer()?,
                Ok(Request::Regroup(rules, done)) => drop(done.send(self.regroup(rules)?)),
                Ok(Request::Profile(request, sink)) => self.start_profile(*request, sink)?,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn next_whole_slice(&self) -> Option<u64> {
        Some(self.last_whole_slice + self.rules.as_ref()?.slice_interval?.as_nanos() as u64)
    }

    /// Skipped while the stacks are far behind; the next one then holds what this one would have.
    fn send_whole_slice(&mut self) -> Result<()> {
        let now = self.now();
        // They keep step with a scraper's, unless the daemon has been held up.
        let due = self.next_whole_slice().unwrap_or(now);
        self.last_whole_slice = if now - due < due - self.last_whole_slice { due } else { now };
        if self.backlog() > WAITING_SLICES {
            return Ok(());
        }
        let draft = self.slice(Detail::Whole)?;
        let marker = self.whole_slice(draft.slice.end_ns, self.part_began + draft.slice.end_ns);
        let renumbers = self.profile.is_none() && now > self.last_renumbering + RENUMBERING_NS;
        if renumbers {
            self.last_renumbering = now;
        }
        self.send_in_parts(draft, Some(marker), renumbers)
    }

    /// Returns the mark of a slice that has ended at `time` by the kernel's clock.
    fn whole_slice(&self, end_ns: u64, time: u64) -> Input {
        let mut clock = self.tracing.clock;
        clock.follow_steps();
        Input::WholeSlice { end_ns, unix_ns: clock.to_unix(time) }
    }

    /// Whether to take a slice that nobody has asked for. A recording would keep it.
    fn needs_slice(&self) -> bool {
        !self.plan.is_recorded && self.tracing.stacks.as_ref().is_some_and(Stacks::needs_slice)
    }

    fn backlog(&self) -> usize {
        self.tracing.stacks.as_ref().map_or(0, Stacks::backlog)
    }

    /// Counts the waits in progress, and returns the duration of the part that ends `now`.
    fn end_part(&mut self, now: u64) -> Result<u64> {
        self.tracing.flush(Detail::Whole)?;
        Ok(now - std::mem::replace(&mut self.part_began, now))
    }

    fn cut(&mut self) -> Result<()> {
        let duration_ns = self.end_part(self.now())?;
        let draft = self.tracing.slice(duration_ns, Detail::Brief)?;
        self.send(draft, Some(Input::Cut { duration_ns }), false)
    }

    fn slice(&mut self, detail: Detail) -> Result<Draft> {
        let end_ns = self.now() - self.part_began;
        self.tracing.flush(detail)?;
        let mut draft = self.tracing.slice(end_ns, detail)?;
        let has_own_stacks = self.next_whole_slice().is_some();
        if let Some(Profile { lost: its_own, .. }) = &mut self.profile {
            draft.slice.quality.lost.retain(|reason, events| {
                let is_of_both = LOSSES_OF_BOTH.contains(&&**reason);
                let is_its_alone = !is_of_both && LOSSES_OF_STACKS.contains(&&**reason);
                if is_its_alone || is_of_both {
                    its_own.lose(reason, *events);
                }
                has_own_stacks || !is_its_alone
            });
        }
        Ok(draft)
    }

    /// Skipped while the outputs are behind; the next slice then holds what this one would have.
    fn offer_slice(&mut self) -> Result<()> {
        let may_wait = if self.plan.is_recorded { WAITING_SLICES } else { 0 };
        if self.unsent.is_none() && self.backlog() <= may_wait {
            let draft =
                self.slice(if self.plan.is_recorded { Detail::Whole } else { Detail::Brief })?;
            match self.tracing.stacks {
                Some(_) => self.send_in_parts(draft, None, false)?,
                None => self.unsent = Some(Input::Slice(draft.slice.into())),
            }
        }
        if let Some(Err(TrySendError::Full(input))) =
            self.unsent.take().map(|input| self.sink.try_send(Ok(input)))
        {
            self.unsent = input.ok();
        }
        Ok(())
    }

    /// Sends a slice with its stacks, and `then` after it. That goes to a profile's feed if it ends
    /// that.
    fn send(&mut self, draft: Draft, then: Option<Input>, renumbers: bool) -> Result<()> {
        let Some(stacks) = &mut self.tracing.stacks else {
            for input in [Input::Slice(draft.slice.into())].into_iter().chain(then) {
                let _ = self.sink.send(Ok(input));
            }
            return Ok(());
        };
        let profile = self.profile.as_mut().filter(|profile| profile.began.is_some());
        let route = profile.map(|profile| Route {
            sink: profile.sink.clone(),
            lost: std::mem::take(&mut profile.lost),
        });
        let has_all_waits = self.rules.is_none()
            || route.is_some()
            || matches!(then, Some(Input::WholeSlice { .. }));
        stacks.publish(draft, Delivery { route, has_all_waits, then, renumbers })
    }

    /// With rules, the counters go ahead of what has to wait for the threads of the stacks.
    fn send_in_parts(
        &mut self,
        mut draft: Draft,
        then: Option<Input>,
        renumbers: bool,
    ) -> Result<()> {
        if self.rules.is_some() {
            let _ = self.sink.send(Ok(Input::Slice(draft.take_counters().into())));
        }
        self.send(draft, then, renumbers)
    }

    fn answer(&mut self) -> Result<()> {
        let mut draft = self.slice(Detail::Brief)?;
        let _ = self.sink.send(Ok(Input::Slice(draft.take_counters().into())));
        let _ = self.sink.send(Ok(Input::Answered(Answer::Counters)));
        if self.tracing.counts_with_stacks()
            && self.backlog() == 0
            && self.profile.as_ref().is_none_or(|profile| profile.began.is_some())
        {
            return self.send(draft, Some(Input::Answered(Answer::All)), false);
        }
        let _ = self.sink.send(Ok(Input::Answered(Answer::All)));
        Ok(())
    }

    fn follow(&mut self, change: Change) -> Result<()> {
        let profile = self.profile.as_ref().map(|profile| &profile.request);
        self.tracing.follow(self.rules.as_ref(), profile, change)
    }

    /// Puts the rules in force as they are now, and lets go of what they do not need.
    fn apply_rules(&mut self, change: Change) -> Result<()> {
        self.follow(change)?;
        self.tracing.is_ready(RELOAD_TIMEOUT)?;
        self.tracing.begin(false)?;
        self.release_stacks()
    }

    fn release_stacks(&mut self) -> Result<()> {
        if self.tracing.has_unwanted_stacks() {
            let tracing = &mut self.tracing;
            tracing.stacks.iter_mut().try_for_each(|stacks| stacks.stop(&mut tracing.probes))?;
            let draft = self.slice(Detail::Brief)?;
            self.send_in_parts(draft, None, false)?;
            self.tracing.close_stacks()?;
        }
        Ok(())
    }

    /// Returns why the new rules were refused, if they were. The old ones are then in force again.
    fn regroup(&mut self, rules: Rules) -> Result<Result<()>> {
        let old = self.rules.replace(rules);
        let verdict = self.apply_rules(Change::Targets);
        if verdict.is_err() {
            // Their processes are matched already, and which of them have exited since is not
            // known.
            self.rules = old.map(|mut old| {
                old.exited.extend(old.in_order.iter().flat_map(|rule| &rule.selection.pids));
                old
            });
            self.apply_rules(Change::Targets)?;
        }
        Ok(verdict)
    }

    /// The caller takes one profile at a time.
    fn start_profile(&mut self, request: ProfileRequest, sink: Sink) -> Result<()> {
        self.profile = Some(Profile { request, sink, began: None, lost: Quality::default() });
        self.follow(Change::Profile).or_else(|error| self.abandon_profile(error))
    }

    fn abandon_profile(&mut self, error: anyhow::Error) -> Result<()> {
        let _ = self.profile.take().map(|profile| profile.sink.send(Err(error)));
        self.apply_rules(Change::Profile)
    }

    /// Begins the profile when it is ready, and ends it when its time is up. Neither waits for the
    /// threads of the stacks, so that scrapes go on meanwhile.
    fn advance_profile(&mut self) -> Result<()> {
        let Some(profile) = &self.profile else { return Ok(()) };
        match profile.began.zip(profile.deadline()) {
            None => self.begin_profile().or_else(|error| self.abandon_profile(error)),
            Some((began, deadline)) if deadline <= self.now() => {
                let duration_ns = self.now() - began;
                let draft = self.slice(Detail::Brief)?;
                self.tracing.follow(self.rules.as_ref(), None, Change::Profile)?;
                self.send_in_parts(draft, Some(Input::Ended { duration_ns }), false)?;
                self.profile = None;
                self.release_stacks()
            }
            Some(_) => Ok(()),
        }
    }

    fn begin_profile(&mut self) -> Result<()> {
        if self.tracing.is_ready(Duration::ZERO)? {
            self.tracing.begin(false)?;
            let began = self.now();
            // This drops what the profile has counted so far, and lets its numbers begin at 0.
            let draft = self.slice(Detail::Brief)?;
            self.send_in_parts(draft, None, true)?;
            let started = self.started(began);
            if let Some(profile) = &mut self.profile {
                profile.began = Some(began);
                let _ = profile.sink.send(Ok(started));
            }
        }
        Ok(())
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
