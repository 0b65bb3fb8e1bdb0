//! Copying the bytes of a read or a write from the target's buffers. The task's saved registers
//! still have the arguments of its system call.

use tracer_ebpf::call::DENSE_NUMBERS;
use tracer_ebpf::requests::{EDGE_BYTES, HTTP_REPLY_BYTES, TURN_BYTES, Transfer, buffer};
use zerocopy::{FromBytes, IntoBytes};

use super::connection::Connection;
use crate::memory::{Current, Memory};
use crate::switch::settings;
use crate::sys::{iterate, opaque, setting};
use crate::syscall::Call;

/// The pieces of a `writev` after so many are not read.
const MAX_PIECES: u64 = 256;
/// A smaller transfer costs no more to copy than to look at first.
const SMALL_BYTES: u32 = 256;
/// Where `msghdr` has `msg_iov`, which `msg_iovlen` follows.
const MESSAGE_VECTOR: u64 = 16;

settings! {
    /// One of [`buffer`], for each ABI and system call.
    SOCKET_BUFFERS: [[u8; DENSE_NUMBERS]; 2];
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Record {
    pub transfer: Transfer,
    /// Twice what is used: see [`Memory::read_part`].
    head: [u8; 2 * (TURN_BYTES as usize + 1)],
    /// How much of `head` is to be filled, and afterwards how much has been.
    pub head_bytes: u32,
    /// How many of the transfer's bytes are in the pieces so far.
    passed: u32,
}

/// Copies as much as the connection's budget allows.
#[inline(never)]
pub fn copy(record: &mut Record, connection: &mut Connection, call: &Call) {
    if call.number as u32 >= DENSE_NUMBERS as u32 {
        return;
    }
    let buffers = &SOCKET_BUFFERS[opaque(call.compat.into()) % 2];
    let address = call.argument(1);
    let [vector, count] = match setting(&buffers[opaque(call.number as usize) % DENSE_NUMBERS]) {
        buffer::PLAIN => {
            plan(record, connection, address);
            return copy_piece(record, address, record.transfer.bytes);
        }
        buffer::VECTOR => [address, call.argument(2)],
        buffer::MESSAGE => Current.read_or_zero(address.wrapping_add(MESSAGE_VECTOR)),
        _ => return,
    };
    plan(record, connection, Current.read_or_zero(vector));
    iterate(count.min(MAX_PIECES) as u32, (), |(), index| {
        let [address, length]: [u64; 2] =
            Current.read_or_zero(vector.wrapping_add(16 * u64::from(index)));
        let left = record.transfer.bytes.wrapping_sub(record.passed);
        copy_piece(record, address, length.min(left.into()) as u32);
        record.passed < record.transfer.bytes
    });
    record.head_bytes = record.head_bytes.min(record.passed);
}

/// Decides how many bytes to copy of the transfer that begins at `address`.
#[inline(never)]
fn plan(record: &mut Record, connection: &mut Connection, address: u64) {
    let bytes = record.transfer.bytes;
    if bytes > SMALL_BYTES {
        match Current.read_or_zero::<[u8; 8]>(address) {
            [b'H', b'T', b'T', b'P', b'/', b'1', b'.', _] => connection.budget = HTTP_REPLY_BYTES,
            // A TLS record of application data.
            [0x17, 3, 1..=3, ..] => connection.budget = 0,
            _ => {}
        }
    }
    let allowed = connection.budget.max(2 * EDGE_BYTES);
    record.head_bytes = if bytes <= allowed { bytes } else { allowed - EDGE_BYTES };
    connection.budget = connection.budget.saturating_sub(bytes);
    record.passed = 0;
}

#[inline(never)]
fn copy_piece(record: &mut Record, address: u64, bytes: u32) {
    let offset = record.passed;
    let wanted = bytes.min(record.head_bytes.saturating_sub(offset));
    if wanted > 0 && !Current.read_part(&mut record.head, offset, wanted, address) {
        record.head_bytes = offset;
    }
    record.passed = offset.wrapping_add(bytes);
    let transfer = &mut record.transfer;
    let tail = (bytes - wanted).min(EDGE_BYTES);
    if record.passed == transfer.bytes
        && tail > 0
        && Current.read_start(&mut transfer.tail, tail, address + u64::from(bytes - tail))
    {
        transfer.tail_bytes = tail as u8;
    }
}
