//! A file's call frame information, boiled down to the rows that the kernel can search.

use std::collections::BTreeSet;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EhFrame, EndianSlice, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindSection, UnwindTableRow,
};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use tracer_ebpf::unwind::{Row, Rule, SEARCH_STEPS, cfa};

use super::elf::{self, Content, Elf};
use super::rows::Rows;
use super::segments::Segments;
use super::{plt, sectionless};
use crate::arch::{Cpu, FrameConventions, aarch64};

/// The dynamic linker's entry point has no information, and ends within this.
const ENTRY_BYTES: u64 = 128;
/// A symbol within that code, which is no function of its own.
const WITHIN_ENTRY: &str = "_dl_start_user";
/// The C library's `clone` ends its information before its system call, this far from its end.
const UNDESCRIBED_TAIL: u32 = 32;
const MAX_VDSO_BYTES: usize = 64 << 10;

/// Each function can add a row for the gap after it, and the kernel searches twice this many.
const MAX_ROWS: usize = 1 << (SEARCH_STEPS - 1);

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub struct UnwindTable {
    /// In order, the first at offset 0.
    pub rows: Rows,
    /// The file offsets of each function, in order.
    pub functions: Vec<Range<u32>>,
}

/// Returns a rule that has no offsets.
pub fn only(cfa: u16) -> Rule {
    Rule { cfa, ..Rule::default() }
}

impl UnwindTable {
    /// Returns a table that has one rule for all offsets.
    pub fn uniform(rule: Rule) -> Self {
        Self { rows: Rows::from_iter([Row { start: 0, rule }]), functions: Vec::new() }
    }

    /// Reads the table of `elf`. Stripping may have moved a part of it to `debug_file`.
    pub fn read(elf: &Elf<'_>, debug_file: Option<&Content>, segments: &Segments) -> Self {
        Self::read_up_to(MAX_ROWS, elf, debug_file, segments)
    }

    /// Like [`Self::read`], but functions that do not fit in `max_rows` are left to frame pointers.
    pub(super) fn read_up_to(
        max_rows: usize,
        elf: &Elf<'_>,
        debug_file: Option<&Content>,
        segments: &Segments,
    ) -> Self {
        let cpu = Cpu::of(elf.architecture()).frames();
        let mut builder = Builder {
            segments,
            cpu,
            max_rows,
            rows: Rows::default(),
            functions: Vec::new(),
            sorted: 0,
        };
        let unlisted = || sectionless::eh_frame(elf).map(|(start, bytes)| (start, bytes.into()));
        if let Some((address, bytes)) = elf::section(elf, ".eh_frame").or_else(unlisted) {
            let mut section = EhFrame::new(&bytes, LittleEndian);
            section.set_vendor(cpu.vendor);
            builder.add_section(&bytes, section, &BaseAddresses::default().set_eh_frame(address));
        }
        // Go, and C built without unwind tables, have only this.
        let debug_frame = |elf: &Elf<'_>| Some(elf::section(elf, ".debug_frame")?.1.into_owned());
        if let Some(bytes) = debug_frame(elf).or_else(|| debug_file?.with_elf(debug_frame)) {
            let mut section = DebugFrame::new(&bytes, LittleEndian);
            section.set_vendor(cpu.vendor);
            builder.add_section(&bytes, section, &BaseAddresses::default());
        }
        // lld and mold do not describe their stubs. These push nothing once they are bound.
        for section in plt::sections(elf) {
            builder.describe(section.address(), section.size(), cpu.at_entry);
        }
        let starts = function_starts(elf, segments);
        let entry = segments.offset(elf.entry()).unwrap_or(0);
        let next_start = starts.iter().find(|start| **start > entry);
        let entry_bytes = next_start.map_or(ENTRY_BYTES, |next| ENTRY_BYTES.min(next - entry));
        builder.describe(elf.entry(), entry_bytes, only(cfa::ROOT));
        if let Some((name, code)) = &cpu.undescribed_trampoline
            && let Some(symbol) = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(name))
        {
            let start = symbol.address().saturating_add_signed(code.start);
            builder.describe(start, code.end.abs_diff(code.start), cpu.signal_frame);
            builder.describe_vdso(elf);
        }
        builder.finish(&starts)
    }

    /// Returns the unwind rule that holds at a file offset.
    pub fn rule(&self, offset: u64) -> Rule {
        self.rows.rule_at(offset).expect("the first row is at offset 0")
    }

    /// Returns the first offset after `offset` at which a function ends or begins.
    pub fn next_boundary(&self, offset: u64) -> Option<u64> {
        let ended = self.functions.partition_point(|function| u64::from(function.end) <= offset);
        let Range { start, end } = *self.functions.get(ended)?;
        Some(if offset < start.into() { start } else { end }.into())
    }

    /// Returns the file offsets of the function around `offset`, if the table describes one.
    pub fn function(&self, offset: u64) -> Option<&Range<u32>> {
        let after = self.functions.partition_point(|function| u64::from(function.start) <= offset);
        self.functions[..after].last().filter(|function| offset < function.end.into())
    }
}

