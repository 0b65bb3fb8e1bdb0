//! What a thread that blocks is waiting for. It is read from the thread's saved registers, so
//! the calls that do not block cost nothing.

use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::{WaitKey, object, subject};
use zerocopy::{FromBytes, IntoBytes};

use crate::files::{self, File};
use crate::kernel::{Address, Typed, TypedTask};
use crate::memory::Memory;
use crate::sys::{self, CONFIG, iterate, setting, zeroed};
use crate::syscall::{Call, FUTEX_WAIT};

/// `__TASK_STOPPED` and `__TASK_TRACED`.
const STOPPED: u32 = 0x4 | 0x8;
const UNINTERRUPTIBLE: u32 = 0x2;
/// With this, an uninterruptible wait is a kernel thread's wait for work.
const NO_LOAD: u32 = 0x400;
const MAX_POLLED: u64 = 8;
/// glibc's mutexes wait while their word is this. Its condition variables use another operation.
const LOCKED_WITH_WAITERS: u32 = 2;

const FUTEX_LOCK_PI: [i32; 2] = [6, 13];

/// The call or the kind of a wait, without what the call waits for.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Kind {
    /// The system call, or -1.
    pub call: i32,
    pub is_compat: u8,
    pub is_io: u8,
    pub object: u8,
    padding: u8,
}

impl Kind {
    pub const UNKNOWN: Self = Self { call: -1, ..zeroed() };

    /// Sets this to the kind of a blocked task's wait, and returns its call if it is in one.
    #[inline(always)]
    pub fn find(&mut self, task: TypedTask) -> Option<Call> {
        let is_io = task.0.read::<u8>(Field::TaskIoWait) & setting(&CONFIG.io_wait_mask) != 0;
        *self = Self { is_io: is_io.into(), ..Self::UNKNOWN };
        let state: u32 = task.0.read(Field::TaskState);
        if state & STOPPED != 0 {
            self.object = object::STOPPED;
            return None;
        }
        if state & (UNINTERRUPTIBLE | NO_LOAD) == UNINTERRUPTIBLE {
            self.object = object::KERNEL;
        }
        if !task.runs_user_code() {
            return None;
        }
        let call = Call::returning(task, task.registers());
        self.call = call.number;
        self.is_compat = call.compat.into();
        if call.number == -1 {
            self.object = object::FAULT;
            return None;
        }
        Some(call)
    }
}

/// Sets `key` to what a blocked task is waiting for: its call, and the futex, file or socket that
/// the call names.
#[inline(never)]
pub fn find(task: TypedTask, key: &mut WaitKey, memory: impl Memory) {
    let mut kind = Kind::UNKNOWN;
    let found = kind.find(task);
    let Kind { call, is_compat, is_io, object, .. } = kind;
    *key = WaitKey { call, is_compat, is_io, object, ..zeroed() };
    let Some(call) = found else { return };
    let table = files::table_of(task);
    let descriptor = match call.kind().subject {
        subject::FUTEX => return describe_futex(call, key),
        subject::DESCRIPTOR => call.argument(0) as u32,
        // By convention, the count is one more than the highest that matters.
        subject::SELECT => (call.argument(0) as u32).wrapping_sub(1),
        subject::POLL => polled(table, call.argument(0), call.argument(1), memory),
        _ => return,
    };
    describe_file(File::at(table, descriptor), key);
}

#[inline(always)]
fn describe_futex(call: Call, key: &mut WaitKey) {
    let operation = call.futex_operation();
    let is_mutex = (operation == FUTEX_WAIT && call.argument(2) as u32 == LOCKED_WITH_WAITERS)
        || operation == FUTEX_LOCK_PI[0]
        || operation == FUTEX_LOCK_PI[1];
    key.object = if is_mutex { object::MUTEX } else { object::FUTEX };
    key.bytes[..8].copy_from_slice(&call.argument(0).to_ne_bytes());
}

/// The first IP socket in an array of `pollfd`, or else its first descriptor.
#[inline(always)]
fn polled(table: Typed, array: u64, count: u64, memory: impl Memory) -> u32 {
    iterate(count.min(MAX_POLLED) as u32, u32::MAX, move |chosen, index| {
        let descriptor = memory.read(array.wrapping_add(8 * u64::from(index))).unwrap_or(u32::MAX);
        let is_ip = files::is_ip_socket(table, descriptor);
        if is_ip || index == 0 {
            *chosen = descriptor;
        }
        !is_ip
    })
}

#[inline(never)]
fn describe_file(file: File, key: &mut WaitKey) {
    key.object = match file.kind() {
        files::SOCKET => return describe_socket(file.sock(), key),
        files::PIPE => return key.object = object::PIPE,
        files::CHARACTER_DEVICE => object::DEVICE,
        // An eventfd, a timerfd and the like, or nothing at all.
        0 => return,
        _ => object::FILE,
    };
    sys::read_kernel_string(&mut key.bytes, file.name().0);
}

#[inline(always)]
fn describe_socket(sock: Address, key: &mut WaitKey) {
    let family: u16 = sock.read(Field::SockFamily);
    let mut port: [u8; 2] = sock.read(Field::SockPeerPort);
    key.object = object::PEER;
    if family != files::AF_INET && family != files::AF_INET6 {
        return key.object = object::LOCAL_SOCKET;
    } else if port == [0; 2] || sock.read::<u32>(Field::SockBacklog) != 0 {
        // An accepted socket inherits its listener's backlog. Its clients' ports are countless.
        key.object = object::CLIENT;
        port = sock.read::<u16>(Field::SockOwnPort).to_be_bytes();
    } else if family == files::AF_INET {
        key.bytes[10..12].copy_from_slice(&[0xff; 2]);
        key.bytes[12..16].copy_from_slice(&sock.read::<[u8; 4]>(Field::SockPeer));
    } else {
        key.bytes[..16].copy_from_slice(&sock.read::<[u8; 16]>(Field::SockPeer6));
    }
    key.bytes[object::PORT_AT..][..2].copy_from_slice(&port);
}
