//! Reading CPython's containers and frames from user space, while the process goes on running.

use tracer_ebpf::python::tasks::{Heap, offset};
use tracer_ebpf::python::{ABSENT, MAX_LINE_TABLE_BYTES, MAX_NAME_BYTES};

use crate::runtimes::python::ebpf::text::Text;
use crate::system::memory::Memory;

const MAX_GLOBALS: u64 = 1024;
const MAX_SET_SLOTS: u64 = 1 << 19;
const DICT_KEYS: u64 = 32;
const DICT_VALUES: u64 = 40;
const SET_MASK: u64 = 32;
const SET_TABLE: u64 = 40;
const TYPE_NAME: u64 = 24;
const STRING_STATE: u64 = 32;
/// From 3.14 on, the low bits of a frame's pointer to its code are flags.
const CODE_FLAGS: u64 = 3;

pub struct Objects<'a>(pub Heap<'a, &'a dyn Memory>);

/// Where a frame is: its code object, and its position in that.
pub type Place = (u64, i32);

impl Objects<'_> {
    /// Reads `count` words.
    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        let bytes = self.0.target.bytes(address, usize::try_from(count.checked_mul(8)?).ok()?)?;
        Some(bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    /// Returns the innermost frame of a thread state.
    pub fn current_frame(&self, state: u64) -> u64 {
        let layout = &self.0.interpreter.layout;
        let frame = self.0.word(state, layout.thread_frame);
        if layout.c_frame == ABSENT { frame } else { self.0.word(frame, layout.c_frame) }
    }

    /// Returns where a frame is.
    pub fn place(&self, frame: u64) -> Place {
        let layout = &self.0.interpreter.layout;
        let code = self.0.word(frame, layout.frame_code) & !CODE_FLAGS;
        let start = match layout.code_instructions {
            ABSENT => 0,
            member => code.wrapping_add(member.into()),
        };
        (code, self.0.word(frame, layout.frame_position).wrapping_sub(start) as i32)
    }

    /// Returns whether an object's type has this name.
    pub fn is_a(&self, object: u64, type_name: &str) -> bool {
        let name = self.0.word(self.0.word(object, offset::TYPE), TYPE_NAME);
        self.0.target.c_string(name).is_some_and(|name| name == type_name.as_bytes())
    }

    /// Reads a compact string, which all names are.
    pub fn string(&self, string: u64) -> Option<Text> {
        let layout = &self.0.interpreter.layout;
        let state = self.0.word(string, STRING_STATE) >> layout.width_shift;
        let width = Some(state as u8 & 7).filter(|width| [1, 2, 4].contains(width))?;
        let data = match state >> 3 & 3 {
            0b11 => layout.ascii_data,
            0b01 => layout.wide_data,
            _ => return None,
        };
        let length = self.0.word(string, offset::LENGTH).saturating_mul(width.into());
        let length = length.min(MAX_NAME_BYTES as u64) as usize;
        Some(Text { width, bytes: self.0.target.bytes(string.wrapping_add(data.into()), length)? })
    }

    /// Reads a code object's line table.
    pub fn line_table(&self, code: u64) -> Option<Vec<u8>> {
        let layout = &self.0.interpreter.layout;
        let table = self.0.word(code, layout.code_line_table);
        let length = self.0.word(table, offset::LENGTH).min(MAX_LINE_TABLE_BYTES as u64);
        self.0.target.bytes(table.wrapping_add(layout.bytes_data.into()), length as usize)
    }

    /// Looks a name up in the dictionary of a module.
    pub fn global(&self, dictionary: u64, name: &str) -> Option<u64> {
        let keys = self.0.word(dictionary, DICT_KEYS);
        // An entry ends in its key and its value, and the entries follow a table of indexes.
        let (start, count, entry_words) = if self.0.interpreter.tasks.minor >= 11 {
            let [_, log_index_bytes, kind, ..] = self.0.word(keys, 8u64).to_le_bytes();
            let index_bytes = 1u64.checked_shl(log_index_bytes.into())?;
            (index_bytes.checked_add(32)?, self.0.word(keys, 24u64), if kind == 0 { 3 } else { 2 })
        } else {
            let slots = self.0.word(keys, 8u64).min(4 * MAX_GLOBALS);
            (40 + slots * if slots <= 0xff { 1 } else { 2 }, self.0.word(keys, 32u64), 3)
        };
        let entries = self.words(keys.wrapping_add(start), count.min(MAX_GLOBALS) * entry_words)?;
        let is_wanted = |key| {
            self.0.word(key, offset::LENGTH) == name.len() as u64
                && self.string(key).is_some_and(|text| text.bytes == name.as_bytes())
        };
        entries.chunks_exact(entry_words as usize).find_map(|entry| match *entry {
            [.., key, value] if is_wanted(key) => Some(value),
            _ => None,
        })
    }

    /// Returns the values of the first `count` attributes of an instance of a plain class.
    pub fn attributes(&self, instance: u64, count: u64) -> Option<Vec<u64>> {
        let values = match self.0.interpreter.tasks.minor {
            ..=10 => self.0.word(self.0.word(instance, offset::FIRST), DICT_VALUES),
            _ => self.0.attributes(instance),
        };
        self.words(values, count)
    }

    /// Returns the members of a set.
    pub fn members(&self, set: u64) -> Option<Vec<u64>> {
        let mask = Some(self.0.word(set, SET_MASK)).filter(|mask| *mask < MAX_SET_SLOTS)?;
        let table = self.words(self.0.word(set, SET_TABLE), 2 * (mask + 1))?;
        // The slot of a member that was removed has the hash -1.
        let used = table.as_chunks().0.iter().filter(|[key, hash]| *key != 0 && *hash != u64::MAX);
        Some(used.map(|[key, _]| *key).collect())
    }
}
