//! Debian packages: installing those that are missing, and unpacking others under `target/`.

use std::fs;
use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result};

use crate::shell::{Run, as_root, command};

pub fn has_apt() -> bool {
    command("apt-get").arg("--version").succeeds_quietly()
}

pub fn refresh_lists() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // One unreachable third-party source fails the command, though the rest are refreshed.
        if let Err(error) = as_root("apt-get").args(["update", "-qq"]).run() {
            eprintln!("warning: {error}");
        }
    });
}

fn is_installed(package: &str) -> bool {
    let query = command("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]).output();
    query.is_ok_and(|output| output.stdout == b"installed")
}

pub fn install(packages: &[&str]) -> Result<()> {
    if !has_apt() {
        eprintln!("No apt here. Install what Debian calls: {}", packages.join(" "));
        return Ok(());
    }
    let missing: Vec<_> = packages.iter().copied().filter(|name| !is_installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing {}", missing.join(" "));
    refresh_lists();
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq"])
        .arg("--no-install-recommends")
        .args(missing)
        .run()
}

/// Downloads a package and unpacks it into `destination`, without installing it.
pub fn unpack(package: &str, destination: &Path) -> Result<()> {
    refresh_lists();
    let download = tempfile::tempdir()?;
    command("apt-get").args(["download", "-qq", package]).current_dir(&download).run()?;
    let archive = download.path().read_dir()?.next().context("apt-get downloaded nothing")??;
    fs::create_dir_all(destination)?;
    command("dpkg").arg("-x").arg(archive.path()).arg(destination).run()
}
