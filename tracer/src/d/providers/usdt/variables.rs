//! The symbols that the arguments of static probes name, as the linker has placed them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use object::elf::PT_TLS;
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::arch::operands::{Reference, Refusal};
use crate::d::providers::uprobes::relocations::{self, Content, Slot};
use crate::symbols::code::Code;
use crate::symbols::{Elf, Module};

const NOT_FOUND: Refusal = "whose symbol is not in the file's table";
const AMBIGUOUS: Refusal = "whose name several variables have";

pub struct Variables<'a> {
    elf: &'a Elf<'a>,
    code: Code<'a>,
    /// By name, the value and the size of each definition. Most probes name none.
    definitions: OnceCell<HashMap<&'a [u8], BTreeMap<u64, u64>>>,
    slots: OnceCell<Vec<Slot<'a>>>,
}

impl<'a> Variables<'a> {
    /// Prepares to resolve the symbols of a file, whose tables are read only when first needed.
    pub fn new(elf: &'a Elf<'a>, file: &'a Module) -> Self {
        Self {
            elf,
            code: Code::new(elf, file),
            definitions: OnceCell::new(),
            slots: OnceCell::new(),
        }
    }

    /// Returns the number that the linker would put for this reference in the function at `user`.
    pub fn resolve(
        &self,
        name: &str,
        reference: Reference,
        user: Option<&Range<u64>>,
    ) -> Result<i64, Refusal> {
        let value = || self.value(name, user);
        let number = match reference {
            Reference::Address | Reference::InThreadBlock => value()?,
            Reference::FromThreadPointer => {
                value()?.wrapping_sub(self.thread_block_bytes().ok_or(NOT_FOUND)?)
            }
            Reference::FromOffsetTable => {
                let table = self.elf.section_by_name(".got.plt").map(|section| section.address());
                value()?.wrapping_sub(
                    self.value("_GLOBAL_OFFSET_TABLE_", None).or(table.ok_or(NOT_FOUND))?,
                )
            }
            Reference::Slot => {
                let slots = self.slots.get_or_init(|| relocations::slots(self.elf));
                let slot = slots.iter().find(|slot| {
                    matches!(slot.content, Content::Symbol { name: own, .. } if own == name.as_bytes())
                });
                slot.ok_or("whose address is not stored in the file")?.address
            }
        };
        Ok(number.cast_signed())
    }

    /// Static variables of several source files can share a name. A function can use only one of
    /// them, so its code tells which is meant.
    fn value(&self, name: &str, user: Option<&Range<u64>>) -> Result<u64, Refusal> {
        let definitions = self.definitions().get(name.as_bytes()).ok_or(NOT_FOUND)?;
        let is_used =
            |start, bytes| user.is_some_and(|user| self.code.refers_to(user, start, bytes));
        let mut meant = definitions
            .iter()
            .filter(|(start, bytes)| definitions.len() == 1 || is_used(**start, **bytes));
        match (meant.next(), meant.next()) {
            (Some((value, _)), None) => Ok(*value),
            _ => Err(AMBIGUOUS),
        }
    }

    fn definitions(&self) -> &HashMap<&'a [u8], BTreeMap<u64, u64>> {
        self.definitions.get_or_init(|| {
            let mut all = HashMap::<_, BTreeMap<_, _>>::new();
            for symbol in self.elf.symbols().chain(self.elf.dynamic_symbols()) {
                if let Ok(name) = symbol.name_bytes()
                    && !symbol.is_undefined()
                {
                    all.entry(name).or_default().insert(symbol.address(), symbol.size());
                }
            }
            all
        })
    }

    /// A program's own thread-local variables end at the thread pointer, which is aligned as they
    /// are.
    fn thread_block_bytes(&self) -> Option<u64> {
        let endian = self.elf.endian();
        let mut headers = self.elf.elf_program_headers().iter();
        let block = headers.find(|header| header.p_type(endian) == PT_TLS)?;
        let end = block.p_vaddr(endian).checked_add(block.p_memsz(endian))?;
        Some(end.checked_next_multiple_of(block.p_align(endian).max(1))? - block.p_vaddr(endian))
    }
}
