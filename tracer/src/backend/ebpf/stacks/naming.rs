//! From the kernel's words to numbered frames and stacks.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use tracer_ebpf::stack::{Frame as RawFrame, StackRecord, end};
use zerocopy::IntoBytes;

use super::interleave::{Role, interleave};
use super::jit::JitNames;
use super::managed::Recognised;
use super::runtime;
use crate::model::name::{Comm, ThreadName};
use crate::model::profile::{Frame, FrameKind, Measure, Numbering, ProfileKind, Stack};
use crate::model::slice::Slice;
use crate::symbols::{KernelSymbols, Namer};

/// The functions through which a tracepoint calls a program, which are not the target's work.
const PROBE_FUNCTIONS: [&str; 3] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_"];
const MAX_PROBE_FRAMES: usize = 6;
const HIDDEN_KERNEL: &str = "kernel frames have no names: /proc/kallsyms hides addresses; tracer \
                             needs CAP_SYSLOG, and kernel.kptr_restrict below 2";

/// Both lists have the leaf first.
pub struct RawStack {
    pub header: StackRecord,
    /// `None` unless profiles are split by thread.
    pub thread: Option<ThreadName>,
    pub native: Vec<u64>,
    pub interpreted: Vec<u64>,
    /// The details that follow those, if the thread waits on behalf of others.
    pub wait: Vec<u64>,
    /// The managed frames that have been named. Among the native words, a detail with its index
    /// stands for each.
    pub managed: Vec<Arc<[Frame]>>,
    /// Why others have not been.
    pub note: Option<Arc<str>>,
}

impl RawStack {
    /// Sorts the words that the kernel has sent.
    pub fn new(header: StackRecord, words: impl Iterator<Item = u64>) -> Self {
        let [mut native, mut interpreted, mut wait] = [const { Vec::new() }; 3];
        for word in words {
            match RawFrame::decode(word) {
                RawFrame::Runtime { .. } => interpreted.push(word),
                RawFrame::Detail(value) if !interpreted.is_empty() => wait.push(value),
                _ => native.push(word),
            }
        }
        Self { header, thread: None, native, interpreted, wait, managed: Vec::new(), note: None }
    }

    /// Returns the index of the runtime that knows on whose behalf the thread waits, if one does.
    fn sharing_runtime(&self) -> Option<usize> {
        match RawFrame::decode(*self.interpreted.last().filter(|_| !self.wait.is_empty())?) {
            RawFrame::Runtime { runtime, .. } => (runtime as usize).checked_sub(1),
            _ => None,
        }
    }

    /// Adds a managed frame to the native ones.
    pub fn push_managed(&mut self, frames: Arc<[Frame]>) {
        self.native.push(RawFrame::detail(self.managed.len() as u64));
        self.managed.push(frames);
    }
}

pub struct Naming {
    max_frames: usize,
    kernel: LazyCell<KernelSymbols>,
    pub files: HashMap<u32, Rc<Namer>>,
    pub runtime_files: HashMap<u32, Recognised>,
    pub jit: JitNames,
    pub runtimes: Vec<Box<dyn runtime::Namer>>,
    numbers: Numbers,
}

/// All that begins anew at a cut.
#[derive(Default)]
struct Numbers {
    has_described: bool,
    frames: Numbering<Frame>,
    stacks: Numbering<Stack>,
    /// The frames that a word stands for, the innermost first.
    of_word: HashMap<u64, (Vec<u32>, Role)>,
    notes: BTreeSet<String>,
}

impl Naming {
    /// Creates a namer that truncates stacks at `max_frames`. Kernel symbols are read on first use.
    pub fn new(max_frames: u32, runtimes: Vec<Box<dyn runtime::Namer>>) -> Self {
        Self {
            max_frames: max_frames as usize,
            kernel: LazyCell::new(KernelSymbols::read),
            files: HashMap::default(),
            runtime_files: HashMap::default(),
            jit: JitNames::new(),
            runtimes,
            numbers: Numbers::default(),
        }
    }

    /// Restarts the numbering of frames and stacks, and drops the kernel's symbols if outdated.
    pub fn begin_anew(&mut self) {
        self.numbers = Numbers::default();
        // A module that is loaded can have the addresses of one that was unloaded.
        if LazyCell::get(&self.kernel).is_some_and(KernelSymbols::is_outdated) {
            self.kernel = LazyCell::new(KernelSymbols::read);
        }
    }

