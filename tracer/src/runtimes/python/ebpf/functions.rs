//! The Python functions that the kernel has described, by id.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use tracer_ebpf::python::{FlowRecord, FunctionRecord, MAX_LINE_TABLE_BYTES, TextRecord, part};

use crate::backend::ebpf::clock::Clock;
use crate::model::function::{FlowEvent, Function, FunctionFilter};
use crate::model::name::printable;
use crate::runtimes::python::interpreter::Version;

type Filter = Box<dyn Fn(&Function) -> bool + Send>;

pub struct Functions {
    clock: Clock,
    /// By group.
    filters: HashMap<u64, Filter>,
    /// The parts of the functions whose last record is still to come.
    partial: HashMap<u64, [Text; part::COUNT]>,
    known: HashMap<u64, Known>,
}

#[derive(Default)]
struct Text {
    width: u8,
    bytes: Vec<u8>,
}

struct Known {
    function: Function,
    group: u64,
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
    /// Creates an empty table, in which no group wants any function.
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            filters: HashMap::default(),
            partial: HashMap::default(),
            known: HashMap::default(),
        }
    }

    /// Sets the filter on the functions whose calls are reported for a group.
    pub fn filter(&mut self, group: u64, filter: &FunctionFilter) {
        let allows = filter.compile();
        for known in self.known.values_mut().filter(|known| known.group == group) {
            known.is_wanted = allows(&known.function);
        }
        self.filters.insert(group, Box::new(allows));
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
    /// whether the filters allow it. Before 3.9, a script's own path is as it was typed in `folder`.
    pub fn add(&mut self, record: &FunctionRecord, version: Version, folder: Option<&Path>) {
        let mut texts = self.partial.remove(&record.function).unwrap_or_default();
        let [name, file, qualname] =
            [part::NAME, part::FILE, part::QUALNAME].map(|part| texts[usize::from(part)].encoded());
        let file = match folder {
            Some(folder)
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
        let is_wanted = self.filters.get(&record.group).is_some_and(|allows| allows(&function));
        let line_table = std::mem::take(&mut texts[usize::from(part::LINE_TABLE)].bytes);
        self.known.entry(record.function).or_insert(Known {
            function,
            group: record.group,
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

    /// Returns the function with this id and its group, if its calls are to be reported.
    pub fn reported(&self, id: u64) -> Option<(&Function, u64)> {
        self.known
            .get(&id)
            .filter(|known| known.is_wanted)
            .map(|known| (&known.function, known.group))
    }
}
