//! The tables of the threads' accounts. A thread is known in them by its serial number.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::account::{Blocked, Object, ThreadAccount, Times};
use crate::model::slice::ThreadName;
use crate::model::table::Column::{self, Max, Sum};
use crate::model::table::{Owner, Table, Tables};
use crate::model::task::Task;

/// The fields of [`Times`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadTimes {
    pub thread: u64,
}

impl Table for ThreadTimes {
    const NAME: &'static str = "times";
    const COLUMNS: &'static [Column] = &[Sum; 7];

    fn owner(&self) -> Owner {
        Owner::Thread(self.thread)
    }
}

/// The time, the wakeups and the longest of one kind of wait; see [`Blocked`].
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlockedOn {
    thread: u64,
    call: Option<String>,
    object: Object,
    is_io: bool,
    woken_by: Option<Task>,
    is_handed_over: bool,
    #[serde(default)]
    was_held: bool,
}

impl BlockedOn {
    /// Returns the key of a thread's wait.
    pub fn of(thread: u64, wait: Blocked) -> Self {
        let Blocked { call, object, is_io, woken_by, is_handed_over, was_held, .. } = wait;
        Self { thread, call, object, is_io, woken_by, is_handed_over, was_held }
    }
}

impl Table for BlockedOn {
    const NAME: &'static str = "blocked";
    const COLUMNS: &'static [Column] = &[Sum, Sum, Max];

    fn owner(&self) -> Owner {
        Owner::Thread(self.thread)
    }
}

/// The time waiting for a CPU, by the process that had it last.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Behind {
    pub thread: u64,
    pub task: Task,
}

impl Table for Behind {
    const NAME: &'static str = "behind";
    const COLUMNS: &'static [Column] = &[Sum];

    fn owner(&self) -> Owner {
        Owner::Thread(self.thread)
    }
}

/// A process that the kernel has killed for lack of memory. Its value is 1.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OomKill {
    pub process: Task,
    /// In Unix time.
    pub time_ns: u64,
}

impl Table for OomKill {
    const NAME: &'static str = "oom_kill";
    const COLUMNS: &'static [Column] = &[Sum];

    fn owner(&self) -> Owner {
        Owner::Process(self.process)
    }
}

/// Adds an account to the tables, and returns the name that its serial number stands for.
pub fn add_account(tables: &mut Tables, account: ThreadAccount) -> ThreadName {
    let ThreadAccount {
        serial, pid, instance, tid, process, comm, lacks_kernel_time, times, ..
    } = account;
    let thread = serial;
    tables.add(ThreadTimes { thread }, times.columns());
    for wait in account.blocked {
        let values = [wait.ns, wait.wakeups, wait.longest_ns];
        tables.add(BlockedOn::of(thread, wait), values);
    }
    account.behind.into_iter().for_each(|(task, ns)| tables.add(Behind { thread, task }, [ns]));
    ThreadName { serial, pid, instance, tid, process, comm, lacks_kernel_time }
}

/// Returns the accounts of the threads that have names, in the order of their serial numbers.
pub fn accounts(tables: &Tables, names: &BTreeMap<u64, ThreadName>) -> Vec<ThreadAccount> {
    let account = |(key, values): (&ThreadTimes, _)| {
        let ThreadName { serial, pid, instance, tid, process, comm, lacks_kernel_time } =
            *names.get(&key.thread)?;
        let account = ThreadAccount {
            serial,
            pid,
            instance,
            tid,
            process,
            comm,
            lacks_kernel_time,
            times: times(values),
            blocked: Vec::new(),
            behind: Vec::new(),
        };
        Some(account)
    };
    let mut threads = Vec::from_iter(tables.rows().filter_map(account));
    threads.sort_unstable_by_key(|account| account.serial);
    let mut taken_back = Vec::new();
    for (key, [ns, wakeups, longest_ns]) in tables.signed_rows::<BlockedOn, 3>() {
        let BlockedOn { thread, call, object, is_io, woken_by, is_handed_over, was_held } =
            key.clone();
        let Ok(ns) = ns.try_into() else {
            taken_back.push((thread, call, ns.unsigned_abs()));
            continue;
        };
        let wakeups = wakeups.max(0).cast_unsigned();
        // It may be that of a wait in progress, which has since moved to the row of its waker.
        let longest_ns = longest_ns.cast_unsigned().min(ns);
        let wait = Blocked {
            call,
            object,
            is_io,
            woken_by,
            is_handed_over,
            was_held,
            wakeups,
            ns,
            longest_ns,
        };
        if let Some(account) = find(&mut threads, thread) {
            push_sparingly(&mut account.blocked, wait);
        }
    }
    for (thread, call, ns) in taken_back {
        if let Some(account) = find(&mut threads, thread) {
            take_back(account, &call, ns);
        }
    }
    for (&Behind { thread, task }, [ns]) in tables.rows() {
        if let Some(account) = find(&mut threads, thread) {
            push_sparingly(&mut account.behind, (task, ns));
        }
    }
    threads
}

/// Most threads have one or two waits, and a list would make room for four.
fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(list.len().max(1));
    }
    list.push(item);
}

fn find(threads: &mut [ThreadAccount], serial: u64) -> Option<&mut ThreadAccount> {
    let index = threads.binary_search_by_key(&serial, |account| account.serial).ok()?;
    threads.get_mut(index)
}

fn times(
    [lifetime_ns, on_cpu_ns, runnable_ns, stolen_ns, blocked_ns, kernel_ns, throttled_ns]: [u64; 7],
) -> Times {
    let kernel_ns = kernel_ns.min(on_cpu_ns);
    let throttled_ns = throttled_ns.min(runnable_ns);
    Times { lifetime_ns, on_cpu_ns, runnable_ns, stolen_ns, blocked_ns, kernel_ns, throttled_ns }
}

/// A wait in progress has no waker yet. When it ends, all of its time moves to the row that has
/// one, and the part from before the chosen slices must come off that.
fn take_back(thread: &mut ThreadAccount, call: &Option<String>, mut ns: u64) {
    thread
        .blocked
        .sort_by_key(|wait| (wait.call != *call, wait.wakeups == 0, std::cmp::Reverse(wait.ns)));
    for blocked in &mut thread.blocked {
        let part = ns.min(blocked.ns);
        blocked.ns -= part;
        ns -= part;
    }
}

#[test]
fn a_long_wait_is_whole_in_the_sum_and_only_its_part_in_a_window() {
    let waker = Some(Task::new(7, Default::default()));
    let names = [(0, ThreadName::default())].into();
    let so_far = |ns, woken_by: Option<Task>| {
        let mut tables = Tables::default();
        tables.add(ThreadTimes { thread: 0 }, [ns]);
        let mut account = accounts(&tables, &names).remove(0);
        let wait = Blocked::plain(None, Object::Pipe, woken_by.iter().count() as u64, ns);
        account.blocked.push(Blocked { woken_by, ..wait });
        add_account(&mut tables, account);
        tables
    };
    let between = |earlier: Tables, now: Tables| {
        let mut gain = Tables::default();
        gain.add_gain(&now, &earlier);
        let waits = accounts(&gain, &names).remove(0).blocked;
        waits.iter().map(|wait| (wait.ns, wait.woken_by)).collect::<Vec<_>>()
    };
    assert_eq!(between(Tables::default(), so_far(250, waker)), [(250, waker)]);
    assert_eq!(between(so_far(100, None), so_far(200, None)), [(100, None)]);
    assert_eq!(between(so_far(200, None), so_far(250, waker)), [(50, waker)]);
}
