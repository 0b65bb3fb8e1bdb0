//! The flight recorder: who ran on each CPU lately, and how many events of each kind they had.
//!
//! It keeps slices, not events, of which a busy task makes 250,000 in 50 ms. This is the only
//! work that untraced tasks pay for beyond a test of their bit.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, PerCpuArray};
use aya_ebpf::macros::{btf_map, btf_tracepoint};
use aya_ebpf::programs::BtfTracePointContext;
use tracer_ebpf::call::DENSE_NUMBERS;
use tracer_ebpf::schedule::{Recorder, Runner, SliceEnd, counted};
use zerocopy::{FromBytes, IntoBytes, transmute};

use crate::arch;
use crate::kernel::TypedTask;
use crate::switch::settings;
use crate::sys::{
    Atomic, CONFIG, cpu, enabled, entry, iterate, opaque, setting, store_in_order, zeroed,
};

const CALL_KINDS: usize = 2 * DENSE_NUMBERS;
const OTHER_KINDS: usize = 4;
const END_WORDS: usize = size_of::<SliceEnd>() / 8;

#[btf_map]
static RECORDERS: Array<Recorder, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// The logs of all CPUs, one after another.
#[btf_map]
static RECORDER_LOG: Array<u64, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[btf_map]
static SLICE: PerCpuArray<Slice, 1> = PerCpuArray::new();

settings! {
    /// One less than the words in each CPU's log, which are a power of two; 0 for no log.
    RECORDER_MASK: u32;
}

/// Set once the recorder is wanted, which may be at a reload.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".bss.recording")]
static IS_RECORDING: Atomic = zeroed();

/// Returns whether the flight recorder is wanted.
#[inline(always)]
pub fn is_on() -> bool {
    setting(&RECORDER_MASK) != 0 && (!enabled(&CONFIG.follows_rules) || IS_RECORDING.load() != 0)
}

#[btf_tracepoint(function = "irq_handler_entry")]
fn irq_handler_entry(_: BtfTracePointContext) -> i32 {
    count(counted::INTERRUPT);
    0
}

#[btf_tracepoint(function = "softirq_entry")]
fn softirq_entry(_: BtfTracePointContext) -> i32 {
    count_preemptibly(counted::SOFT_INTERRUPT);
    0
}

/// The counts of the slice in progress. Interrupts have their own, as they can come at any moment.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Slice {
    others: [u64; OTHER_KINDS],
    /// Not 0 while a call is being counted. From Linux 7.2 a switch can come in the middle of that.
    is_counting: u64,
    kinds_seen: u64,
    seen: [u16; CALL_KINDS],
    calls: [u64; CALL_KINDS],
}

/// Counts a system call in this CPU's current slice.
#[inline(always)]
pub fn count_call(number: i32, compat: bool) {
    let Some(slice) = entry(SLICE.get_ptr_mut(0)) else { return };
    if number as u32 >= DENSE_NUMBERS as u32 {
        return count_preemptibly(counted::OTHER_CALL);
    }
    let kind = opaque(number as usize + usize::from(compat) * DENSE_NUMBERS) % CALL_KINDS;
    store_in_order(&mut slice.is_counting, 1);
    if slice.calls[kind] == 0 {
        slice.seen[opaque(slice.kinds_seen as usize) % CALL_KINDS] = kind as u16;
        slice.kinds_seen += 1;
    }
    slice.calls[kind] += 1;
    store_in_order(&mut slice.is_counting, 0);
}

/// Counts an event in this CPU's current slice. `kind` is one of the `counted` constants.
#[inline(always)]
pub fn count(kind: u16) {
    if let Some(slice) = entry(SLICE.get_ptr_mut(0)) {
        slice.others[usize::from(kind - counted::OTHER_CALL) % OTHER_KINDS] += 1;
    }
}

/// Does as [`count`], for a program that a switch can interrupt.
#[inline(always)]
fn count_preemptibly(kind: u16) {
    if let Some(slice) = entry(SLICE.get_ptr_mut(0)) {
        Atomic::at(&mut slice.others[usize::from(kind - counted::OTHER_CALL) % OTHER_KINDS]).add(1);
    }
}

/// User space reads behind `head`, so that is only moved when a slice is whole.
struct Log {
    start: u32,
    head: u64,
}

impl Log {
    #[inline(always)]
    fn write(&self, offset: u64, word: u64) {
        let within = self.head.wrapping_add(offset) as u32 & setting(&RECORDER_MASK);
        if let Some(place) = entry(RECORDER_LOG.get_ptr_mut(self.start.wrapping_add(within))) {
            *place = word;
        }
    }
}

#[inline(always)]
fn runner(task: TypedTask, group: u64) -> Runner {
    let process = task.process();
    let group = if enabled(&CONFIG.follows_rules) { group } else { task.cgroup_id() };
    Runner { thread: task.thread_of(&process), process, group }
}

/// Ends the slice of `previous`. Each task comes with its group, if there are rules.
#[inline(never)]
pub fn switch(
    previous: TypedTask,
    previous_group: u64,
    next: TypedTask,
    next_group: u64,
    time: u64,
) {
    let cpu = cpu();
    let (Some(recorder), Some(slice)) =
        (entry(RECORDERS.get_ptr_mut(cpu)), entry(SLICE.get_ptr_mut(0)))
    else {
        return;
    };
    let log = Log {
        start: cpu.wrapping_mul(setting(&RECORDER_MASK).wrapping_add(1)),
        head: recorder.head,
    };

    // A thread that is preempted as it counts stays on this CPU, and the kernel skips the calls of all
    // others there until it has finished. So the counts are still its own when its next slice ends.
    let kinds = if slice.is_counting == 0 { core::mem::take(&mut slice.kinds_seen) } else { 0 };
    let mut counts = opaque(kinds as usize) as u64 % (CALL_KINDS as u64 + 1);
    iterate(counts as u32, (), |(), index| {
        let kind = slice.seen[opaque(index as usize) % CALL_KINDS];
        let count = core::mem::take(&mut slice.calls[usize::from(kind) % CALL_KINDS]);
        log.write(index.into(), u64::from(kind) << 48 | count);
        true
    });
    for (count, kind) in slice.others.iter_mut().zip(u64::from(counted::OTHER_CALL)..) {
        // Always written, and kept only if it is not zero: a branch would double the verifier's
        // paths.
        log.write(counts, kind << 48 | *count);
        counts += opaque(core::mem::take(count).wrapping_neg() as usize) as u64 >> 63;
    }
    let end: [u64; END_WORDS] =
        transmute!(SliceEnd { runner: runner(previous, previous_group), time, counts });
    for (word, offset) in end.into_iter().zip(counts..) {
        log.write(offset, word);
    }
    recorder.running = runner(next, next_group);
    arch::store_last(&mut recorder.head, log.head + counts + END_WORDS as u64);
}
