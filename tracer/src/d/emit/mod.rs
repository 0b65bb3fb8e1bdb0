//! From the IR to a BPF program for each hook.
//!
//! An integer is worked out in R0. What must wait, and every run of bytes, is in a scratch space at
//! an offset that is known here. The verifier does not follow what is in there, so it has few
//! states.

mod clauses;
mod code;
mod frames;
mod integers;
pub mod layout;
pub mod link;
mod runs;
mod slots;
mod statements;
mod variables;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use self::code::{Alu, Code, Helper, If, KEPT, Label, Operand, R0, R1, Register, SCRATCH};
use self::frames::Frame;
use self::layout::{Layout, control, header, scratch};
use self::link::{Instruction, Map, Reference};
use super::ir::{Loss, Program};
use super::providers::Hook;

/// The verifier's limit.
const MAX_INSTRUCTIONS: usize = 1_000_000;
const MAX_VARIABLE_BYTES: u32 = 256 << 20;

/// A script, ready to be linked and loaded.
pub struct Object {
    pub program: Program,
    pub(super) layout: Layout,
    pub(super) units: Vec<Unit>,
}

/// The program of one hook.
pub struct Unit {
    pub hook: Hook,
    instructions: Vec<Instruction>,
    references: Vec<(usize, Reference)>,
    pub constants: Vec<u8>,
    pub scratch_bytes: u32,
}

struct Emitter<'a> {
    program: &'a Program,
    layout: &'a Layout,
    code: Code,
    constants: Vec<u8>,
    constant_offsets: HashMap<Vec<u8>, u32>,
    /// The first free byte of the scratch space, and the most that has been used.
    free: u32,
    scratch_bytes: u32,
    frame: Frame,
    site: usize,
    /// Of the clause at hand: its number, where a fault leads, its end, and the statement's place.
    enabling: usize,
    fault: Label,
    end: Label,
    place: i32,
    /// A read that fails is no fault.
    is_quiet: bool,
}

impl Object {
    /// Compiles a checked script to one BPF program for each hook that it uses. Fails if its
    /// variables or its code exceed a limit.
    pub fn emit(program: Program) -> Result<Self> {
        let layout = Layout::of(&program, aya::util::nr_cpus().map_err(|(_, error)| error)? as u32);
        ensure!(
            layout.global_bytes.max(layout.thread_bytes) <= MAX_VARIABLE_BYTES,
            "the variables take more than 256 MiB"
        );
        let mut units = Vec::<Unit>::new();
        for site in program.enablings.iter().map(|enabling| &program.sites[enabling.site].site) {
            if site.hook != Hook::Error && !units.iter().any(|unit| unit.hook == site.hook) {
                units.push(Unit::emit(&program, &layout, site.hook).with_context(|| {
                    format!("cannot compile {}:::{}", site.provider, site.name)
                })?);
            }
        }
        Ok(Self { program, layout, units })
    }
}

impl Unit {
    fn emit(program: &Program, layout: &Layout, hook: Hook) -> Result<Self> {
        let fits = |bytes| {
            ensure!(
                bytes <= scratch::MAX_BYTES,
                "its strings and this-> variables take more than 32 KiB; lower strsize or scratchsize"
            );
            Ok(())
        };
        fits(layout.scratch_bytes)?;
        let mut code = Code::default();
        let mut emitter = Emitter {
            program,
            layout,
            enabling: 0,
            fault: code.label(),
            end: code.label(),
            code,
            constants: vec![0; 8],
            constant_offsets: HashMap::new(),
            free: layout.scratch_bytes,
            scratch_bytes: layout.scratch_bytes,
            frame: Frame::Main,
            site: 0,
            place: 0,
            is_quiet: false,
        };
        emitter.main(hook);
        let Emitter { code, constants, scratch_bytes, .. } = emitter;
        fits(scratch_bytes)?;
        let (instructions, references) = code.finish().context("a clause is too long; split it")?;
        ensure!(
            instructions.len() < MAX_INSTRUCTIONS,
            "its clauses take more than a million instructions"
        );
        Ok(Self { hook, instructions, references, constants, scratch_bytes })
    }
}

impl Emitter<'_> {
    fn load_control(&mut self, target: Register, word: i16) {
        self.code.map_value(target, Map::Control, 0);
        self.code.load(8, target, target, word);
    }

    /// Leaves in R0 the address of something in this CPU's part of the control map.
    fn address_on_cpu(&mut self, offset: u32) {
        self.code.call(Helper::Cpu);
        self.code.alu(Alu::And, R0, self.layout.cpus.cast_signed() - 1);
        self.code.alu(Alu::Multiply, R0, self.layout.bytes_per_cpu.cast_signed());
        self.code.map_value(R1, Map::Control, control::BYTES + offset);
        self.code.alu(Alu::Add, R0, R1);
    }

    /// Emits code that adds 1 to this CPU's count of a kind of drop, and leaves 0 in R0.
    fn count(&mut self, drop: Loss) {
        self.address_on_cpu(8 * drop as u32);
        self.code.set(R1, 1);
        self.code.add_atomically(R0, 0, R1);
        self.code.set(R0, 0);
    }

    /// Ends the clause unless the test holds. The value to report is in [`KEPT`].
    fn require(&mut self, left: Register, test: If, right: impl Into<Operand>, fault: i32) {
        let record = self.layout.record;
        let fine = self.code.label();
        self.code.jump_if(left, test, right, fine);
        self.code.store(4, SCRATCH, record + header::FAULT, fault);
        self.code.store(8, SCRATCH, record + header::VALUE, KEPT);
        self.code.store(8, SCRATCH, record + header::PLACE, self.place);
        self.code.jump(self.fault);
        self.code.place(fine);
    }

    /// Reserves scratch space and returns its offset. The space is free again after the statement.
    fn allocate(&mut self, bytes: u32) -> i16 {
        let offset = self.free;
        self.free = self.free.saturating_add(bytes.next_multiple_of(8));
        self.scratch_bytes = self.scratch_bytes.max(self.free);
        // The program is refused in the end if it has passed this.
        if self.free > scratch::MAX_BYTES { 0 } else { offset as i16 }
    }

    fn address_of_constant(&mut self, target: Register, mut bytes: Vec<u8>) {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let offset = *self.constant_offsets.entry(bytes).or_insert_with_key(|bytes| {
            self.constants.extend(bytes);
            (self.constants.len() - bytes.len()) as u32
        });
        self.code.map_value(target, Map::Constants, offset);
    }

    /// Keeps R0 while `work` runs, and then gives it back in `target`.
    fn keeping(&mut self, target: Register, work: impl FnOnce(&mut Self)) {
        let offset = self.allocate(8);
        self.code.store(8, SCRATCH, offset, R0);
        work(self);
        self.code.load(8, target, SCRATCH, offset);
    }

    /// Passes R0 through memory, so that the verifier forgets what it knew of the value, even that
    /// it was a pointer.
    fn launder(&mut self) {
        self.code.store(8, SCRATCH, scratch::WORD, R0);
        self.code.load(8, R0, SCRATCH, scratch::WORD);
    }
}
