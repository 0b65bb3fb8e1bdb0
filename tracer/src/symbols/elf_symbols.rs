//! The names that a module's symbol tables give to its code.

use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashSet;
use object::elf::{SHF_EXECINSTR, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT, Sym64};
use object::read::elf::{SectionHeader, Sym};
use object::{Endianness, Object};

use super::elf::MAX_NAME_BYTES;
use super::module::{Code, Module};
use super::table::SymbolTable;
use super::{Elf, debug_file, plt, sectionless};
use crate::model::name::before_nul;

/// What compilers and BOLT append, after a dot, to name a part or a specialised copy of a function.
const SUFFIXES: [&str; 14] = [
    "__part",
    "__uniq",
    "argelim",
    "argprom",
    "cold",
    "constprop",
    "eh",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "org",
    "part",
    "warm",
];

/// Reads the symbols of a module's file, and of its debug file or its MiniDebugInfo. Returns `None`
/// if the module cannot be read.
pub fn read(module: &Module) -> Option<SymbolTable> {
    module.with_elf(|elf| {
        // In Go, `main.cold` is a function of the package `main`.
        let is_go = [".gopclntab", ".note.go.buildid"].map(|name| elf.section_by_name(name));
        let has_suffixes = is_go.iter().all(Option::is_none);
        let mut builder = Builder { has_suffixes, ..Builder::default() };
        builder.add_file(elf);
        let separate = module.debug_file().map(|file| file.content.clone());
        if let Some(other) = separate.or_else(|| debug_file::embedded(elf)) {
            other.with_elf(|other| {
                builder.add_file(other);
                Some(())
            });
        }
        for (addresses, name) in plt::stubs(elf) {
            // mold gives stubs symbols of its own, which these are to win over.
            builder.table.add(addresses, &name, 0);
        }
        Some(builder.finish(module.code()))
    })
}

/// Counts a name's leading underscores, up to three. Aliases with fewer are preferred: of `read`
/// and `__libc_read`, people know the first.
pub fn underscores(name: &[u8]) -> u32 {
    name.iter().take(3).take_while(|&&byte| byte == b'_').count() as u32
}

#[derive(Default)]
struct Builder {
    has_suffixes: bool,
    table: SymbolTable,
    labels: Vec<Label>,
}

/// A symbol without a size, as assembly often has.
struct Label {
    /// As far as the end of its section.
    addresses: Range<u64>,
    name: Range<u32>,
    rank: u32,
}

/// A file's table of names. It is held whole, as any number of symbols can share a name's bytes.
#[derive(Clone, Copy)]
struct Names<'a> {
    bytes: &'a [u8],
    /// Where the [`SymbolTable`] holds its copy.
    held_at: u32,
}

