//! The states of threads: running, runnable and blocked.
//!
//! A thread is woken in another's context, so its state is in arrays by `$THREAD`. D cannot go over
//! an array, so an aggregation has each thread's last move, from which tracer adds the rest.

use anyhow::{Result, ensure};
use tracer_ebpf::group::WAIT_BOUNDS_US;

use super::Script;
use super::identity::NEW_SERIAL;
use crate::model::plan::Needs;
use crate::model::profile::ProfileKind;

/// Each explained wait takes a variable, and a statement that runs for every long wait.
const MAX_EXPLAINED: u32 = 16;
const KEPT_SWITCHES: u32 = 16;
/// It finds the threads that were on a CPU before the start, and never leave it.
const DISCOVERY: &str = "profile-97";

pub mod state {
    pub const RUNNING: i64 = 1;
    pub const PREEMPTED: i64 = 2;
    pub const WOKEN: i64 = 3;
    pub const BLOCKED: i64 = 4;
    pub const ENDED: i64 = 5;

    /// Returns the number of the state that `$NAME` stands for in a clause, as text.
    pub(in super::super) fn number(name: &str) -> Option<String> {
        let all = [
            ("RUNNING", RUNNING),
            ("PREEMPTED", PREEMPTED),
            ("IS_WOKEN", WOKEN),
            ("BLOCKED", BLOCKED),
            ("ENDED", ENDED),
        ];
        all.into_iter().find(|(known, _)| *known == name).map(|(_, number)| number.to_string())
    }
}

/// Whether each thread has an account of its own, and so a serial.
fn has_serials(needs: &Needs) -> bool {
    needs.summary && !needs.by_group
}

/// The key under which the times of a move are added up.
fn owner(needs: &Needs) -> &'static str {
    if needs.by_group { "this->its_group" } else { "this->serial" }
}

