//! A place for real servers on loopback: their folders, their variables and their processes.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

use crate::servers::{ProcessGroup, free_ports, last_lines};
use crate::shell::{Run, command, root};
use crate::{packages, testing};

const PATIENCE: Duration = Duration::from_secs(60);
/// The daemon gets the chance to write its last slice, and Postgres to end its backends.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// Its command lines find the scorecard's `serve` on their path, and `tests/drill` in `$DRILL`.
pub struct Site {
    variables: Vec<(String, OsString)>,
    folder: TempDir,
}

impl Site {
    pub fn new() -> Result<Self> {
        // /tmp is often in memory, where nothing waits for a disk.
        let folder = tempfile::tempdir_in("/var/tmp")?;
        // Postgres and nginx run as other users.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        let mut path = vec![
            root().join("tests/scorecard/bin"),
            packages::programs_of("nginx")?.with_file_name("sbin"),
            testing::postgres()?,
            // Debian's Python has the packages, so it goes before any other.
            "/usr/bin".into(),
        ];
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let mut site = Self { variables: Vec::new(), folder };
        site.set("PATH", std::env::join_paths(path)?);
        site.set("DRILL", root().join("tests/drill"));
        site.set("CACHE", site.folder.path().to_owned());
        site.set("PYTHONDONTWRITEBYTECODE", "1");
        Ok(site)
    }

    /// Sets a variable for the processes that start from now on.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }

    /// Returns the folder in which the process of this name runs.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.path().join(format!("{name}.d"));
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Runs a command line to its end.
    pub fn run(&self, name: &str, line: &str) -> Result<()> {
        self.shell(name, line)?.run()
    }

    /// Starts a command line, in a process group of its own.
    pub fn start(&self, name: &str, line: &str) -> Result<Process> {
        let log = self.folder(name)?.join("log");
        let file = File::create(&log)?;
        let mut group = ProcessGroup::new(GRACE)?;
        let mut shell = self.shell(name, line)?;
        group.admit(&mut shell);
        group.children.push(shell.stdout(file.try_clone()?).stderr(file).spawn()?);
        Ok(Process { name: name.into(), group, log })
    }

    /// Starts a server on a free `$PORT`, and returns that too once it listens.
    pub fn serve(&mut self, name: &str, line: &str) -> Result<(Process, u16)> {
        let port = free_port()?;
        self.set("PORT", port.to_string());
        let mut server = self.start(name, line)?;
        server.wait_until(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())?;
        Ok((server, port))
    }

    fn shell(&self, name: &str, line: &str) -> Result<Command> {
        // A task in the background has SIGINT ignored, and its servers would inherit that.
        let mut shell = command("env");
        shell.args(["--default-signal=INT", "sh", "-c", &format!("exec {line}")]);
        shell.current_dir(self.folder(name)?).envs(self.variables.clone()).stdin(Stdio::null());
        Ok(shell)
    }
}

/// Dropping it ends its whole process group.
pub struct Process {
    name: String,
    group: ProcessGroup,
    log: PathBuf,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.group.children[0].id()
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Returns the table that makes it and its descendants a group of the daemon.
    pub fn as_group(&self) -> String {
        format!("[[group]]\nname = '{}'\npid = {}\n", self.name, self.pid())
    }

    /// Fails, with the end of its log, if it has ended.
    pub fn check_alive(&mut self) -> Result<()> {
        match self.group.children[0].try_wait()? {
            Some(status) => bail!("{} ended early, {status}\n{}", self.name, last_lines(&self.log)),
            None => Ok(()),
        }
    }

    pub fn wait_until(&mut self, is_ready: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        while !is_ready() {
            self.check_alive()?;
            let is_late = start.elapsed() > PATIENCE;
            ensure!(!is_late, "{} is not ready\n{}", self.name, last_lines(&self.log));
            sleep(POLL);
        }
        Ok(())
    }

    /// Waits until this page of it has a status below 400.
    pub fn wait_for_page(&mut self, port: u16, path: &str) -> Result<()> {
        self.wait_until(|| curl(port, path).succeeds_quietly())
    }
}

pub fn free_port() -> Result<u16> {
    Ok(free_ports(1)?[0])
}

/// Returns the command that gets a page from loopback, and fails on a status from 400.
pub fn curl(port: u16, path: &str) -> Command {
    let mut curl = command("curl");
    curl.args(["-sSf", "--noproxy", "*", "--max-time", "30"]);
    curl.arg(format!("http://127.0.0.1:{port}{path}"));
    curl
}
