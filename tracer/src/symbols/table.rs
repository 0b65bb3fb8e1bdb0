//! Names by address range.

use std::cmp::Reverse;
use std::ops::Range;

#[derive(Default)]
pub struct SymbolTable {
    symbols: Vec<Symbol>,
    names: Vec<u8>,
}

struct Symbol {
    addresses: Range<u64>,
    name: Range<u32>,
    /// Of several with the same addresses, the lowest is the best.
    rank: u32,
    /// The nearest symbol before it that ends after it, or else a position past the end.
    enclosing: u32,
}

impl SymbolTable {
    const MAX_BYTES: usize = 1 << 30;

    /// Adds a symbol, unless it has no addresses or no name.
    pub fn add(&mut self, addresses: Range<u64>, name: &[u8], rank: u32) {
        if let Some(name) = self.hold(name) {
            self.add_held(addresses, name, rank);
        }
    }

    /// Keeps bytes that the names of symbols can share, and says where. `None` if there is no room.
    pub fn hold(&mut self, names: &[u8]) -> Option<Range<u32>> {
        let start = self.names.len();
        (names.len() <= Self::MAX_BYTES - start).then(|| {
            self.names.extend_from_slice(names);
            start as u32..self.names.len() as u32
        })
    }

    /// Like [`Self::add`], for a name that is among the bytes that are held.
    pub fn add_held(&mut self, addresses: Range<u64>, name: Range<u32>, rank: u32) {
        if !addresses.is_empty() && !name.is_empty() {
            self.symbols.push(Symbol { addresses, name, rank, enclosing: u32::MAX });
        }
    }

    /// Sorts the symbols and links the nested ones. Call it between an `add` and a search.
    pub fn sort(&mut self) {
        self.symbols.sort_by_key(|symbol| (symbol.order(), symbol.rank));
        let mut open = Vec::<(u32, u64)>::new();
        for (position, symbol) in (0..).zip(&mut self.symbols) {
            while open.pop_if(|(_, end)| *end <= symbol.addresses.end).is_some() {}
            symbol.enclosing = open.last().map_or(u32::MAX, |(position, _)| *position);
            open.push((position, symbol.addresses.end));
        }
    }

    /// Returns the best name of the innermost symbol around `address`, and how far into it that is.
    pub fn find(&self, address: u64) -> Option<(&[u8], u64)> {
        let symbol = self.innermost(address).first()?;
        Some((self.name(symbol), address - symbol.addresses.start))
    }

    /// Lists all names of the innermost symbol around `address`, the best first.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = &[u8]> {
        self.innermost(address).iter().map(|symbol| self.name(symbol))
    }

    /// Returns where the first symbol after `address` begins.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        Some(self.symbols.get(self.count_up_to(address))?.addresses.start)
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.symbols.partition_point(|symbol| symbol.addresses.start <= address)
    }

    fn innermost(&self, address: u64) -> &[Symbol] {
        let mut last = self.count_up_to(address).wrapping_sub(1);
        while let Some(symbol) = self.symbols.get(last) {
            if address < symbol.addresses.end {
                let first = self.symbols.partition_point(|other| other.order() < symbol.order());
                return &self.symbols[first..=last];
            }
            last = symbol.enclosing as usize;
        }
        &[]
    }

    fn name(&self, symbol: &Symbol) -> &[u8] {
        &self.names[symbol.name.start as usize..symbol.name.end as usize]
    }
}

impl Symbol {
    /// A symbol comes before those that are nested in it.
    fn order(&self) -> (u64, Reverse<u64>) {
        (self.addresses.start, Reverse(self.addresses.end))
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn an_address_has_the_best_name_of_the_innermost_symbol_around_it(
        symbols in proptest::collection::vec((0..40u64, 1..30u64, 0..3u32), 0..40),
    ) {
        let mut table = SymbolTable::default();
        for (name, &(start, size, rank)) in (0..).zip(&symbols) {
            table.add(start..start + size, &[name], rank);
        }
        table.sort();
        for address in 0..70 {
            let around = (0..).zip(&symbols).filter(|(_, (start, size, _))| {
                (*start..start + size).contains(&address)
            });
            let best = around.min_by_key(|(_, (start, size, rank))| (Reverse(start), size, rank));
            proptest::prop_assert_eq!(
                table.find(address).map(|(name, within)| (name[0], within)),
                best.map(|(name, (start, ..))| (name, address - start))
            );
        }
    }
}
