//! Real servers on loopback, which `tests/services/serve.sh` starts.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::Signal;

use super::{Folder, Process, WORKLOAD, command, eventually, finish};

pub const SERVICES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/services");
/// How many ports in a row a server may use.
const PORTS: u16 = 3;

pub struct Server {
    pub process: Process,
    pub port: u16,
    /// It holds the server's files and Unix sockets.
    pub folder: Folder,
    /// The signal on which it cleans up and exits at once.
    quit: Signal,
}

impl Server {
    /// Starts the server that `serve.sh` knows by `name`, and waits until it listens.
    pub fn start(name: &str) -> Self {
        Self::from_script(name, "")
    }

    /// Does the same for one that makes calls to `backend`.
    pub fn in_front_of(name: &str, backend: &Self) -> Self {
        Self::from_script(name, &backend.port.to_string())
    }

    /// Starts the Rust workload's service, which the guests have too.
    pub fn workload() -> Self {
        let mut server = Self::spawn(|port| command(WORKLOAD, &format!("serve {port}")));
        server.process.prints("ready");
        server
    }

    fn from_script(name: &str, backend: &str) -> Self {
        let script = format!("{SERVICES}/serve.sh");
        let mut server = Self::spawn(|port| command(script, &format!("{name} {port} {backend}")));
        match name {
            "nginx" => server.process.says("start worker process "),
            "redis" => server.process.prints("Ready to accept connections"),
            "postgres" => server.process.says("ready to accept connections"),
            "mariadb" => server.process.says("ready for connections"),
            _ => server.process.prints("ready"),
        };
        if name == "postgres" {
            server.quit = Signal::QUIT;
        }
        server.await_idle();
        server
    }

    fn spawn(command: impl FnOnce(u16) -> Command) -> Self {
        let port = free_ports();
        let folder = Folder::new();
        let process = Process::start(command(port).current_dir(folder.path()));
        Self { process, port, folder, quit: Signal::KILL }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Returns the URL of `path` on its first port.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Makes requests of it, one after another, and waits until it is done with them.
    pub fn ask(&self, path: &str, count: usize) {
        let urls = vec![self.url(path); count].join(" ");
        finish(&mut command("curl", &format!("-s {urls}"))).success();
        self.await_idle();
    }

    /// Waits until all of its threads sleep. A client can have its reply while the server is still
    /// in the call that sends it.
    pub fn await_idle(&self) {
        eventually("a server to be idle", || is_idle(&self.pid().to_string()));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.quit != Signal::KILL && self.process.is_running() {
            self.process.signal(self.quit);
            eventually("a server to exit", || !self.process.is_running());
        }
    }
}

/// Returns whether no thread of a process or of its descendants can run.
fn is_idle(pid: &str) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.map(|thread| thread.path()).all(|thread| {
        let read = |name| fs::read_to_string(thread.join(name)).unwrap_or_default();
        ![") R ", ") D "].iter().any(|state| read("stat").contains(state))
            && read("children").split_whitespace().all(is_idle)
    })
}

/// Returns the first of a few free ports. They are below those that the kernel gives to clients,
/// so that no other test takes one before the server does.
fn free_ports() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let own_range = 10_000 + (std::process::id() % 70) as u16 * 300;
    // Binding to find out would lend the port to any child that another test forks just then.
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
    let sockets: String = tables.into_iter().flatten().collect();
    let is_free = |port: u16| !sockets.contains(&format!(":{port:04X} "));
    let mut candidates = (0..100).map(|_| own_range + TAKEN.fetch_add(PORTS, Ordering::Relaxed));
    candidates.find(|first| (*first..first + PORTS).all(is_free)).expect("no port is free")
}
