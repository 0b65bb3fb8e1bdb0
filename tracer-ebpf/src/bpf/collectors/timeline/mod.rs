//! Writing the timeline's records, to a ring for each CPU.

mod annotations;

use aya_ebpf::btf_maps::{ArrayOfMaps, RingBuf};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::status::Loss;
use tracer_ebpf::timeline::{Record, Settings, kind};
use zerocopy::{FromBytes, IntoBytes};

pub use self::annotations::Annotations;
use crate::kernel::{Address, Name, Task, Typed, TypedTask};
use crate::listener::Listener;
use crate::members::{self, Traced};
use crate::sockets::{self, Directions};
use crate::status;
use crate::switch::{Switch, settings};
use crate::sys::{Context, cpu, now, setting, waiting_bytes, wakeup_flag};
use crate::syscall::Call;
use crate::thread::Thread;

/// What a record takes in the ring, with its header.
const SLOT: u64 = size_of::<Record>() as u64 + 8;

type Ring = RingBuf<Record, 4096>;

settings! {
    TIMELINE: Switch;
    TIMELINE_SETTINGS: Settings;
}

#[btf_map]
static TIMELINE_RINGS: ArrayOfMaps<Ring, 1> = ArrayOfMaps::new();

#[inline(always)]
fn ring_of_cpu() -> Option<&'static Ring> {
    TIMELINE_RINGS.get(cpu() & setting(&TIMELINE_SETTINGS.ring_mask))
}

/// A wakeup costs an interrupt, so only the few records that cross the level send one.
#[inline(always)]
fn submit_flags(ring: &Ring) -> u64 {
    let above = waiting_bytes(ring).wrapping_sub(setting(&TIMELINE_SETTINGS.wake_level).into());
    wakeup_flag(above < 4 * SLOT)
}

#[inline(always)]
fn emit(thread: &Thread, name: Name, kind: u64, amount: u64, total: u64) {
    let Some(ring) = ring_of_cpu() else { return };
    let Some(mut slot) = ring.reserve(0) else {
        return status::lose(Loss::RingFull, if kind == kind::EXIT { 2 } else { 1 });
    };
    slot.write(Record { time: now(), kind, amount, total, pid: thread.pid, tid: thread.tid, name });
    slot.submit(submit_flags(ring));
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Timeline {
    /// The thread's CPU clock when it came under trace, and when it last left a CPU.
    cpu_at_start: u64,
    cpu_at_switch: u64,
    transfer: Directions,
}

impl Listener for Timeline {
    #[inline(always)]
    fn starts(task: Task, thread: &mut Thread, name: Address) {
        if TIMELINE.is_on(thread) {
            let own = thread.state::<Self>();
            own.cpu_at_start = task.cpu_time();
            own.cpu_at_switch = own.cpu_at_start;
            emit(thread, name.get(), kind::START, 0, 0);
            // A polling io_uring thread moves bytes with no system call at all.
            if thread.reports_io != 0 && task.is_io_worker() {
                status::lose(Loss::UncountedIo, 1);
            }
        }
    }

    #[inline(always)]
    fn leaves_cpu(_: Context, task: TypedTask, _: bool) {
        if TIMELINE.is_loaded()
            && let Some(thread) = members::state_or_lose(task.untyped())
            && TIMELINE.is_on(thread)
        {
            let cpu_time = task.cpu_time();
            let before = core::mem::replace(&mut thread.state::<Self>().cpu_at_switch, cpu_time);
            emit(thread, task.process_name(), kind::SCHED, cpu_time - before, 0);
        }
    }

    #[inline(always)]
    fn ends(task: Task, thread: &mut Thread) {
        if TIMELINE.is_on(thread) {
            let own = thread.state::<Self>();
            let cpu_time = task.cpu_time();
            let slice = cpu_time - own.cpu_at_switch;
            emit(thread, task.process_name().get(), kind::EXIT, slice, cpu_time - own.cpu_at_start);
        }
    }

    #[inline(always)]
    fn enters_call(traced: Traced, call: Call) {
        if traced.wants(&TIMELINE)
            && sockets::may_transfer(call)
            && let Some(thread) = traced.thread()
            && thread.reports_io != 0
        {
            thread.state::<Self>().transfer.enter(traced.task, call);
        }
    }

    #[inline(always)]
    fn uses_socket(sock: Typed, _: i64, is_write: bool) {
        if TIMELINE.is_loaded()
            && let Some(thread) = Traced::current().and_then(Traced::thread)
        {
            thread.state::<Self>().transfer.note_use(sock, is_write);
        }
    }

    #[inline(always)]
    fn returns_from_call(task: TypedTask, registers: Typed, result: i64) {
        if TIMELINE.is_loaded()
            && let call = Call::returning(task, registers)
            && sockets::may_transfer(call)
            && let Some(thread) = members::state_or_lose(task.untyped())
            && TIMELINE.is_on(thread)
            && thread.reports_io != 0
        {
            thread.state::<Self>().transfer.exit(task, call, result, |bytes, is_write| {
                let kind = if is_write { kind::WRITE } else { kind::READ };
                emit(thread, task.process_name(), kind, bytes, 0);
            });
        }
    }
}
