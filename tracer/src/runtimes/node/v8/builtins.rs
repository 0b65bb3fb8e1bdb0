//! The unwind rules of V8's builtins: the interpreter and much of the standard library. V8's own
//! compiler has made their code, so the file's table leaves them out.

use std::ops::Range;

use object::Object;
use tracer_ebpf::runtimes::node::{IN_FRAME, IN_LINK, code};
use tracer_ebpf::unwind::{Row, Rule, cfa};

use super::flow::{self, Return, State};
use crate::arch::Cpu;
use crate::model::name::printable;
use crate::symbols::{Elf, Module, Rows, SymbolTable, only, read_at};

/// They have about 2 MiB.
const MAX_BYTES: u64 = 16 << 20;
/// How the names begin of those that only pass a call on.
const PASSING_ON: &[&str] = &[
    "AdaptorWith",
    "Baseline",
    "CEntry",
    "Call",
    "Construct",
    "Interpreter",
    "JSBuiltinsConstruct",
    "JSConstruct",
    "JSEntry",
    "JSRunMicrotasksEntry",
    "ResumeGenerator",
];
/// The same for those that are not called, but find a function's frame in place.
const RESUMING: &[&str] =
    &["BaselineOrInterpreterEnter", "ContinueTo", "InterpreterEnterAt", "RestartFrame"];
/// The builtins through which C++ calls JavaScript.
const ENTRIES: [&str; 3] = ["JSEntry", "JSConstructEntry", "JSRunMicrotasksEntry"];
/// On arm64 they save 18 registers of their caller's before they make their frame.
const ARM64_ENTRY_BYTES: i16 = 8 * 18 + 16;

pub struct Builtins {
    /// The whole file's.
    pub rows: Rows,
    /// The offsets of the code that stacks do not show, in order.
    hidden: Vec<Range<u64>>,
    /// By file offsets. A stripped file has no other names for them.
    names: SymbolTable,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It makes and runs the frame of an interpreted function.
    Interpreter,
    /// Baseline code calls it to make its frame.
    Prologue,
    /// Baseline code jumps to it to leave its frame.
    Epilogue,
    Resuming,
    Handler,
    /// One of the [`ENTRIES`] on arm64.
    SavingEntry,
    Other,
}

impl Builtins {
    /// Works out the rules of the builtins that have these addresses and names, if there are any.
    pub fn read(module: &Module, elf: &Elf<'_>, mut all: Vec<(Range<u64>, &str)>) -> Option<Self> {
        all.retain(|(addresses, _)| !addresses.is_empty());
        all.sort_by_key(|(addresses, _)| addresses.start);
        all.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
        let first = all.first()?.0.start;
        let length = Some(all.last()?.0.end - first).filter(|length| *length <= MAX_BYTES)?;
        let bytes = read_at(elf, first, length)?;
        let start = module.code().segments.offset(first)?;
        let end = u32::try_from(start + length).ok()?;
        let cpu = Cpu::of(elf.architecture());
        let mut rows = Vec::<Row>::new();
        let mut hidden = Vec::new();
        let mut names = SymbolTable::default();
        let mut covered = start;
        for (addresses, name) in all {
            let role = Role::of(name, cpu);
            let passes_on = role == Role::Handler
                || PASSING_ON.iter().any(|prefix| name.starts_with(prefix))
                    && !name.starts_with("CallSite");
            let own = &bytes[(addresses.start - first) as usize..(addresses.end - first) as usize];
            let base = start + (addresses.start - first);
            // The deoptimiser makes a call return to the very start of these, so the caller seems
            // to be in the padding before them.
            if role == Role::Resuming && covered < base {
                let state = State { place: Return::Lost, has_left: false };
                rows.push(Row { start: base as u32 - 1, rule: role.rule(state) });
                hidden.push(base - 1..base);
            }
            covered = base + own.len() as u64;
            names.add(base..covered, name.as_bytes(), 0);
            for (offsets, state) in flow::follow(cpu, own, role.at_entry(cpu)) {
                let offsets = base + offsets.start as u64..base + offsets.end as u64;
                let rule = role.rule(state);
                if rows.last().is_none_or(|last| last.rule != rule) {
                    rows.push(Row { start: offsets.start as u32, rule });
                }
                // Where a function cannot be named, the builtin must show that it is missing.
                let stands_for_function = rule.cfa == cfa::MANAGED
                    && matches!(rule.fp_offset, code::INTERPRETER | code::HANDLER | code::ENTERING);
                if passes_on && !stands_for_function {
                    hidden.push(offsets);
                }
            }
        }
        names.sort();
        let rows = module.code().table.rows.overlay(start as u32..end, rows);
        Some(Self { rows, hidden, names })
    }