impl Script<'_> {
    /// Adds the clauses that track the state of each thread, if any collector needs that. Fails if
    /// more waits are to be explained than DTrace can keep.
    pub(super) fn follow_threads(&mut self, needs: &Needs) -> Result<()> {
        let off_cpu = needs.profiles.contains(&ProfileKind::OffCpu);
        if !(needs.summary || needs.timeline || needs.wakeup.is_some() || needs.by_group || off_cpu)
        {
            return Ok(());
        }
        self.declarations.extend([
            "int64_t state_of[int64_t]",
            "int64_t since_of[int64_t]",
            "int64_t group_of_thread[int64_t]",
        ]);
        if has_serials(needs) {
            self.declarations.insert("int64_t serial_of[int64_t]");
        }
        self.end_renumbered_thread(needs);
        let is_new = "this->group > 0 && this->was == 0 ? $RUNNING : 0";
        let discovery = format!("$EXEC, {DISCOVERY}");
        self.begin_move(&discovery, "$THREAD", "this->group", is_new);
        self.name_thread(&discovery, needs);
        self.end_move(&discovery, needs);

        self.leave(needs);

        self.begin_move(
            "$WAKEUP",
            "$WOKEN",
            &self.group_of_other("$WOKEN_PID", "this->thread"),
            "this->was == $BLOCKED || (this->was == 0 && this->its_group > 0) ? $IS_WOKEN : 0",
        );
        self.end_move("$WAKEUP", needs);

        self.begin_move(
            "$ON_CPU",
            "$ARRIVING",
            &self.group_of_other("$ARRIVING_PID", "this->thread"),
            "this->its_group > 0 ? $RUNNING : 0",
        );
        if needs.wakeup.is_some() {
            self.time_waits(needs)?;
        }
        self.end_move("$ON_CPU", needs);
        if off_cpu {
            self.declarations.insert("int64_t slept_of[int64_t]");
            self.clause(
                "$THREAD_END",
                "$THREAD_HAS_ENDED && slept_of[$THREAD]",
                &["slept_of[$THREAD] = 0"],
            );
        }
        self.note_thread_ends();
        if needs.summary {
            self.report("times", &["@times", "@visits"], 4, 0);
            self.report("cpu", &["@cpu"], 1, 0);
        }
        if needs.by_group {
            self.report("threads", &["@threads"], 1, 0);
        } else if needs.summary {
            self.report("last", &["@last"], 3, 0);
            self.report("names", &["@names"], 4, 2);
        }
        Ok(())
    }

    /// Sets the variables that the clauses of a move (a change of state) use. There is no move if
    /// `this->next` is 0.
    fn begin_move(&mut self, probes: &str, thread: &str, group: &str, next: &str) {
        let statements = [
            format!("this->thread = {thread}"),
            "this->was = state_of[this->thread]".into(),
            format!("this->its_group = {group}"),
            "this->its_group = this->its_group ? this->its_group : group_of_thread[this->thread]"
                .into(),
            format!("this->next = {next}"),
            self.ignore_ended_thread(),
        ];
        self.clause(probes, "", &statements);
        let elapsed = "this->ns = this->was && this->now > since_of[this->thread] ? this->now - since_of[this->thread] : 0";
        let serial = format!("this->serial = this->was ? serial_of[this->thread] : {NEW_SERIAL}");
        let serial = if has_serials(&super::union(self.plan)) { &serial } else { "" };
        self.clause(probes, "this->next", &["this->now = timestamp", elapsed, serial]);
    }

    /// Whether a thread must remember its own id, because the probe of `exec` does not give it.
    fn remembers_id(&self) -> bool {
        self.expand("$FORMER_THREAD") == "self->known_as"
    }

    /// No probe tells of the end of the id that a thread had before its `exec`.
    fn end_renumbered_thread(&mut self, needs: &Needs) {
        if self.expand("$FORMER_THREAD").is_empty() {
            return;
        }
        let has_ended = "this->was && this->thread != $THREAD ? $ENDED : 0";
        self.begin_move("$EXEC", "$FORMER_THREAD", "0", has_ended);
        if needs.timeline {
            let last = self.record(
                "ran",
                &["this->now", "pid", "this->thread", "0", "1"],
                &["$PROCESS_NAME"],
            );
            self.clause("$EXEC", "this->next", &[last]);
        }
        self.end_move("$EXEC", needs);
        if self.remembers_id() {
            self.clause("$EXEC", "self->known_as", &["self->known_as = 0"]);
        }
    }

    fn end_move(&mut self, probes: &str, needs: &Needs) {
        let owner = owner(needs);
        if needs.summary {
            let key = format!(
                "[{owner}, this->was, this->next, this->was == $BLOCKED ? call_of[this->thread] : (int64_t)0]"
            );
            self.clause(
                probes,
                "this->next && this->was",
                &[format!("@times{key} = sum(this->ns)"), format!("@visits{key} = count()")],
            );
        }
        if needs.profiles.contains(&ProfileKind::OffCpu) {
            let has_slept = "this->next && this->was == $BLOCKED && ($RESUMES_IN_KERNEL || call_of[this->thread])";
            self.clause(
                probes,
                has_slept,
                &["slept_of[this->thread] = slept_of[this->thread] + this->ns"],
            );
        }
        if needs.by_group {
            let left = "@threads[group_of_thread[this->thread]] = sum(-1)";
            let joined = "@threads[this->its_group] = sum(1)";
            let has_moved = "this->its_group != group_of_thread[this->thread]";
            self.clause(
                probes,
                &format!("this->next && this->was && (this->next == $ENDED || {has_moved})"),
                &[left],
            );
            self.clause(
                probes,
                &format!("this->next && this->next != $ENDED && {has_moved}"),
                &[joined],
            );
        }
        let last = "@last[this->serial, this->next, this->next == $BLOCKED ? call_of[this->thread] : (int64_t)0] = max(this->now)";
        let statements = [
            if has_serials(needs) { last } else { "" },
            if has_serials(needs) {
                "serial_of[this->thread] = this->next == $ENDED ? 0 : this->serial"
            } else {
                ""
            },
            "state_of[this->thread] = this->next == $ENDED ? 0 : this->next",
            "since_of[this->thread] = this->next == $ENDED ? 0 : this->now",
            "group_of_thread[this->thread] = this->next == $ENDED ? 0 : this->its_group",
        ];
        self.clause(probes, "this->next", &statements);
    }

    fn name_thread(&mut self, probes: &str, needs: &Needs) {
        if has_serials(needs) {
            self.clause(probes, "this->next", &["@names[this->serial, this->thread, (int64_t)pid, born_at[pid], $PROCESS_NAME, $THREAD_NAME] = max(this->now)"]);
        }
    }

    fn leave(&mut self, needs: &Needs) {
        let probes = "$OFF_CPU, $THREAD_END";
        if needs.wakeup.is_some() {
            self.log_switch();
        }
        self.begin_move(
            probes,
            "$THREAD",
            "this->group",
            "this->was ? (($IS_RUNNABLE) ? $PREEMPTED : $BLOCKED) : 0",
        );
        self.clause("$THREAD_END", "this->next && $THREAD_HAS_ENDED", &["this->next = $ENDED"]);
        // A thread's own clock leaves out interrupts, but it has no reading from before its first run.
        let mut ran = vec![
            "this->ran = self->cpu_clock ? $CPU_CLOCK + 1 - self->cpu_clock : this->was == $RUNNING ? this->ns : 0".into(),
            "self->cpu_clock = this->next == $ENDED ? 0 : $CPU_CLOCK + 1".into(),
        ];
        if needs.summary {
            ran.push(format!("@cpu[{}] = sum(this->ran)", owner(needs)));
        }
        if self.remembers_id() {
            ran.push("self->known_as = this->next == $ENDED ? 0 : self->known_as ? self->known_as : this->thread".into());
        }
        if needs.timeline {
            ran.push(self.record(
                "ran",
                &["this->now", "pid", "tid", "this->ran", "this->next == $ENDED"],
                &["$PROCESS_NAME"],
            ));
        }
        self.clause(probes, "this->next", &ran);
        self.name_thread(probes, needs);
        self.end_move(probes, needs);
    }

    /// Each CPU keeps its last switches, of traced tasks and of others, in a ring.
    fn log_switch(&mut self) {
        self.declarations.extend([
            "int64_t switches_on[int64_t]",
            "int64_t left_at[int64_t]",
            "int64_t left_tid[int64_t]",
            "int64_t left_pid[int64_t]",
            "int64_t left_born[int64_t]",
            "int64_t left_group[int64_t]",
            "string left_name[int64_t]",
            "string left_process[int64_t]",
        ]);
        let statements = [
            "switches_on[cpu] = switches_on[cpu] + 1".into(),
            format!("this->slot = {}", slot(0)),
            "left_at[this->slot] = timestamp".into(),
            "left_tid[this->slot] = $PID ? tid : 0".into(),
            "left_pid[this->slot] = $PID".into(),
            "left_born[this->slot] = born_at[pid]".into(),
            "left_group[this->slot] = this->rank".into(),
            "left_name[this->slot] = $THREAD_NAME".into(),
            "left_process[this->slot] = $PROCESS_NAME".into(),
        ];
        self.clause("$OFF_CPU", "", &statements);
    }

    fn time_waits(&mut self, needs: &Needs) -> Result<()> {
        let has_waited = "this->next && (this->was == $IS_WOKEN || this->was == $PREEMPTED)";
        let mut count = Self::round();
        if needs.by_group {
            let passed = WAIT_BOUNDS_US.map(|bound| format!("(this->ns > {bound}000)"));
            count = vec![format!("this->rounded = {}", passed.join(" + "))];
        }
        let key = "[this->its_group, this->rounded]";
        count.extend([
            format!("@waits{key} = count()"),
            format!("@wait_times{key} = sum(this->ns)"),
        ]);
        self.clause("$ON_CPU", has_waited, &count);
        self.report("waits", &["@waits", "@wait_times"], 2, 0);

        self.clause("$ON_CPU", "", &["this->tells = 0"]);
        match &self.plan.targets.rules {
            Some(rules) => {
                self.declarations.extend(["int64_t told_at[int64_t]", "int64_t told_ns[int64_t]"]);
                for (group, rule) in (1..).zip(&rules.in_order) {
                    let Some(threshold_ns) =
                        rule.needs.as_ref().and_then(|needs| needs.wakeup?.threshold_ns)
                    else {
                        continue;
                    };
                    let interval_ns = rules.incident_interval.as_nanos();
                    let is_due = format!(
                        "this->tells = this->now - told_at[{group}] > {interval_ns} || this->ns >= 2 * told_ns[{group}]"
                    );
                    let is_slow = format!(
                        "{has_waited} && this->its_group == {group} && this->ns > {threshold_ns}"
                    );
                    self.clause(
                        "$ON_CPU",
                        &is_slow,
                        &["@slow[this->its_group] = count()", &is_due],
                    );
                }
                if self
                    .clauses
                    .last()
                    .is_some_and(|clause| clause.statements[0].starts_with("@slow"))
                {
                    self.report("slow", &["@slow"], 1, 0);
                }
                self.clause(
                    "$ON_CPU",
                    "this->tells",
                    &[
                        "told_at[this->its_group] = this->now",
                        "told_ns[this->its_group] = this->ns",
                    ],
                );
            }
            None => self.choose_longest(has_waited, needs)?,
        }
        for age in 0..KEPT_SWITCHES {
            // The last that is told is the one before the wait, at which the first slice began.
            let is_within = if age == 0 {
                "1".into()
            } else {
                format!("left_at[{}] > this->now - this->ns", slot(age - 1))
            };
            let [time, tid, pid, born, group, name, process] =
                ["at", "tid", "pid", "born", "group", "name", "process"]
                    .map(|part| format!("left_{part}[{}]", slot(age)));
            let tell = self.record(
                "switch",
                &["cpu", &time, &tid, &pid, &born, &group],
                &[&name, &process],
            );
            self.clause("$ON_CPU", &format!("this->tells && {time} && {is_within}"), &[tell]);
        }
        let numbers = [
            "cpu",
            "this->now",
            "this->ns",
            "this->was",
            "this->its_group",
            "$ARRIVING_PID",
            "this->thread",
            "born_at[$ARRIVING_PID]",
        ];
        self.clause(
            "$ON_CPU",
            "this->tells",
            &[self.record("wait", &numbers, &["$ARRIVING_NAME"])],
        );
        Ok(())
    }

    /// `longest` has the longest waits so far in order, from 1.
    fn choose_longest(&mut self, has_waited: &str, needs: &Needs) -> Result<()> {
        let Some(wanted) = needs.wakeup else { return Ok(()) };
        ensure!(
            wanted.explain <= MAX_EXPLAINED,
            "DTrace explains up to {MAX_EXPLAINED} waits; lower --explain, or use --threshold"
        );
        self.declarations.insert("int64_t longest[int64_t]");
        let insert = |place| match place {
            1 => "longest[1] = this->ns > longest[1] ? this->ns : longest[1]".into(),
            _ => format!(
                "longest[{place}] = this->ns > longest[{0}] ? longest[{0}] : this->ns > longest[{place}] ? this->ns : longest[{place}]",
                place - 1
            ),
        };
        let places = wanted.explain.max(1);
        let statements: Vec<_> =
            (1..=places).rev().map(insert).chain(["this->tells = 1".into()]).collect();
        self.clause(
            "$ON_CPU",
            &format!("{has_waited} && this->ns > longest[{places}]"),
            &statements,
        );
        if let Some(threshold_ns) = wanted.threshold_ns {
            self.clause(
                "$ON_CPU",
                &format!("{has_waited} && this->ns > {threshold_ns}"),
                &["this->tells = 1"],
            );
        }
        Ok(())
    }

    /// Returns the statements that clear the longest waits, so that each slice of a recording has
    /// its own worst waits.
    pub(super) fn forget_longest(&self, needs: &Needs) -> Vec<String> {
        let places = needs.wakeup.map_or(0, |wakeup| wakeup.explain.max(1));
        (1..=places).map(|place| format!("longest[{place}] = 0")).collect()
    }
}

/// The place in this CPU's ring of the switch so many before the last.
fn slot(age: u32) -> String {
    format!("cpu * {KEPT_SWITCHES} + (switches_on[cpu] - {age} & {})", KEPT_SWITCHES - 1)
}
