//! Backends trace live programs, each on a thread of its own, and yield a feed of slices.

pub mod dtrace;
#[cfg_attr(not(target_os = "linux"), path = "no_ebpf.rs")]
pub mod ebpf;

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::model::input::{Input, Start};
use crate::model::plan::{Backend, Needs, Rules};

/// Bounds the memory between a backend and slow outputs. Past it, the kernel counts the loss.
const QUEUED_INPUTS: usize = 32;

pub type Sink = SyncSender<Result<Input>>;

/// A running backend. Its inputs end with [`Input::Ended`] or with an error.
pub struct Feed {
    pub inputs: Receiver<Result<Input>>,
    pub control: Control,
}

/// A backend's failure before its session began, after which another plan can be tried.
#[derive(Debug)]
pub struct NotStarted(pub anyhow::Error);

impl std::fmt::Display for NotStarted {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for NotStarted {}

pub enum Request {
    Stop,
    Slice,
    Regroup(Rules, Sender<Result<()>>),
    Profile(Box<ProfileRequest>, Sink),
}

/// A profile of some of the groups that a backend is tracing by rules.
pub struct ProfileRequest {
    /// The names of their rules, or of their cgroups' folders.
    pub groups: Vec<String>,
    pub needs: Needs,
    pub duration: Duration,
}

/// A backend stops when the last of these is dropped, too.
#[derive(Clone)]
pub struct Control(Sender<Request>);

impl Control {
    /// Asks the backend to take its last slice and end.
    pub fn stop(&self) {
        let _ = self.0.send(Request::Stop);
    }

    /// Asks the backend for all that it has counted. [`Input::Answered`] follows the slices.
    pub fn ask_for_slice(&self) {
        let _ = self.0.send(Request::Slice);
    }

    /// Starts a profile, and returns the feed of its stacks. Take one at a time.
    pub fn profile(&self, request: ProfileRequest) -> Feed {
        let (sink, inputs) = mpsc::sync_channel(QUEUED_INPUTS);
        let _ = self.0.send(Request::Profile(request.into(), sink));
        // It ends with its time, or with the backend.
        Feed { inputs, control: Control(mpsc::channel().0) }
    }

    /// Replaces the rules, with no gap in the counts.
    pub fn regroup(&self, rules: Rules) -> Result<()> {
        let (done, verdict) = mpsc::channel();
        let _ = self.0.send(Request::Regroup(rules, done));
        verdict.recv().map_err(|_| Ended)?
    }
}

/// The error for a source's thread that has gone without one of its own, as after a panic.
#[derive(Debug)]
pub struct Ended;

impl std::fmt::Display for Ended {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the backend ended unexpectedly")
    }
}

impl std::error::Error for Ended {}

impl Feed {
    /// Runs a source on a thread of its own. If it fails, the error is the last of its inputs.
    pub fn spawn(
        body: impl FnOnce(&Sink, Receiver<Request>) -> Result<()> + Send + 'static,
    ) -> Self {
        let (sink, inputs) = mpsc::sync_channel(QUEUED_INPUTS);
        let (control, requests) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = body(&sink, requests) {
                let _ = sink.send(Err(error));
            }
        });
        Self { inputs, control: Control(control) }
    }

    /// Returns once the source has started. `on_skipped` gets the name of each optional collector
    /// that cannot run, and the reason.
    pub fn await_start(&self, mut on_skipped: impl FnMut(&str, &str)) -> Result<Start> {
        loop {
            match self.inputs.recv().map_err(|_| Ended)?? {
                Input::Started(start) => return Ok(start),
                Input::Skipped { collector, reason } => on_skipped(&collector, &reason),
                // The first probes can report while the last go in. That is before the session.
                _ => {}
            }
        }
    }
}

/// Checks whether this machine can run `backend`, and returns the findings of `tracer doctor`.
pub fn checks(backend: Backend) -> Vec<Check> {
    match backend {
        Backend::Ebpf => ebpf::host::checks(),
        Backend::Dtrace => dtrace::checks(),
    }
}

/// Fails with the first of these problems that stops all tracing, and how to fix it.
pub fn require_essentials(checks: &[Check]) -> Result<()> {
    let mut essentials = checks.iter().filter(|check| check.essential);
    let problem =
        essentials.find_map(|check| Some(anyhow!("{}; {}", check.found, check.hint.as_ref()?)));
    problem.map_or(Ok(()), Err)
}

/// Tells whether this process has the privileges to run `backend` without `sudo`.
pub fn is_privileged(backend: Backend) -> bool {
    match backend {
        Backend::Ebpf => ebpf::host::is_privileged(),
        Backend::Dtrace => rustix::process::geteuid().is_root(),
    }
}

/// Lists the capabilities that stacks and runtimes need beyond the usual, and that this process
/// lacks.
pub fn lacking_for_stacks(backend: Backend) -> Vec<&'static str> {
    if backend == Backend::Ebpf { ebpf::host::lacking_for_stacks() } else { Vec::new() }
}

/// One finding of `tracer doctor`.
pub struct Check {
    pub name: &'static str,
    pub found: String,
    /// What to do, if the finding is a problem.
    pub hint: Option<String>,
    /// Whether that problem stops all tracing.
    pub essential: bool,
}
