//! The unwind rows of Go's code, which come from the sizes of its frames.

use std::ops::Range;

use tracer_ebpf::runtimes::go::crossing;
use tracer_ebpf::unwind::{Row, Rule, SEARCH_STEPS, cfa};

use super::frames::{StackSwitch, crossing_rule, ordinary_rule};
use super::goroutines::GoroutineHints;
use super::table::{Function, MAX_VALUES, Table};
use super::threads::Threads;
use super::values::Values;
use super::{aarch64, x86_64};
use crate::arch::Cpu;
use crate::symbols::only;

const MAX_ROWS: usize = 1 << (SEARCH_STEPS - 1);
/// Functions can share their values, so a small table could describe any number of rows. This
/// limits their average.
const ROWS_PER_FUNCTION: usize = 32;
const SPARE_ROWS: usize = 1 << 14;
/// Only a few short functions of the runtime move the stack pointer.
const MAX_DECODED_BYTES: u32 = 64 << 10;
const MAX_TRAMPOLINES: usize = 8;

/// What one pass over all functions finds.
pub struct Survey {
    /// They count from the start of the code, and are within it.
    pub rows: Vec<Row>,
    pub threads: Option<Threads>,
    pub landmarks: Landmarks,
    pub goroutines: GoroutineHints,
}

#[derive(Default)]
pub struct Landmarks {
    /// The code that is returned to at its first byte, with the byte before that, and its name.
    pub trampolines: Vec<(Range<u64>, &'static str)>,
    /// In every version, wrappers have the kind with the highest number.
    pub last_kind: u8,
}

enum Role {
    Ordinary,
    Root,
    /// It is not called, but a signal's handler makes it seem so.
    Injected,
    Trampoline(Rule, &'static str),
    MovesSp(StackSwitch),
}

fn role(name: &[u8], function: &Function, cpu: Cpu) -> Role {
    match name.strip_prefix(b"runtime.").unwrap_or(name) {
        b"gogo" => Role::MovesSp(StackSwitch::Root),
        b"crosscall2" | b"time.now" => Role::MovesSp(StackSwitch::Unknown),
        bare if bare.len() == name.len() && !function.writes_sp => Role::Ordinary,
        b"goexit" | b"mstart" | b"rt0_go" => Role::Root,
        b"asyncPreempt" | b"sigpanic" | b"sigpanic0" => Role::Injected,
        b"sigreturn" | b"sigreturn__sigaction" => {
            Role::Trampoline(cpu.frames().signal_frame, "[signal]")
        }
        // Until Go 1.8, the collector puts this in place of some return addresses.
        b"stackBarrier" => Role::Trampoline(only(cfa::UNSUPPORTED), "runtime.stackBarrier"),
        // The goroutine is left for good, and may be running on another thread.
        b"mcall" | b"clone" => Role::MovesSp(StackSwitch::Root),
        b"systemstack" | b"asmcgocall" => Role::MovesSp(StackSwitch::Cross(crossing::TO_GOROUTINE)),
        b"morestack" => Role::MovesSp(StackSwitch::Cross(crossing::TO_GROWING)),
        b"cgocallback" | b"cgocallback_gofunc" => {
            Role::MovesSp(StackSwitch::Cross(crossing::TO_THREAD))
        }
        // Tables before Go 1.17 do not mark these.
        b"nanotime" | b"nanotime1" | b"walltime" | b"walltime1" | b"sigfwd" | b"jmpdefer"
        | b"callCgoMmap" | b"callCgoMunmap" | b"callCgoSigaction" => {
            Role::MovesSp(StackSwitch::Unknown)
        }
        _ if function.writes_sp => Role::MovesSp(StackSwitch::Unknown),
        _ => Role::Ordinary,
    }
}

/// Reads every function. It fails if there is none, or if the runtime's assembly is not understood.
pub fn survey(table: &Table) -> Option<Survey> {
    let cpu = table.cpu;
    let mut rows = vec![Row { start: 0, rule: only(cfa::UNKNOWN) }];
    let mut threads = None;
    let mut landmarks = Landmarks::default();
    let mut goroutines = GoroutineHints::default();
    let mut values_left = SPARE_ROWS;
    let mut decoded_bytes = 0_u32;
    for function in table.functions() {
        if rows.len() >= MAX_ROWS {
            break;
        }
        landmarks.last_kind = landmarks.last_kind.max(function.kind);
        values_left += ROWS_PER_FUNCTION;
        let sizes = table.values(&function, function.frame_sizes, values_left.min(MAX_VALUES));
        values_left -= sizes.0.len();

        let start = u32::try_from(function.entry - table.code.start).ok()?;
        let name = table.name(function.name).unwrap_or_default();
        goroutines.take(&name, &function, table);
        let rules = match role(&name, &function, cpu) {
            Role::Root => vec![(0, only(cfa::ROOT))],
            Role::Injected => {
                by_size(&sizes, |size| crossing_rule(cpu, crossing::TO_INTERRUPTED, size))
            }
            Role::Trampoline(rule, name) if landmarks.trampolines.len() < MAX_TRAMPOLINES => {
                let end = function.entry + u64::from(sizes.end());
                landmarks.trampolines.push((function.entry.saturating_sub(1)..end, name));
                push(&mut rows, start.saturating_sub(1), rule);
                vec![(0, rule)]
            }
            Role::MovesSp(elsewhere) => {
                decoded_bytes = decoded_bytes.saturating_add(sizes.end());
                let length = (decoded_bytes <= MAX_DECODED_BYTES).then_some(sizes.end() as usize);
                let code = length.and_then(|length| table.memory.bytes(function.entry, length));
                let code = code.unwrap_or_default();
                if name == b"runtime.systemstack" {
                    threads = threads.or_else(|| match cpu {
                        Cpu::X86_64 => x86_64::threads::from_systemstack(&code, function.entry),
                        Cpu::Arm64 => aarch64::threads::from_systemstack(&code, function.entry),
                    });
                }
                match cpu {
                    Cpu::X86_64 => x86_64::switches::rules(&code, &sizes, elsewhere),
                    Cpu::Arm64 => aarch64::switches::rules(&code, &sizes, elsewhere),
                }
            }
            Role::Ordinary | Role::Trampoline(..) => {
                by_size(&sizes, |size| ordinary_rule(cpu, size))
            }
        };
        // C that Go's own linker has put here has no sizes, and nor has a damaged function.
        push(&mut rows, start, only(cfa::UNKNOWN));
        for (offset, rule) in rules {
            push(&mut rows, start.checked_add(offset)?, rule);
        }
        if function.entry + u64::from(function.size) < table.code.end {
            push(&mut rows, start.checked_add(function.size)?, only(cfa::UNKNOWN));
        }
    }
    let is_walkable = threads.is_some() || rows.iter().all(|row| row.rule.cfa != cfa::MANAGED);
    (rows.len() > 1 && is_walkable).then_some(Survey { rows, threads, landmarks, goroutines })
}

fn by_size(sizes: &Values, rule: impl Fn(u32) -> Rule) -> Vec<(u32, Rule)> {
    let rule = |size: Option<u32>| size.map_or(only(cfa::UNSUPPORTED), &rule);
    sizes.starts().map(|(offset, size)| (offset, rule(size))).collect()
}

/// Makes a rule hold from `start` on, in place of any that did.
fn push(rows: &mut Vec<Row>, start: u32, rule: Rule) {
    while rows.pop_if(|last| last.start >= start).is_some() {}
    if rows.last().is_none_or(|last| last.rule != rule) {
        rows.push(Row { start, rule });
    }
}
