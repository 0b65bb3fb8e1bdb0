//! The files that the kernel has numbered, and what it is told of each when it is first needed.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{Array, IterableMap, MapData};
use aya_obj::generated::{BPF_F_INNER_MAP, BPF_F_MMAPABLE};
use rustix::mm::ProtFlags;

use tracer_ebpf::stack::{self, Frame, MovedCode};
use tracer_ebpf::unwind::{Row, Rule};
use tracer_ebpf::walk::Layout;
use zerocopy::transmute;

use super::managed::{Recognise, Recognised, RuntimeFile};
use super::processes::Located;
use super::resolver::Work;
use super::runtime::{CodeFile, Loader};
use crate::backend::ebpf::maps::{MapOfMaps, Mapping, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::symbols::{Module, Rows};

/// The kernel memory that all unwind tables may take. Past it, a file's stacks come as copies.
const MAX_TABLE_BYTES: usize = 1 << 30;

pub struct Modules {
    files: HashMap<u32, Entry>,
    /// The first index of each file's present content, by device and inode. Neither is reused
    /// while the file is held open.
    originals: HashMap<(u64, u64), u32>,
    moved_code: aya::maps::HashMap<MapData, Plain<MovedCode>, u64>,
    layouts: aya::maps::HashMap<MapData, u64, Plain<Layout>>,
    tables: Arc<MapOfMaps>,
    table_bytes: usize,
    installing: Vec<JoinHandle<()>>,
    pub runtimes: Vec<Box<dyn Loader>>,
    recognisers: Vec<Recognise>,
    resolver: Sender<Work>,
}

struct Entry {
    file: CodeFile,
    shared: Arc<Shared>,
    is_loaded: bool,
}

/// What is made once for all the indices that have one module.
#[derive(Default)]
struct Shared {
    /// The first of them that was loaded.
    first_loaded: OnceLock<u32>,
    /// `None` if the kernel has no room for it.
    table: OnceLock<Option<Table>>,
    runtime: OnceLock<Option<Recognised>>,
}

impl Shared {
    /// Returns the rows of the file's unwind table. Its runtime must have been looked for.
    fn rows<'a>(&'a self, module: &'a Module) -> &'a Rows {
        let of_runtime =
            self.runtime.get().and_then(|runtime| runtime.as_ref()?.as_ref().ok()?.rows());
        of_runtime.unwrap_or_else(|| &module.code().table.rows)
    }
}

type Table = Array<MapData, Plain<Row>>;

impl Modules {
    /// Opens the maps of unwind tables, layouts and moved code.
    pub fn new(
        probes: &Probes,
        runtimes: Vec<Box<dyn Loader>>,
        recognisers: Vec<Recognise>,
        resolver: Sender<Work>,
    ) -> Result<Self> {
        Ok(Self {
            files: HashMap::new(),
            originals: HashMap::new(),
            moved_code: probes.map("MOVED_CODE")?,
            layouts: probes.map("LAYOUTS")?,
            tables: Arc::new(probes.map("UNWIND_TABLES")?),
            table_bytes: 0,
            installing: Vec::new(),
            runtimes,
            recognisers,
            resolver,
        })
    }

    /// Takes the file that the kernel has given this index.
    pub fn add(&mut self, index: u32, module: Arc<Module>) {
        let mut original = index;
        if let Some(metadata) = module.file().and_then(|file| file.metadata().ok()) {
            let first = self.originals.entry((metadata.dev(), metadata.ino())).or_insert(index);
            if !self.files.get(first).is_some_and(|entry| entry.file.module.is_unchanged()) {
                *first = index;
            }
            original = *first;
        }
        // Only the ends of the file were compared, which is not proof enough without a build id.
        let (module, first, shared) = match self.files.get(&original) {
            Some(Entry { file, shared, .. }) if file.module.has_build_id() => {
                (file.module.clone(), file.first, shared.clone())
            }
            _ => (module, index, Arc::default()),
        };
        let file = CodeFile { module, original, first };
        self.files.insert(index, Entry { file, shared, is_loaded: false });
    }

    /// Decides whether these `bytes` of anonymous memory hold a file's code, and tells the kernel.
    /// If they do, it gives their first frame.
    pub fn place_moved_code(&mut self, moved: MovedCode, bytes: u64) -> Option<u64> {
        let segments = self.get(moved.file).map(|file| &file.module.code().segments);
        let offset = segments.and_then(|segments| segments.offset_of_moved(&moved, bytes));
        let frame = offset.map(|offset| Frame::in_file(moved.file, 0).wrapping_add(offset));
        let _ = self.moved_code.insert(Plain(moved), frame.unwrap_or(0), 0);
        frame
    }

    /// Returns the file that has this index, whether or not it is loaded.
    pub fn get(&self, index: u32) -> Option<&CodeFile> {
        self.files.get(&index).map(|entry| &entry.file)
    }

    /// Returns the runtime with managed frames that is in the file with this index.
    pub fn runtime_in(&self, index: u32) -> Option<Arc<dyn RuntimeFile>> {
        self.recognise(index)?.as_ref().ok().cloned()
    }

    fn recognise(&self, index: u32) -> Option<&Recognised> {
        let Entry { file, shared, .. } = self.files.get(&index)?;
        let find = || self.recognisers.iter().find_map(|recognise| recognise(&file.module));
        shared.runtime.get_or_init(find).as_ref()
    }

    /// Returns the runtime among the mappings of a process that is to be attached to.
    pub fn locate_runtime<'a>(
        &self,
        mappings: impl Iterator<Item = &'a stack::Mapping>,
    ) -> Option<Located> {
        let located = mappings.filter_map(|mapping| {
            let Frame::File { index, offset } = Frame::decode(mapping.first_frame) else {
                return None;
            };
            let runtime = self.runtime_in(index).filter(|runtime| runtime.layout().is_none())?;
            // A mapping begins at a page, which can be before its segment.
            let middle = (mapping.end - mapping.start) / 2;
            let address = self.get(index)?.module.code().segments.address(offset + middle)?;
            Some((runtime, (mapping.start + middle).wrapping_sub(address)))
        });
        located.min_by_key(|(runtime, _)| !runtime.has_jit())
    }

    /// Loads the file that has this index, and returns its unwind rule at an offset.
    pub fn rule(&mut self, index: u32, offset: u64) -> Option<Rule> {
        self.load(index)?;
        let Entry { file, shared, .. } = &self.files[&index];
        shared.rows(&file.module).rule_at(offset)
    }

    /// Returns the file that has this index. The first call also tells the kernel of any
    /// runtime in it, starts to install its unwind table, and passes it to the resolver.
    pub fn load(&mut self, index: u32) -> Option<&CodeFile> {
        if !self.files.get(&index)?.is_loaded {
            self.load_first_time(index);
        }
        self.get(index)
    }

    fn load_first_time(&mut self, index: u32) {
        let recognised = self.recognise(index).cloned();
        let Some(Entry { file, shared, is_loaded }) = self.files.get_mut(&index) else { return };
        *is_loaded = true;
        // Before the table: the kernel caches with each rule whether it is the evaluator's.
        for runtime in &mut self.runtimes {
            if runtime.recognises(file) {
                runtime.load(index, file);
            }
        }
        if let Some(layout) =
            recognised.as_ref().and_then(|runtime| runtime.as_ref().ok()?.layout())
        {
            // If the map is full, the stacks that need it keep coming as copies.
            let _ = self.layouts.insert(Frame::in_file(index, 0), Plain(layout), 0);
        }
        let first = *shared.first_loaded.get_or_init(|| index);
        if first == index {
            self.table_bytes += shared.rows(&file.module).count() * size_of::<Row>();
            if self.table_bytes > MAX_TABLE_BYTES {
                shared.table.get_or_init(|| None);
            }
        }
        // The table works at once, but the call then waits for a grace period.
        let tables = self.tables.clone();
        let module = file.module.clone();
        let shared = shared.clone();
        self.installing.retain(|thread| !thread.is_finished());
        self.installing.push(thread::spawn(move || {
            // If this fails, the file's stacks keep coming as copies.
            let table = shared.table.get_or_init(|| create_table(shared.rows(&module)).ok());
            if let Some(table) = table {
                let _ = tables.insert(&index, table.map());
            }
        }));
        let module = file.module.clone();
        let _ = self.resolver.send(Work::Module { index, first, module, runtime: recognised });
    }

    /// Tells any runtime that is in this file of a process that has it mapped.
    pub fn attach(&mut self, index: u32, pid: u32, group: u64) {
        for runtime in 0..self.runtimes.len() {
            if self
                .files
                .get(&index)
                .is_some_and(|entry| self.runtimes[runtime].recognises(&entry.file))
            {
                self.load(index);
                self.runtimes[runtime].attach(pid, group, &self.files[&index].file);
            }
        }
    }

    /// Waits for the threads that are installing unwind tables in the kernel.
    pub fn await_tables(&mut self) {
        self.installing.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn create_table(rows: &Rows) -> Result<Table> {
    let table = Table::create(rows.count() as u32, BPF_F_INNER_MAP | BPF_F_MMAPABLE)?;
    let bytes = rows.count() * size_of::<Row>();
    let memory = Mapping::new(table.map(), 0, bytes, ProtFlags::READ | ProtFlags::WRITE)?;
    let values = rows.iter().flat_map(|row| -> [u64; 2] { transmute!(row) });
    memory.words().iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
    Ok(table)
}
