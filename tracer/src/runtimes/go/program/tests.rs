//! Parts of the tables of real programs, held to what their DWARF says.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tracer_ebpf::runtimes::go::{Go, crossing};
use tracer_ebpf::unwind::{Row, Rule, Step, cfa};
use tracer_ebpf::walk::{Cursor, Walker};
use zerocopy::{FromZeros, IntoBytes};

use super::descriptor::{self, Descriptor};
use super::frames::crossing_rule;
use super::image::Image;
use super::names::{MAX_INLINED, Names};
use super::rows::{Survey, survey};
use super::table::Table;
use crate::arch::Cpu;
use crate::model::profile::Frame;
use crate::runtimes::saved_memory::On;
use crate::runtimes::saved_memory::{SavedMemory, Saving, load, save};
use crate::symbols::{Module, Namer};
use crate::system::memory::Memory;

/// Each version, with the offset of `m.curg` by its sources.
const SAMPLES: [(&str, u64); 2] = [("1.19", 192), ("1.26", 184)];
const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtimes/go/program/samples");

#[derive(Serialize, Deserialize)]
struct Sample {
    descriptor: Descriptor,
    memory: SavedMemory,
    /// Addresses in the package `main`, each with its frames and its CFA's offset by the DWARF.
    answers: Vec<(u64, Vec<String>, i32)>,
}

fn sample(version: &str) -> Sample {
    load(&std::fs::read(format!("{FOLDER}/{version}.json.gz")).unwrap())
}

struct Read {
    start: u64,
    rows: Vec<Row>,
    walker: Option<Go>,
    names: Names,
}

fn read(memory: Arc<dyn Memory>, descriptor: &[u64]) -> Option<Read> {
    let table = Table::open(memory, descriptor)?;
    let start = table.code.start;
    let Survey { rows, threads, landmarks, .. } = survey(&table)?;
    let walker = threads.and_then(|threads| threads.fixed());
    Some(Read { start, rows, walker, names: Names::new(table, descriptor, landmarks)? })
}

fn labels(frames: Vec<Frame>) -> Vec<String> {
    frames.into_iter().map(|frame| Frame { shows_line: true, ..frame }.label()).collect()
}

/// A memory in which nothing can be read at some addresses.
struct Without(Image, HashSet<u64>);

impl Memory for Without {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.0.read_into(address, buffer).filter(|()| !self.1.contains(&address))
    }
}

#[test]
#[ignore = "it saves the sample $VERSION from $PROGRAM, an unstripped build of tests/go/known"]
fn save_a_sample() {
    let path = std::env::var("PROGRAM").unwrap();
    let module = Arc::new(Module::new(path.clone().into(), File::open(path).ok(), None));
    let descriptor = module.with_elf(|elf| descriptor::find(elf, &Image::new(&module))).unwrap();
    let whole = Table::open(Arc::new(Image::new(&module)), &descriptor).unwrap();
    let kept = "main. runtime.systemstack runtime.asmcgocall runtime.nanotime1 runtime.goexit \
                runtime.sigreturn runtime.call16";
    let mut hidden = HashSet::new();
    let mut addresses = Vec::new();
    for (index, function) in (0..).zip(whole.functions()) {
        let name = String::from_utf8(whole.name(function.name).unwrap()).unwrap();
        if !kept.split(' ').any(|start| name.starts_with(start)) {
            hidden.insert(whole.place(index).unwrap().1);
        } else if ["main.heavy", "main.split", "main.burn"].contains(&&*name) {
            let size = whole.values(&function, function.frame_sizes, usize::MAX).end();
            addresses.extend(function.entry..function.entry + u64::from(size));
        }
    }
    let memory = Arc::new(Saving::new(Without(Image::new(&module), hidden)));
    let names = read(memory.clone(), &descriptor).unwrap().names;
    let dwarf = Namer::new(module.clone());
    let answer = |address| {
        names.frames("", address).unwrap();
        let offset = module.code().segments.offset(address).unwrap();
        (address, labels(dwarf.frames(offset)), module.code().table.rule(offset).cfa_offset)
    };
    let answers = addresses.into_iter().map(answer).collect();
    let path = format!("{FOLDER}/{}.json.gz", std::env::var("VERSION").unwrap());
    save(path, &Sample { descriptor, memory: memory.saved(), answers });
}

