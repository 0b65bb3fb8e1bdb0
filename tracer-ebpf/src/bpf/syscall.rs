//! What a system call is, and its arguments.

use tracer_ebpf::call::{CallKey, CallKind, DENSE_NUMBERS, table};
use tracer_ebpf::field::Field;

use crate::kernel::{Typed, TypedTask};
use crate::sys::{CONFIG, setting, zeroed};

/// `FUTEX_PRIVATE_FLAG` and `FUTEX_CLOCK_REALTIME`.
const FUTEX_FLAGS: i32 = 128 | 256;
pub const FUTEX_WAIT: i32 = 0;
const FUTEX_WAIT_BITSET: i32 = 9;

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

    /// Returns the call's row in the table of its ABI.
    #[inline(always)]
    pub fn key(self) -> CallKey {
        let table = if self.compat { table::COMPAT } else { table::NATIVE };
        CallKey { number: self.number, table, padding: 0 }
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

    /// Returns the call's row in the futex, fcntl or socket table.
    #[inline(always)]
    pub fn operation(self) -> Option<CallKey> {
        let kind = self.kind();
        let number = match u16::from(kind.table) {
            table::FUTEX => self.futex_operation(),
            table::FCNTL => self.argument(1) as i32,
            table::SOCKET if kind.socket_operation == 0 => self.argument(0) as i32,
            table::SOCKET => kind.socket_operation.into(),
            _ => return None,
        };
        Some(CallKey { number, table: kind.table.into(), padding: 0 })
    }
}
