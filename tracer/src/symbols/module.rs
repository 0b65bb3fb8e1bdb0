//! A file of code that a target has mapped. It is held open, so deleting it changes nothing.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::OnceLock;

use tracer_ebpf::unwind::cfa;

use super::debug_file::{self, DebugFile};
use super::eh_frame::{UnwindTable, only};
use super::elf::{self, Content, Elf};
use super::root::Root;
use super::segments::Segments;
use crate::model::name::printable;
use crate::system::proc;

const GO_BUILD_ID: &str = ".note.go.buildid";

pub struct Module {
    /// The base name, printable.
    pub name: String,
    pub(super) path: PathBuf,
    /// That of the process that has mapped it, from which the paths in the file count.
    pub(super) root: Option<Root>,
    pub(super) content: Option<Content>,
    debug_file: OnceLock<Option<DebugFile>>,
    code: OnceLock<Code>,
}

pub struct Code {
    pub table: UnwindTable,
    pub segments: Segments,
}

impl Module {
    /// Creates a module for the file at `path`. Without the `file`, frames still get the module's
    /// name and their offsets.
    pub fn new(path: PathBuf, file: Option<File>, root: Option<Root>) -> Self {
        let name =
            printable(path.file_name().unwrap_or(path.as_os_str()).as_encoded_bytes()).into();
        let content = file.and_then(Content::of_file);
        Self { name, path, root, content, debug_file: OnceLock::new(), code: OnceLock::new() }
    }

    /// Reads tracer's own vDSO. The kernel gives every 64-bit process the same one, so it stands
    /// for the target's.
    pub fn vdso() -> Self {
        let read = || {
            let mappings = proc::mappings("/proc/self");
            let (start, end) = mappings.iter().find(|(_, name)| name == b"[vdso]")?.0.address;
            let mut memory = File::open("/proc/self/mem").ok()?;
            let mut bytes = Vec::new();
            memory.seek(SeekFrom::Start(start)).ok()?;
            memory.take(end - start).read_to_end(&mut bytes).ok()?;
            Some(Content::Bytes(bytes.into()))
        };
        Self { content: read(), ..Self::new("[vdso]".into(), None, None) }
    }

    /// Parses the file as ELF, and returns what `read` makes of it. `None` if the file cannot be
    /// read, or has been written to since it was opened.
    pub fn with_elf<T>(&self, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
        self.content.as_ref()?.with_elf(read)
    }

    /// Returns the open file, unless it was gone or this is the vDSO.
    pub fn file(&self) -> Option<&File> {
        match &self.content {
            Some(Content::File(held)) => Some(&held.file),
            _ => None,
        }
    }

    /// Tells whether the file is open, and nothing has been written to it since.
    pub fn is_unchanged(&self) -> bool {
        matches!(&self.content, Some(Content::File(held)) if held.is_unchanged())
    }

    /// Tells whether the file has a GNU or Go build id: a digest, at its start, of the rest.
    pub fn has_build_id(&self) -> bool {
        let has_id = |elf: &Elf<'_>| {
            Some(debug_file::build_id(elf).is_some() || elf::section(elf, GO_BUILD_ID).is_some())
        };
        self.with_elf(has_id) == Some(true)
    }

    /// Returns the separate file to which the debug information was moved. It is looked for once.
    pub(super) fn debug_file(&self) -> Option<&DebugFile> {
        let find =
            || self.with_elf(|elf| debug_file::separate(elf, &self.path, self.root.as_ref()));
        self.debug_file.get_or_init(find).as_ref()
    }

    /// Returns the unwind table and the segments, which are read on the first call.
    pub fn code(&self) -> &Code {
        let read = |elf: &Elf<'_>| {
            let segments = Segments::of(elf);
            let debug_file = self.debug_file().map(|file| &file.content);
            Some(Code { table: UnwindTable::read(elf, debug_file, &segments), segments })
        };
        self.code.get_or_init(|| {
            self.with_elf(read).unwrap_or_else(|| {
                // Frame pointers are still worth a try in a file that cannot be read.
                let cfa = if self.is_32_bit() { cfa::UNSUPPORTED } else { cfa::UNKNOWN };
                let table = UnwindTable::uniform(only(cfa));
                Code { table, segments: Segments::default() }
            })
        })
    }

    fn is_32_bit(&self) -> bool {
        let mut start = [0; 5];
        self.content.as_ref().is_some_and(|content| content.read_at(&mut start, 0).is_ok())
            && start == *b"\x7fELF\x01"
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::symbols::Namer;

    fn vdso_bytes() -> Vec<u8> {
        let Some(Content::Bytes(bytes)) = Module::vdso().content else { panic!("no vDSO") };
        bytes.to_vec()
    }

    #[test]
    fn a_sparse_file_with_a_vast_symbol_table_is_not_read() {
        use std::os::unix::fs::FileExt;
        const VAST: u64 = 24 << 32;
        let bytes = vdso_bytes();
        let file = tempfile::tempfile().unwrap();
        let word = |at: usize| u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap());
        let mut headers = (word(0x28) as usize..bytes.len()).step_by(64);
        let symbols = headers
            .find(|header| word(*header) >> 32 == u64::from(object::elf::SHT_DYNSYM))
            .unwrap();
        file.write_all_at(&bytes, 0).and_then(|()| file.set_len(2 * VAST)).unwrap();
        let is_read =
            || Content::of_file(file.try_clone().unwrap()).unwrap().with_elf(|_| Some(()));
        assert_eq!(is_read(), Some(()));
        file.write_all_at(&VAST.to_ne_bytes(), symbols as u64 + 32).unwrap();
        assert_eq!(is_read(), None);
    }

    #[test]
    fn a_table_stops_at_its_limit_and_has_only_whole_functions() {
        const MAX_ROWS: usize = 1000;
        let path = std::env::current_exe().unwrap();
        let module = Module::new(path.clone(), File::open(path).ok(), None);
        let Code { table: whole, segments } = module.code();
        let read = |elf: &Elf<'_>| Some(UnwindTable::read_up_to(MAX_ROWS, elf, None, segments));
        let cut = module.with_elf(read).unwrap();
        assert!(whole.rows.count() > 10 * MAX_ROWS);
        assert!((MAX_ROWS / 2..=2 * MAX_ROWS).contains(&cut.rows.count()), "{}", cut.rows.count());
        for offset in cut.functions.iter().cloned().flatten().map(u64::from) {
            assert_eq!(cut.rule(offset), whole.rule(offset), "at {offset:#x}");
        }
        assert_eq!(cut.rows.last().unwrap().rule.cfa, cfa::UNKNOWN);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_damaged_file_gives_a_sorted_table_and_a_frame(
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..200),
            offset in 0..8192u64,
        ) {
            let mut bytes = vdso_bytes();
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            let module = Module { content: Some(Content::Bytes(bytes.into())), ..Module::vdso() };
            let rows = Vec::from_iter(module.code().table.rows.iter());
            prop_assert_eq!(rows[0].start, 0);
            prop_assert!(rows.is_sorted_by(|a, b| a.start < b.start));
            prop_assert!(!Namer::new(module.into()).frames(offset).is_empty());
        }
    }
}
