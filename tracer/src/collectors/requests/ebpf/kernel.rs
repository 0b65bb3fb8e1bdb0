//! What the kernel's part of this collector is loaded with.

use std::sync::LazyLock;

use aya::programs::perf_event::SoftwareEvent;
use tracer_ebpf::call::DENSE_NUMBERS;
use tracer_ebpf::requests::buffer;

use crate::arch::calls::ARCHITECTURE;
use crate::backend::ebpf::events::Event;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::probes::has_tracepoint;
use crate::backend::ebpf::recorder::cpus;
use crate::backend::ebpf::setup::Setup;
use crate::collectors::requests::COLLECTOR;
use crate::model::calls::Abi;
use crate::model::plan::Needs;

const RING_BYTES: u32 = 16 << 20;
const SOCKET_SLOTS: u32 = 1 << 16;
/// Enough to name the function behind a run of some milliseconds, at a fifth of a profile's cost.
const SAMPLES_PER_SECOND: u32 = 199;

const MEMBERS: [(&str, &str); 14] = [
    ("FAULTS_BY_SAMPLE", "task_struct.min_flt"),
    ("SOCK_SOCKET", "sock.sk_socket"),
    ("SOCK_TYPE", "sock.sk_type"),
    ("SOCK_OWN_ADDRESS", "sock_common.skc_rcv_saddr"),
    ("SOCK_OWN_ADDRESS6", "sock_common.skc_v6_rcv_saddr"),
    ("SOCK_QUEUE_LENGTH", "sock.sk_receive_queue.qlen"),
    ("SOCKET_FILE", "socket.file"),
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
    static HAS_SOCKET_HOOKS: LazyLock<bool> = LazyLock::new(|| has_tracepoint("sock_recv_length"));
    for switch in ["REQUESTS", "READ_STACKS", "WRITE_STACKS", "REQUEST_SAMPLES"] {
        setup.take_stacks(switch);
    }
    setup.members.extend(MEMBERS);
    setup.time_waits();
    setup.set("SHEDS_TRANSFERS", u8::from(needs.options.is_optional(COLLECTOR.name)));
    if needs.for_diagnosis {
        setup.set("FOLLOWS_THREADS", 1u8);
        setup.looks_at_tasks = true;
    }
    setup.hooks.insert(Hook::SchedWaking);
    if *HAS_SOCKET_HOOKS {
        setup
            .hooks
            .extend(["sk_data_ready", "sock_recv_length", "sock_send_length"].map(Hook::Own));
        setup.set("ARRIVAL_MASK", SOCKET_SLOTS - 1);
        setup.map_sizes.insert("ARRIVALS", SOCKET_SLOTS);
    } else {
        setup.hooks.insert(Hook::Own("requests_at_sys_exit"));
    }
    setup.programs.insert(Program::Scan("end_trails"));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("begin_trails")));
    let timer = Event {
        kind: SoftwareEvent::CpuClock,
        frequency: Some(SAMPLES_PER_SECOND),
        if_refused: Some("a request's time on a CPU has no stacks"),
    };
    setup.events.insert("sample_request", timer);

    if !needs.no_payload {
        setup.set("SOCKET_BUFFERS", ARCHITECTURE.abis.map(buffers));
    }
    setup.set("CONNECTION_MASK", SOCKET_SLOTS - 1);
    setup.set("REQUEST_WAKEUP_BYTES", RING_BYTES / 8);
    setup.set("REQUEST_LOG_MASK", log_entries() - 1);
    setup.map_sizes.extend([
        ("CONNECTIONS", SOCKET_SLOTS),
        ("REQUEST_RING", RING_BYTES),
        ("TRANSFER_RECORDS", 2 * cpus()),
        ("REQUEST_LOG_HEADS", cpus()),
        ("REQUEST_LOG", cpus() * log_entries()),
    ]);
}

/// For each CPU: 8 MiB of them, or less where all would take more than 64.
fn log_entries() -> u32 {
    ((1 << 20) / cpus().next_power_of_two()).clamp(1 << 13, 1 << 17)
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
