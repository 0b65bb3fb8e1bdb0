//! The clauses that a script needs and does not have, where Linux's hooks are not DTrace's.

use std::collections::{BTreeSet, HashSet};

use super::Checker;
use crate::d::diagnostic::Result;
use crate::d::ir::Storage;
use crate::d::providers::{Hook, Part};
use crate::d::syntax::tree::{Expression, Item, Kind, Scope};

const CPU_CLOCK: &str = "
    sched:::off-cpu /self->__since/ { self->__ran += timestamp - self->__since; self->__since = 0; }
    sched:::on-cpu /self->__ran && !self->__since/ { self->__since = timestamp; }";
/// A thread's variables are stored under the address of its task, which the kernel uses again. They
/// are deleted when the task is freed. That event has been seen to go missing with no skipped run
/// counted, so a new task also deletes whatever is left at its address.
const THREAD_CLEANUP: &str = "rawtp:::sched_process_free, rawtp:::task_newtask { __forget(arg0); }";
const COMMAND_START: &str = "proc:::exec-success /pid == $target/ { __has_begun = 1; }";

/// `on-cpu` fires just before its thread runs, when its stacks cannot be taken. They are the same
/// as when it left, so they are saved then.
#[derive(Default)]
pub struct Hidden {
    /// The variables that have been declared for the stacks of the clause at hand, each with its
    /// value.
    pub wanted_stacks: Vec<(String, String)>,
    /// The `self->` variables that `on-cpu` clauses have assigned so far.
    pub changed_on_cpu: HashSet<String>,
    savers: Vec<Item>,
}

impl Checker<'_> {
    /// Returns whether the clause is being checked for `sched:::on-cpu`, or another probe of a thread
    /// that is about to run.
    pub(super) fn is_on_cpu(&self) -> bool {
        self.site().hook == Hook::Tracepoint("sched_switch") && self.site().task.is_some()
    }

    /// Returns those conditions of an `on-cpu` clause that already had the same value when the
    /// thread left its CPU. For any other probe it returns none.
    pub(super) fn conditions_that_outlast_sleep(
        &self,
        conditions: &[&Expression],
    ) -> Vec<Expression> {
        let all = conditions.iter().copied().filter(|_| self.is_on_cpu());
        all.filter(|condition| self.outlasts_sleep(condition)).cloned().collect()
    }

    fn outlasts_sleep(&self, expression: &Expression) -> bool {
        match &expression.kind {
            Kind::Integer(_) | Kind::Text(_) => true,
            Kind::Name(Scope::Thread, name) => !self.hidden.changed_on_cpu.contains(name),
            Kind::Name(Scope::Global, name) => {
                ["pid", "tid", "uid", "execname", "NULL"].contains(&&**name)
            }
            Kind::Prefix("!", _)
            | Kind::Binary("==" | "!=" | "<" | ">" | "<=" | ">=" | "&&" | "||", _) => {
                expression.parts().into_iter().all(|part| self.outlasts_sleep(part))
            }
            _ => false,
        }
    }

    /// Queues an `off-cpu` clause to save each stack that the current clause wants. Stacks are
    /// saved only for the threads for which `conditions` hold.
    pub(super) fn note_saved_stacks(&mut self, conditions: &[Expression]) {
        for (variable, value) in std::mem::take(&mut self.hidden.wanted_stacks) {
            let text = format!("sched:::off-cpu {{ self->{variable} = {value}; }}");
            let mut saver = self.parser(&text).script().unwrap_or_default();
            if let [Item::Clause(clause)] = &mut saver[..] {
                let both = |a: Expression, b| Expression {
                    span: a.span,
                    depth: a.depth,
                    kind: Kind::Binary("&&", [a, b].into()),
                };
                clause.predicate = conditions.iter().cloned().reduce(both);
            }
            self.hidden.savers.append(&mut saver);
        }
    }

    /// Adds the compiler's own clauses after the script's, where it needs them: for a provider, to save stacks,
    /// keep each thread's CPU time, free an ended thread's variables, and see the command start.
    pub(super) fn add_hidden_clauses(&mut self) -> Result<()> {
        self.program.own_enablings = self.program.enablings.len();
        let sites =
            self.program.enablings.iter().map(|enabling| &self.catalog.sites[enabling.site]);
        for text in BTreeSet::from_iter(sites.map(|site| site.support)) {
            let support = self.parser(text).script()?;
            self.items(support, Part::Name)?;
        }
        let mut items = std::mem::take(&mut self.hidden.savers);
        let mut variables = self.program.variables.iter();
        let wanted = [
            (CPU_CLOCK, self.is_used(Scope::Thread, "__ran")),
            (THREAD_CLEANUP, variables.any(|variable| variable.storage == Storage::Thread)),
            (COMMAND_START, self.subjects.launched.is_some()),
        ];
        for (text, _) in wanted.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            items.extend(self.parser(text).script()?);
        }
        self.items(items, Part::Name).map(drop)
    }

    /// Returns, as D text, the condition under which the current site fires. What a launched
    /// command does before its `exec` is tracer's doing, and fires nothing.
    pub(super) fn site_condition(&self) -> String {
        let site = self.site();
        let is_of_command = site.hook.is_anywhere() && site.hook.runtime().is_none();
        match self.subjects.launched.is_some() && is_of_command && !site.is("proc", "exec-success")
        {
            true => format!("(__has_begun || pid != $target) && ({})", site.condition),
            false => site.condition.clone(),
        }
    }
}
