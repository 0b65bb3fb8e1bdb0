//! Telling user space of reads and writes. Before Linux 6.3 sockets have no tracepoints, and the end
//! of each system call stands in.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::call::transfer;
use tracer_ebpf::requests::{Mark, TURN_BYTES, Transfer, entry as kind, tag};
use tracer_ebpf::status::Loss;

use super::connection::{Connection, Sock};
use super::payload::{self, Record};
use super::trail::Trail;
use super::{REQUESTS, arrivals, log, peers, ring, sampling, shedding};
use crate::files::{self, File};
use crate::kernel::{Address, Pointer, Typed, TypedTask};
use crate::members::{self, Traced};
use crate::sockets::consumes;
use crate::switch::{Switch, settings};
use crate::sys::{cpu, entry, opaque};
use crate::syscall::Call;
use crate::thread::Thread;
use crate::{cost, follow, schedule, status};
use tracer_ebpf::cost::work;

const ECONNRESET: i64 = 104;
/// A reply that takes about a millisecond is slow enough to have its reader's stack taken.
const SLOW_REPLY_SHIFT: u32 = 20;
const LAST_STANDARD_DESCRIPTOR: u32 = 2;

settings! {
    /// These only have scratch spaces. One program can preempt the other.
    READ_STACKS: Switch;
    WRITE_STACKS: Switch;
    /// Without this, nothing that is sent is read.
    PAYLOADS: Switch;
}

/// For each CPU, one for reads and one for writes. They are too large for a per-CPU map.
#[btf_map]
static TRANSFER_RECORDS: Array<Record, 1> = Array::new();

#[btf_tracepoint(function = "sys_exit")]
fn requests_at_sys_exit(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SOCKETS, TypedTask::current, || {
        let result: i64 = context.arg(1);
        let mut is_write = false;
        let sock = socket_of_call(Typed::new(context.arg(0)), &mut is_write);
        if sock.0.0 != 0 {
            transferred(sock, result, is_write);
        }
    })
}

/// Returns the socket that the returning call has read or written, or a null one.
#[inline(never)]
fn socket_of_call(registers: Typed, is_write: &mut bool) -> Sock {
    let task = TypedTask::current();
    let call = Call::returning(task, registers);
    let kind = call.kind().transfer;
    let descriptor = match kind {
        transfer::READ | transfer::WRITE | transfer::SENDFILE => call.argument(0),
        transfer::RECV if consumes(call.argument(3)) => call.argument(0),
        transfer::RECVMSG if consumes(call.argument(2)) => call.argument(0),
        transfer::SPLICE => call.argument(2),
        transfer::ASYNCHRONOUS if Traced::of(task).is_some_and(|task| task.wants(&REQUESTS)) => {
            status::lose(Loss::RequestsUnseenIo, 1);
            return Sock(Address(0));
        }
        _ => return Sock(Address(0)),
    };
    *is_write = matches!(kind, transfer::WRITE | transfer::SENDFILE | transfer::SPLICE);
    let file = File::at(files::table_of(task), descriptor as u32);
    Sock(if file.kind() == files::SOCKET { file.sock() } else { Address(0) })
}

/// Takes a firing of the sockets' tracepoints. It can move the thread's clock, which the listeners hear
/// of, and so it is not one of them.
#[inline(always)]
pub fn uses_socket(sock: Typed, result: i64, is_write: bool) {
    if REQUESTS.is_loaded() {
        transferred(Sock(sock), result, is_write);
    }
}

/// Reports a transfer. The stack is taken here, at the start of the chain of calls, where there is room for that.
#[inline(always)]
fn transferred(sock: Sock<impl Pointer>, result: i64, is_write: bool) {
    let is_closed = !is_write && (result == 0 || result == -ECONNRESET);
    if result <= 0 && !is_closed {
        return;
    }
    let task = TypedTask::current();
    if !members::contains(task.tid()) {
        if !peers::answer(task, sock) {
            return;
        }
        follow::server(task);
    }
    let Some(traced) = Traced::of(task).filter(|traced| traced.wants(&REQUESTS)) else { return };
    let Some(time) = shedding::admit(traced.group()) else {
        return sock.connection().into_iter().for_each(|connection| connection.has_loss = 1);
    };
    let Some(thread) = traced.thread() else { return };
    let slot = cpu().wrapping_mul(2).wrapping_add(is_write.into());
    if let Some(connection) = sock.connection()
        && let Some(record) = entry(TRANSFER_RECORDS.get_ptr_mut(slot))
    {
        record.transfer.bytes = result.max(0) as u32;
        record.transfer.is_write = is_write.into();
        record.transfer.time = time;
        describe(sock, thread, connection, record);
        if deserves_stack(connection, &record.transfer) {
            let switch = if is_write { &WRITE_STACKS } else { &READ_STACKS };
            thread.state::<Trail>().log_stack(switch, log::header(kind::STACK));
        }
        send(thread, connection, record);
    }
}

