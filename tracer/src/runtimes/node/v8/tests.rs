//! Walking and naming saved images of `tests/node/tiers.js`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tracer_ebpf::runtimes::node::V8;
use tracer_ebpf::unwind::{Registers, Rule, Step, cfa};
use tracer_ebpf::walk::{Cursor, Details, Register, Target, Walker};
use zerocopy::FromZeros;

use super::file::describe;
use super::layout::Description;
use super::process::Process;
use crate::arch::Cpu;
use crate::backend::ebpf::stacks::managed::RuntimeProcess;
use crate::runtimes::saved_memory::{self, On, SavedMemory, Saving};
use crate::symbols::Mapped;
use crate::system::memory::{Memory, ProcessMemory};

const IMAGES: [&[u8]; 2] =
    [include_bytes!("images/v8-11.3.json.gz"), include_bytes!("images/v8-14.6.json.gz")];
const MANAGED: Rule =
    Rule { cfa: cfa::MANAGED, cfa_offset: 0, return_offset: 0, fp_offset: 0, bx_offset: 0 };
const STACK: [&str; 5] = [
    "named.byInference (tiers.js:8) at 9",
    "inlined (tiers.js:12) at 13",
    "optimised (tiers.js:17) at 18",
    "baseline (tiers.js:21) at 23",
    "(anonymous) (tiers.js:35) at 37",
];

#[derive(Serialize, Deserialize)]
struct Image {
    description: Description,
    /// The frame pointer of the function that the innermost of [`STACK`] has called.
    fp: u64,
    memory: SavedMemory,
}

fn step(walker: &V8, cursor: &mut Cursor, memory: On<'_>) -> Step {
    cursor.details = Details::default();
    let step = walker.step(&MANAGED, cursor, &memory);
    step.unwrap_or_else(|| cursor.registers.step(&MANAGED, |address| memory.stack(address)))
}

/// Returns the addresses and the details of the four frames above the one at `fp`.
fn walk(walker: &V8, fp: u64, memory: &dyn Memory) -> Vec<(u64, Details)> {
    let mut cursor = Cursor { depth: 1, ..Cursor::new_zeroed() };
    cursor.registers.fp.value = fp;
    cursor.registers.step(&MANAGED, |address| memory.stack(address));
    let frame = |_| {
        let pc = cursor.registers.pc;
        (step(walker, &mut cursor, On(Cpu::X86_64, memory)) == Step::Caller)
            .then_some((pc, cursor.details))
    };
    (0..4).map_while(frame).collect()
}

fn names(
    description: &Description,
    frames: &[(u64, Details)],
    memory: Arc<dyn Memory>,
) -> Vec<String> {
    let mut process = Process::new(description.layout().unwrap().into(), memory);
    let named = frames.iter().filter_map(|(pc, details)| process.frames(*pc, *details)).flatten();
    named.map(|frame| format!("{} at {}", frame.label(), frame.current_line.unwrap_or(0))).collect()
}

fn stack(description: &Description, fp: u64, memory: Arc<dyn Memory>) -> Vec<String> {
    names(description, &walk(&description.layout().unwrap().walker, fp, &*memory), memory)
}

fn images() -> &'static [Image; 2] {
    static LOADED: std::sync::OnceLock<[Image; 2]> = std::sync::OnceLock::new();
    LOADED.get_or_init(|| IMAGES.map(saved_memory::load))
}

#[test]
fn each_tier_has_its_name_and_its_lines() {
    for Image { description, fp, memory } in images() {
        assert_eq!(stack(description, *fp, Arc::new(memory.clone())), STACK);
    }
}

#[test]
fn what_has_taken_the_place_of_a_function_or_of_its_code_lends_it_no_name() {
    for Image { description, fp, memory } in images() {
        let frames = walk(&description.layout().unwrap().walker, *fp, memory);
        let with_other = |detail: usize| {
            let mut frames = frames.clone();
            frames.iter_mut().for_each(|(_, details)| details[detail] ^= 1 << 32);
            names(description, &frames[1..3], Arc::new(memory.clone()))
        };
        assert_eq!(with_other(1), [""; 0]);
        assert_eq!(with_other(2), ["optimised (tiers.js:17) at 0", "baseline (tiers.js:21) at 0"]);
    }
}

