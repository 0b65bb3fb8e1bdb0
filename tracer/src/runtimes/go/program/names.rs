//! From an address to its frames: functions, inlined ones too, with their files and lines.

use super::rows::Landmarks;
use super::table::{Format, Function, MAX_VALUES, Table};
use crate::model::name::printable;
use crate::model::profile::{Frame, FrameKind, Source};

pub const MAX_INLINED: usize = 100;
/// A way to find inlined calls is tried on so many functions that have some, among the first ones.
const TRIED_FUNCTIONS: usize = 8;
const SEARCHED_FUNCTIONS: usize = 512;
/// The address from which data counts (`gofunc`) is one of these words of the descriptor.
const DATA_WORDS: std::ops::Range<usize> = 36..48;

pub struct Names {
    table: Table,
    inlining: Option<Inlining>,
    landmarks: Landmarks,
}

/// Where a function has its inlined calls. That has changed between versions with the same format.
#[derive(Clone, Copy)]
struct Inlining {
    /// The number of the values that say which call an instruction is in.
    values: u32,
    /// The number of the data that lists the calls, and the address from which its place counts.
    data: u8,
    base: u64,
}

struct Call {
    kind: u8,
    name: u32,
    /// The offset of an instruction that has the file and the line of the call.
    site: u32,
    /// Until Go 1.19 the line of the call, and then the first of the function that is called.
    line: u32,
}

impl Names {
    /// Finds out where the table has its inlined calls. It fails if they cannot be read.
    pub fn new(table: Table, descriptor: &[u64], landmarks: Landmarks) -> Option<Self> {
        let candidates: Vec<_> = match table.format {
            Format::Go1_2 => vec![(2, 4, 0), (1, 2, 0)],
            Format::Go1_16 => vec![(2, 3, 0)],
            _ => DATA_WORDS.filter_map(|word| Some((2, 3, *descriptor.get(word)?))).collect(),
        };
        let candidates =
            candidates.iter().map(|&(values, data, base)| Inlining { values, data, base });
        let mut has_calls = false;
        let mut inlining = None;
        for candidate in candidates {
            let functions = table.functions().take(SEARCHED_FUNCTIONS);
            let trials = functions.filter_map(|function| candidate.fits(&table, &function));
            let trials: Vec<_> = trials.take(TRIED_FUNCTIONS).collect();
            has_calls |= !trials.is_empty();
            if !trials.is_empty() && !trials.contains(&false) {
                inlining = Some(candidate);
                break;
            }
        }
        let is_known = inlining.is_some() || !has_calls || table.format < Format::Go1_18;
        is_known.then_some(Self { table, inlining, landmarks })
    }

    /// Returns the frames at an address, the innermost first. There are none for a wrapper.
    pub fn frames(&self, module: &str, address: u64) -> Option<Vec<Frame>> {
        let named =
            |name: &str, offset: u32| Frame::named(FrameKind::Native, module, name, offset.into());
        let trampolines = &self.landmarks.trampolines;
        if let Some((_, name)) = trampolines.iter().find(|(code, _)| code.contains(&address)) {
            return Some(vec![named(name, 0)]);
        }
        let table = &self.table;
        let function = table.function_at(address)?;
        let within = u32::try_from(address.checked_sub(function.entry)?).ok()?;
        let files = table.values(&function, function.files, MAX_VALUES);
        let lines = table.values(&function, function.lines, MAX_VALUES);
        let source = |offset| {
            let file = printable(&table.path(&function, files.at(offset)?)?).into();
            Some(Source { file, line: lines.at(offset)? })
        };

        let calls =
            self.inlining.map_or(Some(Vec::new()), |way| way.calls(table, &function, within))?;
        let callees = calls.iter().map(|call| (call.kind, call.name, 0));
        let callees = callees.chain([(function.kind, function.name, within)]);
        let places = [within].into_iter().chain(calls.iter().map(|call| call.site));
        let shown = callees.zip(places).filter(|((kind, ..), _)| !self.is_wrapper(*kind));
        let frame = |((_, name, offset), place)| {
            Some(Frame { source: source(place), ..named(&printable(&table.name(name)?), offset) })
        };
        shown.map(frame).collect()
    }

    /// Wrappers have had a kind since Go 1.12, from which on the inlined calls can be read.
    fn is_wrapper(&self, kind: u8) -> bool {
        let has_kinds = self.table.format >= Format::Go1_16 || self.inlining.is_some();
        has_kinds && kind != 0 && kind == self.landmarks.last_kind
    }
}

impl Inlining {
    /// The calls that an instruction is in, the innermost first.
    fn calls(self, table: &Table, function: &Function, mut offset: u32) -> Option<Vec<Call>> {
        let mut calls = Vec::new();
        let Some(list) = table.extra_data(function, self.data) else { return Some(calls) };
        let numbers = table.extra_values(function, self.values);
        while let Some(number) = numbers.at(offset) {
            let call = self.call(table, list, number).filter(|_| calls.len() < MAX_INLINED)?;
            offset = call.site;
            calls.push(call);
        }
        Some(calls)
    }

    fn call(self, table: &Table, list: u64, number: u32) -> Option<Call> {
        let address = |bytes| self.base.wrapping_add(list).wrapping_add(bytes * u64::from(number));
        if table.format >= Format::Go1_20 {
            let [kind, name, site, line]: [u32; 4] = table.memory.read(address(16))?;
            return Some(Call { kind: kind.try_into().ok()?, name, site, line });
        }
        let [head, _, line, name, site]: [u32; 5] = table.memory.read(address(20))?;
        Some(Call { kind: (head >> 16).try_into().ok()?, name, site, line })
    }

    /// Tells whether the first inlined call of a function makes sense, if it seems to have one.
    fn fits(self, table: &Table, function: &Function) -> Option<bool> {
        let list = table.extra_data(function, self.data)?;
        let numbers = table.extra_values(function, self.values);
        let number = numbers.starts().find_map(|(_, number)| number)?;
        Some(self.call(table, list, number).is_some_and(|call| {
            let line = table.values(function, function.lines, MAX_VALUES).at(call.site);
            let has_line = match table.format {
                Format::Go1_20 => line.is_some() && call.line > 0,
                _ => line == Some(call.line),
            };
            has_line
                && numbers.at(call.site).is_none_or(|caller| caller < number)
                && (table.format == Format::Go1_2 || table.is_start_of_name(call.name))
        }))
    }
}
