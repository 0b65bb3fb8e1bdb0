//! What depends on the CPU. One object serves x86-64 and arm64, whose `pt_regs` tell them apart.

use tracer_ebpf::field::Field;
use tracer_ebpf::unwind::Registers;

use crate::kernel::{Address, Task, Typed, TypedTask, has};
use crate::sys::{self, Atomic, CONFIG, setting, zeroed};

/// The verifier knows the answer, and checks only the code for this CPU.
#[inline(always)]
pub fn is_arm64() -> bool {
    !has(Field::RegistersFp)
}

/// Stores `value` after all earlier stores, so that a reader in user space sees those first.
#[inline(always)]
pub fn store_last(place: &mut u64, value: u64) {
    if is_arm64() {
        Atomic::at(place).swap(value);
    } else {
        // x86-64 keeps stores in their order.
        sys::store_in_order(place, value);
    }
}

/// Copies the general registers from the `pt_regs` at an address. x86-64 has only 15, and the
/// kernel's stack ends soon after them.
#[inline(always)]
pub fn read_general_registers(general: &mut [u64; 31], saved: Address) {
    match general.first_chunk_mut::<15>() {
        Some(fewer) if !is_arm64() => sys::read_kernel_into(fewer, saved.0),
        _ => sys::read_kernel_into(general, saved.0),
    }
}

/// Returns the first or the second argument of a function, from the `pt_regs` of a probe at its
/// entry.
#[inline(always)]
pub fn function_argument(registers: Typed, index: usize) -> u64 {
    // x86-64 passes those as it does to a system call.
    if is_arm64() {
        registers.address().element(index as u32).0
    } else {
        registers.read_at(setting(&CONFIG.argument_offsets[0][index]).into())
    }
}

impl Task {
    /// Tells whether the kernel may not know the thread pointer yet. arm64's programs set it by
    /// themselves, and the kernel notes it only at a switch. A process has surely had one by the
    /// time that it has a second thread.
    #[inline(always)]
    pub fn may_have_stale_thread_pointer(self) -> bool {
        is_arm64() && self.is_only_thread()
    }
}

impl TypedTask {
    /// Returns whether the task's current system call uses the 32-bit ABI.
    #[inline(always)]
    pub fn in_compat_call(self) -> bool {
        self.0.read::<u32>(Field::TaskAbiFlags) & setting(&CONFIG.compat_flag) != 0
    }

    /// Sets `registers` to the task's saved user registers, from which unwinding starts. In a
    /// system call, `pc` is moved back into the instruction that made the call.
    #[inline(always)]
    pub fn user_registers(self, registers: &mut Registers) {
        let saved = self.registers();
        *registers = zeroed();
        registers.pc = saved.read(Field::RegistersPc);
        registers.sp = saved.read(Field::RegistersSp);
        if saved.read::<i32>(Field::RegistersCallNumber) != -1 {
            // What follows a system call may be another function, or none.
            registers.pc -= 1;
        }
        if !is_arm64() {
            registers.fp.value = saved.read(Field::RegistersFp);
            registers.bx.value = saved.read(Field::RegistersBx);
        } else {
            // arm64 keeps its frame pointer in x29, and the return address in x30.
            let numbered = saved.address().member(Field::RegistersNumbered);
            registers.fp.value = numbered.element(29).0;
            registers.link = numbered.element(30).0;
            registers.bx.value = numbered.element(28).0;
        }
    }
}
