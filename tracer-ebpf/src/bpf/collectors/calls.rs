//! Counting and timing system calls, and the operations of futex, fcntl and the socket calls.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::call::{CallKey, DENSE_NUMBERS, detail, table};
use tracer_ebpf::group::TARGETS;
use tracer_ebpf::histogram;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::{Typed, TypedTask};
use crate::listener::Listener;
use crate::members::{self, Traced};
use crate::switch::{Switch, settings};
use crate::sys::{CONFIG, entry, now, opaque, setting, zeroed};
use crate::syscall::Call;
use crate::{counters, status};

const MAX_ERRNO: i64 = 4095;
/// The commands of `fcntl` that are Linux's own begin here.
const SECOND_RANGE: u32 = 1024;
const SECOND_RANGE_LENGTH: u32 = 64;

settings! {
    SYSCALLS: Switch;
    CALL_OPERATIONS: Switch;
    CALL_LATENCIES: Switch;
}

/// An array is faster than the counters, but too large to have one for each of many groups.
#[btf_map]
static CALLS_OF_TARGETS: PerCpuArray<[u64; DENSE_NUMBERS], { table::COUNT }> = PerCpuArray::new();

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct TimedCall {
    /// 0 outside of a call.
    entered: u64,
    call: CallKey,
    /// Table 0 for none.
    operation: CallKey,
}

impl Listener for TimedCall {
    #[inline(always)]
    fn is_launched() {
        if SYSCALLS.is_loaded() {
            count(&SYSCALLS, TARGETS, CallKey { number: setting(&CONFIG.execve), ..zeroed() });
        }
    }

    #[inline(always)]
    fn enters_call(traced: Traced, call: Call) {
        if traced.wants(&SYSCALLS) {
            count(&SYSCALLS, traced.group(), call.key());
        }
        let operation = if traced.wants(&CALL_OPERATIONS) { call.operation() } else { None };
        if let Some(operation) = operation {
            count(&CALL_OPERATIONS, traced.group(), operation);
        }
        if traced.wants(&CALL_LATENCIES) && (traced.wants(&SYSCALLS) || operation.is_some()) {
            let Some(thread) = traced.thread() else {
                return status::lose(Loss::ThreadTableFull, 1);
            };
            let operation = operation.unwrap_or(zeroed());
            *thread.state() = Self { call: call.key(), operation, entered: now() };
        }
    }

    #[inline(always)]
    fn returns_from_call(task: TypedTask, _: Typed, result: i64) {
        if !CALL_LATENCIES.is_loaded() {
            return;
        }
        let returned = now();
        let Some(thread) = members::state(task.untyped()) else { return };
        let timed = thread.state::<Self>();
        if timed.entered == 0 {
            return;
        }
        let elapsed = returned.saturating_sub(core::mem::take(&mut timed.entered));
        let failed = u16::from((-MAX_ERRNO..0).contains(&result)) * detail::FAILED;
        let flags = histogram::bucket(elapsed) << detail::BUCKET_SHIFT | failed | detail::RETURNED;
        let time = |call: CallKey| {
            let group = thread.membership.group;
            let key = counters::key(&CALL_LATENCIES, group, call.number, call.table | flags);
            counters::add_or_lose(&key, elapsed, Loss::LatencyTableFull);
        };
        if SYSCALLS.is_on(thread) {
            time(timed.call);
        }
        if timed.operation.table != 0 {
            time(timed.operation);
        }
    }
}

/// Counts one entry into a call or an operation.
#[inline(always)]
fn count(switch: &Switch, group: u64, CallKey { number, table, .. }: CallKey) {
    let is_dense = (number as u32) < DENSE_NUMBERS as u32;
    if group != TARGETS {
        // Numbers that no kernel knows share a counter, so that one group cannot fill the table.
        let is_usual = is_dense || (number as u32).wrapping_sub(SECOND_RANGE) < SECOND_RANGE_LENGTH;
        let number = if is_usual { number } else { i32::MAX };
        counters::add(&counters::key(switch, group, number, table), 0);
    } else if !is_dense {
        counters::add_or_lose(&counters::key(switch, group, number, table), 0, Loss::CallTableFull);
    } else if let Some(counts) = entry(CALLS_OF_TARGETS.get_ptr_mut(table.into())) {
        counts[opaque(number as usize) % DENSE_NUMBERS] += 1;
    }
}
