//! Opening the files that targets have mapped.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use aya::maps::HashMap;
use bstr::ByteSlice;
use tracer_ebpf::stack::{FileKey, FileRecord, Frame};

use super::FILE_LIMIT;
use crate::backend::ebpf::maps::Plain;
use crate::backend::ebpf::probes::Probes;
use crate::model::plan::Plan;
use crate::symbols::{Mapped, Module, Root, file_key, open_regular, undeleted};

pub const MAX_PRELOADED: u32 = 8;

/// Opens the file that a record describes. It goes through the process while that lives, which
/// works for deleted files too; else by path, from the root of the process, its parent or tracer.
pub fn open(record: &FileRecord) -> Module {
    let reversed = record.path.get(..record.path_bytes as usize).unwrap_or_default();
    let parts = reversed.rsplit_str("\0").map(OsStr::from_bytes);
    let path: PathBuf =
        [OsStr::new("/")].into_iter().chain(parts.filter(|part| !part.is_empty())).collect();
    let root = Root::of_process(record.pid);

    let is_the_file = |file: &File| {
        file.metadata().is_ok_and(|metadata| {
            let found = file_key(&metadata);
            let mut wanted = FileKey { device: 0, ..record.key };
            // An overlay may show another inode number than its layer has. The name must then
            // agree, as the files of a package share their time, and the mapping may be another's.
            if found.inode != wanted.inode && has_name_of(file, &path) {
                wanted.inode = found.inode;
            }
            if is_deleted_since(&metadata, wanted.changed) {
                wanted.changed = found.changed;
            }
            found == wanted
        })
    };
    let FileRecord { pid, start, end, .. } = record;
    let links = [format!("/proc/{pid}/map_files/{start:x}-{end:x}"), format!("/proc/{pid}/exe")];
    let mut by_link = links.iter().filter_map(|link| open_regular(link.as_ref()));
    let by_path = |root: &Root| root.open(&path).filter(is_the_file);
    let file = by_link.find(is_the_file).or_else(|| by_path(root.as_ref()?));
    // Another root stands in for that of an ended process only if it has this very file.
    let in_other_root = || {
        let mut others = Root::of_process(record.parent_pid).into_iter().chain(Root::own());
        others.find_map(|other| Some((by_path(&other)?, other)))
    };
    let (found, other_root) = file.is_none().then(in_other_root).flatten().unzip();
    Module::new(path, file.or(found), root.or(other_root))
}

/// Deleting a file moves its `ctime`, and programs do so right after they load a library. One
/// that was made after that `time` only has the same inode number.
fn is_deleted_since(metadata: &Metadata, time: u64) -> bool {
    let time = UNIX_EPOCH + Duration::from_nanos(time);
    metadata.nlink() == 0 && !metadata.created().is_ok_and(|created| created > time)
}

fn has_name_of(file: &File, path: &Path) -> bool {
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
        .is_ok_and(|link| undeleted(link.as_os_str().as_bytes()).file_name() == path.file_name())
}

/// Opens the files that are sure to be needed, and numbers them ahead of the kernel: the vDSO and,
/// for a command that is yet to start or a script, its program, the dynamic linker and the C
/// library.
pub fn preload(probes: &mut Probes, plan: &Plan) -> Result<Vec<(u32, Arc<Module>)>> {
    let mut modules = vec![(Frame::VDSO_INDEX, Module::vdso().into())];
    let code_files = &plan.targets.code_files;
    if code_files.is_empty() && !plan.needs.scripted {
        return Ok(modules);
    }

    let own = Mapped::own().into_iter().map(|mapped| mapped.path).filter(|path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"ld-") || name.starts_with(b"libc.")
    });
    let mut known: HashMap<_, Plain<FileKey>, u32> = probes.map("FILES")?;
    for (path, index) in
        code_files.iter().cloned().chain(own).zip(FILE_LIMIT..FILE_LIMIT + MAX_PRELOADED)
    {
        if let Some(file) = open_regular(&path) {
            known.insert(Plain(file_key(&file.metadata()?)), index, 0)?;
            modules.push((index, Module::new(path, Some(file), Root::own()).into()));
        }
    }
    Ok(modules)
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn a_file_of_the_same_size_and_time_is_not_taken_for_another() {
        let program = std::env::current_exe().unwrap();
        let key = file_key(&program.metadata().unwrap());
        let opens = |inode, name: &[u8]| {
            let mut record = FileRecord::new_zeroed();
            record.pid = std::process::id();
            record.key = FileKey { inode, ..key };
            record.path[..name.len()].copy_from_slice(name);
            record.path_bytes = name.len() as u32;
            open(&record).file().is_some()
        };
        assert!(opens(key.inode, b"renamed"));
        assert!(opens(key.inode + 1, program.file_name().unwrap().as_bytes()), "on an overlay");
        assert!(!opens(key.inode + 1, b"replaced"));
    }
}
