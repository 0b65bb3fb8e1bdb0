//! The functions in a file's symbol tables, which probes can name.

use std::ops::Range;

use object::elf::{STT_FUNC, STT_GNU_IFUNC};
use object::read::elf::ElfSymbol64;
use object::{Object, ObjectSymbol};

use crate::model::name::printable;
use crate::symbols::Elf;

pub struct Function {
    pub name: String,
    pub addresses: Range<u64>,
    /// It is an ifunc resolver: it only chooses, at load time, which of several versions will run.
    pub is_resolver: bool,
}

/// Lists the functions that a file defines. Of a function's aliases, the best known is first.
pub fn functions(elf: &Elf<'_>) -> Vec<Function> {
    let function = |symbol: ElfSymbol64<'_, '_, _, _>| {
        let kind = symbol.elf_symbol().st_type();
        let name = symbol.name_bytes().ok()?.split(|byte| *byte == b'@').next()?;
        let addresses = symbol.address()..symbol.address().checked_add(symbol.size())?;
        let is_function = [STT_FUNC, STT_GNU_IFUNC].contains(&kind)
            && !symbol.is_undefined()
            && !addresses.is_empty();
        is_function.then(|| Function {
            name: printable(name).into(),
            addresses,
            is_resolver: kind == STT_GNU_IFUNC,
        })
    };
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let mut all: Vec<_> = symbols.filter_map(function).collect();
    all.sort_by_key(|function| (function.name.starts_with('_'), function.name.len()));
    all
}
