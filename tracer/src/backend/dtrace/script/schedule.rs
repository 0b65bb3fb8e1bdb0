//! The states of threads: running, runnable and blocked.
//!
//! A thread is woken in another's context, so its state is in arrays by `$THREAD`.

use anyhow::Result;

use super::identity::NEW_SERIAL;
use super::{Point, Script};
use crate::backend::dtrace::Facility;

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

impl Script<'_> {
    /// Adds the clauses that track the state of each thread, if a collector uses that, or if the
    /// groups' threads are to be counted.
    pub(super) fn follow_threads(&mut self) -> Result<()> {
        if !self.setup.uses(Facility::ThreadStates) && !self.setup.is_for_metrics() {
            return Ok(());
        }
        self.declarations.extend([
            "int64_t state_of[int64_t]",
            "int64_t since_of[int64_t]",
            "int64_t group_of_thread[int64_t]",
        ]);
        if self.has_serials() {
            self.declarations.insert("int64_t serial_of[int64_t]");
        }
        self.end_renumbered_thread()?;
        let is_new = "this->group > 0 && this->was == 0 ? $RUNNING : 0";
        let discovery = format!("$EXEC, {DISCOVERY}");
        self.begin_move(&discovery, "$THREAD", "this->group", is_new);
        self.reach(Point::OwnMove(&discovery))?;
        self.end_move(&discovery)?;

        self.leave()?;

        self.begin_move(
            "$WAKEUP",
            "$WOKEN",
            &self.group_of_other("$WOKEN_PID", "this->thread"),
            "this->was == $BLOCKED || (this->was == 0 && this->its_group > 0) ? $IS_WOKEN : 0",
        );
        self.end_move("$WAKEUP")?;

        self.begin_move(
            "$ON_CPU",
            "$ARRIVING",
            &self.group_of_other("$ARRIVING_PID", "this->thread"),
            "this->its_group > 0 ? $RUNNING : 0",
        );
        self.reach(Point::Arrival)?;
        self.end_move("$ON_CPU")?;
        self.reach(Point::AfterMoves)?;
        self.note_thread_ends();
        if self.setup.is_for_metrics() {
            self.report("threads", &["@threads"], 1, 0);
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
        let elapsed = "this->ns = this->was && this->now > since_of[this->thread] ? this->now - \
                       since_of[this->thread] : 0";
        let serial = format!("this->serial = this->was ? serial_of[this->thread] : {NEW_SERIAL}");
        let serial = if self.has_serials() { &serial } else { "" };
        self.clause(probes, "this->next", &["this->now = timestamp", elapsed, serial]);
    }

    /// Whether a thread must remember its own id, because the probe of `exec` does not give it.
    fn remembers_id(&self) -> bool {
        self.expand("$FORMER_THREAD") == "self->known_as"
    }

    /// No probe tells of the end of the id that a thread had before its `exec`.
    fn end_renumbered_thread(&mut self) -> Result<()> {
        if self.expand("$FORMER_THREAD").is_empty() {
            return Ok(());
        }
        let has_ended = "this->was && this->thread != $THREAD ? $ENDED : 0";
        self.begin_move("$EXEC", "$FORMER_THREAD", "0", has_ended);
        self.reach(Point::Renumbering)?;
        self.end_move("$EXEC")?;
        if self.remembers_id() {
            self.clause("$EXEC", "self->known_as", &["self->known_as = 0"]);
        }
        Ok(())
    }

    fn end_move(&mut self, probes: &str) -> Result<()> {
        let mut statements = self.reach(Point::Move(probes))?;
        if self.setup.is_for_metrics() {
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
        if self.has_serials() {
            statements
                .push("serial_of[this->thread] = this->next == $ENDED ? 0 : this->serial".into());
        }
        statements.extend([
            "state_of[this->thread] = this->next == $ENDED ? 0 : this->next".into(),
            "since_of[this->thread] = this->next == $ENDED ? 0 : this->now".into(),
            "group_of_thread[this->thread] = this->next == $ENDED ? 0 : this->its_group".into(),
        ]);
        self.clause(probes, "this->next", &statements);
        Ok(())
    }

    fn has_serials(&self) -> bool {
        self.setup.uses(Facility::ThreadSerials)
    }

    fn leave(&mut self) -> Result<()> {
        let probes = "$OFF_CPU, $THREAD_END";
        self.reach(Point::Switch)?;
        self.begin_move(
            probes,
            "$THREAD",
            "this->group",
            "this->was ? (($IS_RUNNABLE) ? $PREEMPTED : $BLOCKED) : 0",
        );
        self.clause("$THREAD_END", "this->next && $THREAD_HAS_ENDED", &["this->next = $ENDED"]);
        // A thread's own clock leaves out interrupts, but has no reading before its first run.
        let mut ran = vec![
            "this->ran = self->cpu_clock ? $CPU_CLOCK + 1 - self->cpu_clock : this->was == \
             $RUNNING ? this->ns : 0"
                .into(),
            "self->cpu_clock = this->next == $ENDED ? 0 : $CPU_CLOCK + 1".into(),
        ];
        if self.remembers_id() {
            ran.push(
                "self->known_as = this->next == $ENDED ? 0 : self->known_as ? self->known_as \
                      : this->thread"
                    .into(),
            );
        }
        ran.extend(self.reach(Point::Departure)?);
        self.clause(probes, "this->next", &ran);
        self.reach(Point::OwnMove(probes))?;
        self.end_move(probes)
    }
}
