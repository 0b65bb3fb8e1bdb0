//! The Python functions that the kernel has described, by id.

use std::path::PathBuf;

use foldhash::HashMap;
use tracer_ebpf::python::{FlowRecord, FunctionRecord, MAX_LINE_TABLE_BYTES, TextRecord, part};

use super::Counts;
use crate::backend::ebpf::clock::Clock;
use crate::model::glob::NameFilter;
use crate::model::input::Snapshot;
use crate::model::name::printable;
use crate::model::plan::Needs;
use crate::model::python::{FlowEvent, Function, FunctionStats, GilWait};
use crate::python::Version;

pub struct Functions {
    clock: Clock,
    /// On the files, and on the names.
    filters: [NameFilter; 2],
    /// The parts of the functions whose last record is still to come.
    partial: HashMap<u64, [Text; part::COUNT]>,
    known: HashMap<u64, Known>,
    /// Before 3.9, a script's own path is as it was typed. These are by image, each with its pid.
    pub working_folders: HashMap<u64, (u32, PathBuf)>,
}

#[derive(Default)]
struct Text {
    width: u8,
    bytes: Vec<u8>,
}

struct Known {
    function: Function,
    version: Version,
    line_table: Vec<u8>,
    is_wanted: bool,
}

impl Text {
    /// As the file system would have it: Python keeps an undecodable byte as a lone surrogate.
    fn encoded(&self) -> Vec<u8> {
        if self.width == 0 {
            return self.bytes.clone();
        }
        let mut encoded = Vec::new();
        for unit in self.bytes.chunks_exact(self.width.into()) {
            match unit.iter().rev().fold(0, |point, byte| point << 8 | u32::from(*byte)) {
                escaped @ 0xdc80..=0xdcff => encoded.push(escaped as u8),
                point => encoded.extend(
                    char::from_u32(point).unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).bytes(),
                ),
            }
        }
        encoded
    }
}

impl Functions {
    /// Creates an empty table, with the filters on files and function names that `needs` gives.
    pub fn new(needs: &Needs, clock: Clock) -> Self {
        let filters =
            [&needs.python_files, &needs.python_functions].map(|globs| NameFilter::new(globs));
        Self {
            clock,
            filters,
            partial: HashMap::default(),
            known: HashMap::default(),
            working_folders: HashMap::default(),
        }
    }

    /// Stores a piece of a function's name, path or line table until [`Self::add`] completes it.
    /// Two threads may describe a function at once; their pieces are the same.
    pub fn add_text(&mut self, record: &TextRecord) {
        if self.known.contains_key(&record.function) {
            return;
        }
        let text =
            self.partial.entry(record.function).or_default().get_mut(usize::from(record.part));
        let start = record.offset as usize;
        let piece = record.bytes.get(..record.length.into());
        if let (Some(text), Some(piece), true) = (text, piece, start < MAX_LINE_TABLE_BYTES) {
            text.width = record.width;
            text.bytes.resize(text.bytes.len().max(start + piece.len()), 0);
            text.bytes[start..][..piece.len()].copy_from_slice(piece);
        }
    }

    /// Completes a function from the pieces of text that came before its record, and decides
    /// whether the filters allow it.
    pub fn add(&mut self, record: &FunctionRecord, version: Version) {
        let mut texts = self.partial.remove(&record.function).unwrap_or_default();
        let [name, file, qualname] =
            [part::NAME, part::FILE, part::QUALNAME].map(|part| texts[usize::from(part)].encoded());
        let file = match self.working_folders.get(&record.image) {
            Some((_, folder))
                if version < Version(3, 9) && !file.starts_with(b"<") && !file.is_empty() =>
            {
                let path = folder
                    .join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&file));
                path.components().collect::<PathBuf>().into_os_string().into_encoded_bytes()
            }
            _ => file,
        };
        let function = Function {
            file: printable(&file).into(),
            name: printable(&name).into(),
            line: record.first_line,
            qualname: (!qualname.is_empty()).then(|| printable(&qualname).into()),
        };
        let [files, names] = &self.filters;
        let base_name = function.file.rsplit('/').next().unwrap_or_default();
        let is_wanted = (files.allows(&function.file) || files.allows(base_name))
            && (names.allows(&function.name) || names.allows(function.full_name()));
        let line_table = std::mem::take(&mut texts[usize::from(part::LINE_TABLE)].bytes);
        self.known.entry(record.function).or_insert(Known {
            function,
            version,
            line_table,
            is_wanted,
        });
    }

    /// Returns the function with this id, once it is described, even if the filters exclude it.
    pub fn get(&self, id: u64) -> Option<&Function> {
        self.known.get(&id).map(|known| &known.function)
    }

    /// Converts a call or return to an event. `None` if its function is unknown or filtered out.
    pub fn flow_event(&self, record: &FlowRecord) -> Option<FlowEvent> {
        let Known { function, version, line_table, .. } =
            self.known.get(&record.function).filter(|known| known.is_wanted)?;
        Some(FlowEvent {
            wall_ns: self.clock.to_unix(record.time),
            pid: record.pid,
            tid: record.tid,
            is_call: record.is_call != 0,
            function: function.clone(),
            line: version.line_at(line_table, function.line, record.position),
        })
    }

    /// Sets the snapshot's Python function statistics and GIL waits from the kernel's `counts`.
    pub fn fill(&self, snapshot: &mut Snapshot, counts: &Counts) {
        let called = counts.functions.iter().filter(|(_, totals)| totals.calls > 0);
        let stats = called.filter_map(|(id, totals)| {
            let function = self.known.get(id).filter(|known| known.is_wanted)?.function.clone();
            Some(FunctionStats {
                function,
                calls: totals.calls,
                exclusive_ns: totals.exclusive_ns,
                inclusive_ns: totals.inclusive_ns,
            })
        });
        snapshot.python = stats.collect();
        let waits = counts.gil.iter().map(|&(key, wait_ns)| GilWait {
            waiter_tid: key.waiter_tid,
            holder_tid: key.holder_tid,
            instances: key.instances,
            holder_function: self.get(key.function).cloned(),
            wait_ns,
        });
        snapshot.gil = waits.collect();
    }
}
