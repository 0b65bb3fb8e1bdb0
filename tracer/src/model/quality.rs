//! The account of what the reports lack.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quality {
    /// Events missing from the reports, by reason. No count is zero.
    pub lost: BTreeMap<String, u64>,
    /// What a reader should know, though nothing is missing.
    pub notes: Vec<String>,
    /// The notes that report a failure, which the daemon logs. No output or recording marks them.
    #[serde(skip)]
    pub failures: Vec<String>,
}

impl Quality {
    /// Counts `events` as lost for `reason`. A count of 0 adds no entry.
    pub fn lose(&mut self, reason: &str, events: u64) {
        if events > 0 {
            *self.lost.entry(reason.into()).or_default() += events;
        }
    }

    /// Adds a note, unless it is there already.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Adds a note that says what could not be traced, and marks it as a failure.
    pub fn note_failure(&mut self, note: &str) {
        self.note(note);
        self.failures.push(note.into());
    }

    /// Returns the losses and failures that came after `earlier` in the same session, and all
    /// notes.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut quality = Self { notes: self.notes.clone(), ..Self::default() };
        let new_failures = self.failures.iter().filter(|note| !earlier.failures.contains(note));
        quality.failures.extend(new_failures.cloned());
        for (reason, events) in &self.lost {
            quality.lose(reason, events.saturating_sub(*earlier.lost.get(reason).unwrap_or(&0)));
        }
        quality
    }

    /// Returns whether no event was lost. Notes do not count against that.
    pub fn is_complete(&self) -> bool {
        self.lost.is_empty()
    }

    /// Returns a sentence for each reason: what was lost, and how to lose less.
    pub fn losses(&self) -> impl Iterator<Item = String> {
        self.lost.iter().map(|(reason, count)| format!("{count} {} ({reason})", explain(reason)))
    }
}

fn explain(reason: &str) -> &'static str {
    match reason {
        "ring_full" => {
            "timeline rows were dropped because tracer could not write them fast enough; \
             write to a local file, or trace fewer tasks"
        }
        "call_table_full" => {
            "calls were not counted: the target used too many distinct call numbers"
        }
        "latency_table_full" => "calls were counted but not timed: the latency table was full",
        "thread_table_full" => "events were dropped because too many threads were traced at once",
        "unreadable_memory" => "transfers were not counted: their arguments could not be read",
        "uncounted_io" => {
            "uses of io_uring, AIO or another unseen way may have moved socket bytes \
             that have no READ or WRITE row"
        }
        "stack_ring_full" => "events with new stacks came faster than tracer could take them",
        "stack_unfinished" => "stacks could not be unwound as far as a script asked",
        "stack_table_full" => "events were not counted: there were too many distinct stacks",
        "cpu_sampled_late" => "CPUs came online, and ran for a moment before they were sampled",
        "python_flow_ring_full" => {
            "calls and returns are missing from the flow: they came faster than tracer could write them"
        }
        "python_unreadable" => {
            "Python calls were not counted: their code objects could not be read; sample with -c cpu"
        }
        "python_table_full" => "Python calls or waits were not counted: the tables were full",
        "python_jit" => "times, Python entered its JIT's code, in which calls cannot be seen",
        "python_attached_late" => {
            "time(s), a Python interpreter ran for a moment before it was probed; --probe-file closes that gap"
        }
        "gil_unseen" => {
            "Python interpreter(s) have a lock that tracer cannot see, so their waits are missing"
        }
        "python_not_traced" => "Python interpreter(s) could not be probed",
        "wait_table_full" => {
            "waits are in their threads' totals, but not in their lists: the table was full"
        }
        "wait_unexplained" => {
            "waits over the threshold have no chronology: there were too many; raise --threshold"
        }
        "group_table_full" => {
            "events or processes of groups were not counted: the tables were full"
        }
        "probe_skipped" => {
            "events, of targets or of other tasks, found a probe already running and were skipped"
        }
        "recording_cut_short" => {
            "recording(s) end early, as after a crash or on a full disk; what was complete is reported"
        }
        "discarded_events" => {
            "events were discarded by the tool that made the trace; give it larger buffers"
        }
        "discarded_packets" => "packets of events are missing from the trace",
        "dtrace_drops" => {
            "records were dropped by DTrace, or came too late to be put in order; trace fewer tasks"
        }
        "dtrace_aggregation_drops" => "events were not counted: DTrace had no room for them",
        "dtrace_variable_drops" => {
            "values were dropped by DTrace, so events may be missing or mistimed"
        }
        "dtrace_probe_errors" => {
            "events were skipped after a fault in their probe; a note has the first"
        }
        "dtrace_restarts" => {
            "time(s), dtrace was started anew for a reload, and nothing was counted meanwhile"
        }
        _ => "events were lost",
    }
}

#[test]
fn every_loss_of_the_kernel_programs_is_explained() {
    for reason in tracer_ebpf::status::Loss::REASONS {
        assert_ne!(explain(reason), explain(""), "{reason}");
    }
}

#[test]
fn a_failure_stays_a_note_but_is_new_only_once() {
    let mut earlier = Quality::default();
    earlier.note_failure("first");
    let mut later = earlier.clone();
    later.note("cannot be told from a failure by its words");
    later.note_failure("second");
    let news = later.since(&earlier);
    assert_eq!(news.failures, ["second"]);
    assert_eq!(news.notes, ["first", "cannot be told from a failure by its words", "second"]);
}
