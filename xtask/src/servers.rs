//! What the tasks that start real servers share: ports, process groups and the ends of logs.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::shell::command;

/// Leads the process group, and ends it if xtask dies, which closes its input.
const GUARD: &str = "trap '' INT; read -r _; kill -INT 0; sleep 2; kill -KILL 0";
const POLL: Duration = Duration::from_millis(10);
const LAST_LINES: usize = 15;

/// Dropping it interrupts its processes, and kills those that are left once `grace` has passed.
pub struct ProcessGroup {
    guard: Child,
    pub children: Vec<Child>,
    grace: Duration,
}

impl ProcessGroup {
    pub fn new(grace: Duration) -> Result<Self> {
        let guard =
            command("sh").args(["-c", GUARD]).stdin(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { guard, children: Vec::new(), grace })
    }

    /// Makes a command start in this group.
    pub fn admit(&self, command: &mut Command) {
        command.process_group(self.guard.id().cast_signed());
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let group = Pid::from_child(&self.guard);
        _ = kill_process_group(group, Signal::INT);
        let start = Instant::now();
        for child in &mut self.children {
            while matches!(child.try_wait(), Ok(None)) && start.elapsed() < self.grace {
                std::thread::sleep(POLL);
            }
        }
        _ = kill_process_group(group, Signal::KILL);
        for child in &mut self.children {
            _ = child.kill();
            _ = child.wait();
        }
        _ = self.guard.wait();
    }
}

/// Returns so many different ports that are free on loopback.
pub fn free_ports(count: usize) -> Result<Vec<u16>> {
    let listeners = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?.port())).collect()
}

/// Returns the end of a log.
pub fn last_lines(log: &Path) -> String {
    let log = std::fs::read(log).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}
