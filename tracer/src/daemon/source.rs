//! A backend that runs for good, and gives a snapshot when it is asked.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::backend::{self, Control, Feed};
use crate::model::group::SlowWait;
use crate::model::input::{Input, Snapshot};
use crate::model::plan::{Plan, Rules};
use crate::model::quality::Quality;
use crate::session::Session;

/// The backend ends when this is dropped.
pub struct Source {
    pub backend: String,
    control: Control,
    snapshots: Receiver<Result<Snapshot>>,
    /// The last request has not been answered.
    is_awaited: bool,
    quality: Quality,
}

impl Source {
    /// Starts a backend, and returns once the probes are live. `on_slow_wait` is called on another
    /// thread.
    pub fn start(plan: Plan, on_slow_wait: impl Fn(SlowWait) + Send + 'static) -> Result<Self> {
        let feed = backend::start(plan);
        let backend = Session::await_start(&feed)?.backend;
        let Feed { inputs, control } = feed;
        let (sender, snapshots) = mpsc::channel();
        thread::spawn(move || {
            for input in inputs {
                match input {
                    Ok(Input::SlowWait(wait)) => on_slow_wait(*wait),
                    Ok(Input::Snapshot(snapshot)) => drop(sender.send(Ok(*snapshot))),
                    Ok(_) => {}
                    Err(error) => drop(sender.send(Err(error))),
                }
            }
        });
        Ok(Self { backend, control, snapshots, is_awaited: false, quality: Quality::default() })
    }

    /// Replaces the backend's rules, with no gap in the counts.
    pub fn regroup(&self, rules: Rules) -> Result<()> {
        self.control.regroup(rules)
    }

    /// Asks for a snapshot without waiting for it, unless the last one has not been received yet.
    pub fn ask(&mut self) {
        if !std::mem::replace(&mut self.is_awaited, true) {
            self.control.ask_for_snapshot();
        }
    }

    /// Returns the snapshot that was asked for, with only the losses and failures that are new, or
    /// `None` if it does not come within `patience`.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<Snapshot>> {
        let mut snapshot = match self.snapshots.recv_timeout(patience) {
            Ok(snapshot) => snapshot?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => bail!("the backend ended unexpectedly"),
        };
        self.is_awaited = false;
        let news = snapshot.quality.since(&self.quality);
        self.quality = std::mem::replace(&mut snapshot.quality, news);
        Ok(Some(snapshot))
    }

    /// Stops the backend. Returns when the probes are off, and every slow wait has been handed on.
    pub fn stop(&self) {
        self.control.stop();
        self.snapshots.iter().for_each(drop);
    }
}
