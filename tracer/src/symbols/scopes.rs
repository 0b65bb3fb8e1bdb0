//! The namespaces and classes in which a C++ function is declared, from the tree of its DWARF.

use std::cell::RefCell;
use std::collections::HashMap;

use gimli::{AttributeValue, DebugInfoOffset, Reader, ReaderOffsetId, UnitOffset, UnitRef};

/// The contents of a DWARF section, as gimli reads them.
pub type Bytes = gimli::EndianArcSlice<gimli::LittleEndian>;

/// How many references are followed from an inlined call to its declaration. In a damaged file they
/// can form a cycle.
const MAX_REFERENCES: u32 = 8;
const MAX_NESTED_SCOPES: usize = 64;

/// The prefixes that have been found, by where the entry is in memory. Finding one reads much of
/// its unit.
#[derive(Default)]
pub struct Scopes(RefCell<HashMap<u64, Vec<u8>>>);

impl Scopes {
    /// Returns the scopes before the name of the function at `entry`, such as `space::Class::`.
    pub fn prefix(&self, unit: UnitRef<'_, Bytes>, entry: UnitOffset) -> Vec<u8> {
        self.of_declaration(unit, entry, MAX_REFERENCES).unwrap_or_default()
    }

    fn of_declaration(
        &self,
        unit: UnitRef<'_, Bytes>,
        offset: UnitOffset,
        references_left: u32,
    ) -> Option<Vec<u8>> {
        let ReaderOffsetId(place) = unit.header.range_from(offset..).ok()?.offset_id();
        if let Some(prefix) = self.0.borrow().get(&place) {
            return Some(prefix.clone());
        }
        let references_left = references_left.checked_sub(1)?;
        let in_other_unit = |dwarf: &gimli::Dwarf<Bytes>, offset: DebugInfoOffset| {
            let mut headers = dwarf.units();
            let (offset, header) = std::iter::from_fn(|| headers.next().ok()?)
                .find_map(|header| Some((offset.to_unit_offset(&header)?, header)))?;
            self.of_declaration(dwarf.unit(header).ok()?.unit_ref(dwarf), offset, references_left)
        };
        let entry = unit.entry(offset).ok()?;
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        let prefix = match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(next)) => self.of_declaration(unit, next, references_left),
            Some(AttributeValue::DebugInfoRef(next)) => in_other_unit(unit.dwarf, next),
            Some(AttributeValue::DebugInfoRefSup(next)) => in_other_unit(unit.dwarf.sup()?, next),
            _ => enclosing_scopes(unit, offset),
        }?;
        self.0.borrow_mut().insert(place, prefix.clone());
        Some(prefix)
    }
}

/// Descends from the root of the unit to `target`.
fn enclosing_scopes(unit: UnitRef<'_, Bytes>, target: UnitOffset) -> Option<Vec<u8>> {
    let mut prefix = Vec::new();
    let mut parent = unit.header.root_offset();
    for _ in 0..MAX_NESTED_SCOPES {
        let mut cursor = unit.entries_at_offset(parent).ok()?;
        cursor.next_dfs().ok()?;
        let mut child = cursor.next_dfs().ok()??.offset();
        while let Some(next) = cursor.next_sibling().ok()?.filter(|next| next.offset() <= target) {
            child = next.offset();
        }
        if child == target {
            return Some(prefix);
        }
        let scope = unit.entry(child).ok()?;
        let name = scope.attr_value(gimli::DW_AT_name).and_then(|name| unit.attr_string(name).ok());
        match (scope.tag(), name) {
            (gimli::DW_TAG_namespace, None) => prefix.extend(b"(anonymous namespace)::"),
            // As in gdb, what is declared in a function or in a lambda has no prefix from there.
            (gimli::DW_TAG_subprogram, _) | (_, None) => prefix.clear(),
            (_, Some(name)) => prefix.extend(name.iter().chain(b"::")),
        }
        parent = child;
    }
    None
}
