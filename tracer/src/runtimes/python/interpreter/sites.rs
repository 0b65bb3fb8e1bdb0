//! Choosing the instructions to probe.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use tracer_ebpf::python::event;

use super::dispatch::Opcodes;
use super::{Version, symbol};
use crate::arch::{Flow, Instruction};
use crate::symbols::code::Code;
use crate::symbols::{Elf, usdt};

/// No handler runs further than this without a branch.
const MAX_STRAIGHT_BYTES: u64 = 512;

pub struct Sites {
    /// How they were found, for the notes.
    pub source: &'static str,
    /// Those that end a call come before those that begin one, and are to be attached so.
    pub all: Vec<Site>,
    /// Added to an address, gives its place as the kernel programs count it. That differs from its
    /// file offset where BOLT has put the evaluator in a segment of its own.
    pub from_bias: u64,
}

#[derive(Debug)]
pub struct Site {
    pub address: u64,
    pub offset: u64,
    /// The file offset of the counter that turns a USDT probe on, or 0.
    pub semaphore: u64,
    pub event: u32,
    /// See [`Instruction::is_emulated`].
    pub is_emulated: bool,
}

impl Sites {
    /// Chooses where to probe for calls and returns: the opcode handlers from 3.11 on, and before
    /// that the USDT probes or, without those, the evaluator's entry and returns. Returns `None` if
    /// they cannot be found.
    pub fn find(
        elf: &Elf<'_>,
        code: &Code<'_>,
        version: Version,
        evaluator: &[Range<u64>],
        from_bias: u64,
    ) -> Option<Self> {
        if let Some(opcodes) = Opcodes::of(version) {
            return Some(Self {
                source: "uprobes on its opcodes",
                all: in_handlers(elf, code, &opcodes, evaluator)?,
                from_bias,
            });
        }
        // 3.11 breaks these, 3.12 drops them, and 3.15 leaves its generators unbalanced.
        let markers = [("function-return", event::LEAVE), ("function-entry", event::ENTER)].map(
            |(name, event)| {
                let site = |probe: usdt::Probe| {
                    let site = site(code, &code.instruction(probe.address)?, event)?;
                    Some(Site { semaphore: code.offset(probe.semaphore)?, ..site })
                };
                usdt::probes(elf)
                    .into_iter()
                    .filter(|probe| probe.provider == "python" && probe.name == name)
                    .map(site)
                    .collect::<Option<Vec<_>>>()
                    .filter(|sites| !sites.is_empty())
            },
        );
        if let [Some(returns), Some(entries)] = markers {
            return Some(Self {
                source: "its USDT probes",
                all: returns.into_iter().chain(entries).collect(),
                from_bias,
            });
        }
        let enter = if version >= Version(3, 9) {
            event::ENTER_SECOND_ARGUMENT
        } else {
            event::ENTER_FIRST_ARGUMENT
        };
        let instructions = evaluator.iter().flat_map(|part| code.instructions(part));
        let returns = instructions.filter(|instruction| instruction.flow == Flow::Return);
        let mut all: Vec<_> = returns
            .map(|instruction| site(code, &instruction, event::LEAVE))
            .collect::<Option<_>>()?;
        all.first()?;
        all.push(site(code, &code.instructions(evaluator.first()?).next()?, enter)?);
        Some(Self { source: "uprobes on its evaluator", all, from_bias })
    }
}

fn site(code: &Code<'_>, instruction: &Instruction, event: u32) -> Option<Site> {
    (!instruction.is_refused).then_some(Site {
        address: instruction.address,
        offset: code.offset(instruction.address)?,
        semaphore: 0,
        event,
        is_emulated: instruction.is_emulated,
    })
}

fn in_handlers(
    elf: &Elf<'_>,
    code: &Code<'_>,
    opcodes: &Opcodes,
    evaluator: &[Range<u64>],
) -> Option<Vec<Site>> {
    // With tail calls, each handler is a function of its own.
    let in_evaluator = |address| evaluator.iter().any(|part| part.contains(&address));
    let table = opcodes.find_table(elf, |address| code.function(address).is_some())?;

    let own_functions = table
        .iter()
        .filter(|handler| !in_evaluator(**handler))
        .filter_map(|handler| code.parts_of_function(*handler));
    let functions: HashSet<_> = own_functions.flatten().chain(evaluator.iter().cloned()).collect();
    let entered_at: BTreeSet<_> = functions
        .iter()
        .flat_map(|function| code.jump_targets(function))
        .chain(table.iter().copied())
        .collect();

    let traceback = code.function(symbol(elf, "PyTraceBack_Here")?)?;
    let mut sites = vec![site(code, &code.instructions(&traceback).next()?, event::RAISE)?];
    for (handler, event) in opcodes.handlers(&table) {
        sites.push(site(code, &cheapest_instruction(code, handler, &entered_at)?, event)?);
    }
    Some(sites)
}

/// The first instruction that the kernel emulates, if it runs exactly when the handler does: no
/// branch leaves before it, and none from elsewhere joins. Otherwise the handler's first.
fn cheapest_instruction(
    code: &Code<'_>,
    handler: u64,
    entered_at: &BTreeSet<u64>,
) -> Option<Instruction> {
    let mut instructions =
        code.instructions(&(handler..handler.checked_add(MAX_STRAIGHT_BYTES)?)).peekable();
    let first = *instructions.peek()?;
    let own = instructions.take_while(|instruction| {
        instruction.address == handler || !entered_at.contains(&instruction.address)
    });
    let end = own.into_iter().find(|step| step.is_emulated || step.flow != Flow::Next);
    Some(end.filter(|end| end.is_emulated).unwrap_or(first))
}
