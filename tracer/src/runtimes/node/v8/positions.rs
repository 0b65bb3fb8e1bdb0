//! V8's tables that lead from an offset in code to a place in the source.

use super::heap::Heap;
use super::layout::field;

/// A place in the source of a function, which may have been inlined.
#[derive(Clone, Copy)]
pub struct Position(pub u64);

impl Position {
    /// Returns how many UTF-16 units of the script come before it.
    pub fn in_script(self) -> Option<u32> {
        let is_in_builtin = self.0 & 1 != 0;
        ((self.0 >> 1) as u32 % (1 << 30)).checked_sub(1).filter(|_| !is_in_builtin)
    }

    /// Returns the number of the inlined call that it is in.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Decodes numbers that have seven bits in each byte, the lowest first.
fn numbers(table: &[u8]) -> impl Iterator<Item = u64> {
    let number = |bytes: &[u8]| {
        bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
    };
    table.split_inclusive(|byte| *byte < 0x80).map(number)
}

/// Source positions, each with the offset from which it holds. A function's entry is at -1.
pub struct Table(Vec<(i64, Position)>);

impl Table {
    /// Reads the table in an array of bytes.
    pub fn read(heap: Heap, array: u64) -> Option<Self> {
        let bytes = heap.byte_array(array)?;
        let mut numbers = numbers(&bytes);
        let mut offset = -1i64;
        let mut position = 0u64;
        let mut entries = Vec::new();
        while let (Some(step), Some(change)) = (numbers.next(), numbers.next()) {
            offset = offset.saturating_add_unsigned(step >> heap.layout.position_flags);
            // The sign is in the lowest bit.
            position = position.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
            entries.push((offset, Position(position)));
        }
        Some(Self(entries))
    }

    /// Returns the position that holds at an offset.
    pub fn at(&self, offset: i64) -> Option<Position> {
        Some(self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last()?.1)
    }

    /// Returns the offset of the last entry.
    pub fn last_offset(&self) -> Option<u64> {
        self.0.last()?.0.try_into().ok()
    }
}

/// Returns the position of the bytecode at an offset in a function.
pub fn of_bytecode(heap: Heap, shared: u64, offset: i64) -> Option<Position> {
    let array = bytecode_array(heap, shared)?;
    Table::read(heap, heap.field(array, heap.layout.bytecode_positions)?)?.at(offset)
}

/// Returns the source position of an offset in a function's baseline code. That has a table of how
/// much machine code there is for the prologue, and then for each bytecode.
pub fn of_baseline(heap: Heap, shared: u64, table: u64, offset: u64) -> Option<Position> {
    let bytecodes = heap.bytes(bytecode_array(heap, shared)?, heap.layout.bytecodes)?;
    let table = heap.byte_array(table)?;
    let mut lengths = numbers(&table);
    let mut end = lengths.next()?;
    let mut current = -1;
    let mut next = 0;
    while end <= offset {
        end = end.saturating_add(lengths.next()?);
        current = next as i64;
        next += bytecode_size(&heap.layout.bytecode_sizes, bytecodes.get(next..)?)?;
    }
    of_bytecode(heap, shared, current)
}

/// The first four opcodes are prefixes, which make the operands two or four times as wide in turn.
fn bytecode_size(sizes: &[u8], bytecode: &[u8]) -> Option<usize> {
    let size =
        |width: usize, opcode: u8| sizes.get(width * (sizes.len() / 3) + usize::from(opcode));
    Some(match *bytecode {
        [prefix @ 0..4, opcode, ..] => 1 + usize::from(*size(1 + usize::from(prefix % 2), opcode)?),
        _ => usize::from(*size(0, *bytecode.first()?)?),
    })
}

fn bytecode_array(heap: Heap, shared: u64) -> Option<u64> {
    let mut data = heap.field(shared, field::SHARED_DATA)?;
    // Baseline code takes the array's place, and refers to it.
    if heap.type_of(data)? == heap.layout.types.code {
        data = heap.field(data, heap.layout.code_data)?;
    }
    heap.checked(data, heap.layout.types.bytecode_array)
}