struct Builder<'a> {
    segments: &'a Segments,
    cpu: &'a FrameConventions,
    max_rows: usize,
    rows: Rows,
    /// Each with the positions of its rows.
    functions: Vec<(Range<u32>, Range<usize>)>,
    /// How many functions are in order. Later ones that overlap them are left out.
    sorted: usize,
}

impl Builder<'_> {
    fn add_section<'d, S: UnwindSection<Reader<'d>>>(
        &mut self,
        bytes: &[u8],
        section: S,
        bases: &BaseAddresses,
    ) {
        let mut context = UnwindContext::new();
        let mut has_ended = false;
        for entry in entries(bytes) {
            let Some(offset) = entry else {
                // BOLT ends the entries of the code that it has written, and appends the old ones.
                if !std::mem::replace(&mut has_ended, true) {
                    self.sort();
                }
                continue;
            };
            let Ok(function) = section.fde_from_offset(bases, offset.into(), S::cie_from_offset)
            else {
                continue;
            };
            let range = self.offsets(function.initial_address(), function.len());
            let Some(range) = range.filter(|range| !self.overlaps_sorted(range)) else { continue };
            let Ok(mut table) = function.rows(&section, bases, &mut context) else { continue };
            let first = self.rows.count();
            let is_signal =
                function.is_signal_trampoline() && self.cpu.undescribed_trampoline.is_none();
            while !self.is_full() {
                let (address, rule) = match table.next_row() {
                    Ok(Some(row)) if is_signal => (row.start_address(), self.cpu.signal_frame),
                    Ok(Some(row)) => (
                        row.start_address(),
                        self.rule(row, &section).unwrap_or(only(cfa::UNSUPPORTED)),
                    ),
                    Ok(None) => break,
                    Err(_) => {
                        self.rows.truncate(first);
                        break;
                    }
                };
                let within = address.wrapping_sub(function.initial_address());
                if within < function.len() {
                    self.rows.push(Row { start: range.start + within as u32, rule });
                }
            }
            if self.is_full() {
                self.rows.truncate(first);
                break;
            }
            self.functions.push((range, first..self.rows.count()));
        }
        self.sort();
    }

    fn sort(&mut self) {
        self.functions.sort_by_key(|(range, _)| range.start);
        self.sorted = self.functions.len();
    }

    fn overlaps_sorted(&self, range: &Range<u32>) -> bool {
        let sorted = &self.functions[..self.sorted];
        let before_end = sorted.partition_point(|(other, _)| other.start < range.end);
        sorted[..before_end].last().is_some_and(|(other, _)| other.end > range.start)
    }

    fn is_full(&self) -> bool {
        self.rows.count().max(self.functions.len()) >= self.max_rows
    }

    fn offsets(&self, address: u64, bytes: u64) -> Option<Range<u32>> {
        // The linker leaves the information of a function that it dropped at address 0.
        let start = u32::try_from(self.segments.offset(address).filter(|_| address != 0)?).ok()?;
        Some(start..start.checked_add(bytes.try_into().ok()?)?)
    }

    fn rule<'d>(
        &self,
        row: &UnwindTableRow<usize>,
        section: &impl UnwindSection<Reader<'d>>,
    ) -> Option<Rule> {
        let FrameConventions { sp, fp, bx, return_address, known_expression, .. } = *self.cpu;
        let saved_at = |register: Register| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => i16::try_from(offset).ok(),
            _ => Some(0),
        };
        if row.register(return_address) == Some(RegisterRule::Undefined) {
            return Some(only(cfa::ROOT));
        }
        let (cfa, offset) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } if register == sp => (cfa::SP, offset),
            CfaRule::RegisterAndOffset { register, offset } if register == fp => (cfa::FP, offset),
            CfaRule::RegisterAndOffset { register, offset } if register == bx => (cfa::BX, offset),
            CfaRule::RegisterAndOffset { .. } => return None,
            CfaRule::Expression(expression) => {
                known_expression(expression.get(section).ok()?.0.slice())?
            }
        };
        // Go's information does not mention the return address, which `call` puts there anyway.
        let stated = saved_at(return_address)?;
        Some(Rule {
            cfa,
            cfa_offset: offset.try_into().ok()?,
            return_offset: if stated == 0 { self.cpu.at_entry.return_offset } else { stated },
            fp_offset: saved_at(fp)?,
            bx_offset: saved_at(bx)?,
        })
    }

    /// `starts` are those of [`function_starts`].
    fn finish(self, starts: &[u64]) -> UnwindTable {
        let mut table = UnwindTable::uniform(only(cfa::UNKNOWN));
        let mut push = |row: Row| {
            if table.rows.last().is_some_and(|last| last.start >= row.start) {
                table.rows.truncate(table.rows.count() - 1);
            }
            if table.rows.last().is_none_or(|last| last.rule != row.rule) {
                table.rows.push(row);
            }
        };
        let mut functions = Vec::<Range<u32>>::new();
        let mut last_rule = Rule::default();
        for (range, positions) in self.functions {
            let end_before = functions.last().map_or(0, |before| before.end);
            let last = self.rows.part(positions.clone()).next_back();
            let Some(last) = last.filter(|_| range.start >= end_before) else { continue };
            let next_start = starts.get(starts.partition_point(|start| *start < end_before.into()));
            let is_tail = last_rule == self.cpu.at_entry
                && range.start - end_before <= UNDESCRIBED_TAIL
                && next_start.is_none_or(|start| *start >= range.start.into());
            if !is_tail {
                push(Row { start: end_before, rule: only(cfa::UNKNOWN) });
            }
            self.rows.part(positions).for_each(&mut push);
            last_rule = last.rule;
            functions.push(range);
        }
        push(Row { start: functions.last().map_or(0, |last| last.end), rule: only(cfa::UNKNOWN) });
        UnwindTable { functions, ..table }
    }

    /// Adds the rules that the code of arm64's vDSO implies, from each of its functions to the next.
    fn describe_vdso(&mut self, elf: &Elf<'_>) {
        let text = elf::section(elf, ".text").filter(|(_, code)| code.len() <= MAX_VDSO_BYTES);
        let Some((address, code)) = text else { return };
        self.sort();
        let entries = BTreeSet::from_iter(elf.dynamic_symbols().map(|symbol| symbol.address()));
        let rules = Vec::from_iter(aarch64::infer_rules(&code, address, &entries));
        for run in
            rules.chunk_by(|(last, _), (next, _)| next - last == 4 && !entries.contains(next))
        {
            let start = run[0].0;
            let range = self.offsets(start, 4 * run.len() as u64);
            let Some(range) = range.filter(|range| !self.overlaps_sorted(range)) else { continue };
            let first = self.rows.count();
            let row = |&(address, rule): &(u64, Rule)| Row {
                start: range.start + (address - start) as u32,
                rule,
            };
            run.iter().for_each(|rule| self.rows.push(row(rule)));
            self.functions.push((range, first..self.rows.count()));
        }
        self.sort();
    }

    /// Code that has no information, as far as the next that has. The functions must be in order.
    fn describe(&mut self, address: u64, bytes: u64, rule: Rule) {
        let Some(mut range) = self.offsets(address, bytes) else { return };
        let next = self.functions.partition_point(|(other, _)| other.end <= range.start);
        range.end =
            self.functions.get(next).map_or(range.end, |(other, _)| other.start.min(range.end));
        if !range.is_empty() {
            self.rows.push(Row { start: range.start, rule });
            self.functions.insert(next, (range, self.rows.count() - 1..self.rows.count()));
        }
    }
}

/// The offset of each entry of a section, and `None` for each mark that ends a run of them.
fn entries(section: &[u8]) -> impl Iterator<Item = Option<usize>> {
    let mut rest = Reader::new(section, LittleEndian);
    std::iter::from_fn(move || {
        let offset = section.len() - rest.len();
        let (length, _) = gimli::Reader::read_initial_length(&mut rest).ok()?;
        gimli::Reader::skip(&mut rest, length).ok()?;
        Some((length > 0).then_some(offset))
    })
}

/// The offsets at which symbols say that functions may begin, in order.
fn function_starts(elf: &Elf<'_>, segments: &Segments) -> Vec<u64> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let functions = symbols.filter(|symbol| match symbol.kind() {
        SymbolKind::Text if symbol.size() > 0 => true,
        SymbolKind::Text | SymbolKind::Unknown => symbol.name() != Ok(WITHIN_ENTRY),
        _ => false,
    });
    let mut starts: Vec<_> =
        functions.filter_map(|symbol| segments.offset(symbol.address())).collect();
    starts.sort_unstable();
    starts
}
