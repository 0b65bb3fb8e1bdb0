//! The processes that have managed frames: attaching to their runtimes, and naming those frames.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::MapData;
use foldhash::HashMap;
use tracer_ebpf::stack::StackRecord;
use tracer_ebpf::walk::{Details, Layout};
use zerocopy::{FromZeros, IntoBytes};

use super::managed::{RuntimeFile, RuntimeProcess};
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::model::name::{Comm, ThreadName};
use crate::model::profile::Frame;
use crate::system::memory::{Memory, ProcessMemory};
use crate::system::process::Process;

pub const MAX_PROCESSES: u32 = 16_384;
/// For so long, a runtime that cannot be read is taken to be starting.
const START_TIME: Duration = Duration::from_secs(2);
/// A process's names are forgotten when it has so many, and read again as they are needed.
const MAX_NAMES: usize = 1 << 17;
const UNREADABLE: &str = "the frames of a runtime have no names: reading a target's memory takes \
                          CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
const UNNAMED: &str = "some frames of a runtime have no names: their code was gone, or their \
                       process had ended, before tracer could read them";

/// A file that holds a runtime, and its bias in a process.
pub type Located = (Arc<dyn RuntimeFile>, u64);

pub struct Attached {
    pub layout: Layout,
    pub memory: Arc<dyn Memory>,
    runtime: Box<dyn RuntimeProcess>,
    names: HashMap<(u64, Details), Arc<[Frame]>>,
}

enum State {
    /// Since the first of its managed frames that could not be walked, if there has been one.
    Starting(Option<Instant>),
    WithoutRuntime,
    Attached(Box<Attached>),
}

struct Known {
    process: Option<Process>,
    state: State,
}

pub struct Processes {
    in_kernel: aya::maps::HashMap<MapData, u64, Plain<Layout>>,
    /// By image.
    known: HashMap<u64, Known>,
    /// By image, tid and the kernel's name. They are kept for one slice, as threads can be renamed.
    thread_names: HashMap<(u64, u64, [u64; 2]), Option<ThreadName>>,
    pub notes: BTreeSet<String>,
}

impl Processes {
    /// Opens the kernel's map of layouts.
    pub fn new(probes: &Probes) -> Result<Self> {
        let in_kernel = probes.map("LAYOUTS")?;
        Ok(Self {
            in_kernel,
            known: HashMap::default(),
            thread_names: HashMap::default(),
            notes: BTreeSet::new(),
        })
    }

    /// Attaches to the process of a stack, unless that is settled. `locate` finds its runtime.
    /// `is_needed` says that the stack has a managed frame, so that it is time to settle it.
    pub fn attach(
        &mut self,
        stack: &StackRecord,
        is_needed: bool,
        locate: impl FnOnce() -> Option<Located>,
    ) -> Option<&Attached> {
        let new = || Known { process: Process::open(stack.pid).ok(), state: State::Starting(None) };
        let Known { state, .. } = self.known.entry(stack.jit.image).or_insert_with(new);
        if let State::Starting(since) = state {
            match locate().map(|located| attach(stack.pid, located)) {
                Some(Ok(attached)) => *state = State::Attached(attached.into()),
                _ if !is_needed => return None,
                Some(Err(Failure::NotReady(_)))
                    if since.get_or_insert_with(Instant::now).elapsed() < START_TIME =>
                {
                    return None;
                }
                failure => {
                    self.notes.extend(failure.and_then(Result::err).and_then(Failure::note));
                    *state = State::WithoutRuntime;
                }
            }
            let layout = state.attached().map_or(Layout::new_zeroed(), |attached| attached.layout);
            // If the map is full, the process's stacks keep coming as copies.
            let _ = self.in_kernel.insert(stack.jit.image, Plain(layout), 0);
        }
        state.attached().map(|attached| &*attached)
    }

    /// Returns the frames that a walker has described in the process with this image.
    pub fn frames(&mut self, image: u64, word: u64, details: Details) -> Option<Arc<[Frame]>> {
        let Attached { runtime, names, .. } = self.known.get_mut(&image)?.state.attached()?;
        if let Some(frames) = names.get(&(word, details)) {
            return Some(frames.clone());
        }
        let Some(frames) = runtime.frames(word, details) else {
            self.notes.insert(UNNAMED.into());
            return None;
        };
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        Some(names.entry((word, details)).or_insert(frames.into()).clone())
    }

    /// Returns the runtime's name for the thread of a stack.
    pub fn thread_name(&mut self, stack: &StackRecord) -> Option<ThreadName> {
        let StackRecord { pid, tid, thread_pointer, thread, jit, .. } = *stack;
        let Attached { runtime, .. } = self.known.get_mut(&jit.image)?.state.attached()?;
        // The pointer of a thread that has ended soon goes to another.
        let is_alive = || Path::new(&format!("/proc/{pid}/task/{tid}")).exists();
        let read = || runtime.thread_name(thread_pointer).filter(|_| is_alive());
        self.thread_names.entry((jit.image, tid, thread)).or_insert_with(read).clone()
    }

    /// Returns the frame by which the runtime says what the thread of a stack is for.
    pub fn thread_role(&mut self, stack: &StackRecord) -> Option<Frame> {
        let Attached { runtime, .. } = self.known.get_mut(&stack.jit.image)?.state.attached()?;
        runtime.thread_role(Comm::new(stack.thread.as_bytes()))
    }

    /// Forgets the processes that had ended by the last call. Until now, their stacks could still
    /// be on their way.
    pub fn forget_the_dead(&mut self) {
        self.thread_names.clear();
        for (image, _) in self.known.extract_if(|_, known| known.process.is_none()) {
            let _ = self.in_kernel.remove(&image);
        }
        for known in self.known.values_mut() {
            known.process.take_if(|process| process.has_exited());
        }
    }
}

impl State {
    fn attached(&mut self) -> Option<&mut Attached> {
        if let Self::Attached(attached) = self { Some(attached) } else { None }
    }
}

enum Failure {
    Refused,
    Ended,
    NotReady(String),
}

impl Failure {
    fn note(self) -> Option<String> {
        match self {
            Self::Refused => Some(UNREADABLE.into()),
            Self::Ended => None,
            Self::NotReady(reason) => Some(reason),
        }
    }
}

fn attach(pid: u32, (file, bias): Located) -> Result<Attached, Failure> {
    let memory = ProcessMemory::open(pid).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => Failure::Refused,
        _ => Failure::Ended,
    })?;
    let memory: Arc<dyn Memory> = Arc::new(memory);
    let runtime = file.attach(memory.clone(), bias).map_err(Failure::NotReady)?;
    Ok(Attached { layout: runtime.layout(), memory, runtime, names: HashMap::default() })
}
