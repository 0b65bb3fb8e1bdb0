//! Each thread's times, and its waits by what it waited for.

use aya_ebpf::btf_maps::HashMap;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::field::Field;
use tracer_ebpf::schedule::{AccountRecord, RecentFutexes, WaitKey, WaitRecord, object};
use tracer_ebpf::states::state;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::arch::store_last;
use crate::iteration::TaskIteration;
use crate::kernel::{Address, Member, Task, TypedTask, has};
use crate::listener::{Listener, Wait, Waker};
use crate::memory::{Current, TaskMemory};
use crate::switch::{Switch, settings};
use crate::sys::{Atomic, CONFIG, NO_EXIST, NO_PREALLOC, enabled, entry, now, zeroed};
use crate::thread::Thread;
use crate::{reason, resident, status};

settings! {
    THREAD_ACCOUNTS: Switch;
    USER_TIME: Member;
    KERNEL_TIME: Member;
}

/// By serial number. User space takes out those of the threads that have ended.
#[btf_map]
static ACCOUNTS: HashMap<u64, AccountRecord, 1, NO_PREALLOC> = HashMap::new();
#[btf_map]
static WAITS: HashMap<WaitKey, WaitRecord, 1, NO_PREALLOC> = HashMap::new();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.serials")]
static LAST_SERIAL: Atomic = zeroed();

/// What the kernel and the thread's clock had counted when its account began.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Totals {
    cpu_ns: u64,
    user_ticks: u64,
    kernel_ticks: u64,
    running_ns: u64,
    runnable_ns: u64,
    throttled_ns: u64,
    blocked_ns: u64,
    disk_bytes: [u64; 2],
}

#[inline(always)]
fn disk_bytes(task: Task) -> [u64; 2] {
    match has(Field::TaskBytesRead) {
        true => [task.0.read(Field::TaskBytesRead), task.0.read(Field::TaskBytesWritten)],
        false => [0; 2],
    }
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Account {
    /// A number that no other thread of the session has. The first is 1.
    serial: u64,
    began: u64,
    at_start: Totals,
    /// Of the wait that has just ended, what is not yet in the table of waits.
    unlisted_ns: u64,
    futexes: RecentFutexes,
    blocked_on: WaitKey,
}

impl Account {
    /// Begins the account, at the moment when the thread's clock was last moved.
    #[inline(never)]
    fn open(task: Task, thread: &mut Thread) {
        let own = thread.state::<Self>();
        own.serial = LAST_SERIAL.add(1) + 1;
        own.began = thread.clock.since;
        let start = &mut own.at_start;
        start.cpu_ns = task.cpu_time();
        start.user_ticks = task.0.read_member(&USER_TIME);
        start.kernel_ticks = task.0.read_member(&KERNEL_TIME);
        start.running_ns = thread.clock.running_ns;
        start.runnable_ns = thread.clock.runnable_ns;
        start.throttled_ns = thread.throttled_ns;
        start.blocked_ns = thread.clock.blocked_ns;
        start.disk_bytes = disk_bytes(task);
        own.unlisted_ns = 0;
        own.blocked_on.call = -1;
        own.blocked_on.object = object::NONE;
    }

    /// Adds the wait that has ended to the table. This is put off until the thread runs: a thousand
    /// threads can be woken with interrupts off, and the table could not get memory for them all.
    #[inline(always)]
    fn list_block(&mut self, wakeups: u64) {
        let ns = core::mem::take(&mut self.unlisted_ns);
        if ns > 0 {
            self.blocked_on.thread = self.serial;
            add_wait(&self.blocked_on, ns, wakeups);
        }
    }
}

impl Listener for Account {
    #[inline(always)]
    fn starts(task: Task, thread: &mut Thread, _: Address) {
        if THREAD_ACCOUNTS.is_on(thread) {
            Self::open(task, thread);
        }
    }

    #[inline(always)]
    fn gains_switches(task: Task, thread: &mut Thread, gained: u64) {
        if THREAD_ACCOUNTS.is_among(gained) {
            Self::open(task, thread);
        }
    }

    #[inline(always)]
    fn ends(task: Task, thread: &mut Thread) {
        if THREAD_ACCOUNTS.is_on(thread) {
            publish(task, thread, task.is_dead());
        }
    }

    #[inline(always)]
    fn run_ends(task: TypedTask, thread: &mut Thread, _: u64, is_preempted: bool) {
        if THREAD_ACCOUNTS.is_on(thread) && !is_preempted {
            reason::find(task, &mut thread.state::<Self>().blocked_on, Current);
        }
    }

    #[inline(always)]
    fn block_ends(thread: &mut Thread, time: u64, ns: u64) {
        if THREAD_ACCOUNTS.is_on(thread) {
            let own = thread.state::<Self>();
            own.unlisted_ns += ns;
            own.futexes.remember(&own.blocked_on, time);
        }
    }

    #[inline(always)]
    fn wait_ends(_: TypedTask, thread: &mut Thread, previous: TypedTask, wait: &Wait) {
        if !THREAD_ACCOUNTS.is_on(thread) {
            return;
        }
        let own = thread.state::<Self>();
        own.list_block(1);
        if wait.ns > wait.throttled_ns {
            let key = &mut own.blocked_on;
            *key = zeroed();
            key.thread = own.serial;
            key.object = object::CPU;
            key.other = previous.process();
            key.bytes[0] = (!previous.runs_user_code()).into();
            add_wait(key, wait.ns - wait.throttled_ns, 1);
        }
    }

    #[inline(always)]
    fn is_waking(thread: &mut Thread, waker: Option<Waker>) {
        let Some(waker) = waker.filter(|_| THREAD_ACCOUNTS.is_on(thread)) else { return };
        let key = &mut thread.state::<Self>().blocked_on;
        key.other = waker.task.process();
        if key.object == object::FUTEX
            && let Some(waker) = waker.thread()
        {
            key.handover = waker.state::<Self>().futexes.handover_of(key, now());
        }
    }

    #[inline(always)]
    fn gap_ends(_: Task, thread: &mut Thread, _: u64) {
        if THREAD_ACCOUNTS.is_on(thread) {
            thread.state::<Self>().list_block(1);
        }
    }
}

/// Restarts the accounts of the threads that were found at the attach, as the session begins, and
/// finds what they are waiting for.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn open_accounts(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        // A group's usage has been counting by this clock already.
        if !enabled(&CONFIG.follows_rules) {
            thread.start_clock(task.untyped(), now());
            Account::open(task.untyped(), thread);
        }
        let own = thread.state::<Account>();
        let is_known = own.blocked_on.call != -1 || own.blocked_on.object != object::NONE;
        if THREAD_ACCOUNTS.is_on(thread) && !is_known {
            reason::find(task, &mut own.blocked_on, TaskMemory(task));
        }
    })
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn publish_accounts(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        // Only its own last switch ends a thread's account. By now its state could be another's.
        if THREAD_ACCOUNTS.is_on(thread) && !task.is_dead() {
            publish(task.untyped(), thread, false)
        }
    })
}

