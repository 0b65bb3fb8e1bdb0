//! Who is traced, and in which group. A session of `attach` or `run` has one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::Script;
use super::identity::has_exited;
use crate::model::glob::Glob;
use crate::model::plan::Plan;

const SEEDS_PER_CLAUSE: usize = 32;
const MAX_ALTERNATIVES: usize = 64;
/// Each adds to an expression that every probe works out, and D limits the size of those.
const MAX_SELECTORS: usize = 64;

pub struct Group {
    /// Counted from 1, in the order of precedence. It is negative if the group's tasks are not
    /// traced, but only kept out of the later groups.
    pub number: i64,
    pub pids: BTreeSet<u32>,
    pub comms: Vec<Glob>,
}

/// Returns a group for each of the plan's rules, or a single one if it has no rules. Fails if the
/// plan selects by cgroup, or has too many pids and names.
pub fn groups(plan: &Plan) -> Result<Vec<Group>> {
    const NO_CGROUPS: &str = "DTrace cannot select by cgroup; select by pid or by name, in the daemon with a [[group]] for each";
    let targets = &plan.targets;
    ensure!(targets.cgroups.is_empty(), NO_CGROUPS);
    let mut groups =
        vec![Group { number: 1, pids: targets.pids.clone(), comms: targets.comms.clone() }];
    if let Some(rules) = &targets.rules {
        groups.clear();
        for (number, rule) in (1..).zip(&rules.in_order) {
            ensure!(rule.selection.cgroups.is_empty(), NO_CGROUPS);
            let number = if rule.needs.is_some() { number } else { -number };
            groups.push(Group {
                number,
                pids: &rule.selection.pids - &rules.exited,
                comms: rule.selection.comms.clone(),
            });
        }
    }
    let selectors: usize = groups.iter().map(|group| group.pids.len() + group.comms.len()).sum();
    ensure!(
        selectors <= MAX_SELECTORS,
        "DTrace takes up to {MAX_SELECTORS} pids and names; select with wider patterns"
    );
    Ok(groups)
}

/// A string of D, in which no byte of `text` can be syntax.
fn literal(text: &[u8]) -> String {
    let byte = |byte: &u8| {
        if byte.is_ascii_alphabetic() { char::from(*byte).into() } else { format!("\\{byte:03o}") }
    };
    format!("\"{}\"", text.iter().map(byte).collect::<String>())
}

/// The patterns that a glob's braces stand for.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let Some((before, rest)) = pattern.split_once('{') else { return Some(vec![pattern.into()]) };
    let (choices, after) = rest.split_once('}').filter(|(choices, _)| !choices.contains('{'))?;
    let tails = alternatives(after)?;
    let all: Vec<_> = choices
        .split(',')
        .flat_map(|choice| tails.iter().map(move |tail| format!("{before}{choice}{tail}")))
        .collect();
    (all.len() <= MAX_ALTERNATIVES).then_some(all)
}

