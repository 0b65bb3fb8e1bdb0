//! Inlined functions and source lines.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{
    DwarfPackage, DwarfSections, EndianArcSlice, LittleEndian, SectionId, UnitOffset, UnitRef,
};
use object::Object;

use super::debug_file;
use super::elf::{self, Elf};
use super::module::Module;
use super::scopes::{Bytes, Scopes};
use super::units::Units;
use crate::model::name::printable;
use crate::model::profile::Source;

pub struct Dwarf {
    module: Arc<Module>,
    units: Units,
    /// The `.dwp` file, which is looked for when a split unit is first needed.
    package: OnceCell<Option<DwarfPackage<Bytes>>>,
    scopes: Scopes,
}

/// A function, inlined or not, and where an address is in it.
#[derive(Default)]
pub struct Function {
    /// Mangled, if the compiler gave that.
    pub name: Option<Vec<u8>>,
    pub source: Option<Source>,
}

impl Dwarf {
    /// Reads the DWARF in the module's debug file, or else in the module itself.
    pub fn read(module: &Arc<Module>) -> Option<Self> {
        let read = |elf: &Elf<'_>, path: &Path| {
            elf.section_by_name(".debug_info")?;
            let sections = all_sections(elf)?;
            let shared = debug_file::supplementary(elf, path, module.root.as_ref());
            let shared = shared.and_then(|file| file.content.with_elf(all_sections));
            Some(Units::new(sections, shared.map(|sections| sections.borrow(Bytes::clone))))
        };
        let separate = module.debug_file();
        let units = separate
            .and_then(|file| file.content.with_elf(|elf| read(elf, &file.path)))
            .or_else(|| module.with_elf(|elf| read(elf, &module.path)))?;
        Some(Self {
            module: module.clone(),
            units,
            package: OnceCell::new(),
            scopes: Scopes::default(),
        })
    }

    /// Lists the functions at `address`, the innermost first. Only the last was not inlined.
    pub fn functions(&self, address: u64) -> Vec<Function> {
        let Some(context) = self.units.context_at(address) else { return Vec::new() };
        let unit = self.complete(context.find_dwarf_and_unit(address));
        let (Some(unit), Ok(mut frames)) = (unit, self.complete(context.find_frames(address)))
        else {
            return Vec::new();
        };
        let frames: Vec<_> = std::iter::from_fn(|| frames.next().ok()?).collect();
        let outermost = frames.last().and_then(|frame| frame.dw_die_offset);
        if outermost.is_some_and(|entry| was_dropped(unit, entry)) {
            return Vec::new();
        }
        let describe = |frame: addr2line::Frame<'_, Bytes>| {
            let name = frame.function.zip(frame.dw_die_offset).map(|(function, entry)| {
                // gcc leaves out the mangled name of a function that is local to its file.
                let is_bare = !function.name.starts_with(b"_Z") && is_cpp(unit);
                let prefix = if is_bare { self.scopes.prefix(unit, entry) } else { Vec::new() };
                [&prefix, function.name.bytes()].concat()
            });
            let source = frame.location.and_then(|location| {
                let file = printable(location.file?.as_bytes()).into();
                Some(Source { file, line: location.line? })
            });
            Function { name, source }
        };
        frames.into_iter().map(describe).collect()
    }

    /// Gives a lookup the split units that it asks for.
    fn complete<L: LookupContinuation<Buf = Bytes>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self.unit_in_package(&load).or_else(|| self.unit_in_own_file(&load));
                    lookup = continuation.resume(unit.map(Arc::new));
                }
            }
        }
    }

    /// The module's file, and its debug file.
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.module.path].into_iter().chain(self.module.debug_file().map(|file| &file.path))
    }

    fn unit_in_package(&self, wanted: &SplitDwarfLoad<Bytes>) -> Option<gimli::Dwarf<Bytes>> {
        let read = |elf: &Elf<'_>| {
            DwarfPackage::load(|id| section(elf, id, id.dwo_name()), bytes(Arc::default())).ok()
        };
        let package = self.package.get_or_init(|| {
            let paths = self.paths().map(|path| {
                let mut path = path.clone().into_os_string();
                path.push(".dwp");
                path.into()
            });
            let mut files = debug_file::open_each(paths, self.module.root.as_ref());
            files.find_map(|file| file.content.with_elf(read))
        });
        package.as_ref()?.find_cu(wanted.dwo_id, &wanted.parent).ok()?
    }

    /// Looks where the compiler wrote the `.dwo` file, and then beside the module.
    fn unit_in_own_file(&self, wanted: &SplitDwarfLoad<Bytes>) -> Option<gimli::Dwarf<Bytes>> {
        let path_of = |text: &Bytes| PathBuf::from(OsStr::from_bytes(text));
        let name = path_of(wanted.path.as_ref()?);
        let written = wanted.comp_dir.as_ref().map(path_of).unwrap_or_default().join(&name);
        let names = [&*written, &*name, name.file_name()?.as_ref()];
        let folders = self.paths().filter_map(|path| path.parent());
        let paths = folders.flat_map(|folder| names.map(|name| folder.join(name)));
        let read = |elf: &Elf<'_>| {
            let mut sections = gimli::Dwarf::load(|id| section(elf, id, id.dwo_name())).ok()?;
            sections.make_dwo(&wanted.parent);
            if let Some(units) =
                elf::joined_sections(elf, ".debug_info.dwo").filter(|units| !units.is_empty())
            {
                sections.debug_info = bytes(units.into()).into();
            }
            // Units of types may come first, but addr2line takes the first for the one with code.
            let mut headers = sections.units();
            let header = std::iter::from_fn(|| headers.next().ok()?).find(|header| {
                sections.unit(header.clone()).is_ok_and(|unit| unit.dwo_id == Some(wanted.dwo_id))
            })?;
            let units = gimli::Section::reader(&sections.debug_info);
            sections.debug_info = units.range_from(header.debug_info_offset()?.0..).into();
            Some(sections)
        };
        debug_file::open_each(paths, self.module.root.as_ref())
            .find_map(|file| file.content.with_elf(read))
    }
}