    /// Adds the frames and stacks that have been numbered since the last slice.
    pub fn describe(&mut self, slice: &mut Slice) {
        slice.names.begins_anew = !std::mem::replace(&mut self.numbers.has_described, true);
        slice.names.frames = self.numbers.frames.take_new();
        slice.names.stacks = self.numbers.stacks.take_new();
        slice.quality.notes.extend(self.numbers.notes.iter().cloned());
    }

    /// Names the frames of a stack, and returns the stack's number. Equal stacks share a number.
    pub fn number(&mut self, raw: &RawStack, kind: Option<ProfileKind>) -> u32 {
        let stack = self.name(raw, kind);
        self.numbers.stacks.number(stack)
    }

    /// Tells a runtime of a blocked stack, if that waits on behalf of others.
    pub fn notice_wait(&mut self, raw: &RawStack) {
        if let Some(runtime) = raw.sharing_runtime().and_then(|index| self.runtimes.get_mut(index))
        {
            runtime.notice_wait(&raw.wait);
        }
    }

    /// Returns the parts of a blocked stack's time that go to those on whose behalf it waits, each
    /// with the number of a stack that goes on to their frames.
    pub fn share_wait(&mut self, raw: &RawStack, kind: ProfileKind, ns: u64) -> Vec<(u32, u64)> {
        let runtime = raw.sharing_runtime().and_then(|index| self.runtimes.get_mut(index));
        let Some(shares) = runtime.map(|runtime| runtime.share_wait(&raw.wait, ns)) else {
            return Vec::new();
        };
        let stack = self.name(raw, Some(kind));
        let room = self.max_frames.saturating_sub(stack.frames.len());
        let number = |(frames, ns): (Vec<Frame>, u64)| {
            let added = frames.into_iter().map(|frame| self.numbers.frames.number(frame));
            let frames = stack.frames.iter().copied().chain(added).collect();
            (self.numbers.stacks.number(Stack { frames, ..stack.clone() }), ns)
        };
        shares.into_iter().filter(|(frames, _)| frames.len() <= room).map(number).collect()
    }

    /// Returns the stacks of those on whose behalf a stack waits, each with its time.
    pub fn parked(&mut self, raw: &RawStack) -> Vec<(u32, u64)> {
        let runtime = raw.sharing_runtime().and_then(|index| self.runtimes.get_mut(index));
        let tasks = runtime.map(|runtime| runtime.parked(&raw.wait)).unwrap_or_default();
        let process = Some(Comm::new(raw.header.process.as_bytes()));
        let number = |(frames, ns): (Vec<Frame>, u64)| {
            let frames = frames.into_iter().map(|frame| self.numbers.frames.number(frame));
            let stack = Stack { process, thread: None, frames: frames.collect() };
            (self.numbers.stacks.number(stack), ns)
        };
        tasks.into_iter().map(number).collect()
    }

    fn name(&mut self, raw: &RawStack, kind: Option<ProfileKind>) -> Stack {
        let header = &raw.header;
        let words =
            self.words_in_order(raw, kind.is_some_and(|kind| kind.measure == Measure::TimeBlocked));
        let mut frames = Vec::with_capacity(words.len() + 1);
        for &word in words.iter().take(self.max_frames) {
            match RawFrame::decode(word) {
                RawFrame::Detail(index) => {
                    let named = raw.managed[index as usize].iter();
                    frames.extend(named.map(|frame| self.numbers.frames.number(frame.clone())));
                }
                RawFrame::Anonymous { address } => {
                    let (frame, note) = self.jit.frame(header, address);
                    self.numbers.notes.extend(note.map(String::from));
                    frames.push(self.numbers.frames.number(frame));
                }
                _ => frames.extend(&self.expand(word).0),
            }
        }
        self.numbers.notes.extend(raw.note.as_deref().map(String::from));
        let marker = match header.end {
            _ if words.len() > self.max_frames => Some(Frame::TRUNCATED),
            end::TRUNCATED => Some(Frame::TRUNCATED),
            end::ROOT => None,
            _ => Some(Frame::INCOMPLETE),
        };
        frames.extend(marker.map(|text| self.numbers.frames.number(Frame::marker(text))));
        frames.reverse();
        Stack {
            process: Some(Comm::new(header.process.as_bytes())),
            thread: raw.thread.clone(),
            frames: frames.into(),
        }
    }

