//! The distribution of waits for a CPU, and the few that user space is to explain.

use aya_ebpf::btf_maps::{PerCpuArray, RingBuf};
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::field::Field;
use tracer_ebpf::histogram::{self, BUCKETS};
use tracer_ebpf::schedule::{
    CpuWait, Longest, MAX_EXPLAINED, MAX_MIGRATIONS, Migration, SLOW_WAIT, TaskName,
    WAIT_BOUNDS_US, WaitTotal,
};
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::iteration::TaskIteration;
use crate::kernel::TypedTask;
use crate::listener::{Listener, Wait};
use crate::members::Traced;
use crate::switch::{Switch, settings};
use crate::sys::{self, Atomic, entry, iterate, now, opaque, setting};
use crate::thread::Thread;
use crate::{counters, groups, status};

/// A CPU reports waits that merely pass the threshold no more often than this.
const MIN_INTERVAL_NS: u64 = 5_000_000;

settings! {
    /// One fine histogram, and the longest waits.
    WAIT_LATENCIES: Switch;
    /// A coarse histogram for each group, and the waits over the group's threshold.
    WAIT_BOUNDS: Switch;
    /// This many of the longest waits are explained, and so are all that pass the threshold.
    EXPLAINED_WAITS: u32;
    WAIT_THRESHOLD_NS: u64;
}

#[btf_map]
static LATENCIES: PerCpuArray<[WaitTotal; BUCKETS], 1> = PerCpuArray::new();
#[btf_map]
static LONGEST: PerCpuArray<Longest, 1> = PerCpuArray::new();
#[btf_map]
static WORST_WAITS: RingBuf<CpuWait, 4096> = RingBuf::new();

/// The CPUs on which the wait in progress has been queued.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Migrations {
    first_cpu: u32,
    /// All of them; `moves` has the first few and the last.
    count: u32,
    moves: [Migration; MAX_MIGRATIONS],
}

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Long,
    Unfinished,
    Incident,
}

impl Listener for Migrations {
    #[inline(always)]
    fn wait_begins(task: TypedTask, thread: &mut Thread) {
        if WAIT_LATENCIES.is_loaded() || WAIT_BOUNDS.is_loaded() {
            let own = thread.state::<Self>();
            own.first_cpu = task.0.read(Field::TaskCpu);
            own.count = 0;
        }
    }

    #[inline(always)]
    fn wait_ends(task: TypedTask, thread: &mut Thread, _: TypedTask, wait: &Wait) {
        if !wait.is_sample {
            return;
        }
        if WAIT_LATENCIES.is_on(thread) && is_worth_explaining(wait) {
            send(task, thread, wait, Reason::Long);
        }
        if WAIT_BOUNDS.is_on(thread) && is_incident(thread, wait) {
            send(task, thread, wait, Reason::Incident);
        }
    }
}

#[btf_tracepoint(function = "sched_migrate_task")]
fn sched_migrate_task(context: BtfTracePointContext) -> i32 {
    if let Some(thread) = Traced::of(TypedTask::new(context.arg(0))).and_then(Traced::thread)
        && thread.clock.is_runnable()
    {
        let own = thread.state::<Migrations>();
        let place = opaque((own.count as usize).min(MAX_MIGRATIONS - 1)) % MAX_MIGRATIONS;
        own.moves[place] = Migration { time: now(), cpu: context.arg::<u32>(1).into() };
        own.count += 1;
    }
    0
}

