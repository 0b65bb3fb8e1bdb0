//! The functions of a program: its entry, the bodies of its loops, and that of ERROR.

use super::Emitter;
use super::code::{
    CONTEXT, Helper, If, Label, Operand, R0, R1, R2, R3, R4, Register, SCRATCH, STACK, THREAD,
};
use super::layout::{control, header, scratch};
use super::link::Map;
use crate::d::ir::{Int, Loss, Routine};
use crate::d::providers::Hook;

const MAX_ROUNDS: u32 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Frame {
    Main,
    /// The main function, once it has taken one of several scratch spaces.
    Holding,
    Loop,
    Error,
}

impl Emitter<'_> {
    /// Emits a return from the current function, which ends a loop if it is a loop's body. A
    /// scratch space that the function has taken is released first.
    pub(super) fn leave(&mut self) {
        if self.frame == Frame::Holding {
            self.code.store(8, SCRATCH, scratch::IS_TAKEN, 0);
        }
        self.code.exit((self.frame == Frame::Loop).into());
    }

    /// Emits a return that is taken unless the test holds. A jump over all the clauses could be too
    /// far.
    pub(super) fn leave_unless(&mut self, left: Register, test: If, right: impl Into<Operand>) {
        let on = self.code.label();
        self.code.jump_if(left, test, right, on);
        self.leave();
        self.code.place(on);
    }

    fn leave_unless_active(&mut self) {
        self.load_control(R0, control::STATE);
        self.leave_unless(R0, If::Equal, control::ACTIVE);
    }

    /// Emits the entry function of the program for `hook`, and the functions that it calls.
    pub(super) fn main(&mut self, hook: Hook) {
        let program = self.program;
        let mut clauses = program.enablings_on(hook);
        if clauses.all(|clause| clause.predicate.as_ref().and_then(Int::constant) == Some(0)) {
            return self.leave();
        }
        self.code.set(CONTEXT, R1);
        if !matches!(hook, Hook::Begin | Hook::End) {
            self.leave_unless_active();
        }
        if let Hook::Runtime(runtime) = hook {
            self.code.set(R1, CONTEXT);
            // The routine ignores this. Unless a call passes a pointer to the stack, Linux 7.2's
            // verifier miscounts the frames below it, and takes their live variables for dead.
            self.code.set(R2, STACK);
            self.code.call_routine(Routine(runtime.queue_events));
            self.leave_unless(R0, If::NotEqual, 0);
        }
        if hook.is_in_process() {
            self.take_scratch()
        } else {
            self.find_scratch(0)
        }

        let label = self.code.label();
        let error = program.enablings_on(Hook::Error).next().map(|_| label);
        match program.rounds.iter().find(|(own, _)| *own == hook) {
            Some((_, next)) => self.looping(MAX_ROUNDS, |emitter| emitter.round(hook, next, error)),
            None => self.sites(hook, error),
        }
        self.leave();
        if self.code.is_reached(label) {
            self.function(label, Frame::Error, Self::error);
        }
    }

    fn find_scratch(&mut self, space: i32) {
        self.code.store(4, STACK, -8, space);
        self.code.map(R1, Map::Scratch);
        self.code.set_sum(R2, STACK, -8);
        self.code.call(Helper::Lookup);
        self.leave_unless(R0, If::NotEqual, 0);
        self.code.set(SCRATCH, R0);
    }

    fn take_scratch(&mut self) {
        let taken = self.code.label();
        for space in 0..scratch::SPACES {
            self.find_scratch(space);
            self.code.set(R1, 1);
            self.code.swap(SCRATCH, scratch::IS_TAKEN, R1);
            self.code.jump_if(R1, If::Equal, 0, taken);
        }
        self.count(Loss::Record);
        self.leave();
        self.code.place(taken);
        self.frame = Frame::Holding;
    }

    fn round(&mut self, hook: Hook, next: &Int, error: Option<Label>) {
        self.code.store(8, SCRATCH, scratch::ROUND, R1);
        self.int(next);
        self.code.store(8, SCRATCH, scratch::ITEM, R0);
        self.leave_unless(R0, If::NotEqual, 0);
        self.leave_unless_active();
        let fault = self.fault;
        self.sites(hook, error);
        self.fault = fault;
    }

    fn error(&mut self) {
        self.code.set(SCRATCH, R1);
        self.code.set(CONTEXT, R2);
        self.copy((SCRATCH, scratch::FAULT), (SCRATCH, self.layout.record), header::FAULT_BYTES);
        self.copy((SCRATCH, scratch::FAULTING_PROBE), (SCRATCH, scratch::PROBE), 8);
        self.sites(Hook::Error, None);
        self.copy((SCRATCH, scratch::PROBE), (SCRATCH, scratch::FAULTING_PROBE), 8);
        self.leave();
    }

    fn function(&mut self, label: Label, frame: Frame, body: impl FnOnce(&mut Self)) {
        let outer = self.code.begin_function();
        let saved = (self.frame, self.fault);
        self.frame = frame;
        self.fault = self.code.label();
        body(self);
        (self.frame, self.fault) = saved;
        self.code.end_function(label, outer);
    }

    /// `body` has the number of its round in R1. It ends the loop if it leaves, or has a fault.
    fn looping(&mut self, limit: u32, body: impl FnOnce(&mut Self)) {
        let label = self.code.label();
        self.code.store(8, STACK, -16, CONTEXT);
        self.code.store(8, STACK, -8, SCRATCH);
        self.code.set(R1, limit.cast_signed());
        self.code.address_of_function(R2, label);
        self.code.set_sum(R3, STACK, -16);
        self.code.set(R4, 0);
        self.code.call(Helper::Loop);
        self.function(label, Frame::Loop, |emitter| {
            emitter.code.load(8, CONTEXT, R2, 0);
            emitter.code.load(8, SCRATCH, R2, 8);
            emitter.code.set(THREAD, 0);
            body(emitter);
            emitter.code.exit(0);
            if emitter.code.is_reached(emitter.fault) {
                emitter.code.place(emitter.fault);
                emitter.leave();
            }
        });
    }

    /// Emits a loop that evaluates `step` until it is 0, at most `limit` times, and leaves 0 in R0.
    /// A fault in the loop is a fault of the clause.
    pub(super) fn repeat(&mut self, limit: u32, step: &Int) {
        let fault = self.layout.record + header::FAULT;
        let mut may_fault = false;
        self.code.store(4, SCRATCH, fault, 0);
        self.looping(limit, |emitter| {
            emitter.int(step);
            emitter.leave_unless(R0, If::NotEqual, 0);
            may_fault = emitter.code.is_reached(emitter.fault);
        });
        if may_fault {
            self.code.load(4, R0, SCRATCH, fault);
            self.code.jump_if(R0, If::NotEqual, 0, self.fault);
        }
        self.code.set(R0, 0);
    }
}
