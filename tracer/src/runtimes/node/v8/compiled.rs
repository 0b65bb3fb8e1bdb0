//! The machine code that V8 has made of JavaScript, and the functions that an address in it is in.

use super::heap::{Heap, is_object};
use super::layout::field;
use super::positions::{self, Position, Table};
use crate::arch::{Cpu, Flow};

/// Code is in aligned chunks of this size. Only that of a vast function goes on past its chunk.
const CHUNK_BYTES: u64 = 256 << 10;
const PAGE_BYTES: u64 = 4 << 10;
const CODE_ALIGNMENT: usize = 32;
const MAX_FALSE_HEADERS: usize = 64;
const MAX_SLOW_PATH_BYTES: u64 = 512;
const MAX_INLINING_DEPTH: usize = 64;
/// Each has the position of a call, and the index of its function among the literals.
const INLINING_BYTES: usize = 16;

/// A function by its shared information, and the place in it that is running.
pub type Call = (u64, Option<Position>);

pub struct Compiled<'a> {
    heap: Heap<'a>,
    code: u64,
    offset: u64,
}

impl<'a> Compiled<'a> {
    /// Finds the code around an address by the header before it. The function in the frame cannot
    /// say: its code is another after a deoptimisation, and in a loop that was optimised as it ran.
    pub fn around(heap: Heap<'a>, address: u64) -> Option<Self> {
        let header_bytes = heap.layout.code_header_bytes;
        let first = header_bytes.wrapping_neg() as usize % CODE_ALIGNMENT;
        let mut false_headers = 0;
        for page in (address / CHUNK_BYTES * CHUNK_BYTES / PAGE_BYTES..=address / PAGE_BYTES).rev()
        {
            let page = page * PAGE_BYTES;
            let bytes = heap.memory.bytes(page, (address - page).min(PAGE_BYTES) as usize)?;
            for within in (first..bytes.len()).step_by(CODE_ALIGNMENT).rev() {
                let Some([map, code]) = bytes[within..].as_chunks().0.first_chunk() else {
                    continue;
                };
                let code = u64::from_le_bytes(*code);
                let start = page + within as u64 + header_bytes;
                if !is_object(u64::from_le_bytes(*map)) || !is_object(code) || start > address {
                    continue;
                }
                if heap.field(code, field::CODE_START) == Some(start) {
                    let size: u32 = heap.field(code, heap.layout.code_size)?;
                    let offset = Some(address - start).filter(|offset| *offset < size.into())?;
                    return Some(Self {
                        heap,
                        code: heap.checked(code, heap.layout.types.code)?,
                        offset,
                    });
                }
                false_headers += 1;
                if false_headers > MAX_FALSE_HEADERS {
                    return None;
                }
            }
        }
        None
    }

    /// Returns the calls that are running, the innermost first. Baseline code does not know its
    /// function, so it needs the one in its frame.
    pub fn calls(&self, in_frame: Option<u64>) -> Option<Vec<Call>> {
        let Self { heap, code, offset } = *self;
        let flags: u32 = heap.field(code, heap.layout.code_flags)?;
        let [data, table]: [u64; 2] = heap.field(code, heap.layout.code_data)?;
        match (flags & heap.layout.code_kind_mask).cmp(&heap.layout.baseline_kind) {
            std::cmp::Ordering::Less => None,
            std::cmp::Ordering::Equal => {
                let is_own = |shared: &u64| heap.field(*shared, field::SHARED_DATA) == Some(code);
                let shared = in_frame.filter(is_own)?;
                Some(vec![(shared, positions::of_baseline(heap, shared, table, offset))])
            }
            std::cmp::Ordering::Greater => self.optimised_calls(data, table),
        }
    }

    fn position(&self, table: u64) -> Option<Position> {
        let table = Table::read(self.heap, table)?;
        table.at(self.origin_of_slow_path(table.last_offset()?).unwrap_or(self.offset) as i64)
    }

    /// Slow paths, such as an allocation's, follow the body and the `last` of its positions. Each
    /// belongs to the code just before the place to which it jumps back.
    fn origin_of_slow_path(&self, last: u64) -> Option<u64> {
        let Self { heap, code, offset } = *self;
        let start: u64 = heap.field(code, field::CODE_START)?;
        let size: u32 = heap.field(code, heap.layout.code_size)?;
        let length = (offset.checked_sub(last)? + MAX_SLOW_PATH_BYTES)
            .min(u64::from(size).checked_sub(last)?);
        let bytes = heap.memory.bytes(start.checked_add(last)?, length as usize)?;
        let mut exits = Cpu::HOST
            .decode(&bytes, last)
            .filter(|instruction| matches!(instruction.flow, Flow::Jump(_) | Flow::Return));
        exits.next().filter(|end_of_body| end_of_body.end <= offset)?;
        let mut targets =
            exits.filter(|exit| exit.end > offset).map(|exit| exit.flow.jump_target());
        targets.find(|target| target.is_none_or(|target| target <= last))??.checked_sub(1)
    }

    fn optimised_calls(&self, data: u64, table: u64) -> Option<Vec<Call>> {
        let Self { heap, offset, .. } = *self;
        let layout = heap.layout;
        let mut outermost = heap.element(data, layout.optimised_function)?;
        if heap.type_of(outermost)? != layout.types.shared {
            outermost = heap.field(outermost, field::WRAPPED_SHARED)?;
        }
        // A call from deoptimised code is made to return to one of the exits at its end, which have
        // no positions.
        let exits = heap.element(data, layout.inlinings + 1)? >> 32;
        let is_in_exit = exits != 0 && offset + 1 >= exits;
        let mut position = self.position(table).filter(|_| !is_in_exit);
        let mut calls = Vec::new();
        if position.and_then(Position::inlining).is_some() {
            let inlinings = heap.byte_array(heap.element(data, layout.inlinings)?)?;
            let literals = heap.element(data, layout.literals)?;
            while let Some(number) = position.and_then(Position::inlining) {
                let inlining = inlinings.get(number * INLINING_BYTES..)?;
                let (caller, rest) = inlining.split_first_chunk()?;
                let shared = match u64::try_from(i32::from_le_bytes(*rest.first_chunk()?)) {
                    Ok(index) => heap.element(literals, index)?,
                    Err(_) => outermost,
                };
                calls.push((shared, position.replace(Position(u64::from_le_bytes(*caller)))));
                (calls.len() <= MAX_INLINING_DEPTH).then_some(())?;
            }
        }
        calls.push((outermost, position));
        Some(calls)
    }
}
