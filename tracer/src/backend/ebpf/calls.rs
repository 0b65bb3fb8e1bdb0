//! Telling the kernel programs what each system call is, and reading their counts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use aya::maps::{MapData, PerCpuArray, PerCpuHashMap};
use tracer_ebpf::call::{CallKey, CallKind, CallTotals, DENSE_NUMBERS, table, transfer};
use tracer_ebpf::config::Config;
use tracer_ebpf::schedule::subject;
use tracer_ebpf::status::Status;

use super::architecture::ARCHITECTURE;
use super::clock::Clock;
use super::maps::Plain;
use super::probes::Probes;
use super::reader::{Detail, Opened, Reader};
use super::setup::{Hook, Setup};
use crate::model::calls::{Call, CallStats, CallTable, Operation, Returns, base_name};
use crate::model::input::Snapshot;
use crate::model::plan::{Needs, Plan};

const SECCOMP_NOTE: &str =
    "a traced thread has a seccomp filter; any calls that it refuses are not counted";

/// Adds what the call tables need.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    let Needs { call_tables, latency, .. } = &plan.needs;
    describe_calls(&mut setup.config);
    setup.config.count_syscalls = call_tables.contains(&CallTable::Syscall).into();
    setup.config.count_operations =
        call_tables.iter().any(|table| *table != CallTable::Syscall).into();
    setup.config.time_calls = (*latency).into();
    // This map has the calls with unusual numbers, and with `--latency` the buckets of all calls.
    setup.map_sizes.insert("SPARSE_CALLS", if *latency { 1 << 16 } else { 1 << 12 });
    setup.hooks.extend((!call_tables.is_empty()).then_some(Hook::SysEnter));
    setup.hooks.extend(latency.then_some(Hook::SysExit));
}

/// Other features need to know what a call is, too.
fn describe_calls(config: &mut Config) {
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

struct CallCounters {
    tables: BTreeSet<CallTable>,
    dense: PerCpuArray<MapData, [u64; DENSE_NUMBERS]>,
    sparse: PerCpuHashMap<MapData, Plain<CallKey>, Plain<CallTotals>>,
}

/// Opens the reader of the call tables.
pub fn open(probes: &mut Probes, plan: &Plan, _: Clock) -> Opened {
    if plan.needs.call_tables.is_empty() {
        return Ok(None);
    }
    Ok(Some(Box::new(CallCounters {
        tables: plan.needs.call_tables.clone(),
        dense: probes.take_map("DENSE_CALLS")?,
        sparse: probes.take_map("SPARSE_CALLS")?,
    })))
}

impl Reader for CallCounters {
    fn fill(&mut self, snapshot: &mut Snapshot, status: &Status, _: Detail) -> Result<()> {
        if status.filtered != 0 && self.tables.contains(&CallTable::Syscall) {
            snapshot.quality.note(SECCOMP_NOTE);
        }
        snapshot.calls = self.read()?;
        Ok(())
    }
}

impl CallCounters {
    fn read(&self) -> Result<Vec<CallStats>> {
        let mut rows = BTreeMap::<(u16, i32), (u64, Returns)>::new();
        // Returns are read first, so that a snapshot never has more of them than of entries.
        for entry in self.sparse.iter() {
            let (Plain(key), per_cpu) = entry?;
            let (entered, returns) = rows.entry((key.table, key.number)).or_default();
            for Plain(totals) in per_cpu.iter() {
                if key.bucket == CallKey::ENTERED {
                    *entered += totals.count;
                } else {
                    returns.errors += totals.errors;
                    returns.durations.add(key.bucket, totals.count, totals.total_ns);
                }
            }
        }
        for (table, per_cpu) in (0..).zip(self.dense.iter()) {
            for counts in per_cpu?.iter() {
                for (number, count) in (0..).zip(counts).filter(|(_, count)| **count > 0) {
                    rows.entry((table, number)).or_default().0 += count;
                }
            }
        }
        let rows = rows.into_iter().map(|((table, number), (entered, returns))| CallStats {
            call: call(table, number.into()),
            entered,
            returns,
        });
        Ok(rows.filter(|row| row.entered > 0 && self.tables.contains(&row.call.table)).collect())
    }
}

/// Names the system call or operation that the kernel programs count under `table` and `number`.
pub fn call(table: u16, number: i64) -> Call {
    match table {
        table::FUTEX => Call::operation(CallTable::Futex, number),
        table::FCNTL => Call::operation(CallTable::Fcntl, number),
        table::SOCKET => Call::operation(CallTable::Socketcall, number),
        _ => Call::syscall(ARCHITECTURE.abis[usize::from(table == table::COMPAT)], number),
    }
}
