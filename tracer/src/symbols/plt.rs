//! The stubs through which x86-64 code calls other files. No symbol table lists them.

use std::collections::HashMap;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use object::elf::R_X86_64_IRELATIVE;
use object::read::elf::{ElfSection64, Rela};
use object::{Architecture, Endianness, Object, ObjectSection, ReadRef, SymbolIndex};

use super::elf::{Elf, Parts, relocations};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
/// A stub that is nothing but its jump may have half of this.
const STUB_BYTES: u64 = 16;
const MAX_BYTES_OF_NAMES: u64 = 64 << 20;

/// Lists the sections that hold PLT stubs; none unless the file is for x86-64.
pub fn sections<'a, 'f>(
    elf: &'f Elf<'a>,
) -> impl Iterator<Item = ElfSection64<'a, 'f, Endianness, &'a Parts>> {
    let names = SECTIONS.into_iter().filter(|_| elf.architecture() == Architecture::X86_64);
    names.filter_map(|name| elf.section_by_name(name))
}

/// Lists the addresses of each stub, and its name as gdb and objdump give it: `function@plt`.
pub fn stubs(elf: &Elf<'_>) -> Vec<(Range<u64>, Vec<u8>)> {
    // A stub jumps through a slot, whose relocation names the function.
    let mut by_slot = HashMap::new();
    for section in sections(elf) {
        let bytes = section.data().unwrap_or_default();
        for jump in Decoder::with_ip(64, bytes, section.address(), DecoderOptions::NONE) {
            if jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand() {
                let within = jump.ip().wrapping_sub(section.address());
                let is_first = within % (STUB_BYTES / 2) == 0;
                let start = jump.ip().wrapping_sub(if is_first { 0 } else { within % STUB_BYTES });
                let section_end = section.address().saturating_add(section.size());
                let end = start.saturating_add(STUB_BYTES).min(section_end);
                by_slot.insert(jump.ip_rel_memory_address(), start..end);
            }
        }
    }
    let endian = elf.endian();
    let symbols = elf.elf_dynamic_symbol_table();
    if by_slot.is_empty() {
        return Vec::new();
    }
    let stubs = relocations(elf).filter_map(|relocation| {
        let addresses = by_slot.remove(&relocation.r_offset(endian))?;
        let function = if relocation.r_type(endian, false) == R_X86_64_IRELATIVE {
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
