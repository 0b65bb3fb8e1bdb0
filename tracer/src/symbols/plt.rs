//! The stubs through which code calls other files. No symbol table lists them.

use std::collections::HashMap;
use std::ops::Range;

use object::read::elf::{ElfSection64, Rela};
use object::{Endianness, Object, ObjectSection, ReadRef, SymbolIndex};

use super::elf::{Elf, Parts, relocations};
use crate::arch::Cpu;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const MAX_BYTES_OF_NAMES: u64 = 64 << 20;

/// Lists the sections that hold PLT stubs.
pub fn sections<'a, 'f>(
    elf: &'f Elf<'a>,
) -> impl Iterator<Item = ElfSection64<'a, 'f, Endianness, &'a Parts>> {
    SECTIONS.into_iter().filter_map(|name| elf.section_by_name(name))
}

/// Lists the addresses of each stub, and its name as gdb and objdump give it: `function@plt`.
pub fn stubs(elf: &Elf<'_>) -> Vec<(Range<u64>, Vec<u8>)> {
    // A stub jumps through a slot, whose relocation names the function.
    let cpu = Cpu::of(elf.architecture());
    let mut by_slot = HashMap::new();
    for section in sections(elf) {
        by_slot.extend(cpu.stubs(section.data().unwrap_or_default(), section.address()));
    }
    let endian = elf.endian();
    let symbols = elf.elf_dynamic_symbol_table();
    if by_slot.is_empty() {
        return Vec::new();
    }
    let stubs = relocations(elf).filter_map(|relocation| {
        let addresses = by_slot.remove(&relocation.r_offset(endian))?;
        let function = if relocation.r_type(endian, false) == cpu.relocations().indirect {
            format!("*ABS*+{:#x}", relocation.r_addend(endian)).into_bytes()
        } else {
            let index = SymbolIndex(relocation.r_sym(endian, false) as usize);
            symbols.symbol_name(endian, symbols.symbol(index).ok()?).ok()?.into()
        };
        Some((addresses, [&function[..], b"@plt"].concat()))
    });
    // Only if many stubs share a long name can their names be larger than the file.
    let mut room = elf.data().len().unwrap_or(0).min(MAX_BYTES_OF_NAMES);
    let within_room = stubs.map_while(|(addresses, name)| {
        room = room.checked_sub(name.len() as u64)?;
        Some((addresses, name))
    });
    within_room.collect()
}
