//! A backend that runs for good, and gives its slices when it is asked.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::backend::{Control, Feed};
use crate::model::input::{Answer, Input, SlowWait};
use crate::model::plan::Plan;
use crate::model::slice::Slice;
use crate::session::source;

/// Counts that wait for a new program's files to be read add to a later scrape.
const PATIENCE: Duration = Duration::from_secs(1);

/// The backend ends when this is dropped.
pub struct Source {
    pub backend: String,
    pub control: Control,
    inputs: Receiver<Result<Input>>,
    /// The requests that have not been answered in full.
    unanswered: usize,
}

impl Source {
    /// Starts a backend, and returns once the probes are live. `on_slow_wait` is called on another
    /// thread.
    pub fn start(plan: Plan, on_slow_wait: impl Fn(SlowWait) + Send + 'static) -> Result<Self> {
        let feed = source::start(plan);
        let backend = feed.await_start(|_, _| {})?.backend;
        let Feed { inputs: all, control } = feed;
        let (sender, inputs) = mpsc::channel();
        thread::spawn(move || {
            for input in all {
                match input {
                    Ok(Input::SlowWait(wait)) => on_slow_wait(*wait),
                    Ok(Input::Census(_)) => {}
                    input => drop(sender.send(input)),
                }
            }
        });
        Ok(Self { backend, control, inputs, unanswered: 0 })
    }

    /// Returns all slices up to now. Only the last that came with the counters has the groups'
    /// numbers of threads.
    pub fn take_slices(&mut self) -> Result<Vec<Slice>> {
        self.control.ask_for_slice();
        self.unanswered += 1;
        let mut slices: Vec<Slice> = Vec::new();
        let mut deadline = None::<Instant>;
        while self.unanswered > 0 {
            let patience = deadline.map(|time| time.saturating_duration_since(Instant::now()));
            match self.inputs.recv_timeout(patience.unwrap_or(Duration::MAX)) {
                Ok(input) => match input? {
                    Input::Slice(slice) => {
                        if slice.groups.values().any(|group| group.threads > 0) {
                            let earlier = slices.iter_mut().flat_map(|old| old.groups.values_mut());
                            earlier.for_each(|group| group.threads = 0);
                        }
                        slices.push(*slice);
                    }
                    Input::Answered(Answer::Counters) => deadline = Some(Instant::now() + PATIENCE),
                    Input::Answered(Answer::All) => self.unanswered -= 1,
                    _ => {}
                },
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => bail!("the backend ended unexpectedly"),
            }
        }
        Ok(slices)
    }

    /// Stops the backend. Returns when the probes are off, and every slow wait has been handed on.
    pub fn stop(&self) {
        self.control.stop();
        self.inputs.iter().find(|input| matches!(input, Ok(Input::Ended { .. })));
    }
}
