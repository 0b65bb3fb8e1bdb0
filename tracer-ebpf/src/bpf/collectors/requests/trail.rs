//! What each thread leaves in the log: its pauses, with their wakers and stacks.

use tracer_ebpf::field::Field;
use tracer_ebpf::requests::{self, Header, Pause, Progress, Snapshot, entry, tag};
use tracer_ebpf::schedule::{TaskName, WaitKey};
use tracer_ebpf::stack::StackId;
use tracer_ebpf::states::state;
use zerocopy::{FromBytes, IntoBytes};

use super::{REQUESTS, log, ring, sampling};
use crate::iteration::TaskIteration;
use crate::kernel::{Address, Task, TypedTask};
use crate::listener::{Listener, Wait, Waker};
use crate::members;
use crate::memory::{Current, TaskMemory};
use crate::reason::{self, Kind};
use crate::stacks::{self, scan};
use crate::switch::{Switch, settings};
use crate::sys::{Atomic, Context, now, setting};
use crate::thread::Thread;

const TASK_NEW: u32 = 0x800;
/// A scan takes the stack of a wait that has lasted this long and has none.
const LONG_WAIT_NS: u64 = 500_000_000;
/// It takes that of a wait of this length anew, as the first may have come before its tables.
const VERY_LONG_WAIT_NS: u64 = 4_000_000_000;
/// In `has_stack`: it has been taken by a scan.
const SCANNED: u64 = 2;

settings! {
    /// A thread that runs sends a [`Progress`] at most so often; 0 if user space follows only
    /// requests, and not each thread.
    PROGRESS_NS: u64;
}

/// A pause is logged when it ends, so that a long one is not overwritten while it lasts. Until
/// then it is here.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Trail {
    /// The position of the thread's newest entry.
    pub last: u64,
    left: u64,
    woken: u64,
    /// Its `other` is the waker's process, unless that is the thread's own.
    wait: WaitKey,
    has_stack: u64,
    stack: StackId,
    waker_position: u64,
    waker_tid: u32,
    place: u32,
    /// The time of its last [`Progress`].
    reported: u64,
    /// How many page faults it had had at its last sample.
    pub faults: u64,
}

impl Trail {
    /// A new thread has been waiting for its creator.
    #[inline(always)]
    fn begin(task: Task, thread: &mut Thread) {
        let own = thread.state::<Self>();
        own.last = 0;
        own.left = 0;
        own.has_stack = 0;
        own.wait.call = -1;
        own.reported = now();
        if task.0.read::<u32>(Field::TaskState) == TASK_NEW {
            own.note_waker(thread.pid, Waker { task: TypedTask::current() });
        }
    }

    #[inline(always)]
    fn note_waker(&mut self, pid: u32, waker: Waker) {
        let thread = waker.thread();
        let is_sibling = thread.as_ref().is_some_and(|thread| thread.pid == pid);
        if !is_sibling {
            self.wait.other = waker.task.process();
        }
        (self.waker_position, self.waker_tid) = match thread {
            Some(thread) => (thread.state::<Self>().last, thread.tid),
            None => (0, u32::MAX),
        };
    }
}

impl Listener for Trail {
    #[inline(always)]
    fn starts(task: Task, thread: &mut Thread, _: Address) {
        if REQUESTS.is_on(thread) {
            Self::begin(task, thread);
        }
    }

    #[inline(always)]
    fn gains_switches(task: Task, thread: &mut Thread, gained: u64) {
        if REQUESTS.is_among(gained) {
            Self::begin(task, thread);
        }
    }

    #[inline(always)]
    fn run_ends(task: TypedTask, thread: &mut Thread, time: u64, is_preempted: bool) {
        if !REQUESTS.is_on(thread) {
            return;
        }
        let own = thread.state::<Self>();
        // Before a pause is better than after it, where a call would be parted from its reply.
        own.report_if_due(task, thread, time);
        own.left = time;
        own.woken = time;
        own.has_stack = 0;
        if !is_preempted {
            own.note_wait(task, time);
        }
    }

    #[inline(always)]
    fn leaves_cpu(_: Context, task: TypedTask, is_preempted: bool) {
        if REQUESTS.is_loaded()
            && !is_preempted
            && let Some(thread) = members::state(task.untyped())
            && REQUESTS.is_on(thread)
            && let own = thread.state::<Self>()
            && own.has_stack != 0
        {
            match stacks::describe_current(&REQUESTS) {
                Some(stack) => own.stack = *stack,
                None => own.has_stack = 0,
            }
        }
    }

    #[inline(always)]
    fn dies(task: Task) {
        if setting(&PROGRESS_NS) != 0
            && let Some(thread) = members::state(task)
            && REQUESTS.is_on(thread)
        {
            thread.state::<Self>().report(TypedTask::current(), thread, now(), 0);
        }
    }

    #[inline(always)]
    fn is_waking(thread: &mut Thread, waker: Option<Waker>) {
        if REQUESTS.is_on(thread) {
            let own = thread.state::<Self>();
            own.waker_position = 0;
            own.waker_tid = 0;
            own.wait.other.id = 0;
            waker.into_iter().for_each(|waker| own.note_waker(thread.pid, waker));
        }
    }

    #[inline(always)]
    fn block_ends(thread: &mut Thread, time: u64, _: u64) {
        if REQUESTS.is_on(thread) {
            thread.state::<Self>().woken = time;
        }
    }

    #[inline(always)]
    fn wait_ends(_: TypedTask, thread: &mut Thread, _: TypedTask, wait: &Wait) {
        if REQUESTS.is_on(thread) {
            let own = thread.state::<Self>();
            own.log_pause(wait.ended, wait.throttled_ns);
        }
    }

