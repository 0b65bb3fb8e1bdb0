//! Measuring the probes' own time, by group and by kind of work.
//!
//! The kernel's own statistics would slow every program on the machine, and know no groups. So one
//! run in several is timed, chosen at random, and stands for the others. What it takes to enter a
//! program is outside of that time, and one reading of the clock, which costs about as much, is
//! within it.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::cost::work;
use tracer_ebpf::group::TARGETS;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::TypedTask;
use crate::switch::{Switch, settings};
use crate::sys::{entry, now, random};
use crate::{counters, members};

/// On average, one run in so many is timed.
const RUNS_PER_TIMING: u64 = 32;
/// A longer run has lost its CPU, to an interrupt or to a hypervisor.
const LONGEST_RUN_NS: u64 = 100_000;

settings! {
    /// A counter's `detail` is the kind of work. Tasks in no group count for [`TARGETS`].
    PROBE_COSTS: Switch;
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Stopwatch {
    untimed_runs_left: u64,
    /// 0 unless a run is being timed. It is kept here as the BPF stack has no room to spare.
    began: u64,
}

#[btf_map]
static STOPWATCHES: PerCpuArray<Stopwatch, { work::COUNT }> = PerCpuArray::new();

/// Runs the body of a program. If that is timed, the group of the `subject` is charged for it.
#[inline(always)]
pub fn measure(work: u8, subject: impl FnOnce() -> TypedTask, body: impl FnOnce()) -> i32 {
    if PROBE_COSTS.is_loaded()
        && let Some(stopwatch) = entry(STOPWATCHES.get_ptr_mut(work.into()))
    {
        match stopwatch.untimed_runs_left.checked_sub(1) {
            Some(left) => stopwatch.untimed_runs_left = left,
            None => start(stopwatch),
        }
    }
    body();
    if PROBE_COSTS.is_loaded()
        && let Some(stopwatch) = entry(STOPWATCHES.get_ptr_mut(work.into()))
        && stopwatch.began != 0
    {
        stop(stopwatch, work, subject());
    }
    0
}

#[inline(never)]
fn start(stopwatch: &mut Stopwatch) {
    stopwatch.untimed_runs_left = u64::from(random()) % (2 * RUNS_PER_TIMING - 1);
    stopwatch.began = now();
}

#[inline(never)]
fn stop(stopwatch: &mut Stopwatch, work: u8, subject: TypedTask) {
    let ns = now().saturating_sub(core::mem::take(&mut stopwatch.began)).min(LONGEST_RUN_NS);
    let thread = members::contains(subject.tid()).then(|| members::state(subject.untyped()));
    let group = thread.flatten().map_or(TARGETS, |thread| thread.membership.group);
    charge(group, work, ns * RUNS_PER_TIMING);
}

/// Charges a group for work whose time is known.
#[inline(always)]
pub fn charge(group: u64, work: u8, ns: u64) {
    if PROBE_COSTS.is_loaded() {
        counters::add_atomically(&counters::key(&PROBE_COSTS, group, 0, work.into()), ns);
    }
}
