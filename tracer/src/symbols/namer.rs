//! From an offset in a module to the frames that it stands for.

use std::cell::OnceCell;
use std::sync::Arc;

use tracer_ebpf::unwind::cfa;

use super::dwarf::{Dwarf, Function};
use super::elf_symbols::{self, underscores};
use super::module::Module;
use super::table::SymbolTable;
use crate::model::demangle::demangle;
use crate::model::profile::{Frame, FrameKind};

/// The DWARF of a file up to this size is read with its symbols, and that of others on first use.
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub struct Namer {
    module: Arc<Module>,
    /// `None` if the file could not be read.
    symbols: Option<SymbolTable>,
    dwarf: OnceCell<Option<Dwarf>>,
}

impl Namer {
    /// Reads the symbols at once: by the time that they are needed the file may be overwritten.
    pub fn new(module: Arc<Module>) -> Self {
        let namer = Self { symbols: elf_symbols::read(&module), module, dwarf: OnceCell::new() };
        let separate = namer.module.debug_file().map(|file| &file.content);
        let content = separate.or(namer.module.content.as_ref());
        if content.is_some_and(|content| content.size() <= SMALL_FILE_BYTES) {
            namer.dwarf();
        }
        namer
    }

    /// Returns the module's name if its file could not be read, and otherwise `None`.
    pub fn unreadable(&self) -> Option<&str> {
        self.symbols.is_none().then_some(&self.module.name)
    }

    /// Returns the frames at a file offset, the innermost inlined function first; at least one.
    pub fn frames(&self, offset: u64) -> Vec<Frame> {
        let module = &self.module.name;
        let code = self.module.code();
        if code.table.rule(offset).cfa == cfa::SIGNAL {
            return vec![Frame::named(FrameKind::Native, module, "[signal]", 0)];
        }
        let address = code.segments.address(offset).unwrap_or(offset);
        let mut inlined = self.dwarf().map(|dwarf| dwarf.functions(address)).unwrap_or_default();
        let Function { name: debug_name, source } = inlined.pop().unwrap_or_default();

        // Without a name, the function's start stands for it, so that it is one box in a graph.
        let described = code.table.function(offset);
        let within = described.map_or(0, |function| offset - u64::from(function.start));
        let debug_name = debug_name.as_deref();
        let outer = match self.symbol(address, debug_name).or(debug_name.zip(Some(within))) {
            Some((name, within)) => {
                Frame::named(FrameKind::Native, module, &readable(name), within)
            }
            None => Frame::unnamed(FrameKind::Native, module, address.wrapping_sub(within)),
        };
        let inlined = inlined.into_iter().filter_map(|Function { name, source }| {
            Some(Frame { source, ..Frame::named(FrameKind::Native, module, &demangle(&name?), 0) })
        });
        inlined.chain([Frame { source, ..outer }]).collect()
    }

    fn dwarf(&self) -> Option<&Dwarf> {
        self.dwarf.get_or_init(|| Dwarf::read(&self.module)).as_ref()
    }

    /// The name of the symbol around `address`, and how far into it that is. Of its aliases, gdb
    /// takes the one that the source defines. So does this, unless that is a library's inner name.
    fn symbol<'a>(&'a self, address: u64, debug_name: Option<&'a [u8]>) -> Option<(&'a [u8], u64)> {
        let symbols = self.symbols.as_ref()?;
        let (best, within) = symbols.find(address)?;
        let is_alias = |name: &&[u8]| {
            let mut rests = symbols.aliases(address).filter_map(|alias| alias.strip_prefix(*name));
            rests.any(|rest| matches!(rest, [] | [b'.', ..]))
        };
        let defined = debug_name.filter(|name| underscores(name) <= underscores(best).min(1));
        Some((defined.filter(is_alias).unwrap_or(best), within))
    }
}

fn readable(symbol: &[u8]) -> String {
    match symbol.strip_suffix(b"@plt") {
        Some(function) => demangle(function) + "@plt",
        None => demangle(symbol),
    }
}
