//! What the kernel tells of requests: a record of each read and write on a socket, and a log of
//! what each thread did, which user space reads only for the requests that it explains.

use crate::schedule::{OBJECT_BYTES, TaskName};
use crate::stack::StackId;

/// So much is copied of a turn, which is a run of transfers in one direction.
pub const TURN_BYTES: u32 = 0xffff;
/// So much is enough of an HTTP/1 reply, whose head says how long the rest is.
pub const HTTP_REPLY_BYTES: u32 = 2048;
/// Past those limits, each transfer has so much copied of its start and of its end.
pub const EDGE_BYTES: u32 = 16;
pub const UNIX_PATH_BYTES: usize = 112;

/// The first word of each record in the ring.
pub mod tag {
    pub const TRANSFER: u32 = 0;
    pub const UNIX_NAME: u32 = 1;
    pub const PEER: u32 = 2;
    pub const PROGRESS: u32 = 3;
    pub const SHED: u32 = 4;
}

pub mod family {
    /// A socket that carries no requests: for datagrams, or one of a pair.
    pub const IGNORED: u8 = 0;
    pub const TCP: u8 = 1;
    pub const UNIX: u8 = 2;
}

/// Where a system call has the bytes that it moves.
pub mod buffer {
    pub const NONE: u8 = 0;
    /// Its second argument points to them, to an array of `iovec`, or to a `msghdr`.
    pub const PLAIN: u8 = 1;
    pub const VECTOR: u8 = 2;
    pub const MESSAGE: u8 = 3;
}

/// The kinds of [`Entry`].
pub mod entry {
    /// A [`super::Mark`].
    pub const READ: u8 = 1;
    pub const WRITE: u8 = 2;
    /// A [`super::Pause`].
    pub const PAUSE: u8 = 3;
    /// A [`super::Snapshot`], at a tick of the timer.
    pub const SAMPLE: u8 = 4;
    /// A [`super::Snapshot`] that belongs to the mark or the pause that follows it.
    pub const STACK: u8 = 5;
    /// A [`super::Waker`] that belongs to the pause that follows it.
    pub const WAKER: u8 = 6;
}

crate::shared! {
    /// One end of a connection.
    pub struct Socket {
        /// The same at both ends, and not for any other connection.
        pub link: u64,
        /// For TCP, the peer's IPv6 address, or its IPv4 address mapped to one. For a Unix socket,
        /// the first word is the `id` of a [`UnixName`].
        pub address: [u64; 2],
        /// The number of its inode, as in `/proc/PID/fd`.
        pub inode: u32,
        pub server_port: u16,
        pub family: u8,
        pub is_server: u8,
    }

    /// A read or a write. It is followed by as many of its first bytes as were copied.
    pub struct Transfer {
        pub tag: u32,
        pub tid: u32,
        pub process: TaskName,
        pub group: u64,
        pub socket: Socket,
        pub time: u64,
        /// For a read, when its first byte came into the socket.
        pub arrived: u64,
        /// That of its mark in the log.
        pub position: u64,
        /// 0 if the peer has closed the connection.
        pub bytes: u32,
        /// `u32::MAX` if the call does not say, as with io_uring.
        pub descriptor: u32,
        pub is_write: u8,
        /// The first byte may have come before `arrived`.
        pub is_lower_bound: u8,
        /// The ring had no room for the socket's last transfer.
        pub follows_loss: u8,
        pub tail_bytes: u8,
        /// Another socket has taken its slot meanwhile, so only its inode is right.
        pub is_garbled: u32,
        /// Its last bytes, if they are not among the first.
        pub tail: [u8; EDGE_BYTES as usize],
    }

    pub struct UnixName {
        pub tag: u32,
        /// A name in the abstract namespace begins with a NUL.
        pub bytes: u32,
        pub id: u64,
        pub path: [u8; UNIX_PATH_BYTES],
    }

    /// The process that serves a target's connection.
    pub struct Peer {
        pub tag: u32,
        pub padding: u32,
        pub link: u64,
        pub process: TaskName,
    }

    /// How far a thread's log has come. It is sent now and then, as the thread ends, and at a
    /// flush.
    pub struct Progress {
        pub tag: u32,
        pub tid: u32,
        pub process: TaskName,
        /// That of its newest entry.
        pub position: u64,
        /// The time of its last such record, or at which it came under trace.
        pub since: u64,
        pub time: u64,
        pub group: u64,
        /// At a flush, how long the thread has been off CPU by now.
        pub off_cpu_ns: u64,
        /// As the thread ends, how long it has lived. Otherwise 0.
        pub lifetime_ns: u64,
    }

    /// A group's transfers on one CPU are left out from now on.
    pub struct Shed {
        pub tag: u32,
        pub padding: u32,
        pub group: u64,
        pub until: u64,
    }

    /// An entry of the log. Each CPU has a log, in which new entries overwrite the oldest. Each
    /// thread's entries are linked, from the newest back.
    pub struct Entry {
        /// The [`position`] of the thread's entry before this one, or 0.
        pub previous: u64,
        pub header: Header,
        /// As its kind says.
        pub body: [u64; ENTRY_WORDS - 2],
    }

    #[derive(Default)]
    pub struct Header {
        /// One of [`entry`].
        pub kind: u8,
        /// The rest are as in [`crate::schedule::WaitKey`], for a pause and for a sample in the
        /// kernel.
        pub is_compat: u8,
        pub is_io: u8,
        pub object: u8,
        pub call: i32,
    }

    /// A read or a write on a socket.
    pub struct Mark {
        pub time: u64,
        pub link: u64,
        pub is_server: u64,
    }

    /// A time off CPU.
    pub struct Pause {
        /// 0 if that was before the thread came under trace.
        pub left: u64,
        /// The same as `left` if the thread was preempted.
        pub woken: u64,
        pub resumed: u64,
        pub throttled_ns: u64,
        /// The end of the waker's log at the wakeup; 0 unless that is a traced thread.
        pub waker_position: u64,
        /// 0 for a timer or a device.
        pub waker_tid: u32,
        /// A hash of the place in the code, by which a pause that has no stack can borrow one.
        pub place: u32,
    }

    pub struct Snapshot {
        pub stack: StackId,
        /// For a sample, the first word is its time. For a pause, what the thread waits for.
        pub detail: [u8; OBJECT_BYTES],
    }

    /// The process of a waker that is not in the process of the thread that it wakes.
    pub struct Waker {
        pub process: TaskName,
    }
}

pub const ENTRY_WORDS: usize = 8;
const CPU_BITS: u32 = 16;

/// Returns the position of a CPU's entry with this number. Numbers begin at 1.
#[inline(always)]
pub fn position(cpu: u32, number: u64) -> u64 {
    number << CPU_BITS | u64::from(cpu)
}

/// Undoes [`position`].
pub fn cpu_and_number(position: u64) -> (usize, u64) {
    (position as usize % (1 << CPU_BITS), position >> CPU_BITS)
}
