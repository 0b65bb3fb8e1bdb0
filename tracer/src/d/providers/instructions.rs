//! The instructions at which the `pid` provider probes a file's functions.
//!
//! A return is probed at its own instruction. A return probe of the kernel's would change the
//! stack, which stops at a depth of 64, and which programs that walk their stacks die of.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use aya::util::KernelVersion;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Register};
use object::{Object, ObjectSection};

use super::functions::{Function, functions};
use super::ifunc::{Resolvers, is_write};
use super::{Description, Part};
use crate::symbols::code::Code;
use crate::symbols::{Elf, Module};

/// The words of a warning that come before the names of functions, and those after them.
type Shortfall = [&'static str; 2];

const NO_ENTRY: Shortfall = ["the entry of", "cannot be probed"];
const MISSING_RETURNS: Shortfall = ["some returns of", "cannot be probed"];
const CHANGED_ARGUMENT: Shortfall =
    ["an unused argument of", "may be overwritten before the first instruction that can be probed"];

/// A function, or one version of a function that is chosen at load time.
pub struct Probed {
    pub name: String,
    /// It is a version after the first.
    pub is_alias: bool,
    /// Where it is entered, and where it is left: each an offset in the file and one in the
    /// function.
    pub places: [Vec<(u64, u64)>; 2],
}

/// Finds the functions that a description names in a file of the process `pid`.
pub fn find(
    file: &Module,
    pid: u32,
    description: &Description,
    warnings: &mut BTreeSet<String>,
) -> Result<Vec<Probed>, String> {
    let read = |elf: &Elf<'_>| {
        let mut all = functions(elf);
        all.retain(|function| !function.name.contains(".cold"));
        let mut search = Search {
            elf,
            file,
            description,
            code: Code::new(elf, file),
            entries: all.iter().map(|function| function.addresses.start).collect(),
            seen: Default::default(),
            shortfalls: Default::default(),
        };
        let probed = search.probe_all(&all, pid, warnings);
        for ([before, after], names) in search.shortfalls {
            let more = match names.len() - 1 {
                0 => String::new(),
                others => format!(" and {others} more"),
            };
            warnings.insert(format!("{before} {}`{}{more} {after}", file.name, names[0]));
        }
        Some(probed)
    };
    file.with_elf(read).unwrap_or(Ok(Vec::new()))
}

struct Search<'a> {
    elf: &'a Elf<'a>,
    file: &'a Module,
    description: &'a Description,
    code: Code<'a>,
    /// Of all the functions that have names.
    entries: HashSet<u64>,
    /// The entries and the exits that have a probe. A cookie has room for one of each.
    seen: [HashSet<u64>; 2],
    /// The names of the functions that have each.
    shortfalls: BTreeMap<Shortfall, Vec<String>>,
}