#[test]
fn frames_and_rules_are_those_of_the_dwarf() {
    for (version, m_curg) in SAMPLES {
        let Sample { descriptor, memory, answers } = sample(version);
        let Read { start, rows, walker, names } = read(Arc::new(memory), &descriptor).unwrap();
        assert!(answers.iter().any(|(_, frames, _)| frames.len() > 1), "some are inlined");
        for (address, frames, cfa_offset) in answers {
            assert_eq!(labels(names.frames("", address).unwrap()), frames, "{address:#x}");
            let row = rows.iter().rfind(|row| start + u64::from(row.start) <= address).unwrap();
            assert_eq!((row.rule.cfa, row.rule.cfa_offset), (cfa::SP, cfa_offset), "{address:#x}");
        }
        assert_eq!(
            walker,
            Some(Go { current_g: -8_i64 as u64, g_m: 48, g_sched: 56, g_link: 0, m_curg })
        );
        for kind in [cfa::ROOT, cfa::SIGNAL, cfa::FP, cfa::MANAGED] {
            assert!(rows.iter().any(|row| row.rule.cfa == kind), "no rule is of the kind {kind}");
        }
    }
}

#[test]
fn inlined_calls_that_cannot_be_found_make_the_version_unknown() {
    let Sample { mut descriptor, memory, .. } = sample("1.26");
    descriptor[36..].iter_mut().for_each(|word| *word += 4);
    assert!(read(Arc::new(memory), &descriptor).is_none());
}

fn memory_of(runs: &[(u64, &[u8])]) -> SavedMemory {
    SavedMemory::from(
        runs.iter().map(|(start, bytes)| (*start, bytes.to_vec())).collect::<Vec<_>>(),
    )
}

#[test]
fn functions_that_share_a_long_list_of_values_do_not_multiply_it() {
    const FUNCTIONS: u32 = 500;
    const SIZE: u32 = 20_000;
    let header = [0x0801_0000_ffff_fff1, FUNCTIONS.into(), 0, 0, 0, 0, 0, 0x1000, 0x10_0000_u64];
    let values = [16, 1, 15, 1_u8].repeat(SIZE as usize / 2);
    let index: Vec<_> = (0..=FUNCTIONS).map(|n| [n * SIZE, 0x1_0000 + 44 * n]).collect();
    let records: Vec<_> =
        (0..FUNCTIONS).map(|n| [n * SIZE, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]).collect();
    let memory = memory_of(&[
        (0, header.as_bytes()),
        (0x1001, &values),
        (0x10_0000, index.as_bytes()),
        (0x11_0000, records.as_bytes()),
    ]);
    let rows = survey(&Table::open(Arc::new(memory), &[0; 48]).unwrap()).unwrap().rows;
    assert!((10_000..values.len()).contains(&rows.len()), "{}", rows.len());
}

#[test]
fn the_walker_returns_to_the_very_instruction_that_was_interrupted() {
    let memory = memory_of(&[(0x1000, [0x40_1000_u64, 0, 0x40_1234].as_bytes())]);
    for (cpu, expected) in
        [(Cpu::X86_64, [0x40_1234, 0x1018, 0]), (Cpu::Arm64, [0x40_1000, 0x1020, 0x40_1234])]
    {
        let mut cursor = Cursor::new_zeroed();
        cursor.registers.sp = 0x1000;
        let mut step = |rule| Go::new_zeroed().step(&rule, &mut cursor, &On(cpu, &memory));
        assert_eq!(step(Rule { cfa: cfa::MANAGED, ..Rule::default() }), None, "anonymous code");
        assert_eq!(step(crossing_rule(cpu, crossing::TO_GOROUTINE, 0)), Some(Step::Broken));
        assert_eq!(step(crossing_rule(cpu, crossing::TO_INTERRUPTED, 16)), Some(Step::Caller));
        assert_eq!([cursor.registers.pc, cursor.registers.sp, cursor.registers.link], expected);
    }
}

/// Returns a damaged copy of a sample, and the same with its index mended: most bytes are those of
/// the index, whose first fault hides all that follows.
fn damaged(sample: &Sample, damage: &[(prop::sample::Index, u8)]) -> [SavedMemory; 2] {
    let [index, entries] = [16, 17].map(|word| sample.descriptor[word]);
    let whole = (&sample.memory as &dyn Memory).bytes(index, 8 * entries as usize).unwrap();
    let damaged = sample.memory.damaged(damage);
    let mut runs: Vec<(u64, Vec<u8>)> = damaged.clone().into();
    runs.push((index, whole));
    [damaged, runs.into()]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::model::seeded() })]

    #[test]
    fn a_damaged_table_gives_rows_in_order_or_none(
        (version, _) in prop::sample::select(&SAMPLES[..]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..300),
    ) {
        let sample = sample(version);
        for memory in damaged(&sample, &damage) {
            let Some(read) = read(Arc::new(memory), &sample.descriptor) else { continue };
            prop_assert_eq!(read.rows[0].start, 0);
            prop_assert!(read.rows.is_sorted_by(|a, b| a.start < b.start));
            for (address, ..) in sample.answers.iter().step_by(16) {
                let frames = read.names.frames("", *address).unwrap_or_default();
                prop_assert!(frames.len() <= MAX_INLINED + 1);
            }
        }
    }
}
