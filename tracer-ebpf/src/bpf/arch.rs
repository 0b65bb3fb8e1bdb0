//! What depends on the CPU. One object serves x86-64 and arm64, whose `pt_regs` tell them apart.

use tracer_ebpf::field::Field;
use tracer_ebpf::unwind::Registers;

use crate::kernel::{TypedTask, has};
use crate::sys::{CONFIG, setting, zeroed};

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
        (registers.pc, registers.sp) =
            (saved.read(Field::RegistersPc), saved.read(Field::RegistersSp));
        if saved.read::<i32>(Field::RegistersCallNumber) != -1 {
            // What follows a system call may be another function, or none.
            registers.pc -= 1;
        }
        if has(Field::RegistersFp) {
            registers.fp.value = saved.read(Field::RegistersFp);
            registers.bx.value = saved.read(Field::RegistersBx);
        } else {
            // arm64 keeps its frame pointer in x29, and the return address in x30.
            let numbered = saved.address().member(Field::RegistersNumbered);
            (registers.fp.value, registers.link) = (numbered.element(29).0, numbered.element(30).0);
        }
    }
}
