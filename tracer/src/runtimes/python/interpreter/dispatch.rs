//! The evaluator's table of opcode handlers. Stripping takes its name, but not its shape: 256
//! pointers to code, in which the unused opcodes all lead to the same place.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use object::{Object, ObjectSection, SectionKind};
use tracer_ebpf::python::event;

use super::Version;
use crate::symbols::{Elf, relative_pointers};

const MIN_DISTINCT_HANDLERS: usize = 150;
const MAX_DATA_BYTES: u64 = 256 << 20;

/// The numbers are those of each version's `opcode` module, with the specialised and the
/// instrumented forms.
pub struct Opcodes {
    /// The longest run of unused numbers.
    unused: RangeInclusive<u8>,
    /// `RESUME`.
    enter: &'static [u8],
    /// `RETURN_VALUE`, `RETURN_CONST`, `YIELD_VALUE`.
    leave: &'static [u8],
    reraise: u8,
    /// `PUSH_EXC_INFO`, `END_ASYNC_FOR`, `CLEANUP_THROW`.
    catch: &'static [u8],
    /// `ENTER_EXECUTOR`, and `JUMP_BACKWARD_JIT`, which only runs if the JIT is on.
    jit: &'static [u8],
}

impl Opcodes {
    /// Returns the opcodes of Python 3.11 to 3.15, or `None` for any other version.
    #[rustfmt::skip]
    pub fn of(version: Version) -> Option<Self> {
        Some(match version.1 {
            11 => Self { unused: 181..=254, enter: &[151, 150], leave: &[83, 86], reraise: 119,
                         catch: &[35, 54], jit: &[] },
            12 => Self { unused: 177..=236, enter: &[151, 240], leave: &[83, 121, 150, 242, 243, 247],
                         reraise: 119, catch: &[35, 54, 55], jit: &[] },
            13 => Self { unused: 119..=148, enter: &[149, 207, 236], leave: &[36, 103, 118, 239, 240, 241],
                         reraise: 102, catch: &[33, 10, 8], jit: &[70] },
            14 => Self { unused: 212..=233, enter: &[128, 196, 245], leave: &[35, 120, 246, 247],
                         reraise: 105, catch: &[32, 68, 7, 248], jit: &[255, 175] },
            15 => Self { unused: 219..=232, enter: &[128, 200, 201, 244], leave: &[33, 119, 245, 246],
                         reraise: 104, catch: &[30, 66, 7, 247], jit: &[254, 181] },
            _ => return None,
        })
    }

    /// Returns the address of each handler to probe, once, with the event that it means.
    pub fn handlers(&self, table: &[u64]) -> Vec<(u64, u32)> {
        let address = |opcode: &u8| table[usize::from(*opcode)];
        // In a build without a JIT, such a label is unreachable and may fall on another handler.
        let is_its_own =
            |jit: &u8| table.iter().filter(|handler| **handler == address(jit)).count() == 1;
        let jit: Vec<_> = self.jit.iter().copied().filter(is_its_own).collect();
        let groups = [
            (self.leave, event::RETURN),
            (std::slice::from_ref(&self.reraise), event::RERAISE),
            (self.catch, event::CATCH),
            (jit.as_slice(), event::JIT),
            (self.enter, event::ENTER),
        ];
        let all = groups.iter().flat_map(|(opcodes, event)| {
            opcodes.iter().map(move |opcode| (address(opcode), *event))
        });
        let mut seen = HashSet::new();
        all.filter(|(handler, _)| seen.insert(*handler)).collect()
    }

    fn fits(&self, table: &[u64]) -> bool {
        let first = usize::from(*self.unused.start());
        let last = usize::from(*self.unused.end());
        let unknown = table[first];
        table[first..=last].iter().all(|handler| *handler == unknown)
            && table[first - 1] != unknown
            && table[last + 1] != unknown
            && table.iter().collect::<HashSet<_>>().len() >= MIN_DISTINCT_HANDLERS
    }

    /// Finds the table of handlers in the file's data, by its shape. Returns `None` unless exactly
    /// one table fits.
    pub fn find_table(&self, elf: &Elf<'_>, is_handler: impl Fn(u64) -> bool) -> Option<Vec<u64>> {
        let mut found = Vec::new();
        for words in data_words(elf) {
            let runs = words.split(|word| !is_handler(*word));
            found.extend(
                runs.flat_map(|run| run.windows(256))
                    .filter(|table| self.fits(table))
                    .map(<[u64]>::to_vec),
            );
        }
        found.dedup();
        <[_; 1]>::try_from(found).ok().map(|[table]| table)
    }
}

/// The sections of data, with their pointers as they will be at load address 0.
fn data_words(elf: &Elf<'_>) -> Vec<Vec<u64>> {
    let is_data = |kind| matches!(kind, SectionKind::Data | SectionKind::ReadOnlyData);
    let sections = elf
        .sections()
        .filter(|section| is_data(section.kind()) && section.size() <= MAX_DATA_BYTES)
        .take(16);
    let mut all: Vec<(u64, Vec<u64>)> = sections
        .filter_map(|section| {
            let bytes =
                section.data().ok()?.get((section.address().wrapping_neg() % 8) as usize..)?;
            let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            Some((section.address().checked_next_multiple_of(8)?, words.collect()))
        })
        .collect();
    for (place, pointer) in relative_pointers(elf) {
        let word = all
            .iter_mut()
            .find_map(|(start, words)| words.get_mut((place.checked_sub(*start)? / 8) as usize));
        if let Some(word) = word {
            *word = pointer;
        }
    }
    all.into_iter().map(|(_, words)| words).collect()
}
