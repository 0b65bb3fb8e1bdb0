//! Names by address range.

use std::ops::Range;

#[derive(Default)]
pub struct SymbolTable {
    symbols: Vec<Symbol>,
    names: Vec<u8>,
}

struct Symbol {
    addresses: Range<u64>,
    name: Range<u32>,
    /// Of several at one address, the lowest is used.
    rank: u32,
}

impl SymbolTable {
    /// Longer names are cut. Mangled C++ can reach thousands of bytes.
    const MAX_NAME_BYTES: usize = 16 << 10;
    const MAX_BYTES: usize = 1 << 30;
    /// How many symbols nested in a larger one are stepped over to find it.
    const MAX_NESTED: usize = 8;

    pub fn add(&mut self, addresses: Range<u64>, name: &[u8], rank: u32) {
        if !addresses.is_empty() && !name.is_empty() && self.names.len() < Self::MAX_BYTES {
            let start = self.names.len() as u32;
            self.names.extend(name.iter().take(Self::MAX_NAME_BYTES));
            self.symbols.push(Symbol { addresses, name: start..self.names.len() as u32, rank });
        }
    }

    /// Must follow the last `add`.
    pub fn sort(&mut self) {
        self.symbols.sort_by_key(|symbol| (symbol.addresses.start, symbol.rank));
        self.symbols.dedup_by_key(|symbol| symbol.addresses.start);
    }

    /// The name of the symbol that covers `address`, and how far into it that is.
    pub fn find(&self, address: u64) -> Option<(&[u8], u64)> {
        let after = self.symbols.partition_point(|symbol| symbol.addresses.start <= address);
        let mut before = self.symbols[..after].iter().rev().take(Self::MAX_NESTED);
        let Symbol { addresses, name, .. } =
            before.find(|symbol| address < symbol.addresses.end)?;
        Some((&self.names[name.start as usize..name.end as usize], address - addresses.start))
    }
}

#[test]
fn a_gap_is_not_named_after_its_neighbour() {
    let mut table = SymbolTable::default();
    table.add(0x200..0x210, b"__alias", 1);
    table.add(0x200..0x210, b"second", 0);
    table.add(0x100..0x180, b"first", 0);
    table.sort();
    assert_eq!(table.find(0x17f), Some((&b"first"[..], 0x7f)));
    assert_eq!(table.find(0x200), Some((&b"second"[..], 0)));
    assert_eq!([0xff, 0x180, 0x210].map(|address| table.find(address)), [None; 3]);
}
