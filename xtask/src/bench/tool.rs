//! A tracer or a workload under the benchmark's control.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::shell::{command, scratch};
use crate::testing;

const PATIENCE: Duration = Duration::from_secs(30);

/// The folder of the `tracer` that is measured, if that is not the release build.
static CHOSEN: OnceLock<PathBuf> = OnceLock::new();

/// Makes this binary the `tracer` of all command lines, for as long as the folder is kept.
pub fn choose_tracer(binary: &Path) -> Result<tempfile::TempDir> {
    let binary = testing::tracer_binary(Some(binary))?;
    let folder = tempfile::tempdir()?;
    symlink(binary, folder.path().join("tracer"))?;
    ensure!(CHOSEN.set(folder.path().into()).is_ok(), "a tracer has been chosen already");
    Ok(folder)
}

/// A shell command line, which finds `tracer` and `workload` on its path.
pub fn shell(line: &str, folder: &Path) -> Result<Command> {
    let path = format!(
        "{}:{}:{}:{}:{}",
        CHOSEN.get().unwrap_or(&scratch("release")).display(),
        scratch("release").display(),
        std::env::var("PATH")?,
        scratch("tools/python/bin").display(),
        scratch("tools/prometheus-node-exporter/usr/bin").display()
    );
    // A benchmark in the background has SIGINT ignored, and a peer that keeps that would never
    // stop.
    let mut shell = command("env");
    shell
        .args(["--default-signal=INT", "sh", "-c", &format!("exec {line}")])
        .env("PATH", path)
        .current_dir(folder);
    Ok(shell)
}

/// Times one round of its operation for each line that it is sent.
pub struct Workload {
    child: Child,
    results: BufReader<ChildStdout>,
}

impl Workload {
    pub fn start(line: &str) -> Result<Self> {
        let mut shell = shell(line, crate::shell::root())?;
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let results = BufReader::new(child.stdout.take().context("no stdout")?);
        let mut workload = Self { child, results };
        workload.nanoseconds()?;
        Ok(workload)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn nanoseconds(&mut self) -> Result<f64> {
        self.child.stdin.as_mut().context("no stdin")?.write_all(b"\n")?;
        let mut line = String::new();
        self.results.read_line(&mut line)?;
        line.trim().parse().context("the workload gave no time")
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Tracer {
    child: Child,
    folder: tempfile::TempDir,
}

impl Tracer {
    /// Returns once the tool has printed `ready`. It finds its target in `$PID`.
    pub fn start(line: &str, ready: &str, pid: u32) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let log = File::create(folder.path().join("log"))?;
        let mut shell = shell(line, folder.path())?;
        shell.env("ROOT", crate::shell::root());
        shell.env("PID", pid.to_string()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut tracer = Self { child: shell.spawn()?, folder };
        let began = Instant::now();
        while !tracer.log()?.contains(ready) {
            if tracer.child.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                bail!("`{line}` did not start:\n{}", tracer.log()?);
            }
            sleep(Duration::from_millis(10));
        }
        // Some peers say that they are ready just before they are.
        sleep(Duration::from_millis(500));
        Ok(tracer)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.folder.path().join("log"))?).into_owned())
    }

    /// True if it says that it has lost events.
    pub fn stop(mut self) -> Result<bool> {
        ensure!(self.child.try_wait()?.is_none(), "a tracer ended early:\n{}", self.log()?);
        // bpftrace can miss a signal that comes while it prints.
        for waited in 0.. {
            if self.child.try_wait()?.is_some() {
                break;
            } else if waited % 500 == 0 {
                kill_process(Pid::from_child(&self.child), Signal::INT)?;
            }
            sleep(Duration::from_millis(10));
        }
        let log = self.log()?;
        Ok(["tracer: warning: incomplete", " drop", "Lost "]
            .iter()
            .any(|complaint| log.contains(complaint)))
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
