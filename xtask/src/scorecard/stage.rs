//! Starting a case's processes, waiting until they are warm, and ending them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use super::case::{self, Case};
use super::programs;
use crate::servers::{ProcessGroup, free_ports, last_lines};
use crate::shell::scratch;

const PATIENCE: Duration = Duration::from_secs(60);
/// Servers get the chance to remove their shared memory.
const GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(10);

/// A folder and a process group for one run of a case. Dropping it removes both.
pub struct Stage {
    group: ProcessGroup,
    /// The command line of each of the group's children.
    command_lines: Vec<String>,
    variables: Vec<(String, OsString)>,
    /// The target's, and then those of the backends.
    ports: Vec<u16>,
    folder: TempDir,
}

impl Stage {
    /// Starts the backends, and waits until they listen.
    pub fn new(case: &Case, tools: &[PathBuf], is_fixed: bool) -> Result<Self> {
        // /tmp is often in memory, where nothing waits for a disk.
        let folder = tempfile::tempdir_in("/var/tmp")?;
        // Postgres and nginx run as other users.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let ports = free_ports(1 + case.backends.len())?;
        let mut path = vec![programs::folder(&case.set)];
        path.extend_from_slice(tools);
        // Debian's Python has the packages, so it goes before any other.
        path.push("/usr/bin".into());
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let set = case::folder().join(&case.set);
        let mut variables = vec![
            ("PATH".into(), std::env::join_paths(path)?),
            ("SET".into(), set.clone().into()),
            ("PYTHONPATH".into(), set.into()),
            ("PYTHONDONTWRITEBYTECODE".into(), "1".into()),
            ("CLASSPATH".into(), programs::folder(&case.set).into()),
            ("CACHE".into(), scratch("scorecard").into()),
            ("CURED".into(), if is_fixed { "1" } else { "" }.into()),
        ];
        for (number, port) in ports.iter().enumerate().skip(1) {
            variables.push((format!("BACKEND{number}"), port.to_string().into()));
        }
        let group = ProcessGroup::new(GRACE)?;
        let mut stage = Self { group, command_lines: Vec::new(), variables, ports, folder };
        for (backend, port) in case.backends.iter().zip(stage.ports[1..].to_vec()) {
            stage.spawn(backend, port)?;
            stage.wait_for_port(port)?;
        }
        Ok(stage)
    }

    /// Starts the target and its load, and returns the target's pid when it is warm.
    pub fn warm_up(&mut self, case: &Case) -> Result<u32> {
        let port = self.ports[0];
        let pid = self.spawn(&case.command, port)?;
        if let Some(load) = &case.load {
            self.wait_for_port(port)?;
            self.spawn(load, port)?;
        }
        self.wait_until("nothing printed `ready`", |stage| stage.ready_line().is_some())?;
        Ok(pid)
    }

    /// The line with which the load, or else the target, said that it is warm.
    pub fn ready_line(&self) -> Option<String> {
        self.log().lines().find(|line| line.starts_with("ready")).map(String::from)
    }

    /// Runs a program to its end, with the case's folder and variables.
    pub fn run(&mut self, program: &OsStr, arguments: &[OsString]) -> Result<()> {
        let status = self.command(program, self.ports[0])?.args(arguments).status()?;
        ensure!(status.success(), "{} failed, {status}\n{}", program.display(), self.last_lines());
        self.check_alive()
    }

    /// Fails if the target, its load or a backend has ended.
    pub fn check_alive(&mut self) -> Result<()> {
        for (line, child) in self.command_lines.iter().zip(&mut self.group.children) {
            if let Some(status) = child.try_wait()? {
                let line = line.clone();
                bail!("`{line}` ended early, {status}\n{}", self.last_lines());
            }
        }
        Ok(())
    }

    fn command(&self, program: &OsStr, port: u16) -> Result<Command> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        self.group.admit(&mut command);
        command.envs(self.variables.clone()).env("PORT", port.to_string());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    fn spawn(&mut self, line: &str, port: u16) -> Result<u32> {
        let child = self.command("sh".as_ref(), port)?.args(shell_arguments(line)).spawn()?;
        let pid = child.id();
        self.command_lines.push(line.into());
        self.group.children.push(child);
        Ok(pid)
    }

    fn wait_for_port(&mut self, port: u16) -> Result<()> {
        let is_open = |_: &Self| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        self.wait_until("nothing listens on $PORT", is_open)
    }

    fn wait_until(&mut self, complaint: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_done(self) {
            self.check_alive()?;
            ensure!(start.elapsed() < PATIENCE, "{complaint}\n{}", self.last_lines());
            sleep(POLL);
        }
        Ok(())
    }

    fn log(&self) -> String {
        let bytes = fs::read(self.folder.path().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn last_lines(&self) -> String {
        last_lines(&self.folder.path().join("log"))
    }
}

/// What makes `sh` expand the variables in a command, and become it.
pub fn shell_arguments(line: &str) -> [OsString; 2] {
    ["-c".into(), format!("exec {line}").into()]
}
