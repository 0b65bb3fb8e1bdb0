//! Resident memory: each process's size, and a sample of its pages, each from its fault until the
//! kernel frees it.
//!
//! The page allocator says which page a thread is given, and how large that is. If the process's
//! count of resident pages changes within the same fault, the page is its own and not the page
//! cache's. A page is known by its frame, so it does not matter how it is later moved or unmapped.

mod sampling;

use aya_ebpf::btf_maps::{Array, HashMap, PerCpuArray, RingBuf};
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::resident::{MemoryRecord, kind};
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::iteration::TaskIteration;
use crate::kernel::{Member, Task, TypedTask};
use crate::listener::Listener;
use crate::members::{self, Traced};
use crate::resident::{self, ANONYMOUS, SHARED, counts_lag};
use crate::switch::{Switch, settings};
use crate::sys::{self, Atomic, CONFIG, NO_PREALLOC, entry, now, setting, zeroed};
use crate::thread::{Thread, claim};
use crate::{cost, stacks, status};
use tracer_ebpf::cost::work;

const GFP_MOVABLE: u32 = 0x08;
const GFP_ZERO: u32 = 0x100;
/// A process's size is sent when it has changed by this much.
const SIZE_STEP_BYTES: u64 = 256 << 10;
const SIZE_SLOTS: usize = 1024;
/// The reader is woken when this much is waiting. Otherwise a timer does that.
const WAKEUP_BYTES: u64 = 1 << 20;

settings! {
    MEMORY: Switch;
    FAULTS_SO_FAR: Member;
}

#[btf_map]
static MEMORY_RING: RingBuf<u64, 4096> = RingBuf::new();
/// The sampled pages that have not been freed. User space knows whose they are.
#[btf_map]
static SAMPLED_PAGES: HashMap<u64, u8, 1, NO_PREALLOC> = HashMap::new();
/// A program's number and the size that was last sent for it. To share a slot only costs records.
#[btf_map]
static SENT_SIZES: Array<[u64; 2], SIZE_SLOTS> = Array::new();
/// Where a record is put together, for each of the two programs that can take a stack.
#[btf_map]
static MEMORY_SCRATCH: PerCpuArray<MemoryRecord, 2> = PerCpuArray::new();

#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.sampled")]
static SAMPLES_HELD: Atomic = zeroed();

/// The page that the thread was last given, until it is known to be resident.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct NewPage {
    page: u64,
    order: u16,
    has_told_of_exit: u16,
    fault_id: u32,
}

impl Listener for NewPage {
    /// Another task, such as a reader of `/proc`, may be the one that tears the memory down.
    #[inline(always)]
    fn dies(task: Task) {
        if MEMORY.is_loaded()
            && let Some(thread) = members::state(task)
            && MEMORY.is_on(thread)
        {
            send_exit(TypedTask::current(), thread);
        }
    }
}

/// Returns a number that differs between the thread's faults, and between its kinds of calls.
#[inline(always)]
fn fault_id(task: TypedTask) -> u32 {
    let call: u32 = task.registers().read(Field::RegistersCallNumber);
    task.0.read_member::<u64>(&FAULTS_SO_FAR) as u32 ^ call << 20
}

#[btf_tracepoint(function = "mm_page_alloc")]
fn mm_page_alloc(context: BtfTracePointContext) -> i32 {
    cost::measure(work::PAGES, TypedTask::current, || allocated(&context))
}

#[inline(always)]
fn allocated(context: &BtfTracePointContext) {
    let flags: u32 = context.arg(2);
    if flags & GFP_MOVABLE != 0
        && let Some(traced) = Traced::current()
        && traced.wants(&MEMORY)
        && let Some(thread) = traced.thread()
    {
        let own = thread.state::<NewPage>();
        own.page = context.arg(0);
        own.order = context.arg::<u32>(1) as u16;
        own.fault_id = fault_id(traced.task);
        // On those kernels, only a process's own small pages are asked for with zeros.
        if counts_lag() && own.order == 0 {
            if flags & GFP_ZERO != 0 {
                sample(traced.task, thread, 1);
            }
            own.page = 0;
        }
    }
}

#[btf_tracepoint(function = "rss_stat")]
fn rss_stat(context: BtfTracePointContext) -> i32 {
    cost::measure(work::PAGES, TypedTask::current, || counted(&context))
}

#[inline(always)]
fn counted(context: &BtfTracePointContext) {
    let Some(traced) = Traced::current().filter(|traced| traced.wants(&MEMORY)) else { return };
    let Some(thread) = traced.thread() else { return };
    let task = traced.task;
    let address_space: u64 = task.0.read(Field::TaskMemory);
    if address_space == 0 {
        send_exit(task, thread);
    } else if matches!(context.arg::<u32>(1), ANONYMOUS | SHARED)
        && thread.memory == address_space
        && thread.memory == context.arg::<u64>(0)
    {
        send_size(task, thread, SIZE_STEP_BYTES);
        let own = thread.state::<NewPage>();
        if own.page != 0 && own.fault_id == fault_id(task) {
            sample(task, thread, 0);
        }
        own.page = 0;
    }
}

