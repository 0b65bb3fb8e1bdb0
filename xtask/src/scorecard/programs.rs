//! Installing what the cases need, and compiling their programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::case;
use crate::shell::{Run, command, scratch};
use crate::{packages, testing};

const PACKAGES: &[&str] = &[
    "gcc",
    "golang-go",
    "make",
    "openjdk-17-jdk-headless",
    "python3-aiohttp",
    "python3-flask",
    "python3-gunicorn",
    "python3-psycopg2",
    "python3-redis",
    "redis-server",
    "xz-utils",
];

/// A tail call would take the planted function off the stack, where no tracer could find it.
const C_FLAGS: [&str; 5] = ["-O2", "-g", "-Wall", "-pthread", "-fno-optimize-sibling-calls"];

/// Installs the servers and the compilers, and returns the folders of those that are not on PATH.
pub fn install() -> Result<Vec<PathBuf>> {
    packages::install(PACKAGES)?;
    if !command("node").arg("--version").succeeds_quietly() {
        packages::install(&["nodejs"])?;
    }
    let nginx = packages::programs_of("nginx")?.with_file_name("sbin");
    Ok(vec![case::folder().join("bin"), nginx, testing::postgres()?])
}

/// Where a set's compiled programs and classes are.
pub fn folder(set: &str) -> PathBuf {
    scratch("scorecard").join(set)
}

/// Compiles those of a set's C, Go and Java files that have changed.
pub fn compile(set: &str) -> Result<()> {
    fs::create_dir_all(folder(set))?;
    for entry in case::folder().join(set).read_dir()? {
        let source = entry?.path();
        let Some((mut compiler, output)) = compiler_for(&source, &folder(set)) else { continue };
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        if modified(&output) < modified(&source) {
            compiler.arg(&source).run()?;
        }
    }
    Ok(())
}

fn compiler_for(source: &Path, folder: &Path) -> Option<(Command, PathBuf)> {
    let mut output = folder.join(source.file_stem()?);
    let mut compiler;
    match source.extension()?.to_str()? {
        "c" => {
            compiler = command("gcc");
            compiler.args(C_FLAGS).arg("-o").arg(&output);
        }
        "go" => {
            compiler = command("go");
            compiler.env("GO111MODULE", "off").env("GOCACHE", scratch("tmp/go/cache"));
            compiler.args(["build", "-o"]).arg(&output);
        }
        "java" => {
            compiler = command("javac");
            compiler.args(["-g", "-d"]).arg(folder);
            output.set_extension("class");
        }
        _ => return None,
    }
    Some((compiler, output))
}
