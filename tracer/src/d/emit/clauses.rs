//! The sites on a hook, and their clauses.

use std::collections::BTreeSet;

use super::Emitter;
use super::code::{Alu, CONTEXT, Helper, If, Label, R0, R1, R2, R3, R4, SCRATCH, THREAD};
use super::layout::{self, control, header, scratch};
use super::link::Map;
use crate::d::ir::{Action, Enabling, Int, Loss, Reading, Statement};
use crate::d::providers::Hook;

const NO_WAKEUP: i32 = 1;
/// More probes than this are told apart by a table.
const MAX_COMPARED: usize = 4;
/// A number that no probe has.
const NO_PROBE: i32 = i32::MAX;

impl Emitter<'_> {
    /// Emits the clauses of every enabled site on `hook`. `error` is the function of the ERROR
    /// probe, which a clause calls after a fault.
    pub(super) fn sites(&mut self, hook: Hook, error: Option<Label>) {
        let program = self.program;
        let of_site = |index| {
            program.enablings.iter().enumerate().filter(move |(_, enabling)| enabling.site == index)
        };
        let used: BTreeSet<_> = program.enablings_on(hook).map(|enabling| enabling.site).collect();
        let mut used = Vec::from_iter(used);
        used.sort_by_key(|index| !program.sites[*index].site.fires_first);
        for &index in &used {
            let all: BTreeSet<_> =
                of_site(index).flat_map(|(_, enabling)| enabling.probes.iter().copied()).collect();
            self.code.set(THREAD, 0);
            // After the last site there is nothing to go on to, so a firing of no probe ends there.
            let is_known =
                self.find_probe(index, &all, Some(&index) == used.last() && hook != Hook::Error);
            let locals: BTreeSet<_> = of_site(index)
                .flat_map(|(_, enabling)| &enabling.locals)
                .filter(|_| hook != Hook::Error)
                .collect();
            locals.into_iter().for_each(|local| {
                self.zero(self.layout.offsets[*local] as i16, program.variables[*local].bytes)
            });
            of_site(index).for_each(|(number, enabling)| {
                self.clause(number, enabling, is_known && enabling.probes == all, error)
            });
        }
    }

    /// Emits code that works out which probe of the site has fired. Returns true if the code that
    /// follows runs only for one of `probes`.
    fn find_probe(&mut self, index: usize, probes: &BTreeSet<u32>, may_leave: bool) -> bool {
        let site = &self.program.sites[index];
        let none = self.code.label();
        let chosen = self.code.label();
        self.site = index;
        self.fault = none;
        self.free = self.layout.scratch_bytes;
        if site.condition.constant().is_none() {
            self.code.store(8, SCRATCH, scratch::TIME, 0);
        }
        self.jump_if_false(&site.condition, none);
        self.int(&site.probe);
        self.code.store(8, SCRATCH, scratch::PROBE, R0);
        if site.probe.constant().is_none() {
            self.skip_other_probes(probes, none);
        }
        let is_certain = !self.code.is_reached(none);
        if !is_certain {
            self.code.jump(chosen);
            self.code.place(none);
            // A loop goes on with its next round.
            if may_leave {
                self.end_firing()
            } else {
                self.code.store(8, SCRATCH, scratch::PROBE, NO_PROBE)
            }
        }
        self.code.place(chosen);
        is_certain || may_leave
    }

    fn end_firing(&mut self) {
        if self.frame == super::Frame::Loop { self.code.exit(0) } else { self.leave() }
    }

    fn skip_other_probes(&mut self, probes: &BTreeSet<u32>, next: Label) {
        self.code.load(8, R0, SCRATCH, scratch::PROBE);
        if probes.len() <= MAX_COMPARED {
            let found = self.code.label();
            probes
                .iter()
                .for_each(|probe| self.code.jump_if(R0, If::Equal, probe.cast_signed(), found));
            self.code.jump(next);
            return self.code.place(found);
        }
        let table: Vec<_> = (0..=probes.last().copied().unwrap_or(0))
            .map(|probe| u8::from(probes.contains(&probe)))
            .collect();
        self.code.jump_if(R0, If::AboveOrEqual, table.len() as i32, next);
        self.address_of_constant(R1, table);
        self.code.alu(Alu::Add, R1, R0);
        self.code.load(1, R0, R1, 0);
        self.code.jump_if(R0, If::Equal, 0, next);
    }

    fn clause(
        &mut self,
        number: usize,
        enabling: &Enabling,
        is_certain: bool,
        error: Option<Label>,
    ) {
        let next = self.code.label();
        self.fault = self.code.label();
        self.place = 0;
        self.free = self.layout.scratch_bytes;
        self.end = next;
        self.enabling = number;
        if !is_certain {
            self.skip_other_probes(&enabling.probes, next);
        }
        self.code.store(8, SCRATCH, scratch::TIME, 0);
        enabling.predicate.iter().for_each(|predicate| self.jump_if_false(predicate, next));
        let record = self.layout.record;
        let (offsets, bytes) = layout::record(enabling);
        let flag_bytes = (enabling.actions.len() as u32).next_multiple_of(8);
        self.zero(record + header::BYTES as i16, flag_bytes);
        self.statements(&enabling.statements, &offsets);
        if enabling.is_recorded {
            if enabling.statements.iter().any(|statement| matches!(statement, Statement::If(..))) {
                self.skip_unless_any_has_run(enabling.actions.len(), next);
            }
            self.code.store(4, SCRATCH, record + header::FAULT, 0);
            self.output(number, bytes);
        }
        for (index, (action, _)) in enabling.actions.iter().enumerate() {
            if matches!(action, Action::Exit) {
                self.exit_if_recorded(index, offsets[index]);
            }
        }
        if self.code.is_reached(self.fault) {
            self.code.jump(next);
            self.code.place(self.fault);
            let shares_probe = |other: &&Enabling| {
                other.site == enabling.site && !other.probes.is_disjoint(&enabling.probes)
            };
            let clause = self.program.enablings[..=number].iter().filter(shares_probe).count();
            let id = self.layout.enabling_ids[number].cast_signed();
            self.code.store(4, SCRATCH, record + header::ID, id);
            self.code.store(4, SCRATCH, record + header::CLAUSE, clause as i32);
            self.output(number, header::FAULT_BYTES);
            if let Some(error) = error {
                self.code.set(R1, SCRATCH);
                self.code.set(R2, CONTEXT);
                self.code.call_at(error);
                self.load_control(R0, control::STATE);
                self.leave_unless(R0, If::NotEqual, control::EXITING);
            }
        }
        self.code.place(next);
    }

    fn skip_unless_any_has_run(&mut self, actions: usize, next: Label) {
        self.code.set(R0, 0);
        for first in (0..actions as i16).step_by(8) {
            self.code.load(8, R1, SCRATCH, self.layout.record + header::BYTES as i16 + first);
            self.code.alu(Alu::Or, R0, R1);
        }
        self.code.jump_if(R0, If::Equal, 0, next);
    }

    /// Emits code that, if this `exit` action has run, writes its status to the control map. The
    /// record alone cannot carry the status, as it may be dropped.
    fn exit_if_recorded(&mut self, action: usize, offset: u32) {
        let record = self.layout.record;
        let skip = self.code.label();
        self.code.load(1, R0, SCRATCH, record + header::BYTES as i16 + action as i16);
        self.code.jump_if(R0, If::Equal, 0, skip);
        self.code.load(8, R0, SCRATCH, record + offset as i16);
        self.code.map_value(R1, Map::Control, 0);
        self.code.store(8, R1, control::STATUS, R0);
        if self.program.sites[self.site].site.hook != Hook::End {
            self.code.store(8, R1, control::STATE, control::EXITING);
            self.leave();
        }
        self.code.place(skip);
    }

    fn output(&mut self, enabling: usize, bytes: u32) {
        let record = self.layout.record;
        let sent = self.code.label();
        self.code.store(4, SCRATCH, record + header::ENABLING, enabling as i32);
        for (reading, size, offset) in [
            (Reading::Probe, 4, header::PROBE),
            (Reading::Cpu, 4, header::CPU),
            (Reading::Timestamp, 8, header::TIME),
        ] {
            self.int(&Int::Reading(reading));
            self.code.store(size, SCRATCH, record + offset, R0);
        }
        self.code.map(R1, Map::Ring);
        self.code.set_sum(R2, SCRATCH, i32::from(record));
        self.code.set(R3, bytes.cast_signed());
        self.code.set(R4, NO_WAKEUP);
        self.code.call(Helper::Output);
        self.code.jump_if(R0, If::Equal, 0, sent);
        self.count(Loss::Record);
        self.code.place(sent);
    }
}