#[btf_tracepoint(function = "mm_page_free")]
fn mm_page_free(context: BtfTracePointContext) -> i32 {
    cost::measure(work::PAGES, TypedTask::current, || freed(context.arg(0)))
}

#[inline(always)]
fn freed(page: u64) {
    // A lookup takes no lock, and nearly all pages of the machine are not there.
    if SAMPLED_PAGES.get_ptr_mut(&page).is_some() && SAMPLED_PAGES.remove(&page).is_ok() {
        SAMPLES_HELD.add(u64::MAX);
        send(&MemoryRecord { kind: kind::FREED, subject: page, ..zeroed() });
    }
}

/// Tells of the sizes of the processes that run already.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn scan_sizes(iteration: &TaskIteration) -> i32 {
    iteration.traced_thread(|task, thread| {
        if thread.pid == thread.tid && task.untyped().memory().0 != 0 {
            send_size(task, thread, 0);
        }
    })
}

/// Decides whether the thread's new page is a sample, and if so sends it with the current stack.
#[inline(always)]
fn sample(task: TypedTask, thread: &mut Thread, place: u32) {
    let own = thread.state::<NewPage>();
    let order = u32::from(own.order % 32);
    let Some(doublings) = sampling::choose(task, order, SAMPLES_HELD.load()) else { return };
    let Some(record) = entry(MEMORY_SCRATCH.get_ptr_mut(place)) else { return };
    let Some(stack) = stacks::describe_current(&MEMORY) else { return };
    record.stack = *stack;
    record.kind = kind::ADDED;
    record.subject = own.page;
    record.faults = 1 << doublings;
    record.bytes = 1 << ((setting(&CONFIG.page_shift) + order + doublings) % 64);
    record.process = task.process_of(thread.pid);
    record.group = thread.membership.group;
    hold(record);
}

#[inline(never)]
fn hold(record: &MemoryRecord) {
    match SAMPLED_PAGES.insert(&record.subject, &0, sys::NO_EXIST) {
        Ok(()) => _ = SAMPLES_HELD.add(1),
        Err(sys::EEXIST) => {}
        Err(_) => return status::lose(Loss::MemoryTableFull, 1),
    }
    send(record);
}

/// Sends the process's size, if that is new or has changed by `step` bytes or more.
#[inline(never)]
fn send_size(task: TypedTask, thread: &Thread, step: u64) {
    let memory = task.0.follow(Field::TaskMemory);
    // The verifier of the older kernels refuses a direct read of an array of atomics.
    let bytes = resident::bytes(|offset| match counts_lag() {
        true => sys::read_kernel(memory.address().0 + offset),
        false => memory.read_at(offset),
    });
    let slot = (thread.image.wrapping_mul(HASH_MULTIPLIER) >> 40) as usize % SIZE_SLOTS;
    let Some(sent) = entry(SENT_SIZES.get_ptr_mut(slot as u32)) else { return };
    if sent[0] != thread.image || sent[1].abs_diff(bytes) >= step {
        *sent = [thread.image, bytes];
        send_about(task, thread, kind::SIZE, bytes);
    }
}

/// Says once that the process is exiting, if the task is among its last threads.
#[inline(always)]
fn send_exit(task: TypedTask, thread: &mut Thread) {
    let own = thread.state::<NewPage>();
    if own.has_told_of_exit == 0
        && task.0.follow(Field::TaskSignal).read::<u32>(Field::SignalLiveThreads) == 0
    {
        own.has_told_of_exit = 1;
        let keeps_pages = thread.claim == claim::NAMED || resident::is_oom_victim(task.untyped());
        let kind = if keeps_pages { kind::EXITS_AS_IS } else { kind::EXITS };
        send_about(task, thread, kind, 0);
    }
}

#[inline(never)]
fn send_about(task: TypedTask, thread: &Thread, kind: u32, bytes: u64) {
    let process = task.process_of(thread.pid);
    let subject = thread.image;
    let group = thread.membership.group;
    send(&MemoryRecord { kind, subject, bytes, time: now(), process, group, ..zeroed() });
}

#[inline(always)]
fn send(record: &MemoryRecord) {
    let wakes = sys::fills_step(&MEMORY_RING, size_of::<MemoryRecord>(), WAKEUP_BYTES);
    if !sys::ring_output(&MEMORY_RING, record, size_of::<MemoryRecord>(), wakes) {
        status::lose(Loss::MemoryRingFull, 1);
    }
}