/// The linker leaves the entry of a function that it dropped at address 0, from where a large one
/// reaches over real code.
fn was_dropped(unit: UnitRef<'_, Bytes>, function: UnitOffset) -> bool {
    let first_range = || unit.die_ranges(&unit.entry(function).ok()?).ok()?.next().ok()?;
    first_range().is_some_and(|range| range.begin == 0)
}

fn is_cpp(unit: UnitRef<'_, Bytes>) -> bool {
    let root = unit.entry(unit.header.root_offset()).ok();
    let Some(gimli::AttributeValue::Language(language)) =
        root.and_then(|root| root.attr_value(gimli::DW_AT_language))
    else {
        return false;
    };
    language.static_string().is_some_and(|name| name.starts_with("DW_LANG_C_plus_plus"))
}

fn all_sections(elf: &Elf<'_>) -> Option<DwarfSections<Bytes>> {
    DwarfSections::load(|id| section(elf, id, Some(id.name()))).ok()
}

/// Empty if the file has no section of that name.
fn section(elf: &Elf<'_>, id: SectionId, name: Option<&str>) -> gimli::Result<Bytes> {
    // These describe variables and macros, and are among the largest. The index of a package
    // refers to all of its sections, though.
    let is_unused = name == Some(id.name())
        && matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro);
    let found = name.filter(|_| !is_unused).and_then(|name| elf::section(elf, name));
    Ok(bytes(found.map(|(_, bytes)| bytes.into()).unwrap_or_default()))
}

fn bytes(bytes: Arc<[u8]>) -> Bytes {
    EndianArcSlice::new(bytes, LittleEndian)
}