#[test]
fn the_caller_of_a_leaf_is_found_throughout_a_prologue_and_an_epilogue() {
    const CODE: u64 = 0x1000;
    const SP: u64 = 0x2000;
    const FP: u64 = SP + 32;
    // The words of the stack are 100, 101 and so on, and r9 is 200.
    let code: [(&[u8], u64); 13] = [
        (b"\x48\x8b\x59\xf8\xf6\x43\x35\x01\x0f\x85\0\0\0\0", 100),
        (b"\x55", 100),
        (b"\x48\x89\xe5", 101),
        (b"\x56\x57\x50\x48\x83\xec\x08", 105),
        (b"\x48\x8b\xe5", 105),
        (b"\x5d", 105),
        (b"\x49\x83\xf8\x02", 100),
        (b"\x0f\x8f\x03\0\0\0", 100),
        (b"\xc2\x10\0", 100),
        (b"\x41\x59", 100),
        (b"\x4a\x8d\x24\xc4", 200),
        (b"\x41\x51", 200),
        (b"\xc3\xcc\xcc\xcc\xcc\xcc\xcc\xcc", 100),
    ];
    let memory = SavedMemory::from(vec![
        (CODE, code.map(|(bytes, _)| bytes).concat()),
        (SP, (100..106u64).flat_map(u64::to_le_bytes).collect()),
    ]);
    let mut pc = CODE;
    for (bytes, caller) in code {
        let mut cursor = Cursor::new_zeroed();
        cursor.registers.pc = pc;
        cursor.registers.sp = SP;
        cursor.registers.fp.value = FP;
        cursor.general[Register::Cx as usize] = CODE;
        cursor.general[Register::R9 as usize] = 200;
        assert_eq!(step(&V8::new_zeroed(), &mut cursor, On(Cpu::X86_64, &memory)), Step::Caller);
        assert_eq!(cursor.registers.pc + 1, caller, "at {bytes:x?}");
        pc += bytes.len() as u64;
    }
}

#[test]
fn on_arm64_the_caller_of_a_leaf_is_in_the_link_register_unless_there_is_a_frame() {
    const CODE: u64 = 0x1000;
    const FP: u64 = 0x2000;
    const IN_LINK: u64 = 100;
    const IN_FRAME: u64 = 200;
    let code: [(u32, &str, u64); 10] = [
        (0x3600_0050, "tbz w16, 0, .+8", IN_LINK),
        (0xd61f_0220, "br x17", IN_LINK),
        (0xa9bf_7bfd, "stp x29, x30, [sp, -16]!", IN_LINK),
        (0x9100_03fd, "mov x29, sp", IN_LINK),
        (0xa9bf_6fe1, "stp x1, x27, [sp, -16]!", IN_FRAME),
        (0x9100_03bf, "mov sp, x29", IN_FRAME),
        (0xa8c1_7bfd, "ldp x29, x30, [sp], 16", IN_FRAME),
        (0x9100_43ff, "add sp, sp, 16", IN_LINK),
        (0xd65f_03c0, "ret", IN_LINK),
        (0x17ff_fffc, "b .-16", IN_FRAME),
    ];
    let memory = SavedMemory::from(vec![
        (CODE, code.iter().flat_map(|(word, ..)| word.to_le_bytes()).collect()),
        (FP, [0, IN_FRAME].map(u64::to_le_bytes).concat()),
    ]);
    for (pc, (_, text, caller)) in (CODE..).step_by(4).zip(code) {
        let mut cursor = Cursor::new_zeroed();
        cursor.registers = Registers { pc, sp: FP - 16, link: IN_LINK, ..cursor.registers };
        cursor.registers.fp.value = FP;
        assert_eq!(step(&V8::new_zeroed(), &mut cursor, On(Cpu::Arm64, &memory)), Step::Caller);
        assert_eq!(cursor.registers.pc + 1, caller, "at {text}");
    }
}

#[test]
fn an_unknown_version_or_build_says_why() {
    let mut description = images()[0].description.clone();
    description.add("TaggedSize", 4);
    assert_eq!(description.layout().err().unwrap(), "it was built with compressed pointers");
    description.version = [99, 1];
    assert!(description.layout().err().unwrap().starts_with("it has V8 99.1, and tracer knows"));
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn damaged_memory_gives_no_panic_and_no_hang(
        image in 0..IMAGES.len(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..100),
    ) {
        let Image { description, fp, memory } = &images()[image];
        let names = stack(description, *fp, Arc::new(memory.damaged(&damage)));
        prop_assert!(names.iter().all(|name| !name.contains(char::is_control)));
    }
}

#[test]
#[ignore = "it saves a new image of each program in TRACER_NODES"]
fn save_images() {
    let root = env!("CARGO_MANIFEST_DIR");
    let script = std::fs::read_to_string(format!("{root}/../tests/node/tiers.js")).unwrap();
    // This gives the script a name that is the same on every machine.
    let run = "vm.runInThisContext(process.argv[1], 'tiers.js')";
    for node in std::env::var("TRACER_NODES").unwrap().split(':') {
        let mut command = Command::new(node);
        command.args(["--allow-natives-syntax", "-e", run, &script]).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let pid = child.id();
        let reading = || {
            let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).ok()?;
            u64::from_str_radix(call.strip_prefix("0 0x0 ")?.rsplit(" 0x").nth(1)?, 16).ok()
        };
        let sp = (0..1_000_000).find_map(|_| reading()).unwrap();
        let files = Mapped::all(pid);
        let description = files.iter().find_map(|file| file.open().with_elf(describe)).unwrap();
        let image = (sp..sp + (16 << 10)).step_by(8).find_map(|fp| {
            let memory = Arc::new(Saving::new(ProcessMemory::open(pid).unwrap()));
            let is_it = stack(&description, fp, memory.clone()) == STACK;
            is_it.then(|| Image { description: description.clone(), fp, memory: memory.saved() })
        });
        let [major, minor] = description.version;
        let path = format!("{root}/src/runtimes/node/v8/images/v8-{major}.{minor}.json.gz");
        saved_memory::save(path, &image.unwrap());
        child.wait().unwrap();
    }
}