/// Fills in the record, which has its length, its direction and its time already.
#[inline(never)]
fn describe(
    sock: Sock<impl Pointer>,
    thread: &mut Thread,
    connection: &mut Connection,
    record: &mut Record,
) {
    let task = TypedTask::current();
    let time = record.transfer.time;
    schedule::is_running(task.untyped(), thread, time);
    let transfer = &mut record.transfer;
    transfer.tag = tag::TRANSFER;
    transfer.tid = thread.tid;
    transfer.process = task.process_of(thread.pid);
    transfer.group = thread.membership.group;
    transfer.socket = connection.socket;
    transfer.arrived = time;
    let inode = sock.inode();
    transfer.is_garbled = (core::mem::replace(&mut transfer.socket.inode, inode) != inode).into();
    transfer.is_lower_bound = 0;
    transfer.tail_bytes = 0;
    record.head_bytes = 0;
    transfer.follows_loss = connection.has_loss;
    if transfer.is_write == 0 {
        arrivals::date(sock.untyped(), connection, transfer);
    }
    if core::mem::replace(&mut connection.was_write, transfer.is_write) != transfer.is_write {
        connection.budget = TURN_BYTES;
    }

    // io_uring can move bytes as the task returns from any other call.
    let call = Call::returning(task, task.registers());
    let descriptor = call.argument(0) as u32;
    let is_own_call = call.kind().transfer != transfer::NONE
        && (descriptor == connection.descriptor || refers_to(task, descriptor, sock.untyped()));
    transfer.descriptor = if is_own_call { descriptor } else { u32::MAX };
    if is_own_call {
        connection.descriptor = descriptor;
        if PAYLOADS.is_on(thread) {
            payload::copy(record, connection, &call);
        }
    }
    link_ends(task, connection);
}

#[inline(never)]
fn refers_to(task: TypedTask, descriptor: u32, sock: Sock) -> bool {
    File::at(files::table_of(task), descriptor).0 == sock.file()
}

#[inline(always)]
fn link_ends(task: TypedTask, connection: &mut Connection) {
    if connection.socket.is_server != 0 {
        peers::answer_if_sought(task, connection.socket.link);
    } else if core::mem::take(&mut connection.is_new) != 0
        // A service's output often goes to a socket, whose reader it never waits for.
        && connection.descriptor > LAST_STANDARD_DESCRIPTOR
    {
        peers::seek(connection.socket.link);
    }
}

/// An event loop has the code that makes a call on its stack only as that is sent. Any other
/// program has it there as the reply is read too, when it is known to have been slow.
#[inline(never)]
fn deserves_stack(connection: &Connection, transfer: &Transfer) -> bool {
    let waited = transfer.time.wrapping_sub(connection.last_write) >> SLOW_REPLY_SHIFT;
    let class = match transfer.is_write {
        _ if connection.socket.is_server != 0 => return false,
        0 if waited == 0 || connection.last_read > connection.last_write => return false,
        // Replies that are much slower than the rest get an allowance of their own.
        0 => 1 + u64::from(waited >= 8) + u64::from(waited >= 64) + u64::from(waited >= 512),
        _ => 0,
    };
    sampling::admits_stack(sampling::place_of(TypedTask::current(), class), transfer.time)
}

#[inline(never)]
fn send(thread: &mut Thread, connection: &mut Connection, record: &mut Record) {
    let transfer = &mut record.transfer;
    let time = transfer.time;
    let kind = if transfer.is_write != 0 {
        connection.last_write = time;
        kind::WRITE
    } else {
        connection.last_read = time;
        kind::READ
    };
    let trail = thread.state::<Trail>();
    if let Some(mark) = log::append(&mut trail.last, log::header(kind)) {
        let socket = &transfer.socket;
        *mark = Mark { time, link: socket.link, is_server: socket.is_server.into() };
    }
    transfer.position = trail.last;
    let copied = opaque(record.head_bytes as usize) % (TURN_BYTES as usize + 1);
    connection.has_loss = (!ring::send(record, size_of::<Transfer>() + copied)).into();
}
