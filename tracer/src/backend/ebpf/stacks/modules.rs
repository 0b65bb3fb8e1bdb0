//! The files that the kernel has numbered, and what it is told of each when it is first needed.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use aya::maps::{Array, IterableMap, MapData};
use aya_obj::generated::{BPF_F_INNER_MAP, BPF_F_MMAPABLE};
use rustix::mm::ProtFlags;
use tracer_ebpf::python as shared;
use tracer_ebpf::stack::{Frame, MovedCode};
use tracer_ebpf::unwind::Row;
use zerocopy::IntoBytes;

use super::resolver::Work;
use crate::backend::ebpf::maps::{MapOfMaps, Mapping, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::model::plan::Needs;
use crate::model::quality::Quality;
use crate::python::Interpreter;
use crate::symbols::Module;

/// The kernel memory that all unwind tables may take. Past it, a file's stacks come as copies.
const MAX_TABLE_BYTES: usize = 1 << 30;

pub struct Modules {
    files: HashMap<u32, CodeFile>,
    /// The first index of each file's present content, by device and inode. Neither is reused
    /// while the file is held open.
    originals: HashMap<(u64, u64), u32>,
    moved_code: aya::maps::HashMap<MapData, Plain<MovedCode>, u64>,
    tables: Arc<MapOfMaps>,
    table_bytes: usize,
    installing: Vec<JoinHandle<()>>,
    interpreters: aya::maps::HashMap<MapData, u32, Plain<shared::Interpreter>>,
    wants_lock: bool,
    resolver: Sender<Work>,
    notes: BTreeSet<String>,
    /// Interpreters whose lock cannot be seen.
    hidden_locks: u64,
}

pub struct CodeFile {
    pub module: Arc<Module>,
    /// The first index that this content had. Linking or deleting a file gives it another.
    pub original: u32,
    shared: Arc<Shared>,
    is_loaded: bool,
}

/// What is made once for all the indices that have one module.
#[derive(Default)]
struct Shared {
    python: OnceLock<Option<Result<Arc<Interpreter>, String>>>,
    /// The first of them that was loaded.
    first_loaded: OnceLock<u32>,
    /// `None` if the kernel has no room for it.
    table: OnceLock<Option<Table>>,
}

type Table = Array<MapData, Plain<Row>>;

impl CodeFile {
    /// Returns the Python interpreter in this file, or why it is unusable. `None` if it has none.
    pub fn python(&self) -> Option<Result<&Arc<Interpreter>, &String>> {
        let found =
            self.shared.python.get_or_init(|| Some(Interpreter::find(&self.module)?.map(Arc::new)));
        found.as_ref().map(Result::as_ref)
    }
}

impl Modules {
    /// Takes the maps of unwind tables, moved code and interpreters from `probes`.
    pub fn new(probes: &mut Probes, needs: &Needs, resolver: Sender<Work>) -> Result<Self> {
        Ok(Self {
            files: HashMap::new(),
            originals: HashMap::new(),
            moved_code: probes.take_map("MOVED_CODE")?,
            tables: Arc::new(probes.take_map("UNWIND_TABLES")?),
            table_bytes: 0,
            installing: Vec::new(),
            interpreters: probes.take_map("INTERPRETERS")?,
            wants_lock: needs.gil,
            resolver,
            notes: BTreeSet::new(),
            hidden_locks: 0,
        })
    }

    /// Takes the file that the kernel has given this index.
    pub fn add(&mut self, index: u32, module: Arc<Module>) {
        let mut original = index;
        if let Some(metadata) = module.file().and_then(|file| file.metadata().ok()) {
            let first = self.originals.entry((metadata.dev(), metadata.ino())).or_insert(index);
            if !self.files.get(first).is_some_and(|file| file.module.is_unchanged()) {
                *first = index;
            }
            original = *first;
        }
        // Only the ends of the file were compared, which is not proof enough without a build id.
        let (module, shared) = match self.files.get(&original) {
            Some(first) if first.module.has_build_id() => {
                (first.module.clone(), first.shared.clone())
            }
            _ => (module, Arc::default()),
        };
        let file = CodeFile { module, original, shared, is_loaded: false };
        self.files.insert(index, file);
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
        self.files.get(&index)
    }

    /// Returns the file that has this index. The first call also tells the kernel of any Python
    /// interpreter in it, starts to install its unwind table, and passes it to the resolver.
    pub fn load(&mut self, index: u32) -> Option<&CodeFile> {
        let file = self.files.get_mut(&index)?;
        if std::mem::replace(&mut file.is_loaded, true) {
            return Some(file);
        }
        // Before the table: the kernel caches with each rule whether it is the evaluator's.
        let python = file.python().and_then(|found| {
            let told = found.map_err(String::clone).and_then(|python| {
                let inserted = self.interpreters.insert(index, Plain(python.shared), 0);
                inserted
                    .map(|()| python.clone())
                    .map_err(|_| "there are too many interpreters".into())
            });
            let name = &file.module.name;
            self.notes.extend(
                told.as_ref()
                    .err()
                    .map(|reason| format!("no Python frames were read in {name}: {reason}")),
            );
            told.ok()
        });
        if file.python().is_some()
            && python.as_ref().is_none_or(|python| !python.has_readable_lock())
        {
            self.hidden_locks += u64::from(self.wants_lock);
        }
        let first = *file.shared.first_loaded.get_or_init(|| index);
        if first == index {
            self.table_bytes += file.module.code().table.rows.as_bytes().len();
            if self.table_bytes > MAX_TABLE_BYTES {
                file.shared.table.get_or_init(|| None);
            }
        }
        // The table works at once, but the call then waits for a grace period.
        let tables = self.tables.clone();
        let module = file.module.clone();
        let shared = file.shared.clone();
        self.installing.retain(|thread| !thread.is_finished());
        self.installing.push(thread::spawn(move || {
            // If this fails, the file's stacks keep coming as copies.
            let table = shared.table.get_or_init(|| create_table(&module.code().table.rows).ok());
            if let Some(table) = table {
                let _ = tables.insert(&index, table.map());
            }
        }));
        let module = file.module.clone();
        let _ = self.resolver.send(Work::Module { index, first, module, python });
        Some(file)
    }

    /// Adds to `quality` the interpreters whose GIL or frames could not be read.
    pub fn account(&self, quality: &mut Quality) {
        quality.lose("gil_unseen", self.hidden_locks);
        quality.notes.extend(self.notes.iter().cloned());
    }

    /// Waits for the threads that are installing unwind tables in the kernel.
    pub fn await_tables(&mut self) {
        self.installing.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn create_table(rows: &[Row]) -> Result<Table> {
    let table = Table::create(rows.len() as u32, BPF_F_INNER_MAP | BPF_F_MMAPABLE)?;
    let bytes = rows.as_bytes();
    let memory = Mapping::new(table.map(), 0, bytes.len(), ProtFlags::READ | ProtFlags::WRITE)?;
    for (word, value) in memory.words().iter().zip(bytes.as_chunks().0) {
        word.store(u64::from_ne_bytes(*value), Relaxed);
    }
    Ok(table)
}
