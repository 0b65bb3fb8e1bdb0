//! Bytes moved on IP sockets, taken from the results of system calls.
//!
//! The descriptor is looked up when the call is entered, as the kernel does: another thread may
//! close or reuse it before the call returns. A call entered before the attach is looked up late.
//!
//! That lookup is most of what a read or a write costs, and most are not on sockets. So from Linux
//! 6.3 on, those two kinds of call wait for a socket to report that they have used it.

use tracer_ebpf::call::transfer;
use tracer_ebpf::config::SOCKET_OPERATIONS;
use tracer_ebpf::field::Field;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::{Typed, TypedTask};
use crate::memory::{Current, Memory};
use crate::switch::settings;
use crate::sys::{CONFIG, enabled, iterate, opaque, setting};
use crate::syscall::Call;
use crate::{files, status};

// Bits of `Directions`.
const EXAMINED: u8 = 1;
const READS: u8 = 2;
const WRITES: u8 = 4;
const UNCOUNTED: u8 = 8;
/// `READS` or `WRITES`, shifted by this, is what the call does if a socket reports its use.
const IF_REPORTED: u8 = 4;

/// `__GFP_FS`
const MAY_ENTER_FILE_SYSTEMS: u32 = 0x80;

settings! {
    SOCKETS_REPORT_USE: u8;
}

const MSG_PEEK: u64 = 0x2;
const MSG_ERRQUEUE: u64 = 0x2000;
const SOL_TCP: u32 = 6;
const TCP_ZEROCOPY_RECEIVE: u32 = 35;
const UIO_MAXIOV: i64 = 1024;

/// Returns whether a read with these flags takes data out of its socket.
#[inline(always)]
pub fn consumes(flags: u64) -> bool {
    flags & (MSG_PEEK | MSG_ERRQUEUE) == 0
}

/// Returns whether a `struct sock` is a program's IPv4 or IPv6 socket. The kernel's own, as for NFS or
/// a network block device, are used within a program's calls too. Those either have no file, or may
/// not reclaim memory through a file system.
#[inline(always)]
pub fn is_ip_socket_of_program(sock: Typed) -> bool {
    matches!(sock.read(Field::SockFamily), files::AF_INET | files::AF_INET6)
        && sock.read::<u32>(Field::SockAllocation) & MAY_ENTER_FILE_SYSTEMS != 0
        && sock.follow(Field::SockSocket).read::<u64>(Field::SocketFile) != 0
}

/// A call that may move bytes, with `socketcall` unwrapped.
struct Transfer {
    kind: u8,
    arguments: [u64; 4],
}

impl Transfer {
    #[inline(always)]
    fn of(call: Call, kind: u8) -> Option<Self> {
        if kind != transfer::MULTIPLEXED {
            let arguments =
                [call.argument(0), call.argument(1), call.argument(2), call.argument(3)];
            return Some(Self { kind, arguments });
        }
        let operation = call.argument(0) as usize;
        let kind = if operation < SOCKET_OPERATIONS {
            setting(&CONFIG.socket_transfers[opaque(operation) % SOCKET_OPERATIONS])
        } else {
            transfer::NONE
        };
        let block = call.argument(1);
        // The block of `sendmsg` and `recvmsg` ends after three, perhaps with its page.
        let [a, b, c] =
            if kind == transfer::NONE { [0; 3] } else { Current.read::<[u32; 3]>(block)? };
        let d: u32 = Current.read(block + 12).unwrap_or(0);
        Some(Self { kind, arguments: [a.into(), b.into(), c.into(), d.into()] })
    }

    #[inline(always)]
    fn directions(&self, task: TypedTask) -> u8 {
        let [first, second, third, fourth] = self.arguments;
        let table = files::table_of(task);
        let on = |fd: u64, direction| {
            if files::is_ip_socket(table, fd as u32) { direction } else { 0 }
        };
        let zero_copy = second as u32 == SOL_TCP && third as u32 == TCP_ZEROCOPY_RECEIVE;
        match self.kind {
            transfer::READ => on(first, READS),
            transfer::RECV | transfer::RECVMMSG if consumes(fourth) => on(first, READS),
            transfer::RECVMSG if consumes(third) => on(first, READS),
            transfer::WRITE | transfer::SENDMMSG => on(first, WRITES),
            transfer::SENDFILE => on(first, WRITES) | on(second, READS),
            transfer::SPLICE => on(first, READS) | on(third, WRITES),
            transfer::GETSOCKOPT if zero_copy => on(first, UNCOUNTED),
            transfer::ASYNCHRONOUS => UNCOUNTED,
            _ => 0,
        }
    }

