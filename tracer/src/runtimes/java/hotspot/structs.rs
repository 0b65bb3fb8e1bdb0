//! The tables in which HotSpot describes its own structures, for debuggers.

use std::collections::BTreeMap;

use foldhash::HashMap;
use zerocopy::{FromBytes, IntoBytes};

use crate::system::memory::Memory;

/// The longest table has about a thousand.
const MAX_ENTRIES: usize = 8192;
const MAX_ENTRY_BYTES: u64 = 256;
const MAX_NAME_BYTES: usize = 200;

/// Fields go by `Type::field`. The errors of the look-ups say what is missing.
pub struct Structs {
    offsets: HashMap<String, u64>,
    addresses: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
}

struct Tables<'a> {
    memory: &'a dyn Memory,
    exports: &'a BTreeMap<String, u64>,
    bias: u64,
}

impl Structs {
    /// Reads the tables to which the library's `exports` lead.
    pub fn read(
        memory: &dyn Memory,
        exports: &BTreeMap<String, u64>,
        bias: u64,
    ) -> Result<Self, String> {
        let tables = Tables { memory, exports, bias };
        tables.read().ok_or_else(|| {
            "it does not export HotSpot's VMStructs tables in a form that \
            tracer can read"
                .into()
        })
    }

    /// Returns the offset of a field.
    pub fn offset(&self, field: &str) -> Result<u32, String> {
        small(&self.offsets, field)
    }

    /// Returns the size of a type.
    pub fn size(&self, name: &str) -> Result<u32, String> {
        small(&self.sizes, name)
    }

    /// Returns the address of a static field.
    pub fn address(&self, field: &str) -> Result<u64, String> {
        self.addresses.get(field).copied().ok_or_else(|| missing(field))
    }

    /// Reads a static field.
    pub fn value<T: FromBytes + IntoBytes>(
        &self,
        memory: &dyn Memory,
        field: &str,
    ) -> Result<T, String> {
        memory.read(self.address(field)?).ok_or_else(|| unreadable(field))
    }

    /// Reads a field of the structure at `base`.
    pub fn member<T: FromBytes + IntoBytes>(
        &self,
        memory: &dyn Memory,
        base: u64,
        field: &str,
    ) -> Result<T, String> {
        super::field(memory, base, self.offset(field)?).ok_or_else(|| unreadable(field))
    }
}

impl Tables<'_> {
    fn read(&self) -> Option<Structs> {
        let mut names = HashMap::default();
        let mut name = |address| -> Option<String> {
            let read = || {
                let bytes = self.memory.c_string(address)?;
                String::from_utf8(bytes).ok().filter(|name| name.len() <= MAX_NAME_BYTES)
            };
            names.entry(address).or_insert_with(read).clone()
        };
        let mut offsets = HashMap::default();
        let mut addresses = HashMap::default();
        let columns = ["TypeName", "FieldName", "Offset", "Address"];
        for [owner, field, offset, address] in self.entries("Struct", columns)? {
            let Some((owner, field)) = name(owner).zip(name(field)) else { continue };
            match address {
                0 => offsets.insert(format!("{owner}::{field}"), offset),
                _ => addresses.insert(format!("{owner}::{field}"), address),
            };
        }
        let types = self.entries("Type", ["TypeName", "Size"])?.into_iter();
        let sizes = types.filter_map(|[owner, size]| Some((name(owner)?, size))).collect();
        Some(Structs { offsets, addresses, sizes })
    }

    /// Returns these columns of a table, which ends where the first of them is 0.
    fn entries<const N: usize>(&self, table: &str, columns: [&str; N]) -> Option<Vec<[u64; N]>> {
        let stride = self.export(&format!("{table}EntryArrayStride"))?.min(MAX_ENTRY_BYTES);
        let offsets = columns.map(|column| self.export(&format!("{table}Entry{column}Offset")));
        let mut address = self.export(&format!("{table}s"))?;
        let mut entries = Vec::new();
        while entries.len() < MAX_ENTRIES {
            let bytes = self.memory.bytes(address, stride as usize)?;
            let mut entry = [0; N];
            for (value, offset) in entry.iter_mut().zip(offsets) {
                *value = u64::read_from_prefix(bytes.get(offset? as usize..)?).ok()?.0;
            }
            if entry[0] == 0 {
                return Some(entries);
            }
            entries.push(entry);
            address = address.checked_add(stride)?;
        }
        None
    }

    fn export(&self, name: &str) -> Option<u64> {
        self.memory.read(self.exports.get(name)?.wrapping_add(self.bias))
    }
}

/// Offsets and sizes fit in 16 bits, so that sums of them cannot overflow.
fn small(numbers: &HashMap<String, u64>, name: &str) -> Result<u32, String> {
    let number = numbers.get(name).and_then(|number| u16::try_from(*number).ok());
    number.map(u32::from).ok_or_else(|| missing(name))
}

fn missing(name: &str) -> String {
    format!("it does not describe {name}")
}

fn unreadable(name: &str) -> String {
    format!("its {name} cannot be read")
}
