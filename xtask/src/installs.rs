//! Installing tracer outside the checkout, in each way that the README offers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::scorecard;
use crate::shell::{Run, cargo, command, root, scratch};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The guest with systemd installs the Debian package.
pub fn check() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let copy = folder.join("tracer");
    fs::copy(scratch(&format!("package/tracer-{}", std::env::consts::ARCH)), &copy)?;
    diagnoses("the static binary", &copy)?;
    diagnoses("the crates", &from_crates(folder)?)?;
    let url = format!("file://{}", root().display());
    diagnoses("the last commit", &install(&folder.join("git"), &["--git", &url, "tracer"])?)
}

fn from_crates(folder: &Path) -> Result<PathBuf> {
    cargo()
        .args(["package", "--locked", "--no-verify", "-p", "tracer-ebpf", "-p", "tracer"])
        .run()?;
    let [program, shared] = ["tracer", "tracer-ebpf"].map(|name| format!("{name}-{VERSION}"));
    for name in [&program, &shared] {
        let packed = scratch(&format!("package/{name}.crate"));
        command("tar").arg("-xf").arg(packed).arg("-C").arg(folder).run()?;
    }
    let [program, shared] = [program, shared].map(|path| folder.join(path).display().to_string());
    // No registry has the second yet.
    let patch = format!("--config=patch.crates-io.tracer-ebpf.path='{shared}'");
    install(&folder.join("crates"), &["--path", &program, &patch])
}

fn install(prefix: &Path, source: &[&str]) -> Result<PathBuf> {
    fs::create_dir_all(prefix)?;
    let mut install = cargo();
    install.args(["install", "--debug", "--root"]).arg(prefix).args(source);
    install.arg("--target-dir").arg(scratch("installs")).current_dir(prefix).run()?;
    Ok(prefix.join("bin/tracer"))
}

/// The cases have real servers under load, and a cause that is known.
fn diagnoses(source: &str, tracer: &Path) -> Result<()> {
    println!("tracer from {source}:");
    scorecard::run(&scorecard::Options::quick(tracer))
}
