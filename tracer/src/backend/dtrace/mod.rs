//! The backend for systems with DTrace: it writes a D program, runs `dtrace`, and reads what that prints.
//!
//! ```text
//! plan, dialect ──> script ──> child ──> records ──> translate ──> sink
//! ```

mod child;
mod dialect;
mod members;
mod records;
mod script;
mod translate;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, TrySendError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use self::child::{Child, Said};
pub use self::dialect::Dialect;
use self::members::Members;
use self::records::Record;
use self::script::Setting;
use self::translate::{Earlier, Translator};
use super::{Check, Request, Sink};
use crate::model::input::{Input, Start};
use crate::model::plan::{Plan, Rules};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long dtrace may take to start, or stay silent once it has been asked to end.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_COMPLAINTS: usize = 20;

/// Returns the D program for a plan, leaving out the processes that are already descendants of its
/// targets.
pub fn script_for(plan: &Plan) -> Result<String> {
    let dialect = Dialect::of(plan);
    let members = script::groups(plan)?
        .into_iter()
        .rev()
        .flat_map(|group| group.pids.into_iter().map(move |pid| (pid, group.number)));
    // tracer's pid ends the script, and none has this one.
    script::generate(
        plan,
        &Setting {
            dialect,
            marker: records::new_marker(),
            tracer_pid: i32::MAX as u32,
            members: members.collect(),
        },
    )
}

/// Checks that the dialect suits this machine, and that the dtrace program can be found.
pub fn checks() -> Vec<Check> {
    let check = |name, found: String, hint: Option<&str>| Check {
        name,
        found,
        hint: hint.map(String::from),
        essential: true,
    };
    let system = rustix::system::uname();
    let [name, release, machine] =
        [system.sysname(), system.release(), system.machine()].map(|field| field.to_string_lossy());
    let is_foreign = cfg!(all(target_os = "linux", not(target_arch = "x86_64")));
    let found =
        format!("{name} {release} on {machine}, whose dialect is {}", Dialect::native().name);
    vec![
        check(
            "kernel",
            found,
            is_foreign.then_some("that dialect is for x86-64; use the backend ebpf"),
        ),
        match child::program() {
            Ok(path) => check("dtrace", path.display().to_string(), None),
            Err((found, hint)) => check("dtrace", found, Some(hint)),
        },
    ]
}

/// Runs a session with DTrace, and sends its inputs to `sink` until it ends. New rules restart
/// dtrace.
pub(super) fn trace(mut plan: Plan, sink: &Sink, requests: &Receiver<Request>) -> Result<()> {
    super::require_essentials(plan.backend)?;
    let mut earlier = Earlier::default();
    let mut waiting = None::<Sender<Result<()>>>;
    // A program cannot be changed while it runs, so new rules take a new dtrace.
    loop {
        let (mut tracing, start) = Tracing::start(&plan, earlier)?;
        match waiting {
            Some(done) => drop(done.send(Ok(()))),
            None => drop(sink.send(Ok(Input::Started(start)))),
        }
        let outcome = tracing.follow(sink, requests);
        let Tracing { child, mut translator, mut outbox, regroup, .. } = tracing;
        drop(child);
        if outcome.is_ok() && regroup.is_none() {
            translator.finish(&mut outbox);
        }
        outbox.into_iter().for_each(|input| drop(sink.send(Ok(input))));
        outcome?;
        let Some((rules, done)) = regroup else { return Ok(()) };
        (earlier, waiting) = (translator.into_earlier(), Some(done));
        plan.targets.rules = Some(rules);
    }
}

struct Tracing<'a> {
    plan: &'a Plan,
    child: Child,
    members: Members,
    translator: Translator<'a>,
    /// What the sink has had no room for. The translator keeps it within bounds.
    outbox: VecDeque<Input>,
    complaints: Vec<String>,
    regroup: Option<(Rules, Sender<Result<()>>)>,
}

impl<'a> Tracing<'a> {
    /// Returns once every probe is live.
    fn start(plan: &'a Plan, earlier: Earlier) -> Result<(Self, Start)> {
        let dialect = Dialect::of(plan);
        let marker = records::new_marker();
        let members = Members::find(plan)?;
        let setting = Setting {
            dialect,
            marker,
            tracer_pid: std::process::id(),
            members: members.at_start.clone(),
        };
        let child = Child::start(&script::generate(plan, &setting)?, &setting.marker)?;
        let translator = Translator::new(plan, dialect, earlier);
        let mut tracing = Self {
            plan,
            child,
            members,
            translator,
            outbox: VecDeque::new(),
            complaints: Vec::new(),
            regroup: None,
        };
        loop {
            match tracing.child.said.recv_timeout(PATIENCE) {
                Ok(said) => tracing.take(said),
                Err(RecvTimeoutError::Timeout) => {
                    bail!("dtrace has not started in {} s; try `dtrace -l`", PATIENCE.as_secs())
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(tracing.child.failure(&tracing.complaints));
                }
            }
            if let Some(started_ns) = tracing.translator.started_ns() {
                // With Python's probes allowed to match nothing, so are those that SIP has removed.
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
                    !is_ending || last_heard.elapsed() < PATIENCE,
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
            Ok(Request::Snapshot) => self.translator.ask_for_snapshot(),
            Ok(Request::Regroup(rules, done)) => self.regroup = Some((rules, done)),
            Ok(Request::Stop) | Err(TryRecvError::Disconnected) => return true,
            Err(TryRecvError::Empty) => {}
        }
        self.regroup.is_some()
    }

    fn targets_have_ended(&self) -> bool {
        let targets = &self.plan.targets;
        let census = self.members.census();
        match targets.launched {
            Some(_) => census.named_alive == 0,
            None => !targets.is_open_ended() && !targets.all && census.alive == 0,
        }
    }

    fn take(&mut self, said: Said) {
        match said {
            Said::Records(records) => {
                records.into_iter().for_each(|record| self.take_record(record))
            }
            Said::Complaint(complaint) => match child::loss(&complaint) {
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