    /// The bytes behind a positive result, which for the `mmsg` calls is a number of messages.
    #[inline(always)]
    fn bytes(&self, result: i64, compat: bool) -> u64 {
        if self.kind == transfer::RECV {
            // With `MSG_TRUNC` the result is the datagram's length, not what fitted the buffer.
            return self.arguments[2].min(result as u64);
        }
        if self.kind != transfer::RECVMMSG && self.kind != transfer::SENDMMSG {
            return result as u64;
        }
        // The size of `struct mmsghdr`, and the offset of its `msg_len`.
        let (size, length_at) = if compat { (32, 28) } else { (64, 56) };
        let first = self.arguments[1] + length_at;
        iterate(result.min(UIO_MAXIOV * UIO_MAXIOV) as u32, 0, move |bytes, index| {
            match Current.read::<u32>(first + u64::from(index) * size) {
                Some(length) => *bytes += u64::from(length),
                None => status::lose(Loss::UnreadableMemory, 1),
            }
            true
        })
    }
}

/// What the transfer in progress was found to do when it was entered.
#[derive(FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Directions(u64);

/// Returns whether the call is one that can move bytes on a socket.
#[inline(always)]
pub fn may_transfer(call: Call) -> bool {
    call.kind().transfer != transfer::NONE
}

impl Directions {
    /// Notes, as such a call is entered, whether it reads or writes an IP socket.
    #[inline(always)]
    pub fn enter(&mut self, task: TypedTask, call: Call) {
        let kind = call.kind().transfer;
        // Most calls are these two, which need only their first argument.
        if kind == transfer::READ || kind == transfer::WRITE {
            let direction = if kind == transfer::READ { READS } else { WRITES };
            if enabled(&SOCKETS_REPORT_USE) {
                return self.0 = (EXAMINED | direction << IF_REPORTED).into();
            }
            let is_ip = files::is_ip_socket(files::table_of(task), call.argument(0) as u32);
            self.0 = (EXAMINED | (direction * u8::from(is_ip))).into();
        } else {
            self.examine(task, &call, kind);
        }
    }

    /// Notes that the call in progress has read or written a `struct sock`.
    #[inline(always)]
    pub fn note_use(&mut self, sock: Typed, is_write: bool) {
        if is_ip_socket_of_program(sock) {
            self.0 |= self.0 >> IF_REPORTED & u64::from(if is_write { WRITES } else { READS });
        }
    }

    #[inline(never)]
    fn examine(&mut self, task: TypedTask, call: &Call, kind: u8) {
        if let Some(transfer) = Transfer::of(*call, kind) {
            let directions = EXAMINED | transfer.directions(task);
            self.0 = directions.into();
            if directions & UNCOUNTED != 0 {
                status::lose(Loss::UncountedIo, 1);
            }
        }
    }

    /// Calls `moved` with the bytes that such a call has moved on IP sockets as it returns, and
    /// with whether it wrote them.
    #[inline(always)]
    pub fn exit(
        &mut self,
        task: TypedTask,
        call: Call,
        result: i64,
        mut moved: impl FnMut(u64, bool),
    ) {
        let mut directions = core::mem::take(&mut self.0) as u8;
        let examined = directions & EXAMINED != 0;
        if examined && directions & (READS | WRITES) == 0 {
            return;
        }
        let Some(transfer) = Transfer::of(call, call.kind().transfer) else {
            return status::lose(Loss::UnreadableMemory, (result > 0).into());
        };
        if !examined {
            directions = transfer.directions(task);
        }
        if directions & UNCOUNTED != 0 {
            return status::lose(Loss::UncountedIo, 1);
        }
        let bytes = if result > 0 { transfer.bytes(result, call.compat) } else { 0 };
        if bytes > 0 && directions & READS != 0 {
            moved(bytes, false);
        }
        if bytes > 0 && directions & WRITES != 0 {
            moved(bytes, true);
        }
    }
}
