//! Counting and timing system calls, and the operations of futex, fcntl and the socket calls.

use aya_ebpf::btf_maps::{PerCpuArray, PerCpuHashMap};
use aya_ebpf::macros::btf_map;
use tracer_ebpf::call::{CallKey, CallKind, CallTotals, DENSE_NUMBERS, table};
use tracer_ebpf::field::Field;
use tracer_ebpf::group::Membership;
use tracer_ebpf::histogram;
use tracer_ebpf::status::Loss;

use crate::groups::counters;
use crate::kernel::{Typed, TypedTask};
use crate::sys::{CONFIG, NO_EXIST, NO_PREALLOC, enabled, entry, now, setting, zeroed};
use crate::{members, status};

/// `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME`.
const FUTEX_FLAGS: i32 = 128 | 256;
pub const FUTEX_WAIT: i32 = 0;
const FUTEX_WAIT_BITSET: i32 = 9;
const MAX_ERRNO: i64 = 4095;

#[btf_map]
static DENSE_CALLS: PerCpuArray<[u64; DENSE_NUMBERS], { table::COUNT }> = PerCpuArray::new();

#[btf_map]
static SPARSE_CALLS: PerCpuHashMap<CallKey, CallTotals, 1, NO_PREALLOC> = PerCpuHashMap::new();

/// A system call in progress.
#[derive(Clone, Copy)]
pub struct Call {
    pub number: i32,
    pub compat: bool,
    registers: Typed,
}

impl Call {
    /// Describes the call with this number that `task` is making, in whichever ABI it uses.
    #[inline(always)]
    pub fn new(task: TypedTask, registers: Typed, number: i32) -> Self {
        Self { number, compat: task.in_compat_call(), registers }
    }

    /// Describes a call that was entered earlier, taking its number from the saved registers. The
    /// number is -1 if the task is in no call.
    #[inline(always)]
    pub fn returning(task: TypedTask, registers: Typed) -> Self {
        Self::new(task, registers, registers.read(Field::RegistersCallNumber))
    }

    #[inline(always)]
    fn key(self) -> CallKey {
        CallKey::entered(if self.compat { table::COMPAT } else { table::NATIVE }, self.number)
    }

    #[inline(always)]
    fn abi(self) -> usize {
        crate::sys::opaque(self.compat.into()) % 2
    }

    /// Returns what user space has configured for this call's number, or zeros if the number is not
    /// below `DENSE_NUMBERS`.
    #[inline(always)]
    pub fn kind(self) -> CallKind {
        let kinds = &CONFIG.call_kinds[self.abi()];
        if self.number as u32 >= DENSE_NUMBERS as u32 {
            return zeroed();
        }
        setting(&kinds[crate::sys::opaque(self.number as usize) % DENSE_NUMBERS])
    }

    /// Returns one of the first four arguments, cut to 32 bits for a 32-bit call.
    #[inline(always)]
    pub fn argument(self, index: usize) -> u64 {
        // The verifier must know each offset, which it does on each side of a branch.
        let of_abi = |abi: usize| -> u64 {
            self.registers.read_at(setting(&CONFIG.argument_offsets[abi][index]).into())
        };
        if self.compat { u64::from(of_abi(1) as u32) } else { of_abi(0) }
    }

    /// Returns the operation of a `futex` call, without its flags.
    #[inline(always)]
    pub fn futex_operation(self) -> i32 {
        self.argument(1) as i32 & !FUTEX_FLAGS
    }

    /// Returns the address of the futex that the call waits on, or `None` if it is no futex wait.
    #[inline(always)]
    pub fn awaited_futex(self) -> Option<u64> {
        let operation = self.operation().filter(|key| key.table == table::FUTEX)?;
        matches!(operation.number, FUTEX_WAIT | FUTEX_WAIT_BITSET).then(|| self.argument(0))
    }

    /// The call's row in the futex, fcntl or socket table.
    #[inline(always)]
    fn operation(self) -> Option<CallKey> {
        let kind = self.kind();
        let number = match u16::from(kind.table) {
            table::FUTEX => self.futex_operation(),
            table::FCNTL => self.argument(1) as i32,
            table::SOCKET if kind.socket_operation == 0 => self.argument(0) as i32,
            table::SOCKET => kind.socket_operation.into(),
            _ => return None,
        };
        Some(CallKey::entered(kind.table.into(), number))
    }
}

/// Counts a call and its operation on entry and starts timing them, as the settings ask.
#[inline(always)]
pub fn enter(task: TypedTask, call: Call) {
    if enabled(&CONFIG.count_syscalls) {
        count(call.key());
    }
    let operation = if enabled(&CONFIG.count_operations) { call.operation() } else { None };
    if let Some(operation) = operation {
        count(operation);
    }
    if enabled(&CONFIG.time_calls)
        && (enabled(&CONFIG.count_syscalls) || operation.is_some())
        && let Some(thread) = members::state_or_lose(task.untyped())
    {
        thread.call = call.key();
        thread.operation = operation.unwrap_or(zeroed());
        thread.call_entered = now();
    }
}

/// Counts a call for the thread's group, and also its operation if it has one.
#[inline(always)]
pub fn count_for_group(membership: &Membership, call: Call) {
    counters::call(membership, call.key());
    if let Some(operation) = call.operation() {
        counters::call(membership, operation);
    }
}

/// Records the latency of the call that is returning, and whether it failed. Does nothing if
/// `enter` did not start timing it.
#[inline(always)]
pub fn exit(task: TypedTask, result: i64) {
    let returned = now();
    let Some(thread) = members::state(task.untyped()) else { return };
    if thread.call_entered == 0 {
        return;
    }
    let elapsed = returned.saturating_sub(core::mem::take(&mut thread.call_entered));
    let bucket = histogram::bucket(elapsed);
    let failed = (-MAX_ERRNO..0).contains(&result);
    let time = |key| {
        if !add(&CallKey { bucket, ..key }, failed.into(), elapsed) {
            status::lose(Loss::LatencyTableFull, 1);
        }
    };
    if enabled(&CONFIG.count_syscalls) {
        time(thread.call);
    }
    if thread.operation.table != 0 {
        time(thread.operation);
    }
}

/// Counts one entry into a call or an operation: in the array if its number is small, and otherwise
/// in the hash map.
#[inline(always)]
pub fn count(key: CallKey) {
    let number = key.number as u32 as usize;
    if number >= DENSE_NUMBERS {
        if !add(&key, 0, 0) {
            status::lose(Loss::CallTableFull, 1);
        }
    } else if let Some(counts) = entry(DENSE_CALLS.get_ptr_mut(key.table.into())) {
        counts[crate::sys::opaque(number) % DENSE_NUMBERS] += 1;
    }
}

#[inline(never)]
fn add(key: &CallKey, errors: u64, elapsed: u64) -> bool {
    let found = SPARSE_CALLS.get_ptr_mut(key).or_else(|| {
        // If another CPU inserts it first, the second lookup still finds it.
        let _ = SPARSE_CALLS.insert(key, zeroed::<CallTotals>(), NO_EXIST);
        SPARSE_CALLS.get_ptr_mut(key)
    });
    let Some(totals) = entry(found) else { return false };
    totals.count += 1;
    totals.errors += errors;
    totals.total_ns += elapsed;
    true
}
