//! Reading the threads' accounts.

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, MapData};
use tracer_ebpf::schedule::{
    AccountRecord, INVISIBLE, TaskName, WaitKey, WaitTotal, handover, object,
};
use zerocopy::IntoBytes;

use super::config::ARCHITECTURE;
use super::maps::{self, Plain};
use super::probes::Probes;
use crate::model::calls::Call;
use crate::model::name::{Comm, from_buffer};
use crate::model::plan::Needs;
use crate::model::summary::{Blocked, Object, Task, ThreadAccount, Times};

pub fn map_sizes(needs: &Needs) -> [(&'static str, u32); 2] {
    [("ACCOUNTS", 1 << 17), ("WAITS", 1 << 19)]
        .map(|(map, size)| (map, if needs.summary { size } else { 1 }))
}

pub struct Accounts {
    published: HashMap<MapData, u64, Plain<AccountRecord>>,
    waits: HashMap<MapData, Plain<WaitKey>, Plain<WaitTotal>>,
    /// By serial number, which is the order in which the threads came.
    records: BTreeMap<u64, AccountRecord>,
}

impl Accounts {
    pub fn new(probes: &mut Probes) -> Result<Self> {
        Ok(Self {
            published: probes.take_map("ACCOUNTS")?,
            waits: probes.take_map("WAITS")?,
            records: BTreeMap::new(),
        })
    }

    /// Makes room for more threads to end.
    pub fn collect(&mut self) -> Result<()> {
        let mut published = Vec::new();
        maps::read_all(self.published.map(), |serial: &u64, record: &[AccountRecord]| {
            published.push((*serial, record[0]))
        })?;
        for (serial, record) in published.into_iter().filter(|(_, record)| record.until != 0) {
            if record.has_ended != 0 {
                // It may have been read while its thread was still writing it.
                self.records.insert(serial, self.published.get(&serial, 0)?.0);
                self.published.remove(&serial)?;
            } else {
                self.records.insert(serial, record);
            }
        }
        Ok(())
    }

    pub fn read(&mut self) -> Result<Vec<ThreadAccount>> {
        self.collect()?;
        let mut threads: BTreeMap<_, _> =
            self.records.iter().map(|(serial, it)| (*serial, thread(it))).collect();
        maps::read_all(self.waits.map(), |key: &WaitKey, total: &[WaitTotal]| {
            match threads.get_mut(&key.thread) {
                Some(thread) if key.object == object::CPU => {
                    thread.behind.push((task(&key.other), total[0].ns))
                }
                Some(thread) => thread.blocked.push(blocked(key, total[0])),
                None => {}
            }
        })?;
        for (thread, record) in threads.values_mut().zip(self.records.values()) {
            // If the wait has ended since the record was made, it is in the list already.
            let listed = thread.blocked.iter().map(|it| it.ns).sum();
            let ns = record.unlisted_ns.min(thread.times.blocked_ns.saturating_sub(listed));
            thread
                .blocked
                .extend((ns > 0).then(|| blocked(&record.blocked_on, WaitTotal { ns, count: 0 })));
        }
        Ok(threads.into_values().collect())
    }
}

/// The task that the kernel programs have named.
pub fn task(name: &TaskName) -> Task {
    Task {
        id: Some(name.id).filter(|id| *id != INVISIBLE),
        comm: Comm::new(name.name.as_bytes()),
        instance: name.instance.into(),
    }
}

fn thread(record: &AccountRecord) -> ThreadAccount {
    let AccountRecord { account, cpu_ns, user_ticks, kernel_ticks, .. } = *record;
    let lifetime_ns = record.until.saturating_sub(account.began);
    // The scheduler starts a woken thread's CPU clock a little before it switches to it. That
    // overlap counts once, as the CPU time that the thread's own clock shows.
    let on_cpu_ns = cpu_ns.min(account.running_ns + account.runnable_ns);
    let runnable_ns = account.runnable_ns - on_cpu_ns.saturating_sub(account.running_ns);
    let kernel_share = kernel_ticks as f64 / (user_ticks + kernel_ticks).max(1) as f64;
    let times = Times {
        lifetime_ns,
        on_cpu_ns,
        runnable_ns,
        stolen_ns: account.running_ns.saturating_sub(on_cpu_ns),
        blocked_ns: account.blocked_ns,
        kernel_ns: ((on_cpu_ns as f64 * kernel_share) as u64).min(on_cpu_ns),
        throttled_ns: account.throttled_ns.min(runnable_ns),
    };
    let [process, comm] = [record.process, record.thread].map(|name| task(&name).comm);
    ThreadAccount {
        serial: account.serial,
        lacks_kernel_time: false,
        pid: record.process.id,
        instance: record.process.instance.into(),
        tid: record.thread.id,
        process,
        comm,
        times,
        blocked: Vec::new(),
        behind: Vec::new(),
    }
}

/// It wakes a thread on a device's behalf.
fn runs_softirqs(task: &Task) -> bool {
    task.comm.bytes().starts_with(b"ksoftirqd/")
}

pub fn blocked(key: &WaitKey, total: WaitTotal) -> Blocked {
    let abi = ARCHITECTURE.abis[usize::from(key.is_compat != 0)];
    Blocked {
        call: (key.call != -1).then(|| Call::syscall(abi, key.call.into()).name),
        object: object_of(key),
        is_io: key.is_io != 0,
        woken_by: (key.other.id != 0).then(|| task(&key.other)).filter(|it| !runs_softirqs(it)),
        is_handed_over: key.handover != handover::NONE,
        was_held: key.handover == handover::AFTER_HOLDING,
        wakeups: total.count,
        ns: total.ns,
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