    #[inline(always)]
    fn gap_ends(_: Task, thread: &mut Thread, time: u64) {
        if REQUESTS.is_on(thread) {
            thread.state::<Self>().log_pause(time, 0);
        }
    }
}

impl Trail {
    /// Notes what a thread is about to wait for, in detail if its stack is to be taken too. The
    /// waker may have come already, and stays.
    #[inline(never)]
    fn note_wait(&mut self, task: TypedTask, time: u64) {
        self.place = sampling::place_of(task, 0);
        if sampling::admits_stack(self.place, time) {
            let waker: TaskName = self.wait.other;
            reason::find(task, &mut self.wait, Current);
            self.wait.other = waker;
            self.has_stack = 1;
        } else {
            let mut kind = Kind::UNKNOWN;
            kind.find(task);
            let wait = &mut self.wait;
            wait.call = kind.call;
            wait.is_compat = kind.is_compat;
            wait.is_io = kind.is_io;
            wait.object = kind.object;
        }
    }

    /// Says how far the log has come, unless that was said a moment ago.
    #[inline(always)]
    pub fn report_if_due(&mut self, task: TypedTask, thread: &Thread, time: u64) {
        let interval = setting(&PROGRESS_NS);
        if interval != 0 && time.saturating_sub(self.reported) > interval {
            self.report(task, thread, time, 0);
        }
    }

    #[inline(never)]
    fn report(&mut self, task: TypedTask, thread: &Thread, time: u64, off_cpu_ns: u64) {
        let progress = Progress {
            tag: tag::PROGRESS,
            tid: thread.tid,
            process: task.process_of(thread.pid),
            position: self.last,
            since: core::mem::replace(&mut self.reported, time),
            time,
            group: thread.membership.group,
            off_cpu_ns,
            lifetime_ns: if task.is_dead() { time.saturating_sub(task.start_time()) } else { 0 },
        };
        ring::send(&progress, size_of_val(&progress));
    }

    #[inline(never)]
    fn log_pause(&mut self, resumed: u64, throttled_ns: u64) {
        let Self { last, wait, .. } = self;
        let was_blocked = self.woken != self.left;
        if self.has_stack != 0
            && let Some(snapshot) = log::append::<Snapshot>(last, log::header(entry::STACK))
        {
            snapshot.stack = self.stack;
            snapshot.detail = wait.bytes;
        }
        if was_blocked
            && wait.other.id != 0
            && let Some(waker) = log::append::<requests::Waker>(last, log::header(entry::WAKER))
        {
            waker.process = wait.other;
        }
        let WaitKey { call, is_compat, is_io, object, .. } = *wait;
        let header = Header { kind: entry::PAUSE, is_compat, is_io, object, call };
        if let Some(pause) = log::append(last, header) {
            let Self { left, woken, waker_position, waker_tid, place, .. } = *self;
            *pause = Pause { left, woken, resumed, throttled_ns, waker_position, waker_tid, place };
        }
    }

    /// Takes the current stack in the switch's scratch space, and logs it under this header.
    #[inline(always)]
    pub fn log_stack(&mut self, switch: &Switch, header: Header) -> Option<&'static mut Snapshot> {
        let stack = stacks::describe_current(switch)?;
        let snapshot: &mut Snapshot = log::append(&mut self.last, header)?;
        snapshot.stack = *stack;
        Some(snapshot)
    }
}

/// Notes the waits that began before their threads came under trace.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn begin_trails(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        let own = thread.state::<Trail>();
        if own.left == 0 && task.is_blocked() {
            reason::find(task, &mut own.wait, TaskMemory(task));
            own.place = sampling::place_of(task, 0);
            own.stack = thread.scanned_stack;
            own.has_stack = thread.scanned.into();
        }
    })
}

/// Takes the stacks of the long waits that are going on, whatever the rations allowed at their start.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter.s/task")]
extern "C" fn scan_long_waits(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        let own = thread.state::<Trail>();
        let least_ns = if own.has_stack == 0 { LONG_WAIT_NS } else { VERY_LONG_WAIT_NS };
        let is_long = now().saturating_sub(own.left) > least_ns;
        let switches = task.switches();
        if !REQUESTS.is_on(thread) || own.has_stack == SCANNED || !is_long || !task.is_blocked() {
            return;
        }
        thread.scanned = 1;
        let Some(stack) = scan::take(task, thread, REQUESTS.number(), false) else { return };
        if task.is_blocked() && task.switches() == switches {
            reason::find(task, &mut own.wait, TaskMemory(task));
            own.stack = stack;
            own.has_stack = SCANNED;
        }
    })
}

/// Logs the pauses that are going on, and says where each thread's log ends. The hooks are still on,
/// so each works on a copy.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn flush_trails(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        if !REQUESTS.is_on(thread) {
            return;
        }
        let time = now();
        let original = thread.state::<Trail>();
        let mut own: Trail = Address(core::ptr::from_mut(original) as u64).get();
        own.reported = Atomic::at(&mut original.reported).swap(time);
        if thread.clock.state == state::BLOCKED {
            own.woken = time;
            own.waker_position = 0;
            own.waker_tid = 0;
            own.wait.other.id = 0;
        }
        let mut off_cpu_ns = 0;
        // The kernel may not have reported its switch.
        if thread.clock.state != state::RUNNING && task.0.read::<u8>(Field::TaskOnCpu) == 0 {
            own.log_pause(time, thread.throttled_in_wait(task));
            off_cpu_ns = thread.clock.elapsed(time);
        }
        own.report(task, thread, time, off_cpu_ns);
    })
}