impl Script<'_> {
    /// Returns the D test that the process's name matches any of the globs. D has only substring
    /// searches for that, so this fails for a glob that they cannot express.
    pub(super) fn is_named(&self, globs: &[Glob]) -> Result<String> {
        let mut tests = Vec::new();
        for Glob { text, .. } in globs {
            let unmatchable = || {
                format!(
                    "DTrace cannot match {text:?}; it takes NAME, START*, *END, START*END, *PART* and {{A,B}}"
                )
            };
            for pattern in alternatives(text)
                .filter(|_| !text.contains(['?', '[', '\\']))
                .with_context(unmatchable)?
            {
                let cut = |text: &str| {
                    literal(&text.as_bytes()[..text.len().min(self.setup.dialect.name_bytes)])
                };
                let starts = |start| format!("index($PROCESS_NAME, {}) == 0", cut(start));
                tests.push(match pattern.split('*').collect::<Vec<_>>()[..] {
                    [name] => format!("$PROCESS_NAME == {}", cut(name)),
                    ["", ""] | ["", "", ""] => "1".into(),
                    ["", part, ""] => format!("index($PROCESS_NAME, {}) >= 0", literal(part.as_bytes())),
                    [start, ""] => starts(start),
                    [start, end] => format!(
                        "({} && strlen($PROCESS_NAME) >= {} && rindex($PROCESS_NAME, {}) == strlen($PROCESS_NAME) - {})",
                        if start.is_empty() { "1".into() } else { starts(start) },
                        start.len() + end.len(),
                        literal(end.as_bytes()),
                        end.len()
                    ),
                    _ => bail!(unmatchable()),
                });
            }
        }
        Ok(if tests.is_empty() { "0".into() } else { tests.join(" || ") })
    }

    /// Adds the BEGIN clauses that give a group to each process that is a target already.
    pub(super) fn seed(&mut self) {
        self.declarations.insert("int64_t group_of[int64_t]");
        let seeds: Vec<_> = self
            .setting
            .members
            .iter()
            .map(|(pid, group)| format!("group_of[{pid}] = {group}"))
            .collect();
        seeds.chunks(SEEDS_PER_CLAUSE).for_each(|seeds| self.clause("BEGIN", "", seeds));
    }

    /// Returns the D expression for the group of a thread other than the one that runs. It can use
    /// only what is already known of that thread.
    pub(super) fn group_of_other(&self, pid: &str, thread: &str) -> String {
        let known =
            if self.setup.plan.targets.all { "1".into() } else { format!("group_of[{pid}]") };
        format!("({} && {} ? {known} : 0)", self.is_another(pid), self.is_listed(thread))
    }

    fn is_another(&self, pid: &str) -> String {
        format!("{pid} != 0 && {pid} != $pid && {pid} != {}", self.setting.tracer_pid)
    }

    fn is_listed(&self, thread: &str) -> String {
        let tids = &self.setup.plan.targets.tids;
        let tests: Vec<_> =
            tids.iter().map(|tid| format!("({thread} & 0xffffffff) == {tid}")).collect();
        if tests.is_empty() {
            "1".into()
        } else {
            format!("(({}) && !is_unlisted[{thread}])", tests.join(" || "))
        }
    }

    /// Adds the clauses that come before all others, and set `this->group` for them.
    pub(super) fn decide_groups(&mut self) -> Result<()> {
        // A program's size is limited, and a clause is compiled once for each of its probes.
        let is_covered = |probe: &&String| {
            let for_all_calls = probe.split_once("::").and_then(|(provider, rest)| {
                Some(format!("{provider}:::{}", rest.split_once(':')?.1))
            });
            for_all_calls.is_some_and(|all| all != **probe && self.asking.contains(&all))
        };
        let probes = Vec::from_iter(self.asking.iter().filter(|probe| !is_covered(probe)).cloned())
            .join(", ");
        let targets = &self.setup.plan.targets;
        if let Some(launched) = targets.launched {
            self.clause(
                "$EXEC",
                &format!("pid == {launched} && !born_at[pid]"),
                &["group_of[pid] = 1"],
            );
        }
        let mut statements = vec![
            format!("this->known = {}", if targets.all { "1" } else { "group_of[pid]" }),
            "this->rank = 0".into(),
        ];
        for group in self.groups.iter().rev() {
            let number = group.number;
            let mut tests = vec![format!("this->known == {}", group.number)];
            tests.extend(
                Some(&group.comms)
                    .filter(|comms| !comms.is_empty())
                    .map(|comms| self.is_named(comms))
                    .transpose()?,
            );
            // This finds those that were born while dtrace started.
            let elders = group.pids.iter().filter(|_| self.follows_children());
            tests
                .extend(elders.map(|pid| {
                    format!("(group_of[{pid}] && !born_at[{pid}] && progenyof({pid}))")
                }));
            statements.push(format!("this->rank = {} ? {number} : this->rank", tests.join(" || ")));
        }
        statements.push(format!("this->rank = {} ? this->rank : 0", self.is_another("$PID")));
        statements.push(format!("this->group = {} ? this->rank : 0", self.is_listed("$THREAD")));
        self.clause(&probes, "", &statements);
        let adopt = ["group_of[pid] = this->rank".into(), self.record("member", &["pid"], &[])];
        let is_new = format!("this->rank && this->rank != this->known && !{}", has_exited("pid"));
        self.clause(&probes, &is_new, &adopt);
        Ok(())
    }

    fn follows_children(&self) -> bool {
        self.setup.plan.targets.follow_children || self.setup.plan.targets.rules.is_some()
    }

    /// Adds the clauses that follow forks and exits, and that end the script when tracer ends. They
    /// come after those that count, so that a process is traced to its last event.
    pub(super) fn follow_processes(&mut self) {
        self.asking.extend(["$FORK", "$EXEC"].map(|probe| self.expand(probe)));
        if !self.setup.plan.targets.tids.is_empty() {
            // A later thread may be given the same id.
            self.declarations.insert("int64_t is_unlisted[int64_t]");
            self.clause(
                "$THREAD_END",
                "this->group > 0 && $THREAD_HAS_ENDED",
                &["is_unlisted[$THREAD] = 1"],
            );
        }
        if !self.setup.plan.targets.all {
            // A pid that was a target's may have been given to a stranger.
            let inherited = if self.follows_children() { "this->rank" } else { "0" };
            self.clause(
                "$FORK",
                "$CHILD_PID != pid",
                &[format!("group_of[$CHILD_PID] = {inherited}")],
            );
            self.clause(
                "$FORK",
                "$CHILD_PID != pid && group_of[$CHILD_PID]",
                &[self.record("member", &["$CHILD_PID"], &[])],
            );
            let leave = ["group_of[pid] = 0".into(), self.record("gone", &["pid"], &[])];
            self.clause("$PROCESS_END", "group_of[pid] && $PROCESS_HAS_ENDED", &leave);
        }
        self.clause(
            "$PROCESS_END",
            &format!("pid == {} && $PROCESS_HAS_ENDED", self.setting.tracer_pid),
            &["exit(0)"],
        );
    }
}
