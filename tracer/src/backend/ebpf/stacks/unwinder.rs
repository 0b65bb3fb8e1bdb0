//! Loading unwind tables into the kernel, and finishing the stacks that came before their tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{Array, IterableMap};
use aya_obj::generated::{BPF_F_INNER_MAP, BPF_F_MMAPABLE};
use rustix::mm::ProtFlags;
use tracer_ebpf::stack::{
    CopyRecord, Frame, MAPPING_SETS, Mapping, MappingRecord, PAGE_BYTES, PageRecord, StackId,
    StackRecord, end, tag,
};
use tracer_ebpf::unwind::{Registers, Row, Rule, Step};
use zerocopy::{FromBytes, IntoBytes};

use super::reader::{Records, read, tag_of};
use super::resolver::{Batch, RawStack, Work};
use crate::backend::ebpf::maps::{self, MapOfMaps, Plain};
use crate::symbols::{Module, PerfMap};

/// Of kernel memory. Past it, a file's stacks keep coming as copies.
const MAX_TABLE_BYTES: usize = 1 << 30;

pub enum Job {
    Module {
        index: u32,
        module: Arc<Module>,
        load_now: bool,
    },
    PerfMap {
        pid: u32,
        map: PerfMap,
    },
    Records(Records),
    Publish(Batch),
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
    tables: Arc<MapOfMaps>,
    table_bytes: usize,
    installing: Vec<JoinHandle<()>>,
    max_frames: usize,
    resolver: Sender<Work>,
    /// With whether the module's table has been loaded.
    modules: HashMap<u32, (Arc<Module>, bool)>,
    /// The kernel keeps the same slots, so both forget a set at the same moment.
    mapping_sets: Vec<(u64, BTreeMap<u64, Mapping>)>,
    copies: HashMap<StackId, Copy>,
}

impl Unwinder {
    pub fn new(tables: MapOfMaps, max_frames: u32, resolver: Sender<Work>) -> Self {
        Self {
            tables: tables.into(),
            table_bytes: 0,
            installing: Vec::new(),
            max_frames: max_frames as usize,
            resolver,
            modules: HashMap::new(),
            mapping_sets: vec![Default::default(); MAPPING_SETS],
            copies: HashMap::new(),
        }
    }

    pub fn run(mut self, jobs: Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Module { index, module, load_now } => {
                    self.modules.insert(index, (module, false));
                    if load_now {
                        self.load(index);
                    }
                }
                Job::Records(records) => {
                    let stacks = records.iter().filter_map(|record| self.take(record)).collect();
                    self.pass_on(Work::Stacks(stacks));
                }
                Job::PerfMap { pid, map } => self.pass_on(Work::PerfMap { pid, map }),
                Job::Publish(batch) => self.pass_on(Work::Publish(batch)),
                Job::Reply(done) => {
                    self.installing.drain(..).for_each(|thread| drop(thread.join()));
                    self.pass_on(Work::Reply(done));
                }
            }
        }
    }

    fn pass_on(&self, work: Work) {
        let _ = self.resolver.send(work);
    }

    /// Gives a stack once its last record has come.
    fn take(&mut self, record: &[u8]) -> Option<RawStack> {
        match tag_of(record)? {
            tag::MAPPING => {
                let MappingRecord { set, mapping, .. } = read(record)?;
                let (current, mappings) = &mut self.mapping_sets[set as usize % MAPPING_SETS];
                if std::mem::replace(current, set) != set {
                    mappings.clear();
                }
                mappings.insert(mapping.start, mapping);
            }
            tag::PAGE => {
                let PageRecord { id, address, bytes, .. } = read(record)?;
                self.copies.entry(id).or_default().pages.insert(address, bytes.into());
            }
            tag::COPY => {
                let state: CopyRecord = read(record)?;
                self.copies.entry(state.id).or_default().state = Some(state);
            }
            _ => {
                let (header, frames) = StackRecord::read_from_prefix(record).ok()?;
                let frames = frames.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
                let mut stack = RawStack { header, frames: frames.collect() };
                if header.end == end::COPIED {
                    let copy = self.copies.remove(&header.id).unwrap_or_default();
                    stack.header.end = self.finish(&mut stack, &copy).unwrap_or(end::BROKEN);
                } else if let Some(Frame::File { index, .. }) =
                    stack.frames.last().map(|it| Frame::decode(*it))
                {
                    // There may have been no room for a copy.
                    self.load(index);
                }
                return Some(stack);
            }
        }
        None
    }

    /// Goes on from the last frame, and says how the stack ends.
    fn finish(&mut self, stack: &mut RawStack, copy: &Copy) -> Option<u32> {
        let CopyRecord { mut registers, mapping_set, pid, .. } = copy.state?;
        let mut frame = *stack.frames.last()?;
        loop {
            let rule = match Frame::decode(frame) {
                Frame::File { index, offset } => *self.load(index)?.code().table.rule(offset),
                _ => {
                    stack.header.pid = pid as u32;
                    Rule::default()
                }
            };
            match registers.step(&rule, |address| copy.word(address)) {
                Step::Root => return Some(end::ROOT),
                Step::Broken => return None,
                Step::Caller if stack.frames.len() >= self.max_frames => {
                    return Some(end::TRUNCATED);
                }
                Step::Caller => frame = self.locate(mapping_set, &registers)?,
            }
            stack.frames.push(frame);
        }
    }

    fn locate(&self, set: u64, registers: &Registers) -> Option<u64> {
        let (current, mappings) = &self.mapping_sets[set as usize % MAPPING_SETS];
        let (_, mapping) = mappings.range(..=registers.pc).next_back()?;
        let found = *current == set && registers.pc < mapping.end;
        found.then(|| mapping.first_frame + (registers.pc - mapping.start))
    }

    fn load(&mut self, index: u32) -> Option<&Module> {
        let (module, loaded) = self.modules.get_mut(&index)?;
        if !std::mem::replace(loaded, true) {
            self.table_bytes += module.code().table.rows.as_bytes().len();
            if self.table_bytes <= MAX_TABLE_BYTES {
                // The table works at once, but the call then waits for a grace period.
                let (tables, module) = (self.tables.clone(), module.clone());
                self.installing.retain(|thread| !thread.is_finished());
                self.installing.push(thread::spawn(move || {
                    drop(install(&tables, index, &module.code().table.rows))
                }));
            }
            let _ = self.resolver.send(Work::Module { index, module: module.clone() });
        }
        Some(module)
    }
}

/// If this fails, the file's stacks keep coming as copies.
fn install(tables: &MapOfMaps, index: u32, rows: &[Row]) -> Result<()> {
    let table =
        Array::<_, Plain<Row>>::create(rows.len() as u32, BPF_F_INNER_MAP | BPF_F_MMAPABLE)?;
    let bytes = rows.as_bytes();
    let memory =
        maps::Mapping::new(table.map(), 0, bytes.len(), ProtFlags::READ | ProtFlags::WRITE)?;
    for (word, value) in memory.words().iter().zip(bytes.as_chunks().0) {
        word.store(u64::from_ne_bytes(*value), Relaxed);
    }
    drop(memory);
    tables.insert(&index, table.map())
}
