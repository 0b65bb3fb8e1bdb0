//! The units of a file's DWARF, each opened when an address first falls into it.
//!
//! addr2line opens all units at once, at 10 KB each. That is 22 MB for the C library, of whose two
//! thousand units a profile needs a few dozen.

use std::cell::OnceCell;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use gimli::{DW_FORM_ref_addr, DwarfSections, Section, UnitHeader};

use super::scopes::Bytes;

type LazyContext = OnceCell<Option<Box<Context<Bytes>>>>;

pub struct Units {
    sections: DwarfSections<Bytes>,
    /// What `dwz` has moved to a file that several share.
    shared: Option<Arc<gimli::Dwarf<Bytes>>>,
    /// The addresses of code in order, each with the index of its unit.
    ranges: Vec<(Range<u64>, usize)>,
    /// Each with its context, if it can be read without the others.
    units: Vec<(UnitHeader<Bytes>, LazyContext)>,
    whole: LazyContext,
}

impl Units {
    /// Notes the addresses that each unit describes.
    pub fn new(sections: DwarfSections<Bytes>, shared: Option<gimli::Dwarf<Bytes>>) -> Self {
        let dwarf = sections.borrow(Bytes::clone);
        let mut headers = dwarf.units();
        let mut units = Vec::new();
        let mut ranges = Vec::new();
        while let Ok(Some(header)) = headers.next() {
            let Ok(mut own) = dwarf.unit(header.clone()).and_then(|unit| dwarf.unit_ranges(&unit))
            else {
                continue;
            };
            // The linker leaves a function that it dropped at address 0.
            let own = iter::from_fn(|| own.next().ok()?).filter(|range| range.begin != 0);
            ranges.extend(own.map(|range| (range.begin..range.end, units.len())));
            units.push((header, OnceCell::new()));
        }
        ranges.sort_by_key(|(addresses, _)| addresses.start);
        Self { sections, shared: shared.map(Arc::new), ranges, units, whole: OnceCell::new() }
    }

    /// Returns a context in which `address` can be looked up, if any unit describes that.
    pub fn context_at(&self, address: u64) -> Option<&Context<Bytes>> {
        let begun = self.ranges.partition_point(|(addresses, _)| addresses.start <= address);
        let (_, index) = self.ranges[..begun].last().filter(|(range, _)| address < range.end)?;
        let (header, own) = &self.units[*index];
        let whole = || self.whole.get_or_init(|| self.open_all()).as_deref();
        own.get_or_init(|| self.open_alone(header)).as_deref().or_else(whole)
    }

    fn open_all(&self) -> Option<Box<Context<Bytes>>> {
        let mut dwarf = self.sections.borrow(Bytes::clone);
        dwarf.sup.clone_from(&self.shared);
        Context::from_dwarf(dwarf).ok().map(Box::new)
    }

    fn open_alone(&self, header: &UnitHeader<Bytes>) -> Option<Box<Context<Bytes>>> {
        let mut dwarf = self.sections.borrow(Bytes::clone);
        if self.shared.is_some() || refers_to_others(&dwarf, header).ok()? {
            return None;
        }
        let start = header.debug_info_offset()?.0;
        let all = dwarf.debug_info.reader();
        dwarf.debug_info = all.range(start..start + header.length_including_self()).into();
        // These name units by their offsets, which no longer hold.
        dwarf.debug_aranges = dwarf.debug_aranges.reader().range(0..0).into();
        Context::from_dwarf(dwarf).ok().map(Box::new)
    }
}

/// Link-time optimisation inlines functions of one unit into another.
fn refers_to_others(
    dwarf: &gimli::Dwarf<Bytes>,
    header: &UnitHeader<Bytes>,
) -> gimli::Result<bool> {
    let abbreviations = dwarf.abbreviations(header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let attributes = entries.read_abbreviation()?.map_or(&[][..], |entry| entry.attributes());
        if attributes.iter().any(|attribute| attribute.form() == DW_FORM_ref_addr) {
            return Ok(true);
        }
        entries.skip_attributes(attributes)?;
    }
    Ok(false)
}
