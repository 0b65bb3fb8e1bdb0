//! A file's machine code. The methods that decode it are those of [`MachineCode`].

use std::ops::{Deref, Range};

use object::{Object, ReadRef};
use tracer_ebpf::unwind::Rule;

use super::{Elf, Module};
use crate::arch::Cpu;
use crate::arch::code::MachineCode;

pub struct Code<'a> {
    elf: &'a Elf<'a>,
    module: &'a Module,
}

impl<'a> Code<'a> {
    /// Creates a view of the machine code in `elf`, which must be the file of `module`.
    pub fn new(elf: &'a Elf<'a>, module: &'a Module) -> Self {
        Self { elf, module }
    }

    /// Converts a virtual address to a file offset. `None` if the file has no byte for it.
    pub fn offset(&self, address: u64) -> Option<u64> {
        self.module.code().segments.offset(address)
    }
}

impl MachineCode for Code<'_> {
    fn cpu(&self) -> Cpu {
        Cpu::of(self.elf.architecture())
    }

    fn bytes(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.elf.data().read_bytes_at(self.offset(address)?, length).ok()
    }

    fn function(&self, address: u64) -> Option<Range<u64>> {
        let offset = self.offset(address)?;
        let offsets = self.module.code().table.function(offset)?;
        let start = address.checked_sub(offset - u64::from(offsets.start))?;
        Some(start..start.checked_add(offsets.len() as u64)?)
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        Some(self.module.code().table.rule(self.offset(address)?))
    }
}

impl<'a> Deref for Code<'a> {
    type Target = dyn MachineCode + 'a;

    fn deref(&self) -> &Self::Target {
        self
    }
}
