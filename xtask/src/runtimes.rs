//! The oldest and the newest Go, Java and Node that the tests run on.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::packages;
use crate::shell::scratch;

struct Versions {
    /// The tests read the paths of the programs from this.
    variable: &'static str,
    program: &'static str,
    /// Debian's package, whose program is in `/usr/bin`.
    debian: &'static str,
    /// conda-forge's packages.
    others: &'static [&'static str],
}

const ALL: [Versions; 3] = [
    Versions {
        variable: "TRACER_GOS",
        program: "go",
        debian: "golang-go",
        others: &["go=1.8", "go=1.26"],
    },
    Versions {
        variable: "TRACER_JAVAS",
        program: "java",
        debian: "openjdk-17-jdk-headless",
        others: &["openjdk=25"],
    },
    Versions {
        variable: "TRACER_NODES",
        program: "node",
        debian: "nodejs",
        others: &["nodejs=26"],
    },
];

/// Installs them, and returns the variables that tell the tests where they are.
pub fn install() -> Result<Vec<(&'static str, OsString)>> {
    packages::install(&ALL.map(|versions| versions.debian))?;
    let variable = |versions: &Versions| {
        let mut programs = vec![PathBuf::from("/usr/bin").join(versions.program)];
        for package in versions.others {
            programs.push(from_conda(package, versions.program)?);
        }
        Ok((versions.variable, std::env::join_paths(programs)?))
    };
    ALL.iter().map(variable).collect()
}

/// Returns the path of a program in one of conda-forge's packages, which is fetched once.
pub fn from_conda(package: &str, program: &str) -> Result<PathBuf> {
    let folder = scratch(&format!("runtimes/{}", package.replace('=', "-")));
    let program = folder.join("bin").join(program);
    if !program.exists() {
        let fetched = packages::from_conda(&folder, &[package]);
        fetched.with_context(|| format!("cannot get {package} from conda-forge"))?;
    }
    Ok(program)
}
