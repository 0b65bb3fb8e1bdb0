//! The Python functions that the kernel has described, by id.

use std::path::Path;

use foldhash::HashMap;
use tracer_ebpf::python::{FlowRecord, FunctionRecord, MAX_LINE_TABLE_BYTES, TextRecord, part};

use super::text::{Code, Text};
use crate::backend::ebpf::clock::Clock;
use crate::model::function::{FlowEvent, Function, FunctionFilter};
use crate::runtimes::python::interpreter::Version;

type Filter = Box<dyn Fn(&Function) -> bool + Send>;

/// Well above the size of the kernel's table. Once that is full, no new number is ever used.
const MAX_NUMBERS: usize = 1 << 20;

pub struct Functions {
    clock: Clock,
    /// By group.
    filters: HashMap<u64, Filter>,
    /// The parts of the functions whose last record is still to come.
    partial: HashMap<u64, [Text; part::COUNT]>,
    known: HashMap<u64, Known>,
    /// By number. A function that two threads have described at once has two.
    ids: HashMap<u32, u64>,
}

struct Known {
    code: Code,
    group: u64,
    is_wanted: bool,
}

impl Functions {
    /// Creates an empty table, in which no group wants any function.
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            filters: HashMap::default(),
            partial: HashMap::default(),
            known: HashMap::default(),
            ids: HashMap::default(),
        }
    }

    /// Sets the filter on the functions whose calls are reported for a group.
    pub fn filter(&mut self, group: u64, filter: &FunctionFilter) {
        let allows = filter.compile();
        for known in self.known.values_mut().filter(|known| known.group == group) {
            known.is_wanted = allows(&known.code.function);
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
    /// whether the filters allow it. `folder` is the working folder of its process.
    pub fn add(&mut self, record: &FunctionRecord, version: Version, folder: Option<&Path>) {
        let texts = self.partial.remove(&record.function).unwrap_or_default();
        let code = Code::new(texts, record.first_line, version, folder);
        let is_wanted =
            self.filters.get(&record.group).is_some_and(|allows| allows(&code.function));
        self.known.entry(record.function).or_insert(Known { code, group: record.group, is_wanted });
        if self.ids.len() < MAX_NUMBERS {
            self.ids.insert(record.number, record.function);
        }
    }

    /// Returns the code of the function with this number, once it is described.
    pub fn numbered(&self, number: u32) -> Option<&Code> {
        Some(&self.known.get(self.ids.get(&number)?)?.code)
    }

    /// Returns the function with this id, once it is described, even if the filters exclude it.
    pub fn get(&self, id: u64) -> Option<&Function> {
        self.known.get(&id).map(|known| &known.code.function)
    }

    /// Converts a call or return to an event. `None` if its function is unknown or filtered out.
    pub fn flow_event(&self, record: &FlowRecord) -> Option<FlowEvent> {
        let Known { code, .. } =
            self.known.get(&record.function).filter(|known| known.is_wanted)?;
        Some(FlowEvent {
            wall_ns: self.clock.to_unix(record.time),
            pid: record.pid,
            tid: record.tid,
            is_call: record.is_call != 0,
            function: code.function.clone(),
            line: code.line_at(record.position).unwrap_or(code.function.line),
        })
    }

    /// Returns the function with this id and its group, if its calls are to be reported.
    pub fn reported(&self, id: u64) -> Option<(&Function, u64)> {
        self.known
            .get(&id)
            .filter(|known| known.is_wanted)
            .map(|known| (&known.code.function, known.group))
    }
}
