//! The files of code that a command will run, found before it starts.
//!
//! This is a forecast. What it misses is found when it is mapped, a moment later.

use std::env;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::Dyn;

use crate::symbols::{Elf, Module, open_regular};

/// As in the kernel.
const MAX_SCRIPT_DEPTH: usize = 5;
const SHEBANG_BYTES: u64 = 256;
const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib"];

/// The program, or the interpreter of a script; and the Python library that it links, if any.
pub fn code_files(command: &OsStr) -> Vec<PathBuf> {
    let chain = std::iter::successors(on_path(command), |script| interpreter_of(script));
    let Some(program) = chain.take(MAX_SCRIPT_DEPTH).last().and_then(|it| it.canonicalize().ok())
    else {
        return Vec::new();
    };
    let module = Module::new(program.clone(), open_regular(&program), Vec::new());
    let library = module.with_elf(|elf| python_library(elf, program.parent()?));
    [program].into_iter().chain(library).collect()
}

fn on_path(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|it| it.is_file())
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(script)?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let program = Path::new(OsStr::from_bytes(words.next()?));
    if program.ends_with("env") {
        return on_path(OsStr::from_bytes(
            words.find(|it| !it.starts_with(b"-") && !it.contains(&b'='))?,
        ));
    }
    Some(program.into())
}

/// Searches in the dynamic linker's order, with the usual folders in place of its cache.
fn python_library(elf: &Elf<'_>, origin: &Path) -> Option<PathBuf> {
    let (sections, endian) = (elf.elf_section_table(), elf.endian());
    let (entries, link) = sections.dynamic(endian, elf.data()).ok()??;
    let strings = sections.strings(endian, elf.data(), link).ok()?;
    let values = |tag: i64| {
        let entries = entries.iter().filter(move |entry| entry.tag(endian) == tag);
        entries.filter_map(move |entry| str::from_utf8(entry.string(endian, strings).ok()?).ok())
    };
    let name = values(DT_NEEDED).find(|name| name.starts_with("libpython"))?;
    let from_environment = env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let lists = values(DT_RPATH).chain([&*from_environment]).chain(values(DT_RUNPATH));
    let folders =
        lists.flat_map(|list| list.split(':')).filter(|it| !it.is_empty()).chain(SYSTEM_FOLDERS);
    let origin = origin.to_string_lossy();
    let mut paths = folders.map(|it| {
        Path::new(&it.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)).join(name)
    });
    paths.find_map(|path| path.canonicalize().ok())
}
