//! Telling the kernel programs what each system call is.

use tracer_ebpf::call::{CallKind, table, transfer};
use tracer_ebpf::config::Config;
use tracer_ebpf::schedule::subject;

use crate::arch::calls::ARCHITECTURE;
use crate::model::calls::{CallTable, Operation, base_name};

/// Fills in what each number means.
pub fn describe_calls(config: &mut Config) {
    for (kinds, abi) in config.call_kinds.iter_mut().zip(ARCHITECTURE.abis) {
        for (kind, number) in kinds.iter_mut().zip(0..) {
            let name = abi.syscall_name(number).unwrap_or_default();
            *kind = kind_of(name);
            if name == "execve" && !abi.is_32_bit() {
                config.execve = number as i32;
            }
        }
    }
    for (number, name) in CallTable::Socketcall.operations() {
        config.socket_transfers[number as usize] = kind_of(&name.to_lowercase()).transfer;
    }
}

fn kind_of(name: &str) -> CallKind {
    let (table, socket_operation) = match Operation::of(name) {
        Some(Operation::Futex) => (table::FUTEX, None),
        Some(Operation::Fcntl) => (table::FCNTL, None),
        Some(Operation::Multiplexed) => (table::SOCKET, None),
        Some(Operation::Socket(number)) => (table::SOCKET, Some(number)),
        None => (0, None),
    };
    let name = base_name(name);
    // Of the positioned calls only the `v2` pair works on a socket, with an offset of -1.
    let transfer = match name {
        "read" | "readv" | "preadv2" => transfer::READ,
        "recv" | "recvfrom" => transfer::RECV,
        "recvmsg" => transfer::RECVMSG,
        "recvmmsg" => transfer::RECVMMSG,
        "write" | "writev" | "pwritev2" | "send" | "sendto" | "sendmsg" => transfer::WRITE,
        "sendmmsg" => transfer::SENDMMSG,
        "sendfile" => transfer::SENDFILE,
        "splice" => transfer::SPLICE,
        "getsockopt" => transfer::GETSOCKOPT,
        "io_uring_enter" | "io_submit" => transfer::ASYNCHRONOUS,
        "socketcall" => transfer::MULTIPLEXED,
        _ => transfer::NONE,
    };
    let subject = match name {
        "futex" => subject::FUTEX,
        "poll" | "ppoll" => subject::POLL,
        "select" | "_newselect" | "pselect6" => subject::SELECT,
        "socket" | "socketpair" | "socketcall" | "io_uring_enter" | "io_submit" => subject::NONE,
        "pread" | "pwrite" | "preadv" | "pwritev" | "fsync" | "fdatasync" | "sync_file_range"
        | "flock" | "fcntl" | "ioctl" | "fallocate" | "ftruncate" | "getdents"
        | "copy_file_range" => subject::DESCRIPTOR,
        _ if transfer != transfer::NONE || socket_operation.is_some() => subject::DESCRIPTOR,
        _ => subject::NONE,
    };
    let socket_operation = socket_operation.unwrap_or(0) as u8;
    CallKind { table: table as u8, socket_operation, transfer, subject }
}
