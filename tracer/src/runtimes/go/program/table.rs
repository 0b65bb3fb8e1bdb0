//! The `pclntab`, Go's table of functions, in each of its four formats.

use std::ops::Range;
use std::sync::Arc;

use super::values::Values;
use crate::arch::Cpu;
use crate::system::memory::Memory;

/// The place of the code's address in the descriptor, from Go 1.16 on.
const TEXT_WORD: usize = 22;
/// The most values that are read of one kind for one function.
pub const MAX_VALUES: usize = 1 << 18;

/// Each is named after the first version that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Go1_2,
    Go1_16,
    Go1_18,
    Go1_20,
}

impl Format {
    /// Returns the format of the table at `address` and its CPU, if a table begins there.
    pub fn at(memory: &dyn Memory, address: u64) -> Option<(Self, Cpu)> {
        let [magic, 0xff, 0xff, 0xff, 0, 0, step, 8] = memory.read::<[u8; 8]>(address)? else {
            return None;
        };
        let format = match magic {
            0xfb => Self::Go1_2,
            0xfa => Self::Go1_16,
            0xf0 => Self::Go1_18,
            0xf1 => Self::Go1_20,
            _ => return None,
        };
        let cpu =
            [Cpu::X86_64, Cpu::Arm64].into_iter().find(|cpu| step_of(*cpu) == u32::from(step))?;
        Some((format, cpu))
    }
}

/// Returns the size of the shortest instruction, in which a table counts lengths of code.
fn step_of(cpu: Cpu) -> u32 {
    if cpu == Cpu::Arm64 { 4 } else { 1 }
}

pub struct Table {
    pub memory: Arc<dyn Memory>,
    pub format: Format,
    pub cpu: Cpu,
    /// The addresses of all functions. It is not empty.
    pub code: Range<u64>,
    count: u32,
    /// From Go 1.18 on, the places of functions count from this address.
    text: u64,
    parts: Parts,
}

/// The addresses from which the offsets in the table count.
struct Parts {
    /// The place and the record of each function, in order, and then the end of the last.
    index: u64,
    records: u64,
    names: u64,
    /// For each number of a file, the offset of its path.
    file_numbers: u64,
    paths: u64,
    values: u64,
}

pub struct Function {
    pub entry: u64,
    /// It includes the padding.
    pub size: u32,
    /// The offset of its name.
    pub name: u32,
    /// The offsets of its values.
    pub frame_sizes: u32,
    pub files: u32,
    pub lines: u32,
    /// What the runtime knows it as. The numbers change with the version.
    pub kind: u8,
    /// From Go 1.17 on, this marks the assembly that moves the stack pointer by itself.
    pub writes_sp: bool,
    first_file_number: u32,
    /// The address of the offsets of its further values, which those of its data follow.
    extras: u64,
    extra_values: u32,
    extra_data: u8,
}

impl Table {
    /// Reads the header of the table that a descriptor points to.
    pub fn open(memory: Arc<dyn Memory>, descriptor: &[u64]) -> Option<Self> {
        let start = *descriptor.first()?;
        let (format, cpu) = Format::at(&*memory, start)?;
        let header: [u64; 9] = memory.read(start)?;
        let count = u32::try_from(header[1]).ok()?;
        let parts = if format == Format::Go1_2 {
            let index = start.wrapping_add(16);
            let files: u32 = memory.read(index.wrapping_add(16 * u64::from(count) + 8))?;
            let file_numbers = start.wrapping_add(files.into());
            Parts { index, records: start, names: start, file_numbers, paths: start, values: start }
        } else {
            let offsets = header[if format == Format::Go1_16 { 3 } else { 4 }..].first_chunk()?;
            let [names, file_numbers, paths, values, index] =
                offsets.map(|offset| start.wrapping_add(offset));
            Parts { index, records: index, names, file_numbers, paths, values }
        };
        let text = *descriptor.get(TEXT_WORD)?;
        let mut table = Self { memory, format, cpu, code: 0..0, count, text, parts };
        table.code = table.entry(0)?.0..table.entry(count)?.0;
        (!table.code.is_empty()).then_some(table)
    }

    /// Lists the functions as far as the index is in order, without those that are damaged.
    pub fn functions(&self) -> impl Iterator<Item = Function> {
        (0..self.count).map_while(|index| self.place(index)).filter_map(|place| self.record(place))
    }

