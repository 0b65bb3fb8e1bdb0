//! What the kernel's description of a wait means.

use std::net::{Ipv6Addr, SocketAddr};

use tracer_ebpf::schedule::{WaitKey, WaitTotal, handover, object};

use crate::arch::calls::ARCHITECTURE;
use crate::backend::ebpf::recorder::task;
use crate::collectors::summary::account::{Blocked, Object};
use crate::model::calls::Call;
use crate::model::name::from_buffer;
use crate::model::task::Task;

/// Tells whether the task is a `ksoftirqd`, which wakes threads on a device's behalf.
fn runs_softirqs(task: &Task) -> bool {
    task.comm.bytes().starts_with(b"ksoftirqd/")
}

/// Converts the kernel's key and total for one kind of wait to a `Blocked`.
pub fn blocked(key: &WaitKey, total: WaitTotal) -> Blocked {
    let abi = ARCHITECTURE.abis[usize::from(key.is_compat != 0)];
    Blocked {
        call: (key.call != -1).then(|| Call::syscall(abi, key.call.into()).name),
        object: object_of(key),
        is_io: key.is_io != 0,
        woken_by: (key.other.id != 0)
            .then(|| task(&key.other))
            .filter(|waker| !runs_softirqs(waker)),
        is_handed_over: key.handover != handover::NONE,
        was_held: key.handover == handover::AFTER_HOLDING,
        wakeups: total.count,
        ns: total.ns,
        longest_ns: 0,
    }
}

fn object_of(WaitKey { object, bytes, .. }: &WaitKey) -> Object {
    let name = || from_buffer(bytes).into_owned();
    let port = u16::from_be_bytes([bytes[object::PORT_AT], bytes[object::PORT_AT + 1]]);
    match *object {
        object::FILE => Object::File(name()),
        object::DEVICE => Object::Device(name()),
        object::PIPE => Object::Pipe,
        object::PEER => Object::Peer(SocketAddr::new(
            Ipv6Addr::from(bytes.as_chunks::<16>().0[0]).to_canonical(),
            port,
        )),
        object::CLIENT => Object::Clients(port),
        object::LOCAL_SOCKET => Object::LocalSocket,
        object::FUTEX | object::MUTEX => {
            let address = u64::from_ne_bytes(bytes.as_chunks().0[0]);
            Object::Futex { address, is_mutex: *object == object::MUTEX }
        }
        object::FAULT => Object::Fault,
        object::STOPPED => Object::Stopped,
        object::KERNEL => Object::Kernel,
        _ => Object::Unknown,
    }
}
