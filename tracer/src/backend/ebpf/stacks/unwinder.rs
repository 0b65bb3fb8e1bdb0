//! Acting on what the kernel has found: it finishes the stacks that came before their tables, and
//! tells the runtimes of new code.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use tracer_ebpf::group::TARGETS;
use tracer_ebpf::runtimes;
use tracer_ebpf::stack::{
    CopyRecord, Frame, MAPPING_SETS, MAX_FRAMES, Mapping, MappingRecord, ProcessRecord, StackId,
    StackRecord, end, tag,
};
use tracer_ebpf::unwind::{Registers, Step, cfa};
use tracer_ebpf::walk::{Cursor, Details};
use zerocopy::{FromBytes, IntoBytes};

use super::copy::{Copy, InProcess};
use super::modules::Modules;
use super::naming::RawStack;
use super::pages::Copied;
use super::parked::Parked;
use super::processes::{Processes, UNNAMED};
use super::records::{Queued, Records, read, runtime_of, tag_of};
use super::resolver::{Batch, Work};
use crate::model::name::Comm;
use crate::symbols::{Module, only};

/// A copy that has waited for so many batches of records has lost its stack to a full ring.
const MAX_COPY_AGE: u32 = 256;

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
    /// They come before the records of their stacks.
    Pages(Vec<Copied>, Queued),
    Records(Records),
    Publish(Box<Batch>),
    Forward(Work),
    /// Answers once the jobs before it are done, with their tables loaded and their symbols read.
    Reply(Sender<()>),
}

/// By the address at which each starts.
type Mappings = BTreeMap<u64, Mapping>;

pub struct Unwinder {
    modules: Modules,
    processes: Processes,
    parked: Option<Parked>,
    splits_threads: bool,
    resolver: Sender<Work>,
    /// The kernel keeps the same slots, so both forget a set at the same moment.
    mapping_sets: Vec<(u64, Mappings)>,
    copies: HashMap<StackId, Copy>,
}

