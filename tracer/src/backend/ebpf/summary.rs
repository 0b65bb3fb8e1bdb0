//! Reading the threads' accounts.

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, MapData};
use tracer_ebpf::schedule::{
    AccountRecord, INVISIBLE, TaskName, WaitKey, WaitTotal, handover, object,
};
use tracer_ebpf::status::Status;
use zerocopy::IntoBytes;

use super::architecture::ARCHITECTURE;
use super::clock::Clock;
use super::maps::{self, Plain};
use super::probes::Probes;
use super::reader::{Detail, Opened, Reader};
use super::setup::{Hook, Program, Setup};
use crate::model::calls::Call;
use crate::model::input::Snapshot;
use crate::model::name::{Comm, from_buffer};
use crate::model::plan::Plan;
use crate::model::summary::{Blocked, Object, Task, ThreadAccount, Times};

/// The accounts of ended threads are taken out of the kernel in batches of this size.
const THREADS_PER_COLLECTION: u64 = 4096;

/// Adds what the summary needs.
pub fn set_up(plan: &Plan, setup: &mut Setup) {
    if plan.needs.summary {
        setup.config.summary = 1;
        setup.map_sizes.extend([("ACCOUNTS", 1 << 17), ("WAITS", 1 << 19)]);
        setup.time_waits();
        setup.hooks.insert(Hook::SchedWaking);
        setup.programs.insert(Program::Scan("publish_accounts"));
        setup
            .programs
            .extend(plan.targets.may_run_already().then_some(Program::Scan("open_accounts")));
    }
}

struct Accounts {
    published: HashMap<MapData, u64, Plain<AccountRecord>>,
    waits: HashMap<MapData, Plain<WaitKey>, Plain<WaitTotal>>,
    /// By serial number, which is the order in which the threads came.
    records: BTreeMap<u64, AccountRecord>,
    targets_may_run: bool,
    /// How many threads had ended at the last collection.
    collected: u64,
}

/// Opens the reader of the threads' accounts.
pub fn open(probes: &mut Probes, plan: &Plan, _: Clock) -> Opened {
    if !plan.needs.summary {
        return Ok(None);
    }
    Ok(Some(Box::new(Accounts {
        published: probes.take_map("ACCOUNTS")?,
        waits: probes.take_map("WAITS")?,
        records: BTreeMap::new(),
        targets_may_run: plan.targets.may_run_already(),
        collected: 0,
    })))
}

impl Reader for Accounts {
    fn begin(&mut self, probes: &mut Probes) -> Result<()> {
        if self.targets_may_run { probes.run_over_tasks("open_accounts") } else { Ok(()) }
    }

    fn poll(&mut self, status: &Status) -> Result<()> {
        if status.ended > self.collected + THREADS_PER_COLLECTION {
            self.collected = status.ended;
            self.collect()?;
        }
        Ok(())
    }

    fn flush(&mut self, probes: &mut Probes) -> Result<()> {
        probes.run_over_tasks("publish_accounts")
    }

    fn fill(&mut self, snapshot: &mut Snapshot, _: &Status, detail: Detail) -> Result<()> {
        if detail == Detail::Whole {
            snapshot.threads = self.read()?;
        }
        Ok(())
    }
}

impl Accounts {
    /// Makes room for more threads to end.
    fn collect(&mut self) -> Result<()> {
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

    fn read(&mut self) -> Result<Vec<ThreadAccount>> {
        self.collect()?;
        let mut threads: BTreeMap<_, _> =
            self.records.iter().map(|(serial, record)| (*serial, thread(record))).collect();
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
            let listed = thread.blocked.iter().map(|wait| wait.ns).sum();
            let ns = record.unlisted_ns.min(thread.times.blocked_ns.saturating_sub(listed));
            thread
                .blocked
                .extend((ns > 0).then(|| blocked(&record.blocked_on, WaitTotal { ns, count: 0 })));
        }
        Ok(threads.into_values().collect())
    }
}

/// Converts the kernel programs' name for a task to a `Task`.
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
