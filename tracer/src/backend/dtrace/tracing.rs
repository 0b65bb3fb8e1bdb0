//! The course of a session: starting dtrace, serving requests, and ending it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::child::{self, Child, ChildOutput};
use super::members::Members;
use super::records::{self, Record};
use super::script::{self, Setting};
use super::setup::Setup;
use super::translate::Translator;
use super::{Parts, checks};
use crate::backend::{ProfileRequest, Request, Sink, require_essentials};
use crate::model::input::{Input, Start};
use crate::model::plan::{Plan, Rules};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long dtrace may take to start, or stay silent once it has been asked to end.
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_COMPLAINTS: usize = 20;

/// Runs a session with DTrace, and sends its inputs to `sink` until it ends. New rules restart
/// dtrace.
pub fn trace(
    mut plan: Plan,
    parts: &Parts,
    sink: &Sink,
    requests: &Receiver<Request>,
) -> Result<()> {
    require_essentials(&checks())?;
    let mut notes = Vec::new();
    let mut waiting = None::<Sender<Result<()>>>;
    // A profile that is being taken ends when this is dropped.
    let mut profile = None;
    // A program cannot be changed while it runs, so new rules take a new dtrace.
    loop {
        let current = plan.clone();
        let setup = Setup::new(&current, parts);
        let (mut tracing, start) = Tracing::start(&setup, parts, notes)?;
        tracing.profile = profile;
        match waiting {
            Some(done) => drop(done.send(Ok(()))),
            None => drop(sink.send(Ok(Input::Started(start)))),
        }
        let outcome = tracing.follow(sink, requests);
        let Tracing { child, mut translator, mut outbox, regroup, .. } = tracing;
        profile = tracing.profile;
        drop(child);
        match (&outcome, &regroup) {
            (Ok(()), None) => translator.finish(&mut outbox),
            (Ok(()), Some(_)) => translator.finish_for_restart(&mut outbox),
            (Err(_), _) => {}
        }
        outbox.into_iter().for_each(|input| drop(sink.send(Ok(input))));
        outcome?;
        let Some((rules, done)) = regroup else { return Ok(()) };
        notes = translator.into_notes();
        waiting = Some(done);
        plan.targets.rules = Some(rules);
    }
}

struct Tracing<'a> {
    plan: &'a Plan,
    parts: &'a Parts,
    child: Child,
    members: Members,
    translator: Translator<'a>,
    /// What the sink has had no room for. The translator keeps it within bounds.
    outbox: VecDeque<Input>,
    complaints: Vec<String>,
    regroup: Option<(Rules, Sender<Result<()>>)>,
    profile: Option<Sender<Request>>,
}

impl<'a> Tracing<'a> {
    /// Returns once every probe is live.
    fn start(setup: &'a Setup, parts: &'a Parts, notes: Vec<String>) -> Result<(Self, Start)> {
        let plan = setup.plan;
        let marker = records::new_marker();
        let members = Members::find(plan)?;
        let setting =
            Setting { marker, tracer_pid: std::process::id(), members: members.original.clone() };
        let child = Child::start(&script::generate(setup, &setting)?, &setting.marker)?;
        let translator = Translator::new(setup, notes);
        let mut tracing = Self {
            plan,
            parts,
            child,
            members,
            translator,
            outbox: VecDeque::new(),
            complaints: Vec::new(),
            regroup: None,
            profile: None,
        };
        loop {
            match tracing.child.said.recv_timeout(TIMEOUT) {
                Ok(said) => tracing.take(said),
                Err(RecvTimeoutError::Timeout) => {
                    bail!("dtrace has not started in {} s; try `dtrace -l`", TIMEOUT.as_secs())
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(tracing.child.failure(&tracing.complaints));
                }
            }
            if let Some(started_ns) = tracing.translator.started_ns() {
                // With `zdefs`, dtrace starts even without the probes that SIP has removed.
                child::explain(&tracing.complaints).map_or(Ok(()), Err)?;
                return Ok((tracing, Start { backend: "dtrace".into(), started_ns }));
            }
        }
    }