#[inline(never)]
fn add_wait(key: &WaitKey, ns: u64, count: u64) {
    let found = WAITS.get_ptr_mut(key).or_else(|| {
        let _ = WAITS.insert(key, WaitRecord::default(), NO_EXIST);
        WAITS.get_ptr_mut(key)
    });
    let Some(record) = entry(found) else { return status::lose(Loss::WaitTableFull, 1) };
    record.total.ns += ns;
    record.total.count += count;
    record.longest_ns = record.longest_ns.max(ns);
}

/// Hands the account to user space, with the state in progress counted up to now. A live thread's
/// own state is left alone, so that its wait stays whole however often this runs.
#[inline(never)]
fn publish(task: Task, thread: &mut Thread, has_ended: bool) {
    let own = thread.state::<Account>();
    let time = now();
    if has_ended {
        own.list_block(0);
    }
    // The record is filled in within the map, as it would take too much of the BPF stack.
    static EMPTY: AccountRecord = zeroed();
    let _ = ACCOUNTS.insert(&own.serial, &EMPTY, NO_EXIST);
    let Some(record) = entry(ACCOUNTS.get_ptr_mut(&own.serial)) else {
        return status::lose(Loss::ThreadTableFull, 1);
    };
    let clock = &thread.clock;
    let blocked_ns = if clock.state == state::BLOCKED { clock.elapsed(time) } else { 0 };
    let runnable_ns = if clock.is_runnable() { clock.elapsed(time) } else { 0 };
    record.group = thread.membership.group;
    record.began = own.began;
    let start = &own.at_start;
    record.running_ns = clock.running_until(time).wrapping_sub(start.running_ns);
    record.runnable_ns = (clock.runnable_ns + runnable_ns).wrapping_sub(start.runnable_ns);
    record.throttled_ns = thread.throttled_ns.wrapping_sub(start.throttled_ns);
    record.blocked_ns = (clock.blocked_ns + blocked_ns).wrapping_sub(start.blocked_ns);
    record.unlisted_ns = own.unlisted_ns + blocked_ns;
    record.blocked_on = own.blocked_on;
    record.cpu_ns = task.cpu_time().wrapping_sub(start.cpu_ns);
    record.user_ticks = task.0.read_member::<u64>(&USER_TIME).wrapping_sub(start.user_ticks);
    record.kernel_ticks = task.0.read_member::<u64>(&KERNEL_TIME).wrapping_sub(start.kernel_ticks);
    let [read, written] = disk_bytes(task);
    record.disk_bytes =
        [read.wrapping_sub(start.disk_bytes[0]), written.wrapping_sub(start.disk_bytes[1])];
    if thread.pid == thread.tid {
        let memory = task.memory();
        record.resident_bytes = resident::bytes(|offset| Address(memory.0 + offset).get());
        record.is_oom_victim = resident::is_oom_victim(task).into();
    }
    record.process.id = thread.pid;
    record.process.instance = task.leader().instance();
    record.process.name = task.process_name().get();
    record.thread.id = thread.tid;
    record.thread.name = task.0.read(Field::TaskName);
    store_last(&mut record.until, time);
    if has_ended {
        store_last(&mut record.has_ended, 1);
    }
}
