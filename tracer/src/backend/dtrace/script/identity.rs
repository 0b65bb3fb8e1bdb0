//! Telling apart the processes and the threads that have had one id.
//!
//! A process is known by its pid and `born_at`, the time of its fork, which is 0 for one that is
//! older than the session. A thread gets a serial when it is first seen.
//!
//! Both can run on for a moment after their probes of exit, and must not be taken for new ones
//! then. So the latest exits of the whole machine are kept, in tables in which a later one takes
//! the place of an earlier.

use super::Script;

const SLOTS: u32 = 1024;
const ENDED_THREADS: &str = "int64_t ended_threads[int64_t]";

/// The D expression for a new thread's serial. It is unique because no CPU sees two new threads at
/// one time, and it wraps around after 52 days.
pub const NEW_SERIAL: &str = "((int64_t)(this->now & 0xfffffffffffff) << 10 | cpu & 1023)";

fn process_slot(pid: &str) -> String {
    format!("exited_pids[{pid} & {}]", SLOTS - 1)
}

/// On illumos the upper half of a thread's id is its pid.
fn thread_slot(thread: &str) -> String {
    format!("ended_threads[({thread} ^ (int64_t){thread} >> 32) & {}]", SLOTS - 1)
}

/// Returns the D test that the process with this pid is past its probe of exit.
pub fn has_exited(pid: &str) -> String {
    format!("({} == {pid})", process_slot(pid))
}

impl Script<'_> {
    /// Adds the clauses that keep each process's time of birth, and the table of recent exits.
    pub(super) fn note_births_and_exits(&mut self) {
        self.declarations.extend(["int64_t born_at[int64_t]", "int64_t exited_pids[int64_t]"]);
        self.clause("$FORK", "$CHILD_PID != pid", &["born_at[$CHILD_PID] = timestamp"]);
        let is_reused = format!("$CHILD_PID != pid && {}", has_exited("$CHILD_PID"));
        self.clause("$FORK", &is_reused, &[format!("{} = 0", process_slot("$CHILD_PID"))]);
        // A time of birth is kept for as long as the exit is.
        let slot = process_slot("pid");
        self.clause(
            "$PROCESS_END",
            &format!("$PROCESS_HAS_ENDED && !{}", has_exited("pid")),
            &[
                format!("this->forgotten = {slot}"),
                "born_at[this->forgotten] = 0".into(),
                format!("{slot} = pid"),
            ],
        );
    }

    /// Adds the clauses that clear a recorded exit at `exec`, and at the start of a thread. They
    /// come before all other clauses. A process that has just run a program is alive, whichever of
    /// its threads have ended on the way.
    pub(super) fn revive_at_exec(&mut self) {
        self.clause("$EXEC", &has_exited("pid"), &[format!("{} = 0", process_slot("pid"))]);
        if self.declarations.contains(ENDED_THREADS) {
            let slot = thread_slot("$THREAD");
            self.clause(
                "$EXEC, $THREAD_START",
                &format!("{slot} == $THREAD"),
                &[format!("{slot} = 0")],
            );
        }
    }

    fn threads_outlive_their_ends(&self) -> bool {
        !self.expand("$THREAD_START").is_empty()
    }

    /// Adds the clause that keeps the table of ended threads, on a system where a thread can still
    /// be scheduled after its probe of exit.
    pub(super) fn note_thread_ends(&mut self) {
        if self.threads_outlive_their_ends() {
            self.declarations.insert(ENDED_THREADS);
            self.clause("$THREAD_END", "", &[format!("{} = $THREAD", thread_slot("$THREAD"))]);
        }
    }

    /// Returns the statement that cancels the first change of state of a thread that has in fact
    /// ended. It is empty on a system where that cannot happen.
    pub(super) fn ignore_ended_thread(&self) -> String {
        if !self.threads_outlive_their_ends() {
            return String::new();
        }
        let slot = thread_slot("this->thread");
        format!("this->next = this->next && !this->was && {slot} == this->thread ? 0 : this->next")
    }
}
