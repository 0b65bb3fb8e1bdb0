//! When the bytes that are being read came into their socket.
//!
//! A connection that is still in a listen queue belongs to no process yet, so arrivals are noted
//! for the whole machine, in a table in which a socket simply takes the slot of its hash.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::requests::{Transfer, family};
use zerocopy::{FromBytes, IntoBytes};

use super::connection::{Connection, Sock};
use crate::cost;
use crate::files::{AF_INET, AF_INET6, AF_UNIX};
use crate::kernel::{Member, Typed, TypedTask};
use crate::switch::settings;
use crate::sys::{entry, now, setting};
use tracer_ebpf::cost::work;

settings! {
    /// One less than the slots of the table, which are a power of two; 0 if there is no hook.
    ARRIVAL_MASK: u32;
    SOCK_QUEUE_LENGTH: Member;
    TCP_READ_SEQUENCE: Member;
    TCP_LAST_SEGMENT_US: Member;
}

#[btf_map]
static ARRIVALS: Array<Arrival, 1> = Array::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Arrival {
    /// For TCP, the ports and the sequence number of the first unread byte. For a Unix socket, its
    /// address.
    key: u64,
    time: u64,
}

#[inline(always)]
fn slot(socket: u64) -> Option<&'static mut Arrival> {
    let hash = (socket.wrapping_mul(HASH_MULTIPLIER) >> 32) as u32;
    entry(ARRIVALS.get_ptr_mut(hash & setting(&ARRIVAL_MASK)))
}

#[btf_tracepoint(function = "sk_data_ready")]
fn sk_data_ready(context: BtfTracePointContext) -> i32 {
    cost::measure(work::SOCKETS, TypedTask::current, || arrived(Typed::new(context.arg(0))))
}

#[inline(always)]
fn arrived(sock: Typed) {
    match sock.read(Field::SockFamily) {
        AF_INET | AF_INET6 if let Some(tcp) = sock.as_tcp_sock() => {
            let peer = u16::from_be(sock.read(Field::SockPeerPort));
            let ports = u64::from(peer) << 16 | u64::from(sock.read::<u16>(Field::SockOwnPort));
            let unread: u32 = tcp.read_member(&TCP_READ_SEQUENCE);
            let key = ports << 32 | u64::from(unread);
            if let Some(arrival) = slot(ports).filter(|arrival| arrival.key != key) {
                *arrival = Arrival { key, time: now() };
            }
        }
        AF_UNIX if sock.read_member::<u32>(&SOCK_QUEUE_LENGTH) == 1 => {
            let key = Sock(sock.address()).number();
            slot(key).into_iter().for_each(|arrival| *arrival = Arrival { key, time: now() });
        }
        _ => {}
    }
}

/// Fills in when the first byte of a read arrived, or else the latest time at which it can have.
#[inline(never)]
pub fn date(sock: Sock, connection: &Connection, read: &mut Transfer) {
    let is_tcp = connection.socket.family == family::TCP;
    if setting(&ARRIVAL_MASK) != 0 {
        let [socket, key] = if is_tcp {
            let ports = connection.socket.link as u32;
            let ports = ports.rotate_left(if connection.socket.is_server != 0 { 0 } else { 16 });
            let first = sock.0.read_member::<u32>(&TCP_READ_SEQUENCE).wrapping_sub(read.bytes);
            [ports.into(), u64::from(ports) << 32 | u64::from(first)]
        } else {
            [sock.number(); 2]
        };
        // What a Unix socket still held at the last read has had no arrival of its own.
        if let Some(arrival) = slot(socket)
            && arrival.key == key
            && (is_tcp || arrival.time > connection.last_read)
        {
            read.arrived = arrival.time.min(read.time);
            return;
        }
    }
    read.is_lower_bound = 1;
    if is_tcp {
        // It is rounded down, and any later segment moves it.
        let microseconds: u64 = sock.0.read_member(&TCP_LAST_SEGMENT_US);
        read.arrived = read.time.min((microseconds + 1) * 1000);
    }
}