    /// Returns when dtrace has ended. Never waits for the sink: a stuck output must not keep the
    /// probes on the target, and the kernel gives up on a dtrace that is stuck in a write for 40 s.
    fn follow(&mut self, sink: &Sink, requests: &Receiver<Request>) -> Result<()> {
        let began = Instant::now();
        let mut last_heard = Instant::now();
        let mut last_polled = Instant::now();
        let mut is_ending = false;
        let mut reported = None;
        loop {
            let is_due = self
                .plan
                .duration
                .is_some_and(|duration| !self.plan.repeat && began.elapsed() >= duration);
            if !is_ending && (self.obey(requests) || is_due || self.targets_have_ended()) {
                is_ending = true;
                self.child.ask_to_end();
            }
            if last_polled.elapsed() > 10 * POLL_INTERVAL {
                last_polled = Instant::now();
                self.members.forget_the_dead();
            }
            if reported.replace(self.members.census()) != reported {
                // Only the latest matters.
                self.outbox.pop_back_if(|last| matches!(last, Input::Census(_)));
                self.outbox.push_back(Input::Census(self.members.census()));
            }
            while let Some(input) = self.outbox.pop_front() {
                if let Err(TrySendError::Full(Ok(input))) = sink.try_send(Ok(input)) {
                    self.outbox.push_front(input);
                    break;
                }
            }
            match self.child.said.recv_timeout(POLL_INTERVAL) {
                Ok(said) => {
                    last_heard = Instant::now();
                    self.take(said)
                }
                Err(RecvTimeoutError::Timeout) => ensure!(
                    !is_ending || last_heard.elapsed() < TIMEOUT,
                    "dtrace did not end, so it was killed"
                ),
                Err(RecvTimeoutError::Disconnected) if self.translator.has_ended() => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(self.child.failure(&self.complaints));
                }
            }
        }
    }

    /// Handles one pending request, and returns true if dtrace is to end.
    fn obey(&mut self, requests: &Receiver<Request>) -> bool {
        match requests.try_recv() {
            Ok(Request::Slice) => self.translator.ask_for_slice(),
            Ok(Request::Profile(request, sink)) => self.start_profile(*request, sink),
            Ok(Request::Regroup(rules, done)) => self.regroup = Some((rules, done)),
            Ok(Request::Stop) | Err(TryRecvError::Disconnected) => return true,
            Err(TryRecvError::Empty) => {}
        }
        self.regroup.is_some()
    }

    /// Takes a profile with a second dtrace, so that the counts of this one have no gap. The rules
    /// before its group's still take their tasks.
    fn start_profile(&mut self, request: ProfileRequest, sink: Sink) {
        let mut plan = Plan { duration: Some(request.duration), ..self.plan.clone() };
        let rules = plan.targets.rules.get_or_insert_default();
        for rule in &mut rules.in_order {
            let name = rule.selection.name.as_ref();
            let is_profiled = name.is_some_and(|name| request.groups.contains(name));
            rule.needs = is_profiled.then(|| request.needs.clone());
            let pids = rule.selection.pids.iter();
            rules.exited.extend(pids.filter(|pid| !self.members.original.contains_key(pid)));
        }
        while rules.in_order.pop_if(|rule| rule.needs.is_none()).is_some() {}
        let parts = self.parts.to_vec();
        let (control, requests) = mpsc::channel();
        self.profile = Some(control);
        thread::spawn(move || {
            if let Err(error) = trace(plan, &parts, &sink, &requests) {
                let _ = sink.send(Err(error));
            }
        });
    }

    fn targets_have_ended(&self) -> bool {
        let targets = &self.plan.targets;
        let census = self.members.census();
        match targets.launched {
            Some(_) => census.named_alive == 0,
            None => !targets.is_open_ended() && !targets.all && census.alive == 0,
        }
    }

    fn take(&mut self, said: ChildOutput) {
        match said {
            ChildOutput::Records(records) => {
                records.into_iter().for_each(|record| self.take_record(record))
            }
            ChildOutput::Complaint(complaint) => match child::loss(&complaint) {
                Some((reason, count)) => self.translator.lose(reason, count, &complaint),
                None => self
                    .complaints
                    .extend((self.complaints.len() < MAX_COMPLAINTS).then_some(complaint)),
            },
        }
    }

    fn take_record(&mut self, record: Option<Record>) {
        let Some(record) = record else { return self.translator.lose("dtrace_drops", 1, "") };
        let [pid] = record.numbers();
        match &*record.kind {
            "member" => self.members.add(pid as u32),
            "gone" => self.members.remove(pid as u32),
            _ => self.translator.take(record, &mut self.outbox),
        }
    }
}
