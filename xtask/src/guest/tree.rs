//! Copying this machine's files into the guest's file system.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::shell::{Run, command, files_under};

/// A folder that becomes the root of the guest's file system.
pub struct Tree(pub PathBuf);

impl Tree {
    /// Writes a file, whose path is relative to the root.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, contents)?)
    }

    /// Copies a file to the same path in the guest, where the tests expect it.
    pub fn add_file(&self, path: &Path) -> Result<()> {
        self.add_file_as(path, path)
    }

    /// Copies a file to another path in the guest, which is absolute too.
    pub fn add_file_as(&self, path: &Path, in_guest: &Path) -> Result<()> {
        let copy = self.0.join(in_guest.strip_prefix("/")?);
        fs::create_dir_all(copy.parent().context("no folder")?)?;
        fs::copy(path, copy).with_context(|| format!("cannot copy {}", path.display()))?;
        Ok(())
    }

    /// Copies a program and the shared libraries that it needs.
    pub fn add_program(&self, path: &Path) -> Result<()> {
        self.add_program_as(path, path)
    }

    /// Copies a program to another path in the guest, and its libraries to their own.
    pub fn add_program_as(&self, path: &Path, in_guest: &Path) -> Result<()> {
        self.add_file_as(path, in_guest)?;
        let libraries = command("ldd").arg(path).output()?.stdout;
        String::from_utf8_lossy(&libraries)
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
            .try_for_each(|library| self.add_file(Path::new(library)))
    }

    /// Copies the standard library of the system's Python, without its tests.
    pub fn add_python_library(&self) -> Result<()> {
        let script = "import sysconfig; print(sysconfig.get_path('stdlib'))";
        let folder = command("/usr/bin/python3").args(["-c", script]).read()?;
        for file in files_under(Path::new(folder.trim()))? {
            let name = file.to_string_lossy();
            if name.ends_with(".so") {
                self.add_program(&file)?;
            } else if name.ends_with(".py") && !name.contains("/test/") {
                self.add_file(&file)?;
            }
        }
        Ok(())
    }
}