    /// Returns the function that has this address.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let mut candidates = 0..self.code.contains(&address).then_some(self.count)?;
        while candidates.len() > 1 {
            let middle = candidates.start.midpoint(candidates.end);
            if self.entry(middle)?.0 <= address {
                candidates.start = middle;
            } else {
                candidates.end = middle;
            }
        }
        self.record(self.place(candidates.start)?)
    }

    /// Returns the name at an offset.
    pub fn name(&self, offset: u32) -> Option<Vec<u8>> {
        self.memory.c_string(self.parts.names.wrapping_add(offset.into()))
    }

    /// Tells whether a name begins at an offset. It can tell only from Go 1.16 on.
    pub fn is_start_of_name(&self, offset: u32) -> bool {
        let before = self.parts.names.wrapping_add(offset.into()).wrapping_sub(1);
        offset == 0 || self.memory.read(before) == Some(0_u8)
    }

    /// Returns the path of the file that has this number among a function's.
    pub fn path(&self, function: &Function, number: u32) -> Option<Vec<u8>> {
        let number = u64::from(function.first_file_number) + u64::from(number);
        let offset: u32 = self.memory.read(self.parts.file_numbers.wrapping_add(4 * number))?;
        self.memory.c_string(self.parts.paths.wrapping_add(present(offset)?))
    }

    /// Reads up to `limit` of the values of a function that are at an offset.
    pub fn values(&self, function: &Function, offset: u32, limit: usize) -> Values {
        let address = self.parts.values.wrapping_add(offset.into());
        let size = if offset == 0 { 0 } else { function.size };
        Values::read(&*self.memory, address, size, step_of(self.cpu), limit)
    }

    /// Reads the further values of a function (`pcdata`) that have this number.
    pub fn extra_values(&self, function: &Function, number: u32) -> Values {
        let offset = self.memory.read(function.extras.wrapping_add(4 * u64::from(number)));
        let offset = offset.filter(|_| number < function.extra_values);
        self.values(function, offset.unwrap_or(0), MAX_VALUES)
    }

    /// Returns the place of the data of a function (`funcdata`) that has this number. From Go 1.18
    /// on it is an offset, and before that an address.
    pub fn extra_data(&self, function: &Function, number: u8) -> Option<u64> {
        let number = u64::from((number < function.extra_data).then_some(number)?);
        let first = function.extras.wrapping_add(4 * u64::from(function.extra_values));
        if self.format >= Format::Go1_18 {
            return present(self.memory.read(first.wrapping_add(4 * number))?);
        }
        let pointer = first.checked_next_multiple_of(8)?.wrapping_add(8 * number);
        self.memory.read(pointer).filter(|address| *address != 0)
    }

    /// The address of a function, and that of its record.
    fn entry(&self, index: u32) -> Option<(u64, u64)> {
        let address = |bytes: u64| self.parts.index.wrapping_add(bytes * u64::from(index));
        let [entry, record] = if self.format >= Format::Go1_18 {
            let [entry, record]: [u32; 2] = self.memory.read(address(8))?;
            [self.text.wrapping_add(entry.into()), record.into()]
        } else {
            self.memory.read(address(16))?
        };
        Some((entry, self.parts.records.wrapping_add(record)))
    }

    /// Returns the addresses of a function, and that of its record.
    pub fn place(&self, index: u32) -> Option<(Range<u64>, u64)> {
        let (start, record) = self.entry(index)?;
        let (end, _) = self.entry(index.checked_add(1)?)?;
        let is_in_order = self.code.start <= start && start < end && end <= self.code.end;
        is_in_order.then_some((start..end, record))
    }

    fn record(&self, (code, record): (Range<u64>, u64)) -> Option<Function> {
        let words: [u32; 11] = self.memory.read(record)?;
        let (entry, rest) = if self.format >= Format::Go1_18 {
            (self.text.wrapping_add(words[0].into()), &words[1..])
        } else {
            (u64::from(words[0]) | u64::from(words[1]) << 32, &words[2..])
        };
        let [name, _, _, frame_sizes, files, lines, extra_values, unit] = *rest.first_chunk()?;
        let (first_file_number, last_word) = match self.format {
            Format::Go1_2 => (0, 9),
            Format::Go1_18 => (unit, 9),
            Format::Go1_16 | Format::Go1_20 => (unit, 10),
        };
        // Before Go 1.12 this word is one small number, so that no function seems to have data.
        let [kind, flags, _, extra_data] = words[last_word].to_le_bytes();
        (entry == code.start).then_some(Function {
            entry,
            size: u32::try_from(code.end - code.start).ok()?,
            name,
            frame_sizes,
            files,
            lines,
            kind,
            writes_sp: flags & 2 != 0,
            first_file_number,
            extras: record.wrapping_add(4 * (last_word as u64 + 1)),
            extra_values,
            extra_data,
        })
    }
}

fn present(offset: u32) -> Option<u64> {
    (offset != u32::MAX).then_some(offset.into())
}
