//! Backends take a plan and yield the collectors' input. Each runs on a thread of its own.

mod ebpf;
pub mod elevated;

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use anyhow::Result;

pub use self::ebpf::host::{checks, is_privileged};
use crate::model::input::Input;
use crate::model::plan::Plan;

/// Bounds the memory between a backend and slow outputs. Past it, the kernel counts the loss.
const QUEUED_INPUTS: usize = 32;

type Sink = SyncSender<Result<Input>>;

/// A running backend. Its inputs end with [`Input::Ended`] or with an error.
pub struct Feed {
    pub inputs: Receiver<Result<Input>>,
    pub stop: Stop,
}

/// Asks a backend to take its last snapshot and end.
#[derive(Clone)]
pub struct Stop(Sender<()>);

impl Stop {
    pub fn request(&self) {
        let _ = self.0.send(());
    }
}

impl Feed {
    fn spawn(body: impl FnOnce(&Sink, Receiver<()>) -> Result<()> + Send + 'static) -> Self {
        let (sink, inputs) = mpsc::sync_channel(QUEUED_INPUTS);
        let (stop, stopped) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = body(&sink, stopped) {
                let _ = sink.send(Err(error));
            }
        });
        Self { inputs, stop: Stop(stop) }
    }
}

pub fn start(plan: Plan) -> Feed {
    Feed::spawn(move |sink, stop| ebpf::trace(&plan, sink, &stop))
}

/// One finding of `tracer doctor`.
pub struct Check {
    pub name: &'static str,
    pub found: String,
    /// What to do, if the finding is a problem.
    pub cure: Option<String>,
    /// Whether that problem stops all tracing.
    pub essential: bool,
}