impl Builder {
    fn hold<'a>(&mut self, bytes: &'a [u8]) -> Option<Names<'a>> {
        Some(Names { bytes, held_at: self.table.hold(bytes)?.start })
    }

    fn add_file(&mut self, elf: &Elf<'_>) {
        let endian = elf.endian();
        if elf.elf_section_table().is_empty()
            && let Some((symbols, names)) = sectionless::symbols(elf)
            && let Some(names) = self.hold(names)
        {
            for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(endian)) {
                if symbol.st_type() == STT_FUNC {
                    self.add(endian, symbol, names, u64::MAX);
                }
            }
        }
        let dynamic = has_own_exports(elf).then(|| elf.elf_dynamic_symbol_table());
        for table in [elf.elf_symbol_table()].into_iter().chain(dynamic) {
            let header = elf.elf_section_table().section(table.string_section());
            let bytes = header.and_then(|header| header.data(endian, elf.data()));
            let Some(names) = bytes.ok().and_then(|bytes| self.hold(bytes)) else { continue };
            for (index, symbol) in table.enumerate() {
                let section = table.symbol_section(endian, symbol, index).ok().flatten();
                // Assembly may give code any type, or none, so it is the section that tells.
                if matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC | STT_NOTYPE | STT_OBJECT)
                    && let Some(Ok(section)) = section.map(|at| elf.elf_section_table().section(at))
                    && section.sh_flags(endian) & u64::from(SHF_EXECINSTR) != 0
                {
                    let end = section.sh_addr(endian).saturating_add(section.sh_size(endian));
                    self.add(endian, symbol, names, end);
                }
            }
        }
    }

    fn add(
        &mut self,
        endian: Endianness,
        symbol: &Sym64<Endianness>,
        names: Names<'_>,
        limit: u64,
    ) {
        let offset = symbol.st_name(endian);
        let Some(rest) = names.bytes.get(offset as usize..) else { return };
        let rest = rest.get(..MAX_NAME_BYTES).unwrap_or(rest);
        let name = before_nul(rest);
        // arm64's `$x` marks code, and mold's `puts$plt` a stub, which has its name already.
        if name.starts_with(b"$") || name.ends_with(b"$plt") || name.ends_with(b"$pltgot") {
            return;
        }
        let unversioned = &name[..name.find_byte(b'@').unwrap_or(name.len())];
        let name = if self.has_suffixes { without_suffixes(unversioned) } else { unversioned };
        // The code at an indirect function's symbol is not that function, but chooses it.
        let rank = u32::from(symbol.st_type() == STT_GNU_IFUNC) << 28
            | underscores(name) << 24
            | u32::from(symbol.is_local()) << 20
            | name.len().min(0xffff) as u32;
        let name = names.held_at + offset..names.held_at + offset + name.len() as u32;
        let start = symbol.st_value(endian);
        match symbol.st_size(endian) {
            0 => self.labels.push(Label { addresses: start..limit, name, rank }),
            size => self.table.add_held(start..start.saturating_add(size), name, rank),
        }
    }

    /// As in gdb, a label names the code up to the next symbol, unless it is inside one that has
    /// a size. It also ends where the unwind table shows that a function ends or begins.
    fn finish(self, code: &Code) -> SymbolTable {
        let Self { mut table, mut labels, .. } = self;
        table.sort();
        labels.retain(|label| table.find(label.addresses.start).is_none());
        for Label { addresses, .. } in &mut labels {
            let boundary = code.segments.offset(addresses.start).and_then(|offset| {
                addresses.start.checked_add(code.table.next_boundary(offset)? - offset)
            });
            let ends = [boundary, table.next_start(addresses.start)];
            addresses.end = ends.into_iter().flatten().fold(addresses.end, u64::min);
        }
        for Label { addresses, name, rank } in labels {
            table.add_held(addresses, name, rank);
        }
        table.sort();
        table
    }
}

/// Tells whether the dynamic symbols have a place that the full table lacks. Unless the file has
/// been stripped they only repeat that table, which in Node takes 8 MB.
fn has_own_exports(elf: &Elf<'_>) -> bool {
    let endian = elf.endian();
    let place = |symbol: &Sym64<Endianness>| {
        (!symbol.is_undefined(endian)).then(|| (symbol.st_value(endian), symbol.st_size(endian)))
    };
    let known: HashSet<_> = elf.elf_symbol_table().iter().filter_map(place).collect();
    elf.elf_dynamic_symbol_table().iter().filter_map(place).any(|place| !known.contains(&place))
}

/// The function of which `symbol` is a part or a copy.
fn without_suffixes(symbol: &[u8]) -> &[u8] {
    let mut function = symbol;
    let mut rest = symbol;
    while let Some(dot @ 1..) = rest.rfind_byte(b'.') {
        let word = &rest[dot + 1..];
        rest = &rest[..dot];
        if SUFFIXES.iter().any(|suffix| suffix.as_bytes() == word) {
            function = rest;
        } else if !word.iter().all(u8::is_ascii_digit) {
            break;
        }
    }
    function
}

#[test]
fn suffixes_are_taken_only_from_the_end() {
    for (symbol, function) in [
        ("solve.cold", "solve"),
        ("solve.constprop.0.isra.0.cold.12", "solve"),
        ("_ZL5solvev.__uniq.1234.llvm.5678", "_ZL5solvev"),
        ("nested.0", "nested.0"),
        (".cold", ".cold"),
        ("_ZN16$LT$a..part..B$GT$3runE", "_ZN16$LT$a..part..B$GT$3runE"),
    ] {
        assert_eq!(without_suffixes(symbol.as_bytes()), function.as_bytes(), "{symbol}");
    }
}
