//! Reading the threads' accounts, and the groups' usage.

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};

use anyhow::Result;
use aya::maps::{HashMap, IterableMap, MapData};
use tracer_ebpf::schedule::{
    AccountRecord, WaitKey, WaitRecord, WaitTotal, handover, object, usage,
};
use tracer_ebpf::status::Status;
use zerocopy::FromZeros;

use super::account::{Blocked, Object, ThreadAccount, Times};
use super::tables::add_account;
use super::usage::Usage;
use crate::arch::calls::ARCHITECTURE;
use crate::backend::ebpf::counters::Increment;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::hook::{Hook, Program};
use crate::backend::ebpf::maps::{self, Plain};
use crate::backend::ebpf::probes::Probes;
use crate::backend::ebpf::reader::{Context, Detail, Reader};
use crate::backend::ebpf::recorder::task;
use crate::backend::ebpf::setup::Setup;
use crate::model::calls::Call;
use crate::model::name::from_buffer;
use crate::model::plan::Needs;
use crate::model::slice::ThreadName;
use crate::model::table::Tables;
use crate::model::task::Task;

/// The accounts of ended threads are taken out of the kernel in batches of this size.
const THREADS_PER_COLLECTION: u64 = 4096;

/// Adds what the summary needs.
pub fn set_up(needs: &Needs, setup: &mut Setup) {
    setup.time_waits();
    if needs.for_metrics {
        setup.count("GROUP_USAGE", 0, decode_usage);
        return setup.hooks.extend([Hook::SysEnter, Hook::SysExit]);
    }
    setup.switch_on("THREAD_ACCOUNTS");
    setup.find_member("USER_TIME", "task_struct.utime");
    setup.find_member("KERNEL_TIME", "task_struct.stime");
    setup.map_sizes.extend([("ACCOUNTS", 1 << 17), ("WAITS", 1 << 19)]);
    setup.hooks.insert(Hook::SchedWaking);
    setup.programs.insert(Program::Scan("publish_accounts"));
    setup.programs.extend(setup.targets_may_run_already.then_some(Program::Scan("open_accounts")));
    setup.readers.insert("summary", open);
    super::commands::ebpf::set_up(setup);
}

fn decode_usage(&Increment { number, detail, amount, .. }: &Increment, tables: &mut Tables) {
    let usage = match (detail & usage::KIND_MASK) as u8 {
        usage::ON_CPU => Usage::OnCpu,
        usage::RUNNABLE => Usage::Runnable,
        usage::THROTTLED => Usage::Throttled,
        usage::VOLUNTARY => Usage::VoluntarySwitches,
        usage::INVOLUNTARY => Usage::InvoluntarySwitches,
        usage::BYTES_READ => Usage::BytesRead,
        usage::BYTES_WRITTEN => Usage::BytesWritten,
        _ => {
            let wait = WaitKey {
                call: number,
                is_compat: (detail & usage::IS_COMPAT != 0).into(),
                is_io: (detail & usage::IS_IO != 0).into(),
                object: (detail >> usage::OBJECT_SHIFT) as u8,
                ..WaitKey::new_zeroed()
            };
            Usage::Blocked(blocked(&wait, WaitTotal::default()).on().into())
        }
    };
    tables.add(usage, [amount]);
}

struct Accounts {
    published: HashMap<MapData, u64, Plain<AccountRecord>>,
    waits: HashMap<MapData, Plain<WaitKey>, Plain<WaitRecord>>,
    /// By serial number, which is the order in which the threads came.
    records: BTreeMap<u64, AccountRecord>,
    targets_may_run: bool,
    /// How many threads had ended at the last collection.
    collected: u64,
    /// As of the last slice; the tables are by group.
    last: BTreeMap<u64, Tables>,
    names: BTreeMap<u64, ThreadName>,
}

fn open(context: &mut Context) -> Result<Box<dyn Reader>> {
    Ok(Box::new(Accounts {
        published: context.probes.map("ACCOUNTS")?,
        waits: context.probes.map("WAITS")?,
        records: BTreeMap::new(),
        targets_may_run: context.plan.targets.may_run_already(),
        collected: 0,
        last: BTreeMap::new(),
        names: BTreeMap::new(),
    }))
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

    fn fill(&mut self, draft: &mut Draft, _: &Status, detail: Detail) -> Result<()> {
        if detail == Detail::Brief {
            return Ok(());
        }
        let mut now = BTreeMap::<u64, Tables>::new();
        for (account, record) in self.read()?.into_iter().zip(self.records.values()) {
            let name = add_account(now.entry(record.group).or_default(), account);
            if self.names.insert(name.serial, name) != Some(name) {
                draft.slice.names.threads.insert(name.serial, name);
            }
        }
        for (group, tables) in &now {
            let last = self.last.entry(*group).or_default();
            let gain = &mut draft.group(*group).tables;
            gain.add_gain(tables, last);
            gain.clear_known_maxima(last);
        }
        self.last = now;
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
        let mut threads: BTreeMap<_, _> = self
            .records
            .iter()
            .map(|(serial, record)| (*serial, thread(*serial, record)))
            .collect();
        maps::read_all(self.waits.map(), |key: &WaitKey, record: &[WaitRecord]| {
            let WaitRecord { total, longest_ns } = record[0];
            match threads.get_mut(&key.thread) {
                Some(thread) if key.object == object::CPU => {
                    thread.behind.push((task(&key.other), total.ns))
                }
                Some(thread) => thread.blocked.push(Blocked { longest_ns, ..blocked(key, total) }),
                None => {}
            }
        })?;
        for (thread, record) in threads.values_mut().zip(self.records.values()) {
            // If the wait has ended since the record was made, it is in the list already.
            let listed = thread.blocked.iter().map(|wait| wait.ns).sum();
            let ns = record.unlisted_ns.min(thread.times.blocked_ns.saturating_sub(listed));
            if ns > 0 {
                let wait = blocked(&record.blocked_on, WaitTotal { ns, count: 0 });
                thread.blocked.push(Blocked { longest_ns: ns, ..wait });
            }
        }
        Ok(threads.into_values().collect())
    }
}

fn thread(serial: u64, record: &AccountRecord) -> ThreadAccount {
    let AccountRecord { cpu_ns, user_ticks, kernel_ticks, .. } = *record;
    let lifetime_ns = record.until.saturating_sub(record.began);
    // The scheduler starts a woken thread's CPU clock a little before it switches to it. That
    // overlap counts once, as the CPU time that the thread's own clock shows.
    let on_cpu_ns = cpu_ns.min(record.running_ns + record.runnable_ns);
    let runnable_ns = record.runnable_ns - on_cpu_ns.saturating_sub(record.running_ns);
    let kernel_share = kernel_ticks as f64 / (user_ticks + kernel_ticks).max(1) as f64;
    let times = Times {
        lifetime_ns,
        on_cpu_ns,
        runnable_ns,
        stolen_ns: record.running_ns.saturating_sub(on_cpu_ns),
        blocked_ns: record.blocked_ns,
        kernel_ns: ((on_cpu_ns as f64 * kernel_share) as u64).min(on_cpu_ns),
        throttled_ns: record.throttled_ns.min(runnable_ns),
    };
    let [process, comm] = [record.process, record.thread].map(|name| task(&name).comm);
    ThreadAccount {
        serial,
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
