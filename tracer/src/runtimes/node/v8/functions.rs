//! The name, the file and the lines of a JavaScript function.

use std::sync::Arc;

use foldhash::HashMap;

use super::super::LANGUAGE;
use super::heap::Heap;
use super::layout::field;
use super::positions::Position;
use crate::model::function::Function;
use crate::model::name::printable;
use crate::model::profile::{Frame, FrameKind};

const MAX_NAME_UNITS: u64 = 256;
const MAX_PATH_UNITS: u64 = 1024;
const MAX_SOURCE_UNITS: u64 = 64 << 20;
/// The lines of all scripts are forgotten when there are so many. One script can have a quarter.
const MAX_LINES: usize = 2 << 20;
/// What a script takes beside its lines, in lines.
const SCRIPT_COST: usize = 16;
/// A scope with so many variables keeps their names in a table of its own.
const MANY_LOCALS: u64 = 75;

/// The flags of a scope that say which of its optional fields it has.
mod has {
    pub const CLASS_VARIABLE: u32 = 1 << 10;
    pub const NAME: u32 = 3 << 12;
    pub const INFERRED_NAME: u32 = 1 << 14;
}

/// Names functions, and keeps the lines of their scripts. V8 itself finds those only on demand.
#[derive(Default)]
pub struct Functions {
    /// Where each line ends, by the script's address, id and length. Each worker has its own ids.
    line_ends: HashMap<(u64, i32, u64), Option<Vec<u32>>>,
    lines: usize,
}

impl Functions {
    /// Returns the frame of a function, given by its shared information.
    pub fn frame(&mut self, heap: Heap, shared: u64, position: Option<Position>) -> Option<Frame> {
        let layout = heap.layout;
        let scope = heap.field(heap.checked(shared, layout.types.shared)?, layout.shared_scope)?;
        if let Some(builtin) = heap.text(scope, MAX_NAME_UNITS) {
            return Some(Frame::named(FrameKind::Runtime(LANGUAGE), "", &name_of(&builtin), 0));
        }
        let script = script_of(heap, shared)?;
        let is_top_level = heap.field::<u32>(shared, layout.shared_literal_id)? == 0;
        let (name, start) =
            if is_top_level { Default::default() } else { read_scope(heap, scope)? };
        let file = heap.field(script, layout.script_name)?;
        let file = match heap.string_length(file) {
            Some(1..) => heap.text(file, MAX_PATH_UNITS)?,
            _ => "<anonymous>".into(),
        };
        let file = printable(file.strip_prefix("file://").unwrap_or(&file).as_bytes()).into();
        let first_line = heap.integer(script, field::SCRIPT_LINE_OFFSET)?.saturating_add(1);
        let ends = self.line_ends(heap, script);
        let line = |position: u32| {
            let before = ends?.partition_point(|end| *end < position);
            (before as u32).checked_add_signed(first_line)
        };
        let function =
            Function { file, name: name_of(&name), line: line(start).unwrap_or(0), qualname: None };
        let current_line = position.and_then(Position::in_script).and_then(line);
        Some(Frame { current_line, ..Frame::of_function(LANGUAGE, &function) })
    }

    fn line_ends(&mut self, heap: Heap, script: u64) -> Option<&[u32]> {
        let source = || heap.field(script, heap.layout.script_source);
        let text = source()?;
        let length = heap.string_length(text).filter(|length| *length <= MAX_SOURCE_UNITS)?;
        let key = (script, heap.integer(script, field::SCRIPT_ID)?, length);
        if !self.line_ends.contains_key(&key) {
            let ends = find_line_ends(heap, text).filter(|ends| ends.len() <= MAX_LINES / 4);
            // If the text has moved meanwhile, a part of it may have been something else.
            if source() != Some(text) {
                return None;
            }
            let lines = ends.as_ref().map_or(0, Vec::len) + SCRIPT_COST;
            if self.lines + lines > MAX_LINES {
                *self = Self::default();
            }
            self.lines += lines;
            self.line_ends.insert(key, ends);
        }
        self.line_ends.get(&key)?.as_deref()
    }
}

fn name_of(name: &str) -> Arc<str> {
    if name.is_empty() { "(anonymous)".into() } else { printable(name.as_bytes()).into() }
}

fn script_of(heap: Heap, shared: u64) -> Option<u64> {
    let wanted = heap.layout.types.script;
    let script = heap.field(shared, heap.layout.shared_script)?;
    heap.checked(script, wanted)
        .or_else(|| heap.checked(heap.field(script, field::DEBUGGED_SCRIPT)?, wanted))
}

/// Returns a function's name, or else the one that V8 has inferred, and where its source begins.
fn read_scope(heap: Heap, scope: u64) -> Option<(String, u32)> {
    let layout = heap.layout;
    // The flags are in one half of the word or the other, by the version.
    let [low, high]: [u32; 2] =
        heap.field(heap.checked(scope, layout.types.scope)?, field::SCOPE_FLAGS)?;
    let locals = u64::try_from(heap.integer(scope, layout.scope_local_count)?).ok()?;
    let mut next =
        layout.scope_variables + 8 * (locals + if locals < MANY_LOCALS { locals } else { 1 });
    let mut optional = |flag: u32, words: u64| {
        let offset = ((low | high) & flag != 0).then_some(next)?;
        next += 8 * words;
        Some(offset)
    };
    optional(has::CLASS_VARIABLE, 1);
    let mut name = String::new();
    for offset in [optional(has::NAME, 2), optional(has::INFERRED_NAME, 1)].into_iter().flatten() {
        let text = heap.field(scope, offset)?;
        if name.is_empty() && text != 0 && heap.type_of(text)? < layout.types.first_nonstring {
            name = heap.text(text, MAX_NAME_UNITS)?;
        }
    }
    // Newer versions have the position before the variables.
    let after_count = layout.scope_local_count + 8;
    let start =
        heap.integer(scope, if after_count < layout.scope_variables { after_count } else { next })?;
    Some((name, start.try_into().ok()?))
}

fn find_line_ends(heap: Heap, text: u64) -> Option<Vec<u32>> {
    let mut ends = Vec::new();
    let mut position = 0;
    let mut previous = 0;
    heap.visit_string(text, MAX_SOURCE_UNITS, |unit| {
        if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) && ends.len() < MAX_LINES {
            if (previous, unit) == (0x0d, 0x0a) {
                ends.pop();
            }
            ends.push(position);
        }
        previous = unit;
        position += 1;
    })?;
    (ends.len() < MAX_LINES).then_some(ends)
}
