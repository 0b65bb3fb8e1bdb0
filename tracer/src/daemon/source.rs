//! A backend that runs for good, and gives its slices when it is asked.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::backend::{Control, Feed};
use crate::model::input::{Answer, Input, SlowWait};
use crate::model::plan::Plan;
use crate::session::source;

/// Counts that wait for a new program's files to be read add to a later scrape.
const STACKS_TIMEOUT: Duration = Duration::from_secs(1);

/// The backend ends when this is dropped.
pub struct Source {
    pub backend: String,
    pub control: Control,
    inputs: Receiver<Result<Input>>,
    /// The requests that have not been answered in full.
    unanswered: usize,
}

impl Source {
    /// Starts a backend, and returns once the probes are live. The two functions are called on another
    /// thread, the second whenever a whole slice has come.
    pub fn start(
        plan: Plan,
        on_slow_wait: impl Fn(SlowWait) + Send + 'static,
        on_whole_slice: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let feed = source::start(plan);
        let backend = feed.await_start(|_, _| {})?.backend;
        let Feed { inputs: all, control } = feed;
        let (sender, inputs) = mpsc::channel();
        thread::spawn(move || {
            for input in all {
                match input {
                    Ok(Input::SlowWait(wait)) => on_slow_wait(*wait),
                    Ok(Input::Census(_)) => {}
                    Ok(Input::WholeSlice { .. }) => {
                        let _ = sender.send(input);
                        on_whole_slice()
                    }
                    input => drop(sender.send(input)),
                }
            }
        });
        Ok(Self { backend, control, inputs, unanswered: 0 })
    }

    /// Returns all slices up to now, and the marks of the whole ones. Only the last that came with the counters has the groups'
    /// numbers of threads.
    pub fn take_slices(&mut self) -> Result<Vec<Input>> {
        self.control.ask_for_slice();
        self.unanswered += 1;
        let mut slices: Vec<Input> = Vec::new();
        let mut deadline = None::<Instant>;
        while self.unanswered > 0 {
            let timeout = deadline.map(|time| time.saturating_duration_since(Instant::now()));
            match self.inputs.recv_timeout(timeout.unwrap_or(Duration::MAX)) {
                Ok(input) => match input? {
                    Input::Slice(slice) => {
                        if slice.groups.values().any(|group| group.threads > 0) {
                            slices.iter_mut().for_each(forget_threads);
                        }
                        slices.push(Input::Slice(slice));
                    }
                    mark @ Input::WholeSlice { .. } => slices.push(mark),
                    Input::Answered(Answer::Counters) => {
                        deadline = Some(Instant::now() + STACKS_TIMEOUT)
                    }
                    Input::Answered(Answer::All) => self.unanswered -= 1,
                    _ => {}
                },
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => bail!(crate::backend::Ended),
            }
        }
        Ok(slices)
    }

    /// Stops the backend, and returns its last inputs when the probes are off and every slow wait has
    /// been handed on.
    pub fn stop(&self) -> Vec<Input> {
        self.control.stop();
        self.inputs
            .iter()
            .flatten()
            .take_while(|input| !matches!(input, Input::Ended { .. }))
            .collect()
    }
}

fn forget_threads(input: &mut Input) {
    if let Input::Slice(slice) = input {
        slice.groups.values_mut().for_each(|group| group.threads = 0);
    }
}
