//! Acting on what the kernel has found: it finishes the stacks that came before their tables, and
//! tells the runtimes of new code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use tracer_ebpf::group::TARGETS;
use tracer_ebpf::stack::{
    CopyRecord, Frame, MAPPING_SETS, MAX_FRAMES, Mapping, MappingRecord, PAGE_BYTES, PageRecord,
    ProcessRecord, StackId, StackRecord, end, tag,
};
use tracer_ebpf::unwind::{Registers, Rule, Step};
use zerocopy::FromBytes;

use super::modules::Modules;
use super::naming::RawStack;
use super::records::{Records, read, runtime_of, tag_of};
use super::resolver::{Batch, Work};

use crate::symbols::Module;

pub enum Job {
    Module {
        index: u32,
        module: Arc<Module>,
    },
    /// The file will be needed, by this process if one is given.
    Expect {
        index: u32,
        pid: Option<u32>,
    },
    Records(Records),
    Publish(Box<Batch>),
    Forward(Work),
    /// Answers once the jobs before it are done, with their tables loaded and their symbols read.
    Reply(Sender<()>),
}

/// The rest of a thread's stack, by the address of each page.
#[derive(Default)]
struct Copy {
    pages: BTreeMap<u64, Box<[u8; PAGE_BYTES]>>,
    state: Option<CopyRecord>,
}

impl Copy {
    fn word(&self, address: u64) -> Option<u64> {
        let within = address % PAGE_BYTES as u64;
        read(&self.pages.get(&(address - within))?[within as usize..])
    }
}

pub struct Unwinder {
    modules: Modules,
    resolver: Sender<Work>,
    /// The kernel keeps the same slots, so both forget a set at the same moment.
    mapping_sets: Vec<(u64, BTreeMap<u64, Mapping>)>,
    copies: HashMap<StackId, Copy>,
}

impl Unwinder {
    /// Creates an unwinder that feeds `resolver`.
    pub fn new(modules: Modules, resolver: Sender<Work>) -> Self {
        let mapping_sets = vec![Default::default(); MAPPING_SETS];
        Self { modules, resolver, mapping_sets, copies: HashMap::new() }
    }

    /// Handles `jobs` until their channel closes, and then removes the runtimes' probes.
    pub fn run(mut self, jobs: Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Module { index, module } => self.modules.add(index, module),
                Job::Expect { index, pid } => {
                    self.modules.load(index);
                    pid.into_iter().for_each(|pid| self.modules.attach(index, pid, TARGETS));
                }
                Job::Records(records) => {
                    let stacks = records.iter().filter_map(|record| self.take(record)).collect();
                    self.pass_on(Work::Records { stacks, records });
                }
                Job::Publish(mut batch) => {
                    self.modules
                        .runtimes
                        .iter_mut()
                        .for_each(|runtime| runtime.account(&mut batch.draft));
                    self.pass_on(Work::Publish(batch));
                }
                Job::Forward(work) => self.pass_on(work),
                Job::Reply(done) => {
                    self.modules.await_tables();
                    self.pass_on(Work::Reply(done));
                }
            }
        }
        self.modules.runtimes.iter_mut().for_each(|runtime| runtime.finish());
    }

    fn pass_on(&self, work: Work) {
        let _ = self.resolver.send(work);
    }

    /// Gives a stack once its last record has come.
    fn take(&mut self, record: &[u8]) -> Option<RawStack> {
        match tag_of(record)? {
            tag::MAPPING => {
                let MappingRecord { set, mut mapping, moved, .. } = read(record)?;
                if mapping.first_frame == Frame::UNDECIDED {
                    let frame = self.modules.place_moved_code(moved, mapping.end - mapping.start);
                    mapping.first_frame = frame.unwrap_or(mapping.start);
                }
                let (current, mappings) = &mut self.mapping_sets[set as usize % MAPPING_SETS];
                if std::mem::replace(current, set) != set {
                    mappings.clear();
                }
                mappings.insert(mapping.start, mapping);
            }
            tag::PROCESS => {
                let ProcessRecord { mapping_set, pid, group, .. } = read(record)?;
                let (_, mappings) = &self.mapping_sets[mapping_set as usize % MAPPING_SETS];
                let files: Vec<_> = mappings
                    .values()
                    .filter_map(|mapping| file_index(mapping.first_frame))
                    .collect();
                files.into_iter().for_each(|index| self.modules.attach(index, pid as u32, group));
            }
            tag::PAGE => {
                let PageRecord { id, address, bytes, .. } = read(record)?;
                self.copies.entry(id).or_default().pages.insert(address, bytes.into());
            }
            tag::COPY => {
                let state: CopyRecord = read(record)?;
                self.copies.entry(state.id).or_default().state = Some(state);
            }
            tag::STACK => return self.take_stack(record),
            _ => {
                let (runtime, kind) = runtime_of(record)?;
                self.modules.runtimes.get_mut(runtime)?.take(kind, record);
            }
        }
        None
    }

    fn take_stack(&mut self, record: &[u8]) -> Option<RawStack> {
        let (header, words) = StackRecord::read_from_prefix(record).ok()?;
        let words = words.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let (interpreted, native) =
            words.partition(|word| matches!(Frame::decode(*word), Frame::Runtime { .. }));
        let mut stack = RawStack { header, native, interpreted };
        if header.end == end::COPIED {
            let copy = self.copies.remove(&header.id).unwrap_or_default();
            stack.header.end = self.finish(&mut stack, &copy).unwrap_or(end::BROKEN);
        } else if let Some(index) = stack.native.last().and_then(|word| file_index(*word)) {
            // There may have been no room for a copy.
            self.modules.load(index);
        }
        Some(stack)
    }

    /// Goes on from the last frame, and says how the stack ends.
    fn finish(&mut self, stack: &mut RawStack, copy: &Copy) -> Option<u32> {
        let CopyRecord { mut registers, mapping_set, .. } = copy.state?;
        if let Some(last @ &mut Frame::UNDECIDED) = stack.native.last_mut() {
            *last = self.locate(mapping_set, &registers)?;
        }
        let mut frame = *stack.native.last()?;
        loop {
            let rule = match Frame::decode(frame) {
                Frame::File { index, offset } => {
                    *self.modules.load(index)?.module.code().table.rule(offset)
                }
                _ => Rule::default(),
            };
            match registers.step(&rule, |address| copy.word(address)) {
                Step::Root => return Some(end::ROOT),
                Step::Broken => return None,
                Step::Caller if stack.native.len() >= MAX_FRAMES => return Some(end::TRUNCATED),
                Step::Caller => frame = self.locate(mapping_set, &registers)?,
            }
            stack.native.push(frame);
        }
    }

    fn locate(&self, set: u64, registers: &Registers) -> Option<u64> {
        let (current, mappings) = &self.mapping_sets[set as usize % MAPPING_SETS];
        let (_, mapping) = mappings.range(..=registers.pc).next_back()?;
        let found = *current == set && registers.pc < mapping.end;
        found.then(|| mapping.first_frame.wrapping_add(registers.pc - mapping.start))
    }
}

fn file_index(word: u64) -> Option<u32> {
    match Frame::decode(word) {
        Frame::File { index, .. } => Some(index),
        _ => None,
    }
}
