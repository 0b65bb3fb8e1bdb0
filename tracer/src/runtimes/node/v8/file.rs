//! Recognising the file that holds V8: `node` itself, or `libnode.so`.

use std::ops::Range;
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol};

use super::builtins::Builtins;
use super::embedded;
use super::layout::{Description, Layout};
use super::process::Process;
use crate::backend::ebpf::stacks::managed::{RuntimeFile, RuntimeProcess, Unreadable};
use crate::model::profile::{Frame, FrameKind};
use crate::symbols::{Elf, Module, Rows, read_at};
use crate::system::memory::Memory;

/// V8 alone has more code, so no smaller file needs a look at its symbols.
const MIN_CODE_BYTES: u64 = 8 << 20;
const MAX_SYMBOLS: usize = 1 << 13;
const VERSION: [&str; 2] = ["_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"];
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

struct File {
    name: String,
    layout: Arc<Layout>,
    builtins: Builtins,
}

/// Looks for V8 in a file; see [`crate::backend::ebpf::stacks::managed::Recognise`].
pub fn recognise(module: &Arc<Module>) -> Option<Result<Arc<dyn RuntimeFile>, String>> {
    let description = module.with_elf(describe)?;
    // Making the file's own table takes much memory, so the symbols are not held meanwhile.
    module.code();
    let found = module.with_elf(|elf| Some(read(module, elf, &description)))?;
    let explain = |why| format!("JavaScript frames in {} have no names: {why}", module.name);
    Some(found.map(|file| Arc::new(file) as _).map_err(explain))
}

/// Returns what a file says of its V8, if it has one.
pub fn describe(elf: &Elf<'_>) -> Option<Description> {
    elf.section_by_name(".text").filter(|text| text.size() >= MIN_CODE_BYTES)?;
    let mut description = Description::default();
    for symbol in elf.dynamic_symbols().filter(ObjectSymbol::is_definition) {
        let Ok(name) = symbol.name() else { continue };
        // A constant that is 0 may be in `.bss`.
        let value = || {
            let bytes = read_at(elf, symbol.address(), 4).and_then(<[u8]>::first_chunk);
            bytes.map_or(0, |bytes| i32::from_le_bytes(*bytes))
        };
        if let Some(name) = name.strip_prefix("v8dbg_") {
            if description.constants.len() < MAX_SYMBOLS {
                description.add(name, value());
            }
        } else if let Some(part) = VERSION.iter().position(|part| *part == name) {
            description.version[part] = value();
        }
    }
    if description.constants.is_empty() {
        return None;
    }
    let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
    let sizes = symbols.find(|symbol| symbol.name() == Ok(BYTECODE_SIZES));
    let sizes = sizes.filter(|sizes| sizes.size() <= 3 * 256);
    let sizes = sizes.and_then(|sizes| read_at(elf, sizes.address(), sizes.size()));
    description.bytecode_sizes = sizes.unwrap_or_default().into();
    Some(description)
}

fn read(module: &Module, elf: &Elf<'_>, description: &Description) -> Result<File, String> {
    let layout = description.layout()?.into();
    let mut all = builtin_symbols(elf);
    if all.is_empty() && description.version == embedded::VERSION {
        all = embedded::builtins(elf).unwrap_or_default();
    }
    let builtins = Builtins::read(module, elf, all).ok_or(
        "it has been stripped, and tracer cannot find V8's builtins without their symbols",
    )?;
    Ok(File { name: module.name.clone(), layout, builtins })
}

/// Lists the addresses and the names of the builtins.
fn builtin_symbols<'a>(elf: &Elf<'a>) -> Vec<(Range<u64>, &'a str)> {
    let builtins = elf.symbols().filter_map(|symbol| {
        let name = symbol.name().ok()?.strip_prefix("Builtins_")?;
        Some((symbol.address()..symbol.address().checked_add(symbol.size())?, name))
    });
    builtins.take(MAX_SYMBOLS).collect()
}

impl RuntimeFile for File {
    fn rows(&self) -> Option<&Rows> {
        Some(&self.builtins.rows)
    }

    fn frames(&self, offset: u64) -> Option<Vec<Frame>> {
        if self.builtins.hides(offset) {
            return Some(Vec::new());
        }
        let (name, within) = self.builtins.name_at(offset)?;
        Some(vec![Frame::named(FrameKind::Native, &self.name, &name, within)])
    }

    fn attach(
        self: Arc<Self>,
        memory: Arc<dyn Memory>,
        _bias: u64,
    ) -> Result<Box<dyn RuntimeProcess>, Unreadable> {
        Ok(Box::new(Process::new(self.layout.clone(), memory)))
    }
}
