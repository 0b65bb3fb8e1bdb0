//! Joining a program with its maps, and with the routines that it calls.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use aya_obj::generated::bpf_insn;
use zerocopy::{Immutable, IntoBytes};

use super::Unit;
use crate::backend::ebpf::library::Routines;
use crate::d::ir::Routine;

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
pub struct Instruction {
    pub(super) operation: u8,
    /// The source register is in the high four bits, and the destination in the low four.
    pub(super) registers: u8,
    pub(super) offset: i16,
    pub(super) immediate: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Map {
    /// Through which tracer steers the programs, and which has each CPU's plain counts.
    Control,
    Globals,
    Ring,
    Threads,
    /// By variable.
    Table(usize),
    /// One half is counted in while the other is read.
    Aggregation {
        index: usize,
        half: usize,
    },
    /// Each program has these of its own.
    Scratch,
    Constants,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reference {
    Map(Map),
    Routine(Routine),
}

pub struct Linked {
    pub instructions: Vec<Instruction>,
    /// Where each function begins, and whether it is verified once for all its callers.
    pub functions: Vec<(u32, bool)>,
}

impl Instruction {
    pub(super) const CALL: u8 = 0x85;
    /// As a call's source: it is of a function, and not of a helper.
    pub(super) const OWN: u8 = 1;
    /// Loads a 64-bit immediate, and takes the room of two instructions.
    pub(super) const WIDE: u8 = 0x18;
    /// As the source of `WIDE`: it loads the address of a function.
    pub(super) const FUNCTION: u8 = 4;

    /// Tells whether this calls a BPF function or loads the address of one.
    pub(super) fn names_function(self) -> bool {
        [(Self::CALL, Self::OWN), (Self::WIDE, Self::FUNCTION)]
            .contains(&(self.operation, self.registers >> 4))
    }

    fn of(raw: &bpf_insn) -> Self {
        Self {
            operation: raw.code,
            registers: raw.src_reg() << 4 | raw.dst_reg(),
            offset: raw.off,
            immediate: raw.imm,
        }
    }
}

impl Unit {
    /// Tells whether the program refers to this map or routine.
    pub fn uses(&self, reference: Reference) -> bool {
        self.references.iter().any(|(_, used)| *used == reference)
    }

    /// Returns the program with its maps' descriptors filled in, and with one copy appended of each
    /// routine that it calls. `descriptor` supplies the file descriptor of a map.
    pub fn link(
        &self,
        routines: &Routines,
        mut descriptor: impl FnMut(Map) -> Result<i32>,
    ) -> Result<Linked> {
        let mut instructions = self.instructions.clone();
        let mut starts = BTreeMap::new();
        for &(at, reference) in &self.references {
            instructions[at].immediate = match reference {
                Reference::Map(map) => descriptor(map)?,
                Reference::Routine(routine) => {
                    let code = routines.get(routine.0).context("a routine is missing")?;
                    let start = *starts.entry(routine).or_insert_with(|| {
                        instructions.extend(code.iter().map(Instruction::of));
                        instructions.len() - code.len()
                    });
                    (start - at - 1) as i32
                }
            };
        }
        let calls =
            (1i32..).zip(&instructions).filter(|(_, instruction)| instruction.names_function());
        let functions: BTreeSet<_> =
            calls.map(|(next, call)| (next + call.immediate).cast_unsigned()).chain([0]).collect();
        let unwinders =
            Routine::UNWINDING.map(|routine| starts.get(&routine).map(|start| *start as u32));
        let functions =
            functions.into_iter().map(|start| (start, unwinders.contains(&Some(start))));
        Ok(Linked { functions: functions.collect(), instructions })
    }
}
