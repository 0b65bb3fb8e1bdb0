//! One end of a connection.

use std::io::ErrorKind;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tracer_ebpf::requests::{Socket, UnixName};
use zerocopy::transmute;

use super::exchange::Moment;
use crate::collectors::requests::protocols::{Conversation, ExchangeId};
use crate::model::name::{before_nul, printable};
use crate::model::task::Task;

/// No hook tells of a socket's closing, so one that has been quiet for so long is looked for, and
/// again each time that its silence has doubled. The first is for one with an open exchange.
const FIRST_CHECK_NS: [u64; 2] = [250_000_000, 2_000_000_000];

pub struct Connection {
    pub conversation: Conversation,
    pub socket: Socket,
    pub peer: Arc<str>,
    /// Who has used it last, and by which descriptor, if that is known.
    pub process: Task,
    pub group: u64,
    pub descriptor: Option<u32>,
    /// How many exchanges are open, and the last to have begun.
    pub open: usize,
    pub latest: Option<ExchangeId>,
    pub last_transfer: u64,
    /// The client's last transfer, and the server's.
    pub last_request: Option<Moment>,
    pub last_reply: Option<Moment>,
    /// When it was last found to be open still.
    pub checked: u64,
    /// The conversation has been told of the present silence.
    pub is_paused: bool,
}

impl Connection {
    /// Makes a connection on which nothing has been seen yet.
    pub fn new(socket: Socket, peer: Arc<str>, process: Task) -> Self {
        Self {
            conversation: Conversation::default(),
            socket,
            peer,
            process,
            group: 0,
            descriptor: None,
            open: 0,
            latest: None,
            last_transfer: 0,
            last_request: None,
            last_reply: None,
            checked: 0,
            is_paused: false,
        }
    }

    /// Returns the last time at which it is known to have been open.
    pub fn last_seen(&self) -> u64 {
        self.last_transfer.max(self.checked)
    }

    /// Returns whether it is time to look whether it is still open.
    pub fn is_due(&self, now: u64) -> bool {
        let silence = self.last_seen() - self.last_transfer;
        now > self.last_seen() + silence.max(FIRST_CHECK_NS[usize::from(self.open == 0)])
    }
}

/// Returns whether the process still has the socket. If there is no telling, it is taken to.
pub fn is_still_open(connection: &Connection) -> bool {
    let Some(pid) = connection.process.id else { return true };
    // With `hidepid`, as under systemd's `ProtectProc`, the folder of a live process is missing too.
    let is_hidden = || {
        let signalled = Pid::from_raw(pid.cast_signed()).map(test_kill_process);
        signalled != Some(Err(Errno::SRCH)) && !Path::new(&format!("/proc/{pid}")).exists()
    };
    let Some(descriptor) = connection.descriptor else {
        return std::fs::exists(format!("/proc/{pid}")).unwrap_or(true) || is_hidden();
    };
    let in_thread = |tid| std::fs::read_link(format!("/proc/{pid}/task/{tid}/fd/{descriptor}"));
    // A main thread that has exited has no descriptors, although the others still use them.
    match in_thread(pid).or_else(|_| in_thread(crate::system::proc::live_thread(pid))) {
        Ok(target) => target.as_os_str() == &*format!("socket:[{}]", connection.socket.inode),
        Err(error) => error.kind() != ErrorKind::NotFound || is_hidden(),
    }
}

/// Returns a TCP server's own port, or the address that a client calls.
pub fn tcp_peer(socket: &Socket) -> String {
    let address: [u8; 16] = transmute!(socket.address);
    match socket.is_server {
        0 => {
            SocketAddr::new(Ipv6Addr::from(address).to_canonical(), socket.server_port).to_string()
        }
        _ => format!(":{}", socket.server_port),
    }
}

/// Returns a Unix socket's path, or its abstract name after an `@`.
pub fn unix_peer(name: &UnixName) -> String {
    match &name.path[..name.path.len().min(name.bytes as usize)] {
        [0, name @ ..] => format!("@{}", printable(before_nul(name))),
        path => printable(before_nul(path)).into(),
    }
}