impl Unwinder {
    /// Creates an unwinder that feeds `resolver`.
    pub fn new(
        modules: Modules,
        processes: Processes,
        parked: Option<Parked>,
        splits_threads: bool,
        resolver: Sender<Work>,
    ) -> Self {
        let mapping_sets = vec![Default::default(); MAPPING_SETS];
        let copies = HashMap::new();
        Self { modules, processes, parked, splits_threads, resolver, mapping_sets, copies }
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
                Job::Pages(pages, _queued) => {
                    for Copied { id, address, page } in pages {
                        self.copies.entry(id).or_default().pages.insert(address, page);
                    }
                }
                Job::Records(records) => {
                    let stacks = records.iter().filter_map(|record| self.take(record)).collect();
                    self.pass_on(Work::Records { stacks, records });
                    self.copies.values_mut().for_each(|copy| copy.age += 1);
                    self.copies.retain(|_, copy| copy.age < MAX_COPY_AGE);
                }
                Job::Publish(mut batch) => {
                    self.modules
                        .runtimes
                        .iter_mut()
                        .for_each(|runtime| runtime.account(&mut batch.draft));
                    batch.parked.extend(self.parked.iter_mut().flat_map(Parked::take));
                    self.processes.forget_the_dead();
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
        let mut stack = RawStack::new(header, words);
        if header.end == end::COPIED {
            let copy = self.copies.remove(&header.id).unwrap_or_default();
            stack.header.end = self.finish(&mut stack, &copy).unwrap_or(end::BROKEN);
        } else if let Some(index) = stack.native.last().and_then(|word| file_index(*word)) {
            // There may have been no room for a copy.
            self.modules.load(index);
        }
        if let Some(parked) = &mut self.parked {
            let files = stack.native.iter().rev().filter_map(|word| file_index(*word));
            let runtimes = files.filter_map(|index| Some((index, self.modules.runtime_in(index)?)));
            parked.notice(&stack.header, runtimes);
        }
        self.name_managed_frames(&mut stack);
        self.name_thread(&mut stack);
        Some(stack)
    }

    /// Adds what is known of a stack's thread, while the process still has that.
    fn name_thread(&mut self, stack: &mut RawStack) {
        let header = stack.header;
        if header.thread == [0; 2] {
            return;
        }
        if self.splits_threads {
            let in_kernel = || Comm::new(header.thread.as_bytes()).into();
            stack.thread = Some(self.processes.thread_name(&header).unwrap_or_else(in_kernel));
        }
        if stack.managed.is_empty()
            && let Some(role) = self.processes.thread_role(&header)
        {
            stack.push_managed([role].into());
        }
    }

    /// Takes the details out of a stack, and names their frames while the process still has them.
    fn name_managed_frames(&mut self, stack: &mut RawStack) {
        let detail = |word: &u64| match Frame::decode(*word) {
            Frame::Detail(value) => Some(value),
            _ => None,
        };
        stack.note = self.processes.failure(stack.header.jit.image);
        let words = std::mem::take(&mut stack.native);
        for frame in words.chunk_by(|_, next| detail(next).is_some()) {
            let details = frame[1..].iter().filter_map(detail).collect::<Vec<_>>().try_into().ok();
            let image = stack.header.jit.image;
            match details.map(|details| self.processes.frames(image, frame[0], details)) {
                Some(Some(frames)) => stack.push_managed(frames),
                unnamed => {
                    stack.native.push(frame[0]);
                    stack.note = stack.note.take().or(unnamed.map(|_| UNNAMED.into()));
                }
            }
        }
    }

    /// Goes on from the last frame, and says how the stack ends.
    fn finish(&mut self, stack: &mut RawStack, copy: &Copy) -> Option<u32> {
        let CopyRecord { mut cursor, mapping_set, .. } = copy.state?;
        if let Some(last @ &mut Frame::UNDECIDED) = stack.native.last_mut() {
            *last = self.locate(mapping_set, &cursor.registers)?;
        }
        let mut frame = *stack.native.last()?;
        loop {
            let step = self.step(stack, frame, &mut cursor, copy)?;
            cursor.depth += 1;
            match step {
                Step::Root => return Some(end::ROOT),
                Step::Broken => return None,
                Step::Caller if stack.native.len() >= MAX_FRAMES => return Some(end::TRUNCATED),
                Step::Caller => frame = self.locate(mapping_set, &cursor.registers)?,
            }
            stack.native.push(frame);
        }
    }

    /// Moves the cursor to the caller of the stack's last frame, and adds any details of that.
    fn step(
        &mut self,
        stack: &mut RawStack,
        frame: u64,
        cursor: &mut Cursor,
        copy: &Copy,
    ) -> Option<Step> {
        let (rule, runtime) = match Frame::decode(frame) {
            Frame::File { index, offset } => {
                (self.modules.rule(index, offset)?, self.modules.runtime_in(index))
            }
            _ => (only(cfa::MANAGED), None),
        };
        let layout_of_file = runtime.as_ref().and_then(|runtime| runtime.layout());
        if rule.cfa == cfa::MANAGED_BY_FILE {
            return runtimes::step(&layout_of_file?, &rule, cursor, copy);
        }
        let is_in_runtime = runtime.is_some() && layout_of_file.is_none();
        let is_managed = rule.cfa == cfa::MANAGED;
        // At any frame of the runtime's, so that the kernel can walk the first managed one itself.
        if is_managed || is_in_runtime {
            let mappings = mappings_of(&self.mapping_sets, copy.state?.mapping_set)?;
            let locate = || self.modules.locate_runtime(mappings.values());
            let process = self.processes.attach(&stack.header, is_managed, locate);
            if let Some(process) = process.filter(|_| is_managed) {
                cursor.details = Details::default();
                let target = InProcess(copy, &*process.memory);
                let step = runtimes::step(&process.layout, &rule, cursor, &target);
                stack.native.extend(
                    cursor
                        .details
                        .map(Frame::detail)
                        .into_iter()
                        .filter(|_| cursor.details[0] != 0),
                );
                if step.is_some() {
                    return step;
                }
            }
        }
        Some(cursor.registers.step(&rule, |address| copy.word(address)))
    }

    fn locate(&self, set: u64, registers: &Registers) -> Option<u64> {
        let mappings = mappings_of(&self.mapping_sets, set)?;
        let (_, mapping) = mappings.range(..=registers.pc).next_back()?;
        let within = registers.pc - mapping.start;
        (registers.pc < mapping.end).then(|| mapping.first_frame.wrapping_add(within))
    }
}

/// Returns the mappings of a set, unless another has taken its slot.
fn mappings_of(sets: &[(u64, Mappings)], set: u64) -> Option<&Mappings> {
    let (current, mappings) = &sets[set as usize % MAPPING_SETS];
    (*current == set).then_some(mappings)
}

fn file_index(word: u64) -> Option<u32> {
    match Frame::decode(word) {
        Frame::File { index, .. } => Some(index),
        _ => None,
    }
}
