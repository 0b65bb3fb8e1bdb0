//! Running other programs, and where the project keeps things.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// Where fetched tools and other by-products go.
pub fn scratch(name: &str) -> PathBuf {
    root().join("target").join(name)
}

/// Waits until no other xtask uses `tool`, and keeps the others from it until the file is dropped.
pub fn take_turn(tool: &str) -> Result<File> {
    fs::create_dir_all(scratch("tools"))?;
    let turn = File::create(scratch(&format!("tools/{tool}.lock")))?;
    turn.lock()?;
    Ok(turn)
}

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

pub fn cargo() -> Command {
    command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn as_root(program: &str) -> Command {
    if is_root() {
        return command(program);
    }
    let mut sudo = command("sudo");
    sudo.arg(program);
    sudo
}

pub trait Run {
    fn run(&mut self) -> Result<()>;
    /// The standard output of a command that must succeed.
    fn read(&mut self) -> Result<String>;
    fn succeeds_quietly(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(status.success(), "{self:?} failed: {status}");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {self:?}"))?;
        ensure!(output.status.success(), "{self:?} failed: {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn succeeds_quietly(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

/// All files under `folder`, in a fixed order.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_under(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}