/// Adds a wait to the histogram. Returns whether it is among this CPU's longest or, within a rate
/// limit, over the threshold.
#[inline(always)]
fn is_worth_explaining(&Wait { ns, ended, .. }: &Wait) -> bool {
    let (Some(buckets), Some(longest)) =
        (entry(LATENCIES.get_ptr_mut(0)), entry(LONGEST.get_ptr_mut(0)))
    else {
        return false;
    };
    let bucket = &mut buckets[opaque(histogram::bucket(ns).into()) % BUCKETS];
    bucket.count += 1;
    bucket.ns += ns;
    if ns > longest.least {
        replace_least(longest, ns);
    } else if ns <= setting(&WAIT_THRESHOLD_NS) {
        return false;
    } else if ended.wrapping_sub(longest.last_report) < MIN_INTERVAL_NS {
        status::lose(Loss::WaitUnexplained, 1);
        return false;
    }
    longest.last_report = ended;
    true
}

/// Counts a wait for its group, and returns whether it is to be an incident.
#[inline(always)]
fn is_incident(thread: &Thread, &Wait { ns, ended, .. }: &Wait) -> bool {
    // Without branches, which would multiply the verifier's paths.
    let is_past = |bound_us: &u64| opaque((bound_us * 1000).wrapping_sub(ns) as usize >> 63);
    let bucket = WAIT_BOUNDS_US.iter().map(is_past).sum::<usize>() as i32;
    let group = &thread.membership.group;
    counters::add(&counters::key(&WAIT_BOUNDS, *group, bucket, 0), ns);
    if ns <= thread.membership.threshold_ns {
        return false;
    }
    counters::add(&counters::key(&WAIT_BOUNDS, *group, SLOW_WAIT, 0), 0);
    groups::admits_incident(group, ended, ns)
}

/// Sends the waits that are still going on at the end of the session, if they are long enough.
/// Their lengths are not known, so they are no samples for the distribution.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn report_unfinished_waits(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        // The thread may get its CPU meanwhile. So the time is read first, and the copy of its
        // clock counts only if it is still in that wait.
        let ended = now();
        let clock = thread.clock;
        let wait = Wait {
            ended,
            ns: clock.elapsed(ended),
            throttled_ns: thread.throttled_in_wait(task),
            cause: clock.state,
            is_sample: clock.saw_wait_begin != 0,
        };
        let least = entry(LONGEST.get_ptr_mut(0)).map_or(0, |longest| longest.least);
        if clock.is_runnable()
            && wait.ns > least.min(setting(&WAIT_THRESHOLD_NS))
            && task.untyped().0.read::<u8>(Field::TaskOnCpu) == 0
            && Atomic::at(&mut thread.clock.since).load() == clock.since
        {
            if !wait.is_sample {
                Migrations::wait_begins(task, thread);
            }
            send(task, thread, &wait, Reason::Unfinished);
        }
    })
}

/// Sends a wait to user space and wakes the reader. Counts a loss if the ring is full.
#[inline(never)]
fn send(task: TypedTask, thread: &mut Thread, wait: &Wait, reason: Reason) {
    let Some(mut slot) = WORST_WAITS.reserve(0) else {
        return status::lose(Loss::WaitUnexplained, 1);
    };
    let own = thread.state::<Migrations>();
    slot.write(CpuWait {
        began: wait.ended - wait.ns,
        ended: wait.ended,
        throttled_ns: wait.throttled_ns,
        task: TaskName { id: thread.tid, instance: 0, name: task.name() },
        pid: thread.pid,
        cause: wait.cause,
        first_cpu: own.first_cpu,
        migrations: own.count,
        moves: own.moves,
        is_unfinished: (reason == Reason::Unfinished).into(),
        is_incident: (reason == Reason::Incident).into(),
        group: thread.membership.group,
    });
    slot.submit(sys::wakeup_flag(true));
}

#[inline(never)]
fn replace_least(longest: &mut Longest, ns: u64) {
    longest.waits[opaque(longest.place_of_least as usize) % MAX_EXPLAINED] = ns;
    longest.least = u64::MAX;
    iterate(setting(&EXPLAINED_WAITS), (), |(), place| {
        let wait = longest.waits[opaque(place as usize) % MAX_EXPLAINED];
        if wait < longest.least {
            longest.least = wait;
            longest.place_of_least = place.into();
        }
        true
    });
}
