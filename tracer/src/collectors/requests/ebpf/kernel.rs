//! What the kernel's part of this collector is loaded with.

use aya::programs::perf_event::SoftwareEvent;
use tracer_ebpf::call::DENSE_NUMBERS;
use tracer_ebpf::requests::buffer;

use super::effort::Effort;
use crate::arch::calls::ARCHITECTURE;
use crate::backend::ebpf::events::Event;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::probes::has_socket_hooks;
use crate::backend::ebpf::setup::Setup;
use crate::backend::ebpf::sys::cpus;
use crate::collectors::requests::COLLECTOR;
use crate::model::calls::Abi;
use crate::model::plan::Needs;

const SOCKET_SLOTS: u32 = 1 << 16;

const MEMBERS: [(&str, &str); 12] = [
    ("FAULTS_BY_SAMPLE", "task_struct.min_flt"),
    ("SOCK_TYPE", "sock.sk_type"),
    ("SOCK_OWN_ADDRESS", "sock_common.skc_rcv_saddr"),
    ("SOCK_OWN_ADDRESS6", "sock_common.skc_v6_rcv_saddr"),
    ("SOCK_QUEUE_LENGTH", "sock.sk_receive_queue.qlen"),
    ("TCP_READ_SEQUENCE", "tcp_sock.copied_seq"),
    ("TCP_LAST_SEGMENT_US", "tcp_sock.tcp_mstamp"),
    ("UNIX_PEER", "unix_sock.peer"),
    ("UNIX_ADDRESS", "unix_sock.addr"),
    ("UNIX_ADDRESS_USERS", "unix_address.refcnt"),
    ("UNIX_ADDRESS_LENGTH", "unix_address.len"),
    ("UNIX_ADDRESS_NAME", "unix_address.name"),
];

/// Adds the switches, the hooks and the maps.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    let effort = Effort::of(needs);
    for switch in ["REQUESTS", "READ_STACKS", "WRITE_STACKS", "REQUEST_SAMPLES"] {
        setup.take_stacks(switch);
    }
    setup.members.extend(MEMBERS);
    setup.time_waits();
    setup.set("STACK_INTERVAL_NS", 1_000_000_000 / effort.stacks_per_second);
    if needs.for_history || needs.options.is_optional(COLLECTOR.name) {
        setup.set("BUSY_TRANSFERS", effort.busy_transfers);
    }
    if needs.for_diagnosis {
        setup.set("PROGRESS_NS", effort.progress_ns);
        setup.looks_at_tasks = true;
    }
    setup.hooks.insert(Hook::SchedWaking);
    if has_socket_hooks() {
        setup.hooks.extend(Hook::ON_SOCKETS);
        setup.hooks.insert(Hook::Own("sk_data_ready"));
        setup.set("ARRIVAL_MASK", SOCKET_SLOTS - 1);
        setup.map_sizes.insert("ARRIVALS", SOCKET_SLOTS);
    } else {
        setup.hooks.insert(Hook::Own("requests_at_sys_exit"));
    }
    setup.programs.insert(Program::Scan("flush_trails"));
    if needs.for_history {
        setup.programs.insert(Program::Scan("scan_long_waits"));
    } else if setup.targets_may_run_already {
        setup.programs.insert(Program::Scan("begin_trails"));
    }
    let timer = Event {
        kind: SoftwareEvent::CpuClock,
        frequency: Some(effort.samples_per_second),
        if_refused: Some("a request's time on a CPU has no stacks"),
    };
    setup.events.insert("sample_request", timer);

    if !needs.no_payload {
        setup.switch_on("PAYLOADS");
    }
    setup.set("SOCKET_BUFFERS", ARCHITECTURE.abis.map(buffers));
    setup.set("CONNECTION_MASK", SOCKET_SLOTS - 1);
    setup.set("REQUEST_WAKEUP_BYTES", effort.ring_bytes / 8);
    setup.set("REQUEST_LOG_MASK", log_entries(effort) - 1);
    setup.map_sizes.extend([
        ("CONNECTIONS", SOCKET_SLOTS),
        ("REQUEST_RING", effort.ring_bytes),
        ("TRANSFER_RECORDS", 2 * cpus()),
        ("REQUEST_LOG_HEADS", cpus()),
        ("REQUEST_LOG", cpus() * log_entries(effort)),
    ]);
}

/// With more than eight CPUs, they share what eight would have.
fn log_entries(effort: Effort) -> u32 {
    (8 * effort.log_entries / cpus().next_power_of_two()).clamp(1 << 13, effort.log_entries)
}

/// Returns where each system call has its bytes. A 32-bit program's `iovec` is not read.
fn buffers(abi: Abi) -> [u8; DENSE_NUMBERS] {
    std::array::from_fn(|number| match abi.syscall_name(number as i64).unwrap_or_default() {
        "read" | "write" | "recv" | "recvfrom" | "send" | "sendto" => buffer::PLAIN,
        _ if abi.is_32_bit() => buffer::NONE,
        "readv" | "writev" | "preadv2" | "pwritev2" => buffer::VECTOR,
        "recvmsg" | "sendmsg" => buffer::MESSAGE,
        _ => buffer::NONE,
    })
}
