//! Two functions on which the cost of a breakpoint can be measured.

/// The kernel emulates its first instruction.
#[unsafe(naked)]
pub extern "C" fn begins_with_a_jump() {
    std::cfg_select! {
        target_arch = "x86_64" => std::arch::naked_asm!("jmp 2f", "2: ret"),
        _ => std::arch::naked_asm!("b 2f", "2: ret"),
    }
}

/// The kernel has to step through its first instruction.
#[unsafe(naked)]
pub extern "C" fn begins_with_a_move() {
    std::cfg_select! {
        target_arch = "x86_64" => std::arch::naked_asm!("mov rax, rdi", "ret"),
        _ => std::arch::naked_asm!("mov x0, x1", "ret"),
    }
}