    fn words_in_order(
        &mut self,
        RawStack { header, native, interpreted, .. }: &RawStack,
        is_in_probe: bool,
    ) -> Vec<u64> {
        let native =
            native[if is_in_probe { self.probe_frames(native) } else { 0 }..].iter().enumerate();
        // Above the leaf, a kernel frame is a return address, which may be past its function.
        let is_kernel = |word| matches!(RawFrame::decode(word), RawFrame::Kernel { .. });
        let native = native.map(|(depth, &word)| word - u64::from(depth > 0 && is_kernel(word)));
        if interpreted.is_empty() {
            let native: Vec<_> = native.collect();
            for &word in &native {
                if self.expand(word).1 == Role::Evaluator {
                    self.note_missing_frames(word);
                }
            }
            return native;
        }
        let native: Vec<_> = native.map(|word| (word, self.expand(word).1)).collect();
        let is_entry =
            |word| matches!(RawFrame::decode(word), RawFrame::Runtime { is_entry: true, .. });
        let interpreted: Vec<_> = interpreted.iter().map(|&word| (word, is_entry(word))).collect();
        interleave(
            &native,
            &interpreted,
            header.end == end::ROOT && interpreted.len() <= self.max_frames,
        )
    }

    fn note_missing_frames(&mut self, evaluator: u64) {
        let RawFrame::File { index, offset } = RawFrame::decode(evaluator) else { return };
        for runtime in &self.runtimes {
            if runtime.role(index, offset, &mut Vec::new()).is_some() {
                self.numbers.notes.insert(format!(
                    "some stacks show {}'s interpreter loop in place of its frames: they were \
                     captured before tracer had read that interpreter",
                    runtime.language().capitalised()
                ));
            }
        }
    }

    /// How many frames at the leaf are the tracing itself.
    fn probe_frames(&self, words: &[u64]) -> usize {
        let is_probe = |word: &u64| match RawFrame::decode(*word) {
            RawFrame::Kernel { address } => {
                let function = self.kernel.frame(address).function.unwrap_or_default();
                PROBE_FUNCTIONS.iter().any(|prefix| function.starts_with(prefix))
            }
            _ => false,
        };
        words.iter().take(MAX_PROBE_FRAMES).rposition(is_probe).map_or(0, |last| last + 1)
    }

    fn expand(&mut self, word: u64) -> &(Vec<u32>, Role) {
        if !self.numbers.of_word.contains_key(&word) {
            let (frames, role) = self.frames_of(word);
            let numbers =
                frames.into_iter().map(|frame| self.numbers.frames.number(frame)).collect();
            self.numbers.of_word.insert(word, (numbers, role));
        }
        &self.numbers.of_word[&word]
    }

    fn frames_of(&mut self, word: u64) -> (Vec<Frame>, Role) {
        let frames = match RawFrame::decode(word) {
            // What these are depends on the process.
            RawFrame::Anonymous { .. } | RawFrame::Detail(_) => Vec::new(),
            RawFrame::Kernel { address } => {
                self.numbers.notes.extend(self.kernel.hidden.then(|| HIDDEN_KERNEL.into()));
                vec![self.kernel.frame(address)]
            }
            RawFrame::Runtime { runtime, id, .. } => {
                let runtime = self.runtimes.get_mut((runtime as usize).wrapping_sub(1));
                runtime.map(|runtime| runtime.frames(id)).unwrap_or_default()
            }
            RawFrame::File { index, offset } => return self.frames_in_file(index, offset),
        };
        (frames, Role::Other)
    }

    fn frames_in_file(&mut self, index: u32, offset: u64) -> (Vec<Frame>, Role) {
        match self
            .runtime_files
            .get(&index)
            .map(|found| found.as_ref().map(|file| file.frames(offset)))
        {
            Some(Ok(Some(frames))) => return (frames, Role::Other),
            Some(Err(note)) => _ = self.numbers.notes.insert(note.clone()),
            _ => {}
        }
        let Some(namer) = self.files.get(&index) else {
            return (vec![Frame::unnamed(FrameKind::Native, "[unknown]", offset)], Role::Other);
        };
        if let Some(name) = namer.unreadable() {
            let note = format!(
                "frames in {name} have no names: its file was gone, changed, or not 64-bit ELF"
            );
            self.numbers.notes.insert(note);
        }
        let mut frames = namer.frames(offset);
        let role =
            self.runtimes.iter().find_map(|runtime| runtime.role(index, offset, &mut frames));
        (frames, role.unwrap_or(Role::Other))
    }
}
