//! The paths of cgroups, by the ids that the flight recorder keeps.
//!
//! An id is the inode number of the cgroup's folder. A 64-bit kernel puts a generation in its high
//! half, so no two cgroups have one, even in turn.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;

use super::host;
use crate::model::name::printable;

#[derive(Default)]
pub struct CgroupPaths(HashMap<u64, Option<String>>);

impl CgroupPaths {
    /// Returns a cgroup's path as `--cgroup` takes it. The root has none, nor has a cgroup that is
    /// gone or is outside of tracer's own hierarchy.
    pub fn path_of(&mut self, id: u64) -> Option<String> {
        if !self.0.contains_key(&id) {
            self.read_hierarchy();
        }
        self.0.entry(id).or_default().clone()
    }

    fn read_hierarchy(&mut self) {
        let Some(root) = host::cgroup_root() else { return };
        let mut unread = vec![PathBuf::new()];
        while let Some(folder) = unread.pop() {
            for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let path = folder.join(entry.file_name());
                    let name = printable(path.as_os_str().as_encoded_bytes());
                    self.0.insert(entry.ino(), Some(format!("/{name}")));
                    unread.push(path);
                }
            }
        }
    }
}
