//! Where the runtime keeps each thread's goroutine. The offsets change with the version and no
//! table has them, so they are read off `systemstack`, which ends by `SP = g.m.curg.sched.sp`.

use tracer_ebpf::runtimes::go::Go;

use crate::system::memory::Memory;

#[derive(Clone, Copy)]
pub struct Threads {
    pub walker: Go,
    /// In a library, the address at which the loader writes what `current_g` is to count from.
    pub slot: Option<u64>,
}

impl Threads {
    /// Returns the walker, if it is the same in every process.
    pub fn fixed(&self) -> Option<Go> {
        self.slot.is_none().then_some(self.walker)
    }

    /// Returns the walker for a process that has loaded the file with this bias.
    pub fn in_process(&self, memory: &dyn Memory, bias: u64) -> Option<Go> {
        let Some(slot) = self.slot else { return Some(self.walker) };
        let base = memory.read::<u64>(slot.wrapping_add(bias)).filter(|base| *base != 0)?;
        Some(Go { current_g: self.walker.current_g.wrapping_add(base), ..self.walker })
    }
}