impl Search<'_> {
    fn probe_all(
        &mut self,
        all: &[Function],
        pid: u32,
        warnings: &mut BTreeSet<String>,
    ) -> Result<Vec<Probed>, String> {
        let description = self.description;
        let mut resolvers = None;
        let mut probed = Vec::new();
        for function in
            all.iter().filter(|function| description.matches(Part::Function, &function.name))
        {
            let Function { name, addresses, is_resolver } = function;
            if !is_resolver {
                probed.extend(self.probe(name, std::slice::from_ref(addresses)));
                continue;
            }
            let resolvers =
                resolvers.get_or_insert_with(|| Resolvers::new(self.elf, self.file, pid));
            let is_named_alone = name == description.text(Part::Function);
            match resolvers.versions(addresses.start) {
                Some(versions) => {
                    if is_named_alone {
                        warnings.extend(self.other_callers(function, &versions, all, resolvers));
                    }
                    let ranges = versions.iter().filter_map(|entry| self.code.function(*entry));
                    probed.extend(self.probe(name, &ranges.collect::<Vec<_>>()));
                }
                None if is_named_alone => {
                    return Err(format!(
                        "{}`{name} is chosen at load time, from code that may be outside of that file or that \
                         cannot be told from its resolver; name the version that runs, or a caller",
                        self.file.name
                    ));
                }
                None => self.note(NO_ENTRY, name),
            }
        }
        Ok(probed)
    }

    fn note(&mut self, shortfall: Shortfall, name: &str) {
        let names = self.shortfalls.entry(shortfall).or_default();
        if names.last().is_none_or(|last| last != name) {
            names.push(name.into());
        }
    }

    /// Gives the probes for the versions of a function, of which most have only one.
    fn probe(&mut self, name: &str, versions: &[Range<u64>]) -> Vec<Probed> {
        let mut probed = Vec::new();
        for addresses in versions {
            if !self.seen[0].insert(addresses.start) {
                continue;
            }
            let wants_entry = self.description.matches(Part::Name, "entry");
            let entry = wants_entry.then(|| self.entry(name, addresses)).flatten();
            let wants_returns = self.description.matches(Part::Name, "return");
            let exits =
                if wants_returns { self.exits(name, addresses, versions) } else { Vec::new() };
            let place = |address: u64| {
                Some((self.code.offset(address)?, address.wrapping_sub(addresses.start)))
            };
            let places = [
                entry.and_then(place).map(|(offset, _)| (offset, 0)).into_iter().collect(),
                exits.into_iter().filter_map(place).collect(),
            ];
            probed.push(Probed { name: name.into(), is_alias: !probed.is_empty(), places });
        }
        probed
    }

    /// The first instruction that the kernel can probe, if each call comes to it just once.
    fn entry(&mut self, name: &str, function: &Range<u64>) -> Option<u64> {
        let is_misread = |address| self.code.bytes(address, 5).is_some_and(is_misread_by_uprobes);
        let is_mended =
            || KernelVersion::current().is_ok_and(|own| own >= KernelVersion::new(7, 3, 0));
        if !is_misread(function.start) || is_mended() {
            return Some(function.start);
        }
        let instructions = self.code.instructions(function);
        let skipped: Vec<_> = instructions.take_while(|first| is_misread(first.ip())).collect();
        let entry = skipped.last().map_or(function.end, Instruction::next_ip);
        let mut targets = self.code.jump_targets(function);
        if entry >= function.end || targets.any(|target| function.start < target && target <= entry)
        {
            self.note(NO_ENTRY, name);
            return None;
        }
        if skipped.iter().any(changes_arguments) {
            self.note(CHANGED_ARGUMENT, name);
        }
        Some(entry)
    }

    fn exits(&mut self, name: &str, function: &Range<u64>, versions: &[Range<u64>]) -> Vec<u64> {
        let (mut exits, are_all) = self.code.exits(function, &self.entries);
        // Code that was written by hand can run on into the next function.
        let runs_on = || {
            self.code
                .instructions(function)
                .last()
                .is_some_and(|last| last.flow_control() == FlowControl::Next)
        };
        if !are_all || (exits.is_empty() && runs_on()) {
            self.note(MISSING_RETURNS, name);
        }
        // A version that goes on in another has not returned yet.
        let goes_on = |exit: u64| {
            let mut targets = self.code.jump_targets(&(exit..exit.saturating_add(5))).take(1);
            let is_jump = matches!(self.code.bytes(exit, 1), Some([0xe9 | 0xeb]));
            is_jump && targets.any(|target| versions.iter().any(|other| other.contains(&target)))
        };
        exits.retain(|exit| !goes_on(*exit));
        exits.retain(|exit| self.seen[1].insert(*exit));
        exits
    }

    /// A warning, if the versions of a function also run for calls that are not of it.
    fn other_callers(
        &self,
        function: &Function,
        versions: &BTreeSet<u64>,
        all: &[Function],
        resolvers: &Resolvers<'_>,
    ) -> Option<String> {
        let shares_code = |other: &&Function| {
            other.is_resolver
                && other.addresses != function.addresses
                && resolvers
                    .possible(other.addresses.start)
                    .is_some_and(|own| !own.is_disjoint(versions))
        };
        let called_directly = || {
            let text = self.elf.section_by_name(".text")?;
            let mut calls = (text.address() + 5..).zip(text.data().ok()?.windows(5));
            let target = calls.find_map(|(next, bytes)| {
                let distance = i32::from_le_bytes(bytes.strip_prefix(&[0xe8])?.try_into().ok()?);
                versions.get(&next.wrapping_add_signed(distance.into()))
            })?;
            all.iter().find(|other| other.addresses.start == *target)
        };
        let other = all.iter().find(shares_code).or_else(called_directly)?;
        Some(format!(
            "{}`{} is chosen at load time, and calls of {} fire its probes too",
            self.file.name, function.name, other.name
        ))
    }
}

/// Linux 6 judges an AVX instruction as if its opcode were an ordinary one's. It then refuses the
/// probe, which nobody is told if the file is mapped later; or it takes the instruction for a
/// branch, and so changes what the target does. glibc's `memset` and `strchr` begin with such
/// instructions.
fn is_misread_by_uprobes(bytes: &[u8]) -> bool {
    let ([0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..]) = bytes
    else {
        return false;
    };
    let is_refused = matches!(
        opcode,
        0x06 | 0x07 | 0x0e | 0x16 | 0x17 | 0x1e | 0x1f | 0x27 | 0x2f | 0x37 | 0x3f | 0x60..=0x62
            | 0x6c..=0x6f | 0x82 | 0x9a | 0xcc..=0xcf | 0xd4..=0xd6 | 0xe4..=0xe7 | 0xea
            | 0xec..=0xef | 0xf1 | 0xf4 | 0xfa | 0xfb
    );
    is_refused
        || matches!(
            opcode,
            0x70..=0x7f | 0x90 | 0x9d | 0xc2 | 0xc3 | 0xca | 0xcb | 0xe8 | 0xe9 | 0xeb | 0xff
        )
}

fn changes_arguments(instruction: &Instruction) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    let mut written = used
        .iter()
        .filter(|used| is_write(used.access()))
        .map(|used| used.register().full_register());
    written.any(|register| register.is_gpr() && register != Register::RAX)
}
