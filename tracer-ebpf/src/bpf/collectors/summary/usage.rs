//! Each group's times, context switches and socket bytes.
//!
//! A thread keeps its own totals, and its group is charged for them only when they are read, so
//! that a context switch needs no counter but the one of its wait.

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::call::{DENSE_NUMBERS, transfer};
use tracer_ebpf::field::Field;
use tracer_ebpf::group::CounterKey;
use tracer_ebpf::schedule::{object, usage};
use tracer_ebpf::states::state;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::cost;
use crate::kernel::{Address, Task, Typed, TypedTask};
use crate::listener::{Listener, Wait};
use crate::members::{self, Traced};
use crate::reason::Kind;
use crate::sockets::{self, Directions};
use crate::switch::{Switch, settings};
use crate::sys::{Atomic, now, zeroed};
use crate::syscall::Call;
use crate::thread::Thread;
use crate::{counters, status};
use tracer_ebpf::cost::work;

const STARVED_NS: u64 = 100_000_000;

settings! {
    GROUP_USAGE: Switch;
    /// A group has one of these two.
    BYTES_OF_CALLS: Switch;
    BYTES_OF_SOCKETS: Switch;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Usage {
    /// Voluntary, and involuntary.
    switches: [u64; 2],
    /// Read from sockets, and written.
    bytes: [u64; 2],
    blocked_on: Kind,
    /// Since when the wait has not been charged; 0 if the thread is not blocked.
    blocked_since: u64,
    /// Of the wait that has just ended, what has not been charged. See `Account::list_block`.
    unlisted_ns: u64,
    transfer: Directions,
    /// The totals, as far as a group has been charged for them.
    charged: [u64; usage::TOTALS],
}

#[inline(always)]
fn key(thread: &Thread, kind: u8) -> CounterKey {
    counters::key(&GROUP_USAGE, thread.membership.group, 0, kind.into())
}

/// Returns how long the thread has been waiting for a CPU by now, if that is long. Otherwise
/// starvation would read as nothing until it ends, and then as a rate above 1.
#[inline(always)]
fn starved_ns(task: Task, thread: &Thread) -> u64 {
    let ns = thread.clock.elapsed(now());
    // The kernel may not have reported its switch.
    let is_waiting = thread.clock.is_runnable() && task.0.read::<u8>(Field::TaskOnCpu) == 0;
    if is_waiting && ns > STARVED_NS { ns } else { 0 }
}

impl Usage {
    #[inline(always)]
    fn total(&self, task: Task, thread: &Thread, kind: u8) -> u64 {
        match kind {
            usage::ON_CPU => task.cpu_time(),
            usage::RUNNABLE => thread.clock.runnable_ns + starved_ns(task, thread),
            usage::THROTTLED => thread.throttled_ns,
            usage::VOLUNTARY => self.switches[0],
            usage::INVOLUNTARY => self.switches[1],
            usage::BYTES_READ => self.bytes[0],
            _ => self.bytes[1],
        }
    }

    #[inline(always)]
    fn key_of_block(&self, thread: &Thread) -> CounterKey {
        let Kind { call, is_compat, is_io, object, .. } = self.blocked_on;
        let flags = u16::from(is_compat) * usage::IS_COMPAT + u16::from(is_io) * usage::IS_IO;
        let detail = u16::from(object) << usage::OBJECT_SHIFT | flags | u16::from(usage::BLOCKED);
        let call = call.min(DENSE_NUMBERS as i32).max(-1);
        counters::key(&GROUP_USAGE, thread.membership.group, call, detail)
    }
}

impl Listener for Usage {
    #[inline(always)]
    fn gains_switches(task: Task, thread: &mut Thread, gained: u64) {
        if GROUP_USAGE.is_among(gained) {
            open(task, thread);
        }
        if BYTES_OF_CALLS.is_among(gained) {
            thread.state::<Self>().transfer = zeroed();
        }
    }

    /// A thread that takes its leader's id in an `exec` gets a new clock, and keeps its group.
    #[inline(always)]
    fn starts(task: Task, thread: &mut Thread, _: Address) {
        if GROUP_USAGE.is_on(thread) {
            open(task, thread);
        }
    }

    /// Finds the call of a thread that was blocked already when it joined its group.
    #[inline(always)]
    fn is_scanned(task: TypedTask, thread: &mut Thread) {
        let kind = &mut thread.state::<Self>().blocked_on;
        if GROUP_USAGE.is_on(thread)
            && kind.call == -1
            && kind.object == object::NONE
            && task.is_blocked()
        {
            kind.find(task);
        }
    }

    #[inline(always)]
    fn flush(task: Task, thread: &mut Thread) {
        if GROUP_USAGE.is_on(thread) {
            charge(task, thread);
        }
    }

    #[inline(always)]
    fn ends(task: Task, thread: &mut Thread) {
        Self::flush(task, thread);
    }

    #[inline(always)]
    fn run_ends(task: TypedTask, thread: &mut Thread, time: u64, is_preempted: bool) {
        if !GROUP_USAGE.is_on(thread) {
            return;
        }
        let own = thread.state::<Self>();
        if is_preempted {
            own.switches[1] += 1;
        } else {
            own.switches[0] += 1;
            own.blocked_on.find(task);
            own.blocked_since = time;
        }
    }

    #[inline(always)]
    fn block_ends(thread: &mut Thread, time: u64, _: u64) {
        if GROUP_USAGE.is_on(thread) {
            let own = thread.state::<Self>();
            let since = Atomic::at(&mut own.blocked_since).swap(0);
            own.unlisted_ns += if since == 0 { 0 } else { time.saturating_sub(since) };
        }
    }

    #[inline(always)]
    fn wait_ends(task: TypedTask, thread: &mut Thread, _: TypedTask, wait: &Wait) {
        Self::gap_ends(task.untyped(), thread, wait.ended);
    }

    #[inline(always)]
    fn gap_ends(_: Task, thread: &mut Thread, _: u64) {
        let own = thread.state::<Self>();
        if GROUP_USAGE.is_on(thread) && own.unlisted_ns > 0 {
            counters::add(&own.key_of_block(thread), core::mem::take(&mut own.unlisted_ns));
        }
    }

    #[inline(always)]
    fn enters_call(traced: Traced, call: Call) {
        if traced.wants(&BYTES_OF_CALLS)
            && sockets::may_transfer(call)
            && let Some(thread) = traced.thread()
        {
            thread.state::<Self>().transfer.enter(traced.task, call);
        }
    }

    #[inline(always)]
    fn returns_from_call(task: TypedTask, registers: Typed, result: i64) {
        if BYTES_OF_CALLS.is_loaded()
            && let call = Call::returning(task, registers)
            && sockets::may_transfer(call)
            && let Some(thread) = members::state_or_lose(task.untyped())
            && BYTES_OF_CALLS.is_on(thread)
        {
            let Self { transfer, bytes, .. } = thread.state();
            transfer.exit(task, call, result, |moved, is_write| {
                bytes[usize::from(is_write)] += moved;
            });
        }
    }

    #[inline(always)]
    fn uses_socket(sock: Typed, result: i64, is_write: bool) {
        if !BYTES_OF_CALLS.is_loaded() && !BYTES_OF_SOCKETS.is_loaded() || result <= 0 {
            return;
        }
        let Some(traced) = Traced::current() else { return };
        let Some(thread) = traced.thread() else { return };
        if BYTES_OF_CALLS.is_on(thread) {
            thread.state::<Self>().transfer.note_use(sock, is_write);
        } else if BYTES_OF_SOCKETS.is_on(thread) && sockets::is_ip_socket_of_program(sock) {
            let mut bytes = result.cast_unsigned();
            let call = Call::returning(traced.task, traced.task.registers());
            // With `MSG_TRUNC` the result is the datagram's length, not what fitted the buffer.
            if !is_write && call.kind().transfer == transfer::RECV {
                bytes = bytes.min(call.argument(2));
            }
            thread.state::<Self>().bytes[usize::from(is_write)] += bytes;
        }
    }
}

/// Every way of taking data out of a TCP socket comes here, also those that the sockets' own
/// tracepoints miss. It is not told how much was taken.
#[btf_tracepoint(function = "tcp_rcv_space_adjust")]
fn tcp_rcv_space_adjust(_: BtfTracePointContext) -> i32 {
    cost::measure(work::SOCKETS, TypedTask::current, || note_uncounted_read(TypedTask::current()))
}

#[inline(always)]
fn note_uncounted_read(task: TypedTask) {
    if members::contains(task.tid())
        && let transfer::SPLICE | transfer::SENDFILE | transfer::GETSOCKOPT =
            Call::returning(task, task.registers()).kind().transfer
        && Traced::of(task).is_some_and(|traced| traced.wants(&BYTES_OF_SOCKETS))
    {
        status::lose(Loss::UncountedIo, 1);
    }
}

#[inline(never)]
fn open(task: Task, thread: &mut Thread) {
    let own = thread.state::<Usage>();
    for kind in 0..usage::TOTALS {
        own.charged[kind] = own.total(task, thread, kind as u8);
    }
    own.blocked_on = Kind::UNKNOWN;
    own.blocked_since = if thread.clock.state == state::BLOCKED { now() } else { 0 };
    own.unlisted_ns = 0;
    own.transfer = zeroed();
}

/// Charges the group for all up to now. Another CPU may be doing the same, or changing the thread's
/// state, so whichever advances a mark counts what it has advanced by.
#[inline(never)]
fn charge(task: Task, thread: &mut Thread) {
    let own = thread.state::<Usage>();
    for kind in 0..usage::TOTALS {
        let mark = Atomic::at(&mut own.charged[kind]);
        let charged = mark.load();
        let total = own.total(task, thread, kind as u8);
        if total > charged && mark.replace(charged, total) {
            counters::add_atomically(&key(thread, kind as u8), total - charged);
        }
    }
    let mark = Atomic::at(&mut own.blocked_since);
    let since = mark.load();
    let time = now();
    let key = own.key_of_block(thread);
    let is_blocked = thread.clock.state == state::BLOCKED && since != 0;
    if is_blocked && time > since && mark.replace(since, time) {
        counters::add_atomically(&key, time - since);
    }
}
