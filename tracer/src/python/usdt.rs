//! The static probes that `sys/sdt.h` leaves in a file's notes.

use object::read::elf::SectionHeader;
use object::{Object, ObjectSection};

use crate::symbols::Elf;

/// Addresses are the file's own.
pub struct Probe {
    pub address: u64,
    pub semaphore: u64,
}

/// A probe can be in several places, if the compiler has copied its code.
pub fn probes(elf: &Elf<'_>, provider: &str, name: &str) -> Vec<Probe> {
    let read = || {
        let base = elf.section_by_name(".stapsdt.base")?.address();
        let section = elf.section_by_name(".note.stapsdt")?;
        let mut notes = section.elf_section_header().notes(elf.endian(), elf.data()).ok()??;
        let wanted = format!("{provider}\0{name}\0");
        let mut found = Vec::new();
        while let Ok(Some(note)) = notes.next() {
            let (words, names) = note.desc().split_at_checked(24)?;
            let word = |index: usize| u64::from_le_bytes(words.as_chunks().0[index]);
            // Prelinking moves a file without rewriting its notes.
            let moved = |index| word(index).wrapping_add(base).wrapping_sub(word(1));
            if names.starts_with(wanted.as_bytes()) {
                found.push(Probe { address: moved(0), semaphore: moved(2) });
            }
        }
        Some(found)
    };
    read().unwrap_or_default()
}
