//! The units of a file's DWARF, each opened when an address first falls into it.
//!
//! addr2line opens all units at once, at 10 KB each. That is 22 MB for the C library, of whose two
//! thousand units a profile needs a few dozen.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use addr2line::Context;
use gimli::{DW_FORM_ref_addr, DebugInfoOffset, DwarfSections, Section, UnitHeader};

use super::scopes::Bytes;

type LazyContext = OnceCell<Option<Box<Context<Bytes>>>>;

pub struct Units {
    sections: DwarfSections<Bytes>,
    /// What `dwz` has moved to a file that several share.
    shared: Option<Arc<gimli::Dwarf<Bytes>>>,
    /// The addresses of code in order, each with the index of its unit. Where several overlap, it is past the last.
    ranges: Vec<(Range<u64>, usize)>,
    /// Each with its context, if it can be read without the others.
    units: Vec<(UnitHeader<Bytes>, LazyContext)>,
    whole: LazyContext,
}

impl Units {
    /// Notes the addresses that each unit describes.
    pub fn new(sections: DwarfSections<Bytes>, shared: Option<gimli::Dwarf<Bytes>>) -> Self {
        let dwarf = sections.borrow(Bytes::clone);
        let mut listed = listed_ranges(&dwarf);
        let mut headers = dwarf.units();
        let mut units = Vec::new();
        let mut ranges = Vec::new();
        while let Ok(Some(header)) = headers.next() {
            let stated = dwarf.unit(header.clone()).and_then(|unit| dwarf.unit_ranges(&unit));
            let mut own =
                stated.map_or(Vec::new(), |mut all| iter::from_fn(|| all.next().ok()?).collect());
            if own.is_empty() {
                own = header
                    .debug_info_offset()
                    .and_then(|at| listed.remove(&at))
                    .unwrap_or_default();
            }
            // The linker leaves a function that it dropped at address 0.
            own.retain(|range| range.begin != 0 && range.begin < range.end);
            ranges.extend(own.iter().map(|range| (range.begin..range.end, units.len())));
            units.push((header, OnceCell::new()));
        }
        ranges.sort_by_key(|(addresses, _)| (addresses.start, Reverse(addresses.end)));
        // Only a search of all units can tell whose code an address in an overlap is.
        ranges.dedup_by(|(later, _), (first, index)| {
            let overlaps = later.start < first.end;
            if overlaps && later != first {
                first.end = first.end.max(later.end);
                *index = units.len();
            }
            overlaps
        });
        Self { sections, shared: shared.map(Arc::new), ranges, units, whole: OnceCell::new() }
    }

    /// Returns a context in which `address` can be looked up, if any unit describes that.
    pub fn context_at(&self, address: u64) -> Option<&Context<Bytes>> {
        let begun = self.ranges.partition_point(|(addresses, _)| addresses.start <= address);
        let (_, index) = self.ranges[..begun].last().filter(|(range, _)| address < range.end)?;
        let whole = || self.whole.get_or_init(|| self.open_all()).as_deref();
        let alone = self
            .units
            .get(*index)
            .and_then(|(header, own)| own.get_or_init(|| self.open_alone(header)).as_deref());
        alone.or_else(whole)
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

/// Returns what `.debug_aranges` lists for each unit. Some assemblers state a unit's addresses only there.
fn listed_ranges(dwarf: &gimli::Dwarf<Bytes>) -> HashMap<DebugInfoOffset, Vec<gimli::Range>> {
    let mut headers = dwarf.debug_aranges.headers();
    let of_unit = |header: gimli::ArangeHeader<Bytes>| {
        let mut entries = header.entries();
        let ranges = iter::from_fn(|| entries.next().ok()?).map(|entry| entry.range());
        (header.debug_info_offset(), ranges.collect())
    };
    iter::from_fn(|| headers.next().ok()?).map(of_unit).collect()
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
