//! The guest's only file system: busybox, the tests, and the real programs that they trace.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::machine::Machine;
use super::tree::Tree;
use crate::shell::{Run, command, files_under, root, scratch};

const SYSTEM_PROGRAMS: &[&str] = &[
    "/bin/busybox",
    "/usr/bin/curl",
    "/usr/bin/python3",
    "/usr/bin/setpriv",
    "/usr/bin/strace",
    "/usr/bin/unshare",
];

/// What is large or is the caller's, and so is only in the images that need it.
#[derive(Clone, Copy)]
pub enum Extra<'a> {
    Container,
    ReleasedPackage(&'a Path),
    /// A folder of D scripts.
    Scripts(&'a Path),
}

/// Builds the image, and returns its path.
pub fn build(machine: Machine, test_programs: &[PathBuf], extras: &[Extra<'_>]) -> Result<PathBuf> {
    let tree = Tree(scratch("guest/root"));
    if tree.0.exists() {
        fs::remove_dir_all(&tree.0)?;
    }
    test_programs.iter().try_for_each(|program| tree.add_program(program))?;
    if machine == Machine::Amd64 {
        SYSTEM_PROGRAMS.iter().try_for_each(|program| tree.add_program(program.as_ref()))?;
        tree.add_python_library()?;
        let tracer = test_programs.iter().find(|program| program.ends_with("tracer"));
        let tracer = tracer.context("tracer was not built")?;
        super::systemd::add(&tree, tracer)?;
        for extra in extras {
            match extra {
                Extra::ReleasedPackage(path) => tree.write("released.deb", fs::read(path)?)?,
                Extra::Container => super::container::add(&tree, tracer)?,
                Extra::Scripts(folder) => super::scorer::add(&tree, tracer, folder)?,
            }
        }
    } else {
        super::arm64::add(&tree)?;
    }
    for folder in ["fuzz/samples", "tests/diagnoses", "tests/python", "tests/recordings"] {
        files_under(&root().join(folder))?.iter().try_for_each(|file| tree.add_file(file))?;
    }

    let init = tree.0.join("init");
    fs::write(&init, include_str!("init.sh"))?;
    fs::set_permissions(&init, fs::Permissions::from_mode(0o755))?;
    let tests = test_programs.first().context("the end-to-end tests were not built")?;
    std::os::unix::fs::symlink(tests, tree.0.join("e2e"))?;

    let image = scratch("guest/initramfs.cpio");
    command("sh")
        .args(["-c", "find . | cpio --quiet -o -H newc -R 0:0"])
        .current_dir(&tree.0)
        .stdout(fs::File::create(&image)?)
        .run()?;
    Ok(image)
}
