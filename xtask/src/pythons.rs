//! The Python interpreters that the tests run on, found on this machine or fetched into `target/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::packages;
use crate::shell::{Run, command, scratch};

/// The tests read the list from this.
pub const VARIABLE: &str = "TRACER_PYTHONS";
/// The packages of Debian 11's Python 3.9.
pub const WITH_USDT: &[&str] =
    &["libpython3.9-minimal", "libpython3.9-stdlib", "python3.9-minimal"];
const SYSTEM: &str = "/usr/bin/python3";
const PYENV: [&str; 7] = ["2.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13"];
/// Each with the name of its build.
const CONDA: [(&str, &str); 6] = [
    ("3.14", "cp314"),
    ("3.10", "cpython"),
    ("3.12", "cpython"),
    ("3.13", "cp313"),
    ("3.14", "cp314t"),
    ("3.15", "cp315"),
];

/// One for each way of probing: USDT, and opcodes before and after 3.12.
pub fn few() -> Result<Vec<PathBuf>> {
    let mut found = vec![SYSTEM.into()];
    for python in [with_usdt(), conda(CONDA[0]).or_else(|error| pyenv("3.13").ok_or(error))] {
        match python {
            Ok(python) => found.push(python),
            Err(error) if std::env::var_os("CI").is_some() => return Err(error),
            Err(error) => eprintln!("SKIPPED an interpreter: {error:#}"),
        }
    }
    Ok(found)
}

pub fn all() -> Result<Vec<PathBuf>> {
    let mut found = vec![SYSTEM.into(), with_usdt()?];
    for version in PYENV {
        found.extend(pyenv(version).or_else(|| {
            eprintln!("SKIPPED {version}: pyenv does not have it");
            None
        }));
    }
    for build in CONDA {
        found.push(conda(build)?);
    }
    Ok(found)
}

/// Debian 11's 3.9, the last of Debian's whose USDT probes are right.
pub fn with_usdt() -> Result<PathBuf> {
    let folder = scratch("pythons/debian-3.9");
    let python = folder.join("usr/bin/python3.9");
    if !python.exists() {
        packages::Archive::of("bullseye", "amd64")?.unpack(WITH_USDT, &folder)?;
    }
    Ok(python)
}

/// The folder of the programs of a virtual environment that has these from PyPI.
pub fn with_packages(names: &[&str]) -> Result<PathBuf> {
    let programs = scratch("tools/python/bin");
    if !programs.join("pip").exists() {
        packages::install(&["python3-venv"])?;
        command(SYSTEM).args(["-m", "venv"]).arg(scratch("tools/python")).run()?;
    }
    command(programs.join("pip"))
        .args(["install", "--quiet", "--disable-pip-version-check"])
        .args(names)
        .run()?;
    Ok(programs)
}

fn pyenv(version: &str) -> Option<PathBuf> {
    let home = std::env::home_dir()?.join(".pyenv");
    let versions = std::env::var_os("PYENV_ROOT").map_or(home, PathBuf::from).join("versions");
    let is_wanted = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&format!("{version}.")))
    };
    let folder = fs::read_dir(versions)
        .ok()?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .find(|path| is_wanted(path))?;
    Some(folder.join("bin/python"))
}

fn conda((version, build): (&str, &str)) -> Result<PathBuf> {
    let folder = scratch(&format!("pythons/conda-{version}-{build}"));
    let python = folder.join("bin/python");
    if !python.exists() {
        packages::from_conda(&folder, &[&format!("python={version}=*_{build}")])
            .with_context(|| format!("cannot get Python {version} from conda-forge"))?;
    }
    Ok(python)
}
