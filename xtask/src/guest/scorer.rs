//! What a guest needs to score D scripts.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;

use super::tree::Tree;
use crate::shell::{Run, command, files_under, root};

/// The scripts that are not D alone are written for these.
const INTERPRETERS: [&str; 3] = ["/usr/bin/cpp", "/usr/bin/ksh", "/usr/bin/perl"];
const PERL_MODULES: [&str; 5] = ["strict", "warnings", "Exporter::Heavy", "Getopt::Std", "vars"];

/// Adds the scripts, what they expect to find on Solaris, and the scorer.
pub fn add(tree: &Tree, tracer: &Path, folder: &Path) -> Result<()> {
    INTERPRETERS.iter().try_for_each(|program| tree.add_program(program.as_ref()))?;
    tree.add_program(command("cpp").arg("-print-prog-name=cc1").read()?.trim().as_ref())?;
    let modules = PERL_MODULES.map(|module| format!("-M{module}"));
    let files = command("perl").args(modules).args(["-le", "print for values %INC"]).read()?;
    files.lines().try_for_each(|file| tree.add_file(file.as_ref()))?;
    fs::create_dir_all(tree.0.join("usr/sbin"))?;
    tree.add_file_as(
        "/usr/include/asm-generic/errno-base.h".as_ref(),
        "/usr/include/sys/errno.h".as_ref(),
    )?;
    symlink(tracer, tree.0.join("usr/sbin/dtrace"))?;
    symlink("/usr/bin/ksh", tree.0.join("usr/bin/sh"))?;
    command("cp").arg("-aT").arg(folder).arg(tree.0.join("scripts")).run()?;
    let scorer = root().join("tests/d/scoring");
    files_under(&scorer)?.iter().try_for_each(|file| {
        tree.add_file_as(file, &Path::new("/scoring").join(file.strip_prefix(&scorer)?))
    })
}
