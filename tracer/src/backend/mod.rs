//! Backends take a plan and yield the collectors' input. Each runs on a thread of its own.

pub mod dtrace;
#[cfg_attr(not(target_os = "linux"), path = "no_ebpf.rs")]
pub mod ebpf;
pub mod elevated;
pub mod files;
mod reduce;

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use anyhow::{Context, Result, anyhow};

pub use self::ebpf::code_files;
use crate::model::input::Input;
use crate::model::plan::{Backend, Plan, Rules};

/// Bounds the memory between a backend and slow outputs. Past it, the kernel counts the loss.
const QUEUED_INPUTS: usize = 32;

type Sink = SyncSender<Result<Input>>;

/// A running backend. Its inputs end with [`Input::Ended`] or with an error.
pub struct Feed {
    pub inputs: Receiver<Result<Input>>,
    pub control: Control,
}

enum Request {
    Stop,
    Snapshot,
    Regroup(Rules, Sender<Result<()>>),
}

/// A backend stops when the last of these is dropped, too.
#[derive(Clone)]
pub struct Control(Sender<Request>);

impl Control {
    /// Asks the backend to take its last snapshot and end.
    pub fn stop(&self) {
        let _ = self.0.send(Request::Stop);
    }

    /// Asks the backend for a snapshot. Each call adds exactly one to the feed.
    pub fn ask_for_snapshot(&self) {
        let _ = self.0.send(Request::Snapshot);
    }

    /// Replaces the rules, with no gap in the counts.
    pub fn regroup(&self, rules: Rules) -> Result<()> {
        let (done, verdict) = mpsc::channel();
        let _ = self.0.send(Request::Regroup(rules, done));
        verdict.recv().context("the backend has ended")?
    }
}

impl Feed {
    fn spawn(body: impl FnOnce(&Sink, Receiver<Request>) -> Result<()> + Send + 'static) -> Self {
        let (sink, inputs) = mpsc::sync_channel(QUEUED_INPUTS);
        let (control, requests) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = body(&sink, requests) {
                let _ = sink.send(Err(error));
            }
        });
        Self { inputs, control: Control(control) }
    }
}

/// Starts the plan's backend on a thread of its own. A failure to start arrives in the feed.
pub fn start(plan: Plan) -> Feed {
    Feed::spawn(move |sink, requests| match plan.backend {
        Backend::Ebpf => ebpf::trace(&plan, sink, &requests),
        Backend::Dtrace => dtrace::trace(plan, sink, &requests),
    })
}

/// Refuses what the backend could not do on any machine of this kind.
pub fn check_plan(plan: &Plan) -> Result<()> {
    match plan.backend {
        Backend::Ebpf => plan.targets.rules.iter().try_for_each(ebpf::check_rules),
        Backend::Dtrace => dtrace::script_for(plan).map(drop),
    }
}

/// Checks whether this machine can run `backend`, and returns the findings of `tracer doctor`.
pub fn checks(backend: Backend) -> Vec<Check> {
    match backend {
        Backend::Ebpf => ebpf::host::checks(),
        Backend::Dtrace => dtrace::checks(),
    }
}

/// Fails with the first problem that stops all tracing on this machine, and how to fix it.
pub fn require_essentials(backend: Backend) -> Result<()> {
    let essentials = checks(backend).into_iter().filter(|check| check.essential);
    let problem =
        essentials.filter_map(|check| Some(anyhow!("{}; {}", check.found, check.hint?))).next();
    problem.map_or(Ok(()), Err)
}

/// Tells whether this process has the privileges to run `backend` without `sudo`.
pub fn is_privileged(backend: Backend) -> bool {
    match backend {
        Backend::Ebpf => ebpf::host::is_privileged(),
        Backend::Dtrace => rustix::process::geteuid().is_root(),
    }
}

/// Lists the capabilities that stacks and Python need beyond the usual, and that this process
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
