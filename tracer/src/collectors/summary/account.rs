//! Where threads' wall time went.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::model::name::Comm;
use crate::model::task::Task;

/// The four parts add up to the lifetime.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub lifetime_ns: u64,
    pub on_cpu_ns: u64,
    pub runnable_ns: u64,
    pub stolen_ns: u64,
    pub blocked_ns: u64,
    /// A part of `on_cpu_ns`.
    pub kernel_ns: u64,
    /// A part of `runnable_ns`.
    pub throttled_ns: u64,
}

impl Times {
    /// Returns its fields in their order, which is that of their table.
    pub fn columns(&self) -> [u64; 7] {
        [
            self.lifetime_ns,
            self.on_cpu_ns,
            self.runnable_ns,
            self.stolen_ns,
            self.blocked_ns,
            self.kernel_ns,
            self.throttled_ns,
        ]
    }
}

impl std::iter::Sum for Times {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            lifetime_ns: a.lifetime_ns + b.lifetime_ns,
            on_cpu_ns: a.on_cpu_ns + b.on_cpu_ns,
            runnable_ns: a.runnable_ns + b.runnable_ns,
            stolen_ns: a.stolen_ns + b.stolen_ns,
            blocked_ns: a.blocked_ns + b.blocked_ns,
            kernel_ns: a.kernel_ns + b.kernel_ns,
            throttled_ns: a.throttled_ns + b.throttled_ns,
        })
    }
}

#[derive(Clone, Debug)]
pub struct ThreadAccount {
    /// Tells it from a thread that had its id before.
    pub serial: u64,
    /// The source does not say which part of its CPU time was in the kernel.
    pub lacks_kernel_time: bool,
    pub pid: u32,
    /// The instance of its process; see [`Task::instance`].
    pub instance: u64,
    pub tid: u32,
    pub process: Comm,
    pub comm: Comm,
    pub times: Times,
    /// The longest first.
    pub blocked: Vec<Blocked>,
    /// Time runnable, by the process that had the CPU just before the thread got it.
    pub behind: Vec<(Task, u64)>,
}

impl ThreadAccount {
    /// Returns the process that the thread belongs to.
    pub fn owner(&self) -> Task {
        Task { id: Some(self.pid), comm: self.process, instance: self.instance }
    }

    /// Makes the longest of each wait unknown. A slice has one only if it is a new record, so a
    /// part of a recording cannot tell its own.
    pub fn forget_longest_waits(&mut self) {
        self.blocked.iter_mut().for_each(|wait| wait.longest_ns = 0);
    }

    /// Adds up the waits that are alike, and puts them in an order that depends on nothing else.
    pub fn tidy(&mut self) {
        self.blocked.retain(|wait| wait.ns > 0);
        self.blocked.sort_by(|a, b| a.reason().cmp(&b.reason()));
        self.blocked.dedup_by(|later, first| {
            let is_alike = later.reason() == first.reason();
            if is_alike {
                first.ns += later.ns;
                first.wakeups += later.wakeups;
                first.longest_ns = first.longest_ns.max(later.longest_ns);
            }
            is_alike
        });
        self.blocked.sort_by_key(|wait| Reverse(wait.ns));
        self.blocked.shrink_to_fit();

        let mut behind = BTreeMap::<Task, u64>::new();
        self.behind.iter().for_each(|(task, ns)| *behind.entry(*task).or_default() += ns);
        self.behind = behind.into_iter().filter(|(_, ns)| *ns > 0).collect();
        self.behind.sort_by_key(|(_, ns)| Reverse(*ns));
        self.behind.shrink_to_fit();
    }
}

#[derive(Clone, Debug)]
pub struct Blocked {
    /// The system call; `None` outside of one.
    pub call: Option<String>,
    pub object: Object,
    /// The kernel counted it as a wait for the disk.
    pub is_io: bool,
    /// The process; `None` for a timer or a device, and for a wait that has not ended.
    pub woken_by: Option<Task>,
    /// The waker had itself waited on this futex, as those who share a lock do.
    pub is_handed_over: bool,
    /// It had then kept the futex for a while, and did not just pass its wakeup on.
    pub was_held: bool,
    pub wakeups: u64,
    pub ns: u64,
    /// Of a single wait; 0 if the source does not tell.
    pub longest_ns: u64,
}

/// How many waits a sum is of, and the longest. Each is `None` if the source does not tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occurrences {
    pub count: Option<u64>,
    pub longest_ns: Option<u64>,
}

impl Occurrences {
    /// Counts these waits too. A kind of wait that has never ended is one that is in progress.
    pub fn with(self, wait: &Blocked) -> Self {
        let count = self.count.unwrap_or(0) + wait.wakeups.max(1);
        Self {
            count: (wait.object != Object::OffCpu).then_some(count).or(self.count),
            longest_ns: self.longest_ns.max(Some(wait.longest_ns).filter(|ns| *ns > 0)),
        }
    }
}

impl Blocked {
    /// Makes a wait that has no known waker, and is not marked as disk I/O or a lock's handover.
    pub fn plain(call: Option<String>, object: Object, wakeups: u64, ns: u64) -> Self {
        Self {
            call,
            object,
            is_io: false,
            woken_by: None,
            is_handed_over: false,
            was_held: false,
            wakeups,
            ns,
            longest_ns: 0,
        }
    }

    fn reason(&self) -> impl Ord {
        (&self.call, &self.object, self.is_io, self.woken_by, self.is_handed_over, self.was_held)
    }
    /// Returns the name of the system call, or the kind of wait if it was outside of one.
    pub fn on(&self) -> &str {
        match (&self.call, &self.object) {
            (Some(call), _) => call,
            (None, Object::Fault) => "page fault",
            (None, Object::Stopped) => "stopped",
            (None, Object::OffCpu) => "off CPU",
            (None, _) if self.is_io => "disk",
            (None, _) => "other",
        }
    }
}

/// The call or the kind of the wait, and its object if that has a name.
impl fmt::Display for Blocked {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.object.to_string() {
            name if name.is_empty() => formatter.write_str(self.on()),
            name => write!(formatter, "{} on {name}", self.on()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    Unknown,
    /// By base name.
    File(String),
    Device(String),
    Pipe,
    Peer(SocketAddr),
    /// A socket that listens on this port, or that was accepted on it.
    Clients(u16),
    LocalSocket,
    Futex {
        address: u64,
        is_mutex: bool,
    },
    Fault,
    Stopped,
    /// Something unnamed, for which the kernel waits uninterruptibly.
    Kernel,
    /// The source does not tell being blocked from waiting for a CPU.
    OffCpu,
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown | Self::Fault | Self::Stopped | Self::Kernel | Self::OffCpu => Ok(()),
            Self::File(name) => write!(formatter, "file {name}"),
            Self::Device(name) => write!(formatter, "device {name}"),
            Self::Pipe => write!(formatter, "a pipe"),
            Self::Peer(peer) => write!(formatter, "the socket to {peer}"),
            Self::Clients(port) => write!(formatter, "clients of port {port}"),
            Self::LocalSocket => write!(formatter, "a local socket"),
            Self::Futex { address, is_mutex: true } => write!(formatter, "lock {address:#x}"),
            Self::Futex { address, is_mutex: false } => write!(formatter, "address {address:#x}"),
        }
    }
}
