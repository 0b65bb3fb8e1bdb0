//! The static probes that `sys/sdt.h` leaves in a file's notes.

use bstr::ByteSlice;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection};

use super::Elf;
use crate::model::name::printable;

/// Addresses are the file's own.
pub struct Probe {
    pub provider: String,
    /// With a dash for two underscores, as D has it.
    pub name: String,
    pub address: u64,
    /// 0 for none.
    pub semaphore: u64,
    /// Operands in the assembler's syntax, each after its size and `@`.
    pub arguments: String,
}

/// Lists the file's USDT probes. One can be in several places, if the compiler copied its code.
pub fn probes(elf: &Elf<'_>) -> Vec<Probe> {
    let read = || {
        let base = elf.section_by_name(".stapsdt.base").map(|section| section.address());
        let section = elf.section_by_name(".note.stapsdt")?;
        let mut notes = section.elf_section_header().notes(elf.endian(), elf.data()).ok()??;
        let mut found = Vec::new();
        while let Ok(Some(note)) = notes.next() {
            let (words, texts) = note.desc().split_at_checked(24)?;
            let word = |index: usize| u64::from_le_bytes(words.as_chunks().0[index]);
            // Prelinking moves a file without rewriting its notes.
            let shift = base.map_or(0, |base| base.wrapping_sub(word(1)));
            let moved = |index| if word(index) == 0 { 0 } else { word(index).wrapping_add(shift) };
            let mut texts = texts.split_str("\0").map(|text| printable(text).into_owned());
            let provider = texts.next()?;
            let name = texts.next()?.replace("__", "-");
            let arguments = texts.next()?;
            found.push(Probe { provider, name, address: moved(0), semaphore: moved(2), arguments });
        }
        Some(found)
    };
    read().unwrap_or_default()
}
