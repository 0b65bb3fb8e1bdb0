//! The processes that have managed frames: attaching to their runtimes, and naming those frames.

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

use super::managed::{RuntimeFile, RuntimeProcess, Unreadable};
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::model::name::{Comm, ThreadName};
use crate::model::profile::Frame;
use crate::system::memory::{Memory, ProcessMemory};
use crate::system::process::Process;

pub const MAX_PROCESSES: u32 = 16_384;
/// For so long, a runtime that cannot be read is taken to be starting.
const START_TIME: Duration = Duration::from_secs(2);
/// Finding and reading a runtime takes milliseconds, so it is not tried at each frame meanwhile.
const RETRY_TIME: Duration = Duration::from_millis(20);
/// A process's names are forgotten when they have so many frames, and read again as they are
/// needed.
const MAX_FRAMES: usize = 1 << 17;
const REFUSED: &str = "the frames of a runtime have no names: reading a target's memory takes \
                       CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
pub const UNNAMED: &str = "some frames of a runtime have no names: their code was gone, or their \
                           process had ended, before tracer could read them";

/// A file that holds a runtime, and its bias in a process.
pub type Located = (Arc<dyn RuntimeFile>, u64);

pub struct Attached {
    pub layout: Layout,
    pub memory: Arc<dyn Memory>,
    runtime: Box<dyn RuntimeProcess>,
    names: HashMap<(u64, Details), Arc<[Frame]>>,
    named_frames: usize,
}

enum State {
    Starting {
        /// When the first of its managed frames could not be walked.
        needed_since: Option<Instant>,
        last_try: Option<Instant>,
    },
    /// It may still load one.
    WithoutRuntime,
    /// With the note for its stacks.
    Failed(Arc<str>),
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
    /// By pid, the last image that it was seen with.
    images: HashMap<u32, u64>,
}

impl Processes {
    /// Opens the kernel's map of layouts.
    pub fn new(probes: &Probes) -> Result<Self> {
        let in_kernel = probes.map("LAYOUTS")?;
        Ok(Self {
            in_kernel,
            known: HashMap::default(),
            thread_names: HashMap::default(),
            images: HashMap::default(),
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
        let image = stack.jit.image;
        if !self.known.contains_key(&image) {
            // That one has called `exec`, or has ended.
            let earlier = self.images.insert(stack.pid, image);
            earlier.and_then(|earlier| self.known.get_mut(&earlier)?.process.take());
        }
        let new = || Known { process: Process::open(stack.pid).ok(), state: State::NEW };
        let Known { state, .. } = self.known.entry(image).or_insert_with(new);
        if matches!(state, State::WithoutRuntime) && !is_needed {
            *state = State::NEW;
            let _ = self.in_kernel.remove(&image);
        }
        if let State::Starting { needed_since, last_try } = state {
            if last_try.is_some_and(|time| time.elapsed() < RETRY_TIME) {
                return None;
            }
            let has_had_time =
                is_needed && needed_since.get_or_insert_with(Instant::now).elapsed() > START_TIME;
            *state = match locate().map(|located| attach(stack.pid, located)) {
                Some(Ok(attached)) => State::Attached(attached.into()),
                Some(Err(Unreadable::ForGood(note))) => State::Failed(note.into()),
                Some(Err(Unreadable::SoFar(note))) if has_had_time => State::Failed(note.into()),
                None if is_needed => State::WithoutRuntime,
                Some(Err(Unreadable::SoFar(_))) | None => {
                    *last_try = Some(Instant::now());
                    return None;
                }
            };
            let layout = state.attached().map_or(Layout::new_zeroed(), |attached| attached.layout);
            // If the map is full, the process's stacks keep coming as copies.
            let _ = self.in_kernel.insert(image, Plain(layout), 0);
        }
        state.attached().map(|attached| &*attached)
    }

    /// Returns why the runtime of the process with this image could not be read, if it could not.
    pub fn failure(&self, image: u64) -> Option<Arc<str>> {
        if let State::Failed(note) = &self.known.get(&image)?.state {
            Some(note.clone())
        } else {
            None
        }
    }

    /// Returns the frames that a walker has described in the process with this image.
    pub fn frames(&mut self, image: u64, word: u64, details: Details) -> Option<Arc<[Frame]>> {
        let Attached { runtime, names, named_frames, .. } =
            self.known.get_mut(&image)?.state.attached()?;
        if let Some(frames) = names.get(&(word, details)) {
            return Some(frames.clone());
        }
        let frames = runtime.frames(word, details)?;
        if *named_frames >= MAX_FRAMES {
            names.clear();
            *named_frames = 0;
        }
        *named_frames += frames.len().max(1);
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
        self.images.retain(|_, image| self.known.contains_key(image));
        for known in self.known.values_mut() {
            known.process.take_if(|process| process.has_exited());
        }
    }
}

impl State {
    const NEW: Self = Self::Starting { needed_since: None, last_try: None };

    fn attached(&mut self) -> Option<&mut Attached> {
        if let Self::Attached(attached) = self { Some(attached) } else { None }
    }
}

fn attach(pid: u32, (file, bias): Located) -> Result<Attached, Unreadable> {
    let note = |error: std::io::Error| match error.kind() {
        ErrorKind::PermissionDenied => REFUSED.into(),
        _ if error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH) => {
            UNNAMED.into()
        }
        _ => format!(
            "the frames of a runtime have no names: its memory could not be opened: {error}"
        ),
    };
    let memory = ProcessMemory::open(pid).map_err(|error| Unreadable::ForGood(note(error)))?;
    let memory: Arc<dyn Memory> = Arc::new(memory);
    let runtime = file.attach(memory.clone(), bias)?;
    Ok(Attached {
        layout: runtime.layout(),
        memory,
        runtime,
        names: HashMap::default(),
        named_frames: 0,
    })
}
