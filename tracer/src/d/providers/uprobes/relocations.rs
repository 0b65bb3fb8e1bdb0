//! The words of a file that the dynamic linker fills in with addresses.

use object::Object;
use object::read::elf::{Rela, Sym};

use crate::arch::Cpu;
use crate::symbols::{Elf, relocations};

/// Addresses are the file's own.
pub struct Slot<'a> {
    pub address: u64,
    pub content: Content<'a>,
}

#[derive(PartialEq)]
pub enum Content<'a> {
    Address(u64),
    /// That of a symbol, with the file's own definition if it has one.
    Symbol {
        name: &'a [u8],
        definition: Option<u64>,
    },
    /// What the resolver at this address returns.
    ChosenBy(u64),
}

/// Reads the slots from the sections of relocations, which a static program has too.
pub fn slots<'a>(elf: &Elf<'a>) -> Vec<Slot<'a>> {
    let endian = elf.endian();
    let symbols = elf.elf_dynamic_symbol_table();
    let types = Cpu::of(elf.architecture()).relocations();
    let slot = |relocation: &object::elf::Rela64<_>| {
        let addend = relocation.r_addend(endian).cast_unsigned();
        let content = match relocation.r_type(endian, false) {
            kind if kind == types.relative => Content::Address(addend),
            kind if kind == types.indirect => Content::ChosenBy(addend),
            kind if types.symbolic.contains(&kind) && addend == 0 => {
                let symbol = symbols.symbol(relocation.symbol(endian, false)?).ok()?;
                Content::Symbol {
                    name: symbols.symbol_name(endian, symbol).ok()?,
                    definition: (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian)),
                }
            }
            _ => return None,
        };
        Some(Slot { address: relocation.r_offset(endian), content })
    };
    relocations(elf).filter_map(slot).collect()
}
