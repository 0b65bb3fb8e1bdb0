//! Finding `runtime.firstmoduledata`, which says where the table and the code are. A stripped file
//! has no symbol for it, and the table may have no section, so it is found by its shape.

use object::elf::{PF_W, PT_LOAD};
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection};

use super::table::Format;
use crate::symbols::{Elf, read_at, relative_pointers};
use crate::system::memory::Memory;

/// Its first words, as they are in a process whose bias is 0.
pub type Descriptor = Vec<u64>;

const WORDS: usize = 48;
/// It is in the first of these that a file has.
const SECTIONS: [&str; 2] = [".go.module", ".noptrdata"];
const MAX_SEARCHED_BYTES: u64 = 64 << 20;
const MAX_SEGMENTS: usize = 2;

/// Returns the descriptor of the file's Go code.
pub fn find(elf: &Elf<'_>, image: &dyn Memory) -> Option<Descriptor> {
    let endian = elf.endian();
    let section = SECTIONS.iter().find_map(|name| elf.section_by_name(name));
    let segments =
        elf.elf_program_headers().iter().rev().filter(|header| {
            header.p_type(endian) == PT_LOAD && header.p_flags(endian) & PF_W != 0
        });
    let places = match section {
        Some(section) => vec![(section.address(), section.size())],
        None => segments.map(|header| (header.p_vaddr(endian), header.p_filesz(endian))).collect(),
    };
    places.into_iter().take(MAX_SEGMENTS).find_map(|(start, bytes)| {
        let bytes = read_at(elf, start, bytes.min(MAX_SEARCHED_BYTES))?;
        let mut words: Vec<_> =
            bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        for (address, pointer) in relative_pointers(elf) {
            if let Some(word) = words.get_mut((address.wrapping_sub(start) / 8) as usize) {
                *word = pointer;
            }
        }
        search(&words, image)
    })
}

fn search(words: &[u64], image: &dyn Memory) -> Option<Descriptor> {
    let is_descriptor = |words: &&[u64]| has_shape(words) && Format::at(image, words[0]).is_some();
    let found = (0..words.len()).map(|start| &words[start..]).find(is_descriptor)?;
    Some(found.iter().copied().take(WORDS).collect())
}

/// It begins with the table's address, and has full slices of the parts that follow the header.
fn has_shape(words: &[u64]) -> bool {
    let [table, a, b, c, d, e, f, ..] = *words else { return false };
    let is_after_header = |part: u64| (16..=256).contains(&part.wrapping_sub(table));
    let since_1_16 = is_after_header(a) && b == c && e == f;
    since_1_16 || (a == b && is_after_header(c) && d == e)
}
