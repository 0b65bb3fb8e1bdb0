//! Clauses. Each is checked once for each site that it enables, since its arguments differ by site.

use std::collections::BTreeSet;
use std::path::Path;

use super::Checker;
use crate::d::diagnostic::{Result, Span};
use crate::d::ir::{Action, Enabling, Field, Int, Operator, Program, Reading, SiteCode, Statement};
use crate::d::providers::{Description, Found, Part};
use crate::d::syntax::tree::{self, Clause, Expression, Kind, Scope};

/// What a clause has been found to need, beside its statements.
#[derive(Default)]
pub struct Effects {
    pub actions: Vec<(Action, Vec<Field>)>,
    pub locals: BTreeSet<usize>,
    pub user_frames: u32,
}

impl Checker<'_> {
    /// Checks a clause at each site that its descriptions match, and adds an enabling for each.
    /// Returns the number of probes that it has enabled, not counting aliases.
    pub(super) fn clause(&mut self, clause: &Clause, last: Part) -> Result<usize> {
        let conditions: Vec<_> =
            clause.predicate.iter().flat_map(|predicate| predicate.chain("&&")).collect();
        let pids =
            conditions.iter().find_map(|condition| self.pids_in(condition)).unwrap_or_default();
        // A probe that two descriptions name fires the clause once.
        let mut enabled = Found::new();
        for (span, text) in &clause.descriptions {
            let found = Description::parse(text, last)
                .and_then(|description| self.catalog.find(&description, &pids))
                .map_err(|error| span.mistake(error))?;
            let is_fine = found.as_ref().is_none_or(|sites| !sites.is_empty())
                || self.program.options.allows_no_match;
            span.require(is_fine, format!("probe description {text} does not match any probes; -l lists them, and -Z allows this"))?;
            for (site, probes) in found.into_iter().flatten() {
                enabled.entry(site).or_default().extend(probes);
            }
        }
        if enabled.is_empty() {
            // It never fires, but later clauses may name what it declares.
            self.site = 0;
            let _ = self.statements(&clause.body);
            self.effects = Effects::default();
        }
        let mut matched = 0;
        for (site, probes) in enabled {
            self.site = site;
            let all = &self.site().probes;
            matched += probes.iter().filter(|number| !all[**number as usize].is_alias).count();
            self.note_runtime_targets(&pids, &conditions);
            let lasting = self.conditions_that_outlast_sleep(&conditions);
            // The predicate and the body can each declare a variable that the other reads.
            let predicate =
                clause.predicate.as_ref().map(|test| (test, self.whole_condition(test)));
            let statements = self.statements(&clause.body).or_else(|mistake| match &predicate {
                Some((test, Err(_))) if self.whole_condition(test).is_err() => {
                    self.whole_condition(test).map(|_| Vec::new())
                }
                _ => Err(mistake),
            })?;
            let predicate = predicate
                .map(|(test, first)| first.or_else(|_| self.whole_condition(test)))
                .transpose()?;
            let is_own = clause.descriptions[0].0.source.is_some();
            let predicate = match self.program.options.cpu {
                Some(cpu) if is_own && self.site().hook.is_anywhere() => {
                    let is_there =
                        Int::Reading(Reading::Cpu).signed(Operator::Equal, i64::from(cpu));
                    Some(is_there.choose(predicate.unwrap_or(1.into()), 0.into()))
                }
                _ => predicate,
            };
            self.note_saved_stacks(&lasting);
            let Effects { actions, locals, user_frames } = std::mem::take(&mut self.effects);
            self.program.user_frames = self.program.user_frames.max(user_frames);
            // Their unwind tables are then ready for their first stacks.
            let running = pids.iter().filter(|pid| {
                self.program.user_frames > 0 && Path::new(&format!("/proc/{pid}/exe")).exists()
            });
            self.program.targets.pids.extend(running.filter(|pid| **pid != std::process::id()));
            let is_recorded = clause.body.is_empty() || !actions.is_empty();
            self.program.enablings.push(Enabling {
                site,
                source: clause.descriptions[0].0.source,
                probes,
                locals,
                predicate,
                statements,
                actions,
                is_recorded,
            });
        }
        Ok(matched)
    }

    /// Returns the pids to which a condition such as `pid == 7 || pid == $1` confines a clause.
    fn pids_in(&mut self, condition: &Expression) -> Option<Vec<u32>> {
        let is_pid = |side: &Expression| match &side.kind {
            Kind::Name(Scope::Global, name) => name == "pid",
            _ => false,
        };
        let pid = |test: &Expression| {
            let Kind::Binary("==", sides) = &test.kind else { return None };
            let other = &sides[1 - sides.iter().position(is_pid)?];
            let is_simple = matches!(other.kind, Kind::Integer(_) | Kind::Name(Scope::Global, _));
            is_simple.then(|| self.constant(other).ok()?.try_into().ok())?
        };
        let pids: Vec<u32> = condition.chain("||").into_iter().map(pid).collect::<Option<_>>()?;
        // Pid 0 is no process: it is the idle task's, and that of `$target` if there is none.
        Some(pids.into_iter().filter(|pid| *pid != 0).collect())
    }

    fn note_runtime_targets(&mut self, pids: &[u32], conditions: &[&Expression]) {
        if self.site().hook.runtime().is_some() {
            let own = self.site().pid;
            let is_open = own.is_none()
                && pids.is_empty()
                && !conditions.iter().any(|condition| needs_thread_variable(condition));
            self.has_open_runtime_clause |= is_open;
            self.program.targets.pids.extend(own.iter().chain(pids));
        }
    }

    /// A runtime is probed in the processes that the command line or the script names. It is probed
    /// in all if the command line names none, and a clause is open to any or none is named at all.
    fn choose_runtime_targets(&mut self) {
        let mut sites =
            self.program.enablings.iter().map(|enabling| &self.catalog.sites[enabling.site]);
        let targets = &mut self.program.targets;
        let names_none = targets.pids.is_empty() && sites.any(|site| site.hook.runtime().is_some());
        targets.all =
            self.subjects.pids().is_empty() && (self.has_open_runtime_clause || names_none);
        targets.follow_children = true;
        targets.pids.extend(&self.subjects.running);
        if let Some((pid, _)) = self.subjects.launched {
            targets.pids.remove(&pid);
            targets.launched = Some(pid);
        }
    }

    fn statements(&mut self, statements: &[tree::Statement]) -> Result<Vec<Statement>> {
        let mut checked = Vec::new();
        for statement in statements {
            self.free_temporaries();
            let (tree::Statement::If(first, ..) | tree::Statement::Expression(first)) = statement;
            checked.push(Statement::At(first.span.start));
            match statement {
                tree::Statement::If(condition, then, otherwise) => {
                    let condition = self.condition(condition)?;
                    let then = self.statements(then)?;
                    checked.push(Statement::If(condition, then, self.statements(otherwise)?))
                }
                tree::Statement::Expression(expression) => {
                    self.statement(expression, &mut checked)?
                }
            }
        }
        Ok(checked)
    }

    fn whole_condition(&mut self, expression: &Expression) -> Result<Int> {
        self.free_temporaries();
        self.condition(expression)
    }

    /// Checks an expression that is used as a condition. The result is nonzero when it is true.
    pub(super) fn condition(&mut self, expression: &Expression) -> Result<Int> {
        let value = self.value(expression)?;
        self.truth(expression.span, value)
    }

    /// Returns the finished program, after settling which processes it targets and adding each
    /// site's code that tells which probe has fired.
    pub(super) fn finish(mut self) -> Result<Program> {
        self.choose_runtime_targets();
        for (index, site) in self.catalog.sites.clone().into_iter().enumerate() {
            self.site = index;
            let is_used = self.program.enablings.iter().any(|enabling| enabling.site == index);
            let condition = self.site_condition();
            let mut on_hook = self.catalog.sites.iter().filter(|other| other.hook == site.hook);
            let next_item = on_hook.find_map(|other| other.next_item);
            let mut code = |text: &str| {
                self.free_temporaries();
                self.built_in(Span::default(), if is_used { text } else { "0" }, [])
                    .and_then(|value| self.scalar(Span::default(), value))
            };
            let condition = code(&condition)?;
            let probe = code(&site.number)?;
            let rounds = next_item.filter(|_| is_used).map(code).transpose()?;
            self.program.rounds.extend(rounds.map(|next_item| (site.hook, next_item)));
            self.program.sites.push(SiteCode { site, condition, probe });
        }
        let lacks_target = self.macros.lacked_target.get();
        Ok(Program { warnings: self.catalog.warnings, lacks_target, ..self.program })
    }
}

/// Returns whether the condition is false in a thread whose `self->` variables no clause has set.
fn needs_thread_variable(condition: &Expression) -> bool {
    match &condition.kind {
        Kind::Name(scope, _) => *scope == Scope::Thread,
        Kind::Index(of, _) => needs_thread_variable(of),
        Kind::Binary("!=" | ">", sides) => {
            let is_nothing = match &sides[1].kind {
                Kind::Integer(literal) => literal.value == 0,
                Kind::Text(text) => text.is_empty(),
                other => matches!(other, Kind::Name(Scope::Global, name) if name == "NULL"),
            };
            is_nothing && needs_thread_variable(&sides[0])
        }
        _ => false,
    }
}
