//! Packages, mostly Debian's: installing those that are missing, and unpacking others under
//! `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use anyhow::Result;
use tempfile::TempDir;

use crate::shell::{Run, as_root, command, files_under, scratch, take_turn};

pub fn has_apt() -> bool {
    command("apt-get").arg("--version").succeeds_quietly()
}

fn refresh_lists() {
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
    let _turn = take_turn("apt")?;
    eprintln!("Installing {}", missing.join(" "));
    refresh_lists();
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq"])
        .arg("--no-install-recommends")
        .args(missing)
        .run()
}

/// The folder of a package's programs, for one that would start a service if it were installed.
pub fn programs_of(package: &str) -> Result<PathBuf> {
    let folder = scratch(&format!("tools/{package}"));
    if !folder.exists() {
        Archive::own().unpack(&[package], &folder)?;
    }
    Ok(folder.join("usr/bin"))
}

/// Puts one of conda-forge's packages in a folder of its own. Options may follow its name.
pub fn from_conda(folder: &Path, package: &[&str]) -> Result<()> {
    let _turn = take_turn("conda")?;
    let mut create = command("micromamba");
    create.args(["create", "-q", "-y", "-c", "conda-forge", "-p"]).arg(folder).args(package).run()
}

/// Where packages that are only unpacked come from.
pub struct Archive {
    options: Vec<String>,
    _state: Option<TempDir>,
}

impl Archive {
    pub fn own() -> Self {
        refresh_lists();
        Self { options: Vec::new(), _state: None }
    }

    /// Any release of Debian, without adding it to this machine's sources.
    pub fn of(release: &str, architecture: &str) -> Result<Self> {
        let state = tempfile::tempdir()?;
        let sources = state.path().join("sources.list");
        let lists = state.path().join("lists");
        let keys = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg";
        fs::write(&sources, format!("deb [{keys}] http://deb.debian.org/debian {release} main\n"))?;
        fs::create_dir_all(lists.join("partial"))?;
        let options = vec![
            format!("-oDir::Etc::sourcelist={}", sources.display()),
            "-oDir::Etc::sourceparts=-".into(),
            format!("-oDir::State::lists={}", lists.display()),
            "-oDir::State::status=/dev/null".into(),
            format!("-oDir::Cache={}", state.path().display()),
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
        ];
        let archive = Self { options, _state: Some(state) };
        archive.apt("apt-get").args(["update", "-qq"]).run()?;
        Ok(archive)
    }

    fn apt(&self, program: &str) -> Command {
        let mut apt = command(program);
        apt.args(&self.options);
        apt
    }

    /// The names that match a regular expression.
    pub fn search(&self, pattern: &str) -> Result<Vec<String>> {
        let found = self.apt("apt-cache").args(["search", "--names-only", pattern]).read()?;
        Ok(found.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect())
    }

    pub fn unpack(&self, packages: &[&str], destination: &Path) -> Result<()> {
        let download = tempfile::tempdir()?;
        self.apt("apt-get")
            .args(["download", "-qq"])
            .args(packages)
            .current_dir(&download)
            .run()?;
        fs::create_dir_all(destination)?;
        files_under(download.path())?
            .iter()
            .try_for_each(|package| command("dpkg").arg("-x").arg(package).arg(destination).run())
    }

    pub fn unpack_with_dependencies(&self, packages: &[&str], destination: &Path) -> Result<()> {
        let mut simulate = self.apt("apt-get");
        let steps =
            simulate.args(["install", "-s", "--no-install-recommends"]).args(packages).read()?;
        let all = steps.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        self.unpack(&all.collect::<Vec<_>>(), destination)
    }
}
