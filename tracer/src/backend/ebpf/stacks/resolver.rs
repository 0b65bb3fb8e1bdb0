//! Joining the kernel's counts with the stacks and the functions that they are for.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use foldhash::HashMap;
use tracer_ebpf::python::FunctionRecord;
use tracer_ebpf::stack::{FileVersion, StackId, profile, tag};

use super::jit::{JitNames, Update};
use super::naming::{Naming, RawStack};
use super::records::{Queued, Records, read, tag_of};
use crate::backend::Sink;
use crate::backend::ebpf::python::{self, Functions};
use crate::model::input::{Input, Snapshot};
use crate::model::profile::ProfileKind;
use crate::model::python::FlowEvent;
use crate::python::Interpreter;
use crate::symbols::{Module, Namer};

const FLOW_EVENTS_PER_BATCH: usize = 4096;
/// How many snapshots an idle stack of a JIT is kept for. One would do, except that a wakeup can be
/// counted just after the snapshot that missed its wait.
const MAX_IDLE_SNAPSHOTS: u8 = 2;

#[derive(Default)]
pub struct Batch {
    pub snapshot: Snapshot,
    pub counts: Vec<(StackId, u64)>,
    /// The counts include the stack of every thread that waits. The kernel describes any other
    /// stack again before it counts it.
    pub has_all_waits: bool,
    pub python: python::Counts,
    pub then: Option<Input>,
    pub _in_flight: Arc<()>,
}

pub enum Work {
    Module {
        index: u32,
        /// The first index that came with this module.
        first: u32,
        module: Arc<Module>,
        python: Option<Arc<Interpreter>>,
    },
    PerfMap {
        image: u64,
        update: Update,
        _queued: Queued,
    },
    WorkingFolder {
        image: u64,
        pid: u32,
        folder: PathBuf,
    },
    /// The stacks that the records describe, finished.
    Records {
        stacks: Vec<RawStack>,
        records: Records,
    },
    Publish(Box<Batch>),
    Reply(Sender<()>),
}

struct Known {
    raw: RawStack,
    /// Its number since the last cut.
    number: Option<u32>,
    /// It was described or counted since the last cut.
    in_use: bool,
    /// How many snapshots with all waits have ended since it was last described or counted.
    idle_snapshots: u8,
}

pub struct Resolver {
    naming: Naming,
    known: HashMap<StackId, Known>,
}

impl Resolver {
    /// Creates a resolver that knows no stacks yet, and truncates each at `max_frames`.
    pub fn new(max_frames: u32, functions: Functions, jit: JitNames) -> Self {
        Self { naming: Naming::new(max_frames, functions, jit), known: HashMap::default() }
    }

    /// Handles `work` until its channel closes, and sends snapshots and flow events to `sink`.
    pub fn run(mut self, work: Receiver<Work>, sink: &Sink) {
        let send = |input| drop(sink.send(Ok(input)));
        for work in work {
            match work {
                Work::Module { index, first, module, python } => {
                    let shared = self.naming.files.get(&first).map(|(namer, _)| namer.clone());
                    let namer = shared.unwrap_or_else(|| Namer::new(module).into());
                    self.naming.files.insert(index, (namer, python));
                }
                Work::PerfMap { image, update, .. } => self.naming.jit.update(image, update),
                Work::WorkingFolder { image, pid, folder } => {
                    drop(self.naming.functions.working_folders.insert(image, (pid, folder)))
                }
                Work::Records { stacks, records } => {
                    for raw in stacks {
                        self.naming.jit.notice(&raw.header);
                        let new = Known { raw, number: None, in_use: true, idle_snapshots: 0 };
                        let known = self.known.entry(new.raw.header.id).or_insert(new);
                        (known.in_use, known.idle_snapshots) = (true, 0);
                    }
                    let mut flow =
                        records.iter().filter_map(|record| self.take_python(record)).peekable();
                    while flow.peek().is_some() {
                        send(Input::Flow(flow.by_ref().take(FLOW_EVENTS_PER_BATCH).collect()));
                    }
                }
                Work::Reply(done) => drop(done.send(())),
                Work::Publish(mut batch) => {
                    self.fill(&mut batch.snapshot, &batch.counts);
                    self.naming.functions.fill(&mut batch.snapshot, &batch.python);
                    send(Input::Snapshot(batch.snapshot.into()));
                    self.naming.forget_folders_of_the_dead();
                    if batch.has_all_waits {
                        self.forget_outdated();
                    }
                    if let Some(input) = batch.then {
                        send(input);
                        self.forget_unused();
                    }
                }
            }
        }
    }

    fn take_python(&mut self, record: &[u8]) -> Option<FlowEvent> {
        let Naming { functions, files, .. } = &mut self.naming;
        match tag_of(record)? {
            tag::TEXT => functions.add_text(&read(record)?),
            tag::FUNCTION => {
                let function: FunctionRecord = read(record)?;
                functions.add(&function, files.get(&function.file)?.1.as_ref()?.version);
            }
            tag::FLOW => return functions.flow_event(&read(record)?),
            _ => {}
        }
        None
    }

    /// Each change of a perf map makes the stacks of its process new, and the old ones idle.
    fn forget_outdated(&mut self) {
        self.known.retain(|_, known| {
            known.idle_snapshots +=
                u8::from(known.raw.header.jit.perf_map != FileVersion::default());
            known.idle_snapshots <= MAX_IDLE_SNAPSHOTS
        });
    }

    /// Keeps memory bounded however long a session repeats.
    fn forget_unused(&mut self) {
        self.known.retain(|_, known| {
            known.number = None;
            std::mem::take(&mut known.in_use)
        });
        self.naming.jit.forget_all_but(self.known.values().map(|known| &known.raw.header));
        self.naming.begin_anew();
    }

    fn fill(&mut self, snapshot: &mut Snapshot, counts: &[(StackId, u64)]) {
        for &(id, value) in counts {
            let Some(Known { raw, number, in_use, idle_snapshots }) = self.known.get_mut(&id)
            else {
                snapshot.quality.lose("stack_ring_full", 1);
                continue;
            };
            (*in_use, *idle_snapshots) = (true, 0);
            if value > 0 {
                let number = *number.get_or_insert_with(|| self.naming.number(raw));
                snapshot.stacks.values.push((kind(raw.header.profile), number, value));
            }
        }
        self.naming.describe(snapshot);
    }
}

fn kind(profile: u32) -> ProfileKind {
    match profile {
        profile::CPU => ProfileKind::Cpu,
        profile::OFF_CPU => ProfileKind::OffCpu,
        profile::SYSCALL => ProfileKind::Syscall,
        _ => ProfileKind::Io,
    }
}
