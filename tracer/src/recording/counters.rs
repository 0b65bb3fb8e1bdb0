//! A snapshot as a flat table of counters, which can be subtracted into slices and added up again.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tracer_ebpf::histogram;

use crate::model::calls::{Call, CallStats};
use crate::model::input::Snapshot;
use crate::model::name::Comm;
use crate::model::profile::ProfileKind;
use crate::model::python::{Function, FunctionStats, GilWait};
use crate::model::summary::{Blocked, Object, Task, ThreadAccount, Times};

/// Sums of plausible values cannot overflow.
pub const MAX_VALUE: u64 = 1 << 62;

/// The values of one counter. Those that it does not use are zero.
pub type Values = [i64; 7];

/// Each comment lists the values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// Entries and errors.
    Call(Call),
    /// Their count and time.
    Returns { call: Call, bucket: u16 },
    /// A count, or a time.
    Stack { profile: ProfileKind, stack: u32 },
    /// Calls, exclusive time and inclusive time.
    Python(Function),
    /// Time.
    Gil {
        waiter_tid: u32,
        holder_tid: u32,
        #[serde(default)]
        instances: u64,
        function: Option<Function>,
    },
    /// The fields of [`Times`].
    Times { thread: u64 },
    /// Time and wakeups.
    Blocked {
        thread: u64,
        call: Option<String>,
        object: Object,
        is_io: bool,
        woken_by: Option<Task>,
        is_handed_over: bool,
        #[serde(default)]
        was_held: bool,
    },
    /// Time.
    Behind { thread: u64, task: Task },
    /// Their count and time.
    Waits { bucket: u16 },
    /// Events.
    Lost(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ThreadName {
    pub serial: u64,
    pid: u32,
    #[serde(default)]
    instance: u64,
    tid: u32,
    process: Comm,
    comm: Comm,
    lacks_kernel_time: bool,
}

impl ThreadName {
    /// Returns the ids and names of a thread, without its times.
    pub fn of(account: &ThreadAccount) -> Self {
        let ThreadAccount { serial, pid, instance, tid, process, comm, lacks_kernel_time, .. } =
            *account;
        Self { serial, pid, instance, tid, process, comm, lacks_kernel_time }
    }

    fn account(self, times: Times) -> ThreadAccount {
        let Self { serial, pid, instance, tid, process, comm, lacks_kernel_time } = self;
        ThreadAccount {
            serial,
            pid,
            instance,
            tid,
            process,
            comm,
            lacks_kernel_time,
            times,
            blocked: Vec::new(),
            behind: Vec::new(),
        }
    }
}

/// Visits the cumulative counters; one may come more than once.
pub fn flatten(snapshot: &Snapshot, mut visit: impl FnMut(Counter, &[u64])) {
    for CallStats { call, entered, returns } in &snapshot.calls {
        visit(Counter::Call(call.clone()), &[*entered, returns.errors]);
        for (bucket, count, ns) in returns.durations.buckets() {
            visit(Counter::Returns { call: call.clone(), bucket }, &[count, ns]);
        }
    }
    for row in &snapshot.python {
        visit(
            Counter::Python(row.function.clone()),
            &[row.calls, row.exclusive_ns, row.inclusive_ns],
        );
    }
    for GilWait { waiter_tid, holder_tid, instances, holder_function: function, wait_ns } in
        snapshot.gil.iter().cloned()
    {
        visit(Counter::Gil { waiter_tid, holder_tid, instances, function }, &[wait_ns]);
    }
    for account in &snapshot.threads {
        let thread = account.serial;
        let times = account.times;
        let values = [
            times.lifetime_ns,
            times.on_cpu_ns,
            times.runnable_ns,
            times.stolen_ns,
            times.blocked_ns,
            times.kernel_ns,
            times.throttled_ns,
        ];
        visit(Counter::Times { thread }, &values);
        for Blocked { call, object, is_io, woken_by, is_handed_over, was_held, wakeups, ns } in
            account.blocked.iter().cloned()
        {
            visit(
                Counter::Blocked {
                    thread,
                    call,
                    object,
                    is_io,
                    woken_by,
                    is_handed_over,
                    was_held,
                },
                &[ns, wakeups],
            );
        }
        account
            .behind
            .iter()
            .for_each(|&(task, ns)| visit(Counter::Behind { thread, task }, &[ns]));
    }
    for (bucket, count, ns) in snapshot.wakeups.latencies.buckets() {
        visit(Counter::Waits { bucket }, &[count, ns]);
    }
    snapshot
        .quality
        .lost
        .iter()
        .for_each(|(reason, events)| visit(Counter::Lost(reason.clone()), &[*events]));
}

/// Adds the sums of some slices to `snapshot`, which has its stacks already.
pub fn restore(
    sums: impl Iterator<Item = (Counter, Values)>,
    names: &BTreeMap<u64, ThreadName>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let mut sums: Vec<_> = sums.filter(|(_, values)| *values != Values::default()).collect();
    let size = sums
        .iter()
        .flat_map(|(_, values)| values)
        .fold(0u64, |sum, value| sum.saturating_add(value.unsigned_abs()));
    ensure!(size < MAX_VALUE, "its counts are too large to be true");
    // A thread's times then come before its waits.
    sums.sort();

    let mut threads = BTreeMap::new();
    let mut taken_back = Vec::new();
    for (counter, signed) in sums {
        let values = signed.map(|value| value.max(0).cast_unsigned());
        let [first, second, third, ..] = values;
        if let Counter::Returns { bucket, .. } | Counter::Waits { bucket } = counter {
            ensure!(bucket <= histogram::bucket(MAX_VALUE), "there is no bucket {bucket}");
        }
        match counter {
            Counter::Call(call) => {
                let mut row = CallStats::untimed(call, first);
                row.returns.errors = second;
                snapshot.calls.push(row);
            }
            Counter::Returns { call, bucket } => {
                let mut row = CallStats::untimed(call, 0);
                row.returns.durations.add(bucket, first, second);
                snapshot.calls.push(row);
            }
            Counter::Stack { profile, stack } => {
                ensure!(
                    (stack as usize) < snapshot.stacks.new_stacks.len(),
                    "there is no stack {stack}"
                );
                snapshot.stacks.values.push((profile, stack, first));
            }
            Counter::Python(function) => snapshot.python.push(FunctionStats {
                function,
                calls: first,
                exclusive_ns: second,
                inclusive_ns: third,
            }),
            Counter::Gil { waiter_tid, holder_tid, instances, function } => {
                snapshot.gil.push(GilWait {
                    waiter_tid,
                    holder_tid,
                    instances,
                    holder_function: function,
                    wait_ns: first,
                })
            }
            Counter::Times { thread } => {
                threads.extend(names.get(&thread).map(|name| (thread, name.account(times(values)))))
            }
            Counter::Blocked { thread, call, .. } if signed[0] < 0 => {
                taken_back.push((thread, call, signed[0].unsigned_abs()))
            }
            Counter::Blocked {
                thread,
                call,
                object,
                is_io,
                woken_by,
                is_handed_over,
                was_held,
            } => {
                let blocked = Blocked {
                    call,
                    object,
                    is_io,
                    woken_by,
                    is_handed_over,
                    was_held,
                    wakeups: second,
                    ns: first,
                };
                threads.entry(thread).and_modify(|account| account.blocked.push(blocked));
            }
            Counter::Behind { thread, task } => {
                threads.entry(thread).and_modify(|account| account.behind.push((task, first)));
            }
            Counter::Waits { bucket } => snapshot.wakeups.latencies.add(bucket, first, second),
            Counter::Lost(reason) => snapshot.quality.lose(&reason, first),
        }
    }
    for (thread, call, ns) in taken_back {
        threads.entry(thread).and_modify(|account| take_back(account, &call, ns));
    }
    snapshot.threads = threads.into_values().collect();
    Ok(())
}

fn times(
    [lifetime_ns, on_cpu_ns, runnable_ns, stolen_ns, blocked_ns, kernel_ns, throttled_ns]: [u64; 7],
) -> Times {
    let kernel_ns = kernel_ns.min(on_cpu_ns);
    let throttled_ns = throttled_ns.min(runnable_ns);
    Times { lifetime_ns, on_cpu_ns, runnable_ns, stolen_ns, blocked_ns, kernel_ns, throttled_ns }
}

/// A wait in progress has no waker yet. When it ends, all of its time moves to the counter that has
/// one, and the part from before the chosen slices must come off that.
fn take_back(thread: &mut ThreadAccount, call: &Option<String>, mut ns: u64) {
    thread
        .blocked
        .sort_by_key(|wait| (wait.call != *call, wait.wakeups == 0, std::cmp::Reverse(wait.ns)));
    for blocked in &mut thread.blocked {
        let part = ns.min(blocked.ns);
        (blocked.ns, ns) = (blocked.ns - part, ns - part);
    }
}
