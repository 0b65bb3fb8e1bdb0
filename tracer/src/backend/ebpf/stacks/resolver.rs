//! Naming frames, and joining the kernel's counts with the stacks that they are for.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use foldhash::HashMap;
use tracer_ebpf::stack::{Frame as RawFrame, StackId, StackRecord, end, profile};
use zerocopy::IntoBytes;

use crate::backend::Sink;
use crate::model::input::{Input, Snapshot};
use crate::model::name::Comm;
use crate::model::profile::{Frame, FrameKind, Numbering, ProfileKind, Stack};
use crate::symbols::{KernelSymbols, Module, Namer, PerfMap};

/// The functions through which a tracepoint calls a program, which are no part of the target's work.
const PROBE_FUNCTIONS: [&str; 3] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_"];
const MAX_PROBE_FRAMES: usize = 6;

pub struct RawStack {
    pub header: StackRecord,
    /// The leaf first.
    pub frames: Vec<u64>,
}

pub struct Batch {
    pub snapshot: Snapshot,
    pub counts: Vec<(StackId, u64)>,
    pub then: Option<Input>,
    pub _in_flight: Arc<()>,
}

pub enum Work {
    Module { index: u32, module: Arc<Module> },
    PerfMap { pid: u32, map: PerfMap },
    Stacks(Vec<RawStack>),
    Publish(Batch),
    Reply(Sender<()>),
}

struct Known {
    raw: RawStack,
    /// It was described or counted since the last cut.
    in_use: bool,
}

pub struct Resolver {
    max_frames: usize,
    kernel: LazyCell<KernelSymbols>,
    namers: HashMap<u32, Namer>,
    perf_maps: HashMap<u32, PerfMap>,
    known: HashMap<StackId, Known>,
    numbers: Numbers,
    notes: BTreeSet<String>,
}

/// All that begins anew at a cut.
#[derive(Default)]
struct Numbers {
    frames: Numbering<Frame>,
    stacks: Numbering<Stack>,
    /// The frames that a word stands for, the innermost first.
    of_word: HashMap<u64, Vec<u32>>,
    of_id: HashMap<StackId, u32>,
}

impl Resolver {
    pub fn new(max_frames: u32) -> Self {
        Self {
            max_frames: max_frames as usize,
            kernel: LazyCell::new(KernelSymbols::read),
            namers: HashMap::default(),
            perf_maps: HashMap::default(),
            known: HashMap::default(),
            numbers: Numbers::default(),
            notes: BTreeSet::new(),
        }
    }

    pub fn run(mut self, work: Receiver<Work>, sink: &Sink) {
        for work in work {
            match work {
                Work::Module { index, module } => {
                    drop(self.namers.insert(index, Namer::new(module)))
                }
                Work::PerfMap { pid, map } => drop(self.perf_maps.insert(pid, map)),
                Work::Stacks(stacks) => {
                    self.known.extend(
                        stacks.into_iter().map(|raw| (raw.header.id, Known { raw, in_use: true })),
                    );
                }
                Work::Reply(done) => drop(done.send(())),
                Work::Publish(mut batch) => {
                    self.fill(&mut batch.snapshot, &batch.counts);
                    let _ = sink.send(Ok(Input::Snapshot(batch.snapshot)));
                    if let Some(input) = batch.then {
                        let _ = sink.send(Ok(input));
                        self.forget_unused();
                    }
                }
            }
        }
    }

    /// Keeps memory bounded however long a session repeats.
    fn forget_unused(&mut self) {
        self.known.retain(|_, known| std::mem::take(&mut known.in_use));
        self.numbers = Numbers::default();
        self.notes.clear();
    }

    fn fill(&mut self, snapshot: &mut Snapshot, counts: &[(StackId, u64)]) {
        self.perf_maps.values_mut().for_each(PerfMap::refresh);
        let mut known = std::mem::take(&mut self.known);
        for &(id, value) in counts {
            let Some(Known { raw, in_use }) = known.get_mut(&id) else {
                snapshot.quality.lose("stack_ring_full", 1);
                continue;
            };
            *in_use = true;
            if value > 0 {
                let number =
                    self.numbers.of_id.get(&id).copied().unwrap_or_else(|| self.number(raw));
                snapshot.stacks.values.push((kind(raw.header.profile), number, value));
            }
        }
        self.known = known;
        snapshot.stacks.new_frames = self.numbers.frames.take_new();
        snapshot.stacks.new_stacks = self.numbers.stacks.take_new();
        snapshot.quality.notes.extend(self.notes.iter().cloned());
    }

    fn number(&mut self, RawStack { header, frames: words }: &RawStack) -> u32 {
        let words = &words[self.probe_frames(header, words)..];
        let mut frames = Vec::with_capacity(words.len() + 1);
        for (depth, &word) in words.iter().enumerate().take(self.max_frames) {
            self.expand(word, depth == 0, header.pid, &mut frames);
        }
        let marker = match header.end {
            _ if words.len() > self.max_frames => Some(Frame::TRUNCATED),
            end::TRUNCATED => Some(Frame::TRUNCATED),
            end::ROOT => None,
            _ => Some(Frame::INCOMPLETE),
        };
        frames.extend(marker.map(|text| self.numbers.frames.number(Frame::marker(text))));
        frames.reverse();
        let stack = Stack {
            process: Some(Comm::new(header.process.as_bytes())),
            thread: (header.thread != [0; 2]).then(|| Comm::new(header.thread.as_bytes())),
            frames: frames.into(),
        };
        let number = self.numbers.stacks.number(stack);
        self.numbers.of_id.insert(header.id, number);
        number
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

    fn expand(&mut self, word: u64, is_leaf: bool, pid: u32, into: &mut Vec<u32>) {
        // Above the leaf, a kernel frame is a return address, which may be past its function.
        let word =
            word - u64::from(!is_leaf && matches!(RawFrame::decode(word), RawFrame::Kernel { .. }));
        if let Some(numbers) = self.numbers.of_word.get(&word) {
            return into.extend(numbers);
        }
        let frames = match RawFrame::decode(word) {
            RawFrame::Anonymous { address } => {
                let frame = self.perf_maps.entry(pid).or_default().frame(address);
                return into.push(self.numbers.frames.number(frame));
            }
            RawFrame::Kernel { address } => {
                if self.kernel.hidden {
                    self.notes.insert("kernel frames have no names: /proc/kallsyms hides addresses; tracer needs CAP_SYSLOG, and kernel.kptr_restrict below 2".into());
                }
                vec![self.kernel.frame(address)]
            }
            RawFrame::File { index, offset } => match self.namers.get(&index) {
                Some(namer) => {
                    if let Some(name) = namer.unreadable() {
                        self.notes.insert(format!("frames in {name} have no names: its file was gone, changed, or not 64-bit ELF"));
                    }
                    namer.frames(offset)
                }
                None => vec![Frame::unnamed(FrameKind::Native, "[unknown]", offset)],
            },
        };
        let numbers: Vec<_> = frames.into_iter().map(|it| self.numbers.frames.number(it)).collect();
        into.extend(&numbers);
        self.numbers.of_word.insert(word, numbers);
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