    /// Returns the name of the builtin at a file offset, and how far into it that is.
    pub fn name_at(&self, offset: u64) -> Option<(String, u64)> {
        let (name, within) = self.names.find(offset)?;
        Some((format!("Builtins_{}", printable(name)), within))
    }

    /// Tells whether the code at a file offset is left out of stacks.
    pub fn hides(&self, offset: u64) -> bool {
        let next = self.hidden.partition_point(|hidden| hidden.end <= offset);
        self.hidden.get(next).is_some_and(|hidden| hidden.contains(&offset))
    }
}

impl Role {
    fn of(name: &str, cpu: Cpu) -> Self {
        match name {
            _ if cpu == Cpu::Arm64 && ENTRIES.contains(&name) => Self::SavingEntry,
            "BaselineOutOfLinePrologue" => Self::Prologue,
            "BaselineLeaveFrame" => Self::Epilogue,
            _ if name.starts_with("InterpreterEntryTrampoline") => Self::Interpreter,
            _ if name.ends_with("Handler") => Self::Handler,
            _ if RESUMING.iter().any(|prefix| name.starts_with(prefix)) => Self::Resuming,
            _ => Self::Other,
        }
    }

    fn at_entry(self, cpu: Cpu) -> Return {
        match (self, cpu) {
            // It acts for its caller, so it is the return address of that which counts.
            (Self::Prologue, Cpu::X86_64) => Return::OnStack(8),
            (Self::Prologue, Cpu::Arm64) => Return::InFrame { words: 0 },
            (Self::Epilogue, _) => Return::IN_WHOLE_FRAME,
            (Self::Resuming, _) => Return::Lost,
            (_, Cpu::X86_64) => Return::OnStack(0),
            (_, Cpu::Arm64) => Return::InLink,
        }
    }

    fn rule(self, State { place, has_left }: State) -> Rule {
        let managed = |fp_offset, cfa_offset| Rule {
            cfa: cfa::MANAGED,
            cfa_offset,
            fp_offset,
            ..Rule::default()
        };
        let native = |cfa, cfa_offset, fp_offset| Rule {
            cfa,
            cfa_offset,
            fp_offset,
            return_offset: -8,
            bx_offset: 0,
        };
        let lost = managed(code::BORROWS_FRAME, IN_FRAME);
        match (self, place) {
            (_, Return::Lost) => lost,
            (_, Return::InRegister(number)) => {
                Rule { bx_offset: number.into(), ..managed(code::RETURNS_BY_REGISTER, 0) }
            }
            (Self::SavingEntry, Return::InFrame { .. }) => Rule {
                return_offset: 8 - ARM64_ENTRY_BYTES,
                ..native(cfa::FP, ARM64_ENTRY_BYTES.into(), -ARM64_ENTRY_BYTES)
            },
            (Self::SavingEntry, _) => only(cfa::UNSUPPORTED),
            (Self::Interpreter, Return::IN_WHOLE_FRAME) => managed(code::INTERPRETER, IN_FRAME),
            (Self::Prologue | Self::Epilogue, Return::IN_WHOLE_FRAME) => lost,
            (Self::Interpreter | Self::Prologue, Return::InFrame { .. }) => {
                managed(code::ENTERING, IN_FRAME)
            }
            (Self::Interpreter | Self::Prologue, Return::OnStack(offset)) if !has_left => {
                managed(code::ENTERING, offset)
            }
            (Self::Interpreter, Return::InLink) if !has_left => managed(code::ENTERING, IN_LINK),
            (Self::Handler, Return::InLink) => managed(code::HANDLER, IN_LINK),
            (_, Return::InLink) => Cpu::Arm64.frames().at_entry,
            (Self::Handler, Return::InFrame { .. }) => managed(code::HANDLER, IN_FRAME),
            (Self::Handler, Return::OnStack(offset)) => managed(code::HANDLER, offset),
            (_, Return::InFrame { .. }) => native(cfa::FP, 16, -16),
            (_, Return::OnStack(offset)) => native(cfa::SP, offset + 8, 0),
        }
    }
}
