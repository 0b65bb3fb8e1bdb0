//! From the kernel's words to numbered frames and stacks.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use tracer_ebpf::stack::{Frame as RawFrame, StackRecord, end, profile};
use zerocopy::IntoBytes;

use super::jit::JitNames;
use crate::backend::ebpf::python::{Functions, REMEMBERED_PROCESSES, Role, interleave};
use crate::model::input::Snapshot;
use crate::model::name::Comm;
use crate::model::profile::{Frame, FrameKind, Numbering, Stack};
use crate::python::Interpreter;
use crate::symbols::{KernelSymbols, Namer};

/// The functions through which a tracepoint calls a program, which are not the target's work.
const PROBE_FUNCTIONS: [&str; 3] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_"];
const MAX_PROBE_FRAMES: usize = 6;
const NO_PYTHON_FRAMES: &str = "some stacks show Python's evaluator in place of its frames: they were taken before tracer had read that interpreter";
const HIDDEN_KERNEL: &str = "kernel frames have no names: /proc/kallsyms hides addresses; tracer \
                             needs CAP_SYSLOG, and kernel.kptr_restrict below 2";

/// Both lists have the leaf first.
pub struct RawStack {
    pub header: StackRecord,
    pub native: Vec<u64>,
    pub python: Vec<u64>,
}

pub struct Naming {
    max_frames: usize,
    kernel: LazyCell<KernelSymbols>,
    pub files: HashMap<u32, (Rc<Namer>, Option<Arc<Interpreter>>)>,
    pub jit: JitNames,
    pub functions: Functions,
    numbers: Numbers,
}

/// All that begins anew at a cut.
#[derive(Default)]
struct Numbers {
    frames: Numbering<Frame>,
    stacks: Numbering<Stack>,
    /// The frames that a word stands for, the innermost first.
    of_word: HashMap<u64, (Vec<u32>, Role)>,
    notes: BTreeSet<String>,
}

fn exists(pid: u32) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

impl Naming {
    /// Creates a namer that truncates stacks at `max_frames`. Kernel symbols are read on first use.
    pub fn new(max_frames: u32, functions: Functions, jit: JitNames) -> Self {
        Self {
            max_frames: max_frames as usize,
            kernel: LazyCell::new(KernelSymbols::read),
            files: HashMap::default(),
            jit,
            functions,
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

    /// Forgets the working folders of processes that have ended, once there are too many. Call it
    /// only after a snapshot, as the records of a process can come after its end.
    pub fn forget_folders_of_the_dead(&mut self) {
        let folders = &mut self.functions.working_folders;
        if folders.len() > REMEMBERED_PROCESSES {
            folders.retain(|_, (pid, _)| exists(*pid));
        }
    }

    /// Adds the frames and stacks that have been numbered since the last snapshot.
    pub fn describe(&mut self, snapshot: &mut Snapshot) {
        snapshot.stacks.new_frames = self.numbers.frames.take_new();
        snapshot.stacks.new_stacks = self.numbers.stacks.take_new();
        snapshot.quality.notes.extend(self.numbers.notes.iter().cloned());
    }

    /// Names the frames of a stack, and returns the stack's number. Equal stacks share a number.
    pub fn number(&mut self, raw: &RawStack) -> u32 {
        let header = &raw.header;
        let words = self.words_in_order(raw);
        let mut frames = Vec::with_capacity(words.len() + 1);
        for &word in words.iter().take(self.max_frames) {
            if let RawFrame::Anonymous { address } = RawFrame::decode(word) {
                let (frame, note) = self.jit.frame(header, address);
                self.numbers.notes.extend(note.map(String::from));
                frames.push(self.numbers.frames.number(frame));
            } else {
                frames.extend(&self.expand(word).0);
            }
        }
        let marker = match header.end {
            _ if words.len() > self.max_frames => Some(Frame::TRUNCATED),
            end::TRUNCATED => Some(Frame::TRUNCATED),
            end::ROOT => None,
            _ => Some(Frame::INCOMPLETE),
        };
        frames.extend(marker.map(|text| self.numbers.frames.number(Frame::marker(text))));
        frames.reverse();
        self.numbers.stacks.number(Stack {
            process: Some(Comm::new(header.process.as_bytes())),
            thread: (header.thread != [0; 2]).then(|| Comm::new(header.thread.as_bytes())),
            frames: frames.into(),
        })
    }

    fn words_in_order(&mut self, RawStack { header, native, python }: &RawStack) -> Vec<u64> {
        let native = native[self.probe_frames(header, native)..].iter().enumerate();
        // Above the leaf, a kernel frame is a return address, which may be past its function.
        let is_kernel = |word| matches!(RawFrame::decode(word), RawFrame::Kernel { .. });
        let native = native.map(|(depth, &word)| word - u64::from(depth > 0 && is_kernel(word)));
        if python.is_empty() {
            let native: Vec<_> = native.collect();
            if native.iter().any(|&word| self.expand(word).1 == Role::Evaluator) {
                self.numbers.notes.insert(NO_PYTHON_FRAMES.into());
            }
            return native;
        }
        let native: Vec<_> = native.map(|word| (word, self.expand(word).1)).collect();
        let is_entry =
            |word| matches!(RawFrame::decode(word), RawFrame::Python { is_entry: true, .. });
        let python: Vec<_> = python.iter().map(|&word| (word, is_entry(word))).collect();
        interleave(&native, &python, header.end == end::ROOT && python.len() <= self.max_frames)
    }

    /// How many frames at the leaf are the tracing itself.
    fn probe_frames(&self, header: &StackRecord, words: &[u64]) -> usize {
        let is_probe = |word: &u64| match RawFrame::decode(*word) {
            RawFrame::Kernel { address } if header.profile == profile::OFF_CPU => {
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
            RawFrame::Anonymous { .. } => Vec::new(),
            RawFrame::Kernel { address } => {
                self.numbers.notes.extend(self.kernel.hidden.then(|| HIDDEN_KERNEL.into()));
                vec![self.kernel.frame(address)]
            }
            RawFrame::Python { function, .. } => match self.functions.get(function) {
                // The shim through which 3.13 and later call `__init__`.
                Some(function) if *function.file == *"__init__" => Vec::new(),
                Some(function) => vec![Frame::of_python(function)],
                None => vec![Frame::named(FrameKind::Python, "", "[unknown Python function]", 0)],
            },
            RawFrame::File { index, offset } => return self.frames_in_file(index, offset),
        };
        (frames, Role::Other)
    }

    fn frames_in_file(&mut self, index: u32, offset: u64) -> (Vec<Frame>, Role) {
        let Some((namer, python)) = self.files.get(&index) else {
            return (vec![Frame::unnamed(FrameKind::Native, "[unknown]", offset)], Role::Other);
        };
        if let Some(name) = namer.unreadable() {
            let note = format!(
                "frames in {name} have no names: its file was gone, changed, or not 64-bit ELF"
            );
            self.numbers.notes.insert(note);
        }
        let mut frames = namer.frames(offset);
        let role = match python {
            Some(python) if python.is_evaluator(offset) => Role::Evaluator,
            Some(_) => Role::of_function(frames.last().and_then(|frame| frame.function.as_deref())),
            None => Role::Other,
        };
        if python.is_some() && role == Role::Other {
            // Plumbing is folded away also where it was inlined into a function that stays.
            frames.retain(|frame| Role::of_function(frame.function.as_deref()) != Role::Plumbing);
        }
        (frames, role)
    }
}
