//! Functions that are chosen at load time (`STT_GNU_IFUNC`), such as glibc's `strlen`.
//!
//! The symbol is that of a resolver, which runs once and returns the version to use. A running
//! process may have the answer in a slot of the file. Otherwise every version that the resolver can
//! return is probed, and only the chosen one ever fires.

use std::collections::BTreeSet;

use crate::arch::resolvers::Interpreter;
use crate::d::providers::uprobes::relocations::{self, Content, Slot};
use crate::symbols::code::Code;
use crate::symbols::{Elf, Mapped, Module, file_key};
use crate::system::memory::{Memory, ProcessMemory};

pub struct Resolvers<'a> {
    code: Code<'a>,
    slots: Vec<Slot<'a>>,
    pid: u32,
    /// Where the process has the file, if it has mapped it yet.
    mapped: Option<Mapped>,
}

impl<'a> Resolvers<'a> {
    /// Prepares to read the resolvers of a file that the process `pid` has mapped, or will map.
    pub fn new(elf: &'a Elf<'a>, file: &'a Module, pid: u32) -> Self {
        let key = |module: &Module| Some(file_key(&module.file()?.metadata().ok()?));
        let mapping_of =
            |own| Mapped::all(pid).into_iter().find(|map| key(&map.open()) == Some(own));
        let mapped = key(file).and_then(mapping_of);
        Self { code: Code::new(elf, file), slots: relocations::slots(elf), pid, mapped }
    }

    /// Returns the entry addresses of the versions that may run: the one that the process has
    /// chosen, or else all. Returns `None` if not all of them are known to be in this file.
    pub fn versions(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        self.chosen(resolver).map(|version| [version].into()).or_else(|| self.possible(resolver))
    }

    /// Returns the versions that a resolver can return on any machine, if its code tells.
    pub fn possible(&self, resolver: u64) -> Option<BTreeSet<u64>> {
        let address_in = |own| match self.slots.iter().find(|slot| slot.address == own)?.content {
            Content::Address(entry) => Some(entry),
            Content::Symbol { definition, .. } => definition,
            Content::ChosenBy(_) => None,
        };
        Interpreter { code: &self.code, address_in: &address_in }.versions(resolver)
    }

    /// What the dynamic linker has put in the process's slot for this resolver.
    fn chosen(&self, resolver: u64) -> Option<u64> {
        let slot = self.slots.iter().find(|slot| slot.content == Content::ChosenBy(resolver))?;
        let mapped = self.mapped.as_ref()?;
        // Its mapping may begin before the segment that it is of.
        let resolver_offset = self.code.offset(resolver)?.checked_sub(mapped.offset)?;
        let bias = mapped.addresses.start.wrapping_add(resolver_offset).wrapping_sub(resolver);
        let memory: &dyn Memory = &ProcessMemory::open(self.pid).ok()?;
        let address: u64 = memory.read(slot.address.wrapping_add(bias))?;
        let version = address.wrapping_sub(bias);
        // Until the linker has come to it, a slot has the resolver or a place in the PLT.
        let is_version = mapped.addresses.contains(&address) && version != resolver;
        (is_version && self.code.is_entry(version)).then_some(version)
    }
}
