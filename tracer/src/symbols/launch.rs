//! The files of code that a command will run, found before it starts.
//!
//! This is a forecast. What it misses is found when it is mapped, a moment later.

use std::env;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::Dyn;

use super::{Elf, Module, open_regular};

/// As in the kernel.
const MAX_SCRIPT_DEPTH: usize = 5;
const MAX_LIBRARIES: usize = 1024;
const SHEBANG_BYTES: u64 = 256;
const SYSTEM_FOLDERS: [&str; 8] = [
    "/usr/local/lib",
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/lib64",
    "/usr/lib",
];

/// Finds the command's program, and then the libraries that it needs whose names have any of
/// these `prefixes`.
pub fn with_libraries(command: &OsStr, prefixes: &[&str]) -> Vec<PathBuf> {
    let chain = std::iter::successors(on_path(command), |script| interpreter_of(script));
    let program = chain.take(MAX_SCRIPT_DEPTH).last().and_then(|path| path.canonicalize().ok());
    let mut files = Vec::from_iter(program);
    for index in 0..MAX_LIBRARIES {
        let Some(file) = files.get(index).cloned() else { break };
        let module = Module::new(file.clone(), open_regular(&file), None);
        for library in
            module.with_elf(|elf| libraries(elf, file.parent()?, prefixes)).unwrap_or_default()
        {
            if !files.contains(&library) {
                files.push(library);
            }
        }
    }
    files
}

fn on_path(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(script)?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.lines().next()?;
    let mut words = line.fields_with(|letter| letter.is_ascii_whitespace());
    let program = Path::new(OsStr::from_bytes(words.next()?));
    if program.ends_with("env") {
        return on_path(OsStr::from_bytes(
            words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?,
        ));
    }
    Some(program.into())
}

/// Searches in the dynamic linker's order, with the usual folders in place of its cache.
fn libraries(elf: &Elf<'_>, origin: &Path, prefixes: &[&str]) -> Option<Vec<PathBuf>> {
    let sections = elf.elf_section_table();
    let endian = elf.endian();
    let (entries, link) = sections.dynamic(endian, elf.data()).ok()??;
    let strings = sections.strings(endian, elf.data(), link).ok()?;
    let values = |tag: i64| {
        let entries = entries.iter().filter(move |entry| entry.tag(endian) == tag);
        entries.filter_map(move |entry| str::from_utf8(entry.string(endian, strings).ok()?).ok())
    };
    let from_environment = env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let lists = values(DT_RPATH).chain([&*from_environment]).chain(values(DT_RUNPATH));
    let folders = lists
        .flat_map(|list| list.split(':'))
        .filter(|folder| !folder.is_empty())
        .chain(SYSTEM_FOLDERS);
    let origin = origin.to_string_lossy();
    let folders: Vec<PathBuf> = folders
        .map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into())
        .collect();
    let find = |name| folders.iter().find_map(|folder| folder.join(name).canonicalize().ok());
    let is_wanted = |name: &&str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    Some(values(DT_NEEDED).filter(is_wanted).filter_map(find).collect())
}
