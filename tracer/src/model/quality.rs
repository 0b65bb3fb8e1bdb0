//! The account of what the reports lack.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The losses that any collector can have if it takes stacks.
pub const LOSSES_OF_STACKS: [&str; 5] = [
    "stack_ring_full",
    "stack_table_full",
    "kernel_stack_in_doubt",
    "file_table_full",
    "cpu_sampled_late",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quality {
    /// Events missing from the reports, by reason. No count is zero.
    pub lost: BTreeMap<String, u64>,
    /// What a reader should know, though nothing is missing.
    pub notes: Vec<String>,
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

    /// Returns the losses that came after `earlier` in the same session, and all notes.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut quality = Self { notes: self.notes.clone(), ..Self::default() };
        for (reason, events) in &self.lost {
            quality.lose(reason, events.saturating_sub(*earlier.lost.get(reason).unwrap_or(&0)));
        }
        quality
    }

    /// Adds the losses of `other` to these, and those of its notes that are new.
    pub fn merge(&mut self, other: &Self) {
        other.lost.iter().for_each(|(reason, events)| self.lose(reason, *events));
        other.notes.iter().for_each(|note| self.note(note));
    }

    /// Returns whether no event was lost. Notes do not count against that.
    pub fn is_complete(&self) -> bool {
        self.lost.is_empty()
    }

    /// Returns a sentence for each reason: what was lost, and how to lose less. `of_runtimes` has
    /// the explanations of the reasons that runtimes bring.
    pub fn losses(&self, of_runtimes: &[(&str, &str)]) -> Vec<String> {
        let sentence = |(reason, count): (&String, _)| {
            let found = of_runtimes.iter().find(|(known, _)| known == reason);
            format!("{count} {} ({reason})", found.map_or(explain(reason), |(_, text)| text))
        };
        self.lost.iter().map(sentence).collect()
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
        "stack_ring_full" => {
            "events were dropped because new stacks arrived faster than tracer \
            could read them"
        }
        "stack_unfinished" => "stacks could not be unwound as far as a script asked",
        "kernel_stack_in_doubt" => {
            "waits may have the wrong kernel frames: a cached stack failed its check"
        }
        "stack_table_full" => "events were not counted: there were too many distinct stacks",
        "cpu_sampled_late" => "CPUs came online, and ran for a moment before they were sampled",
        "wait_table_full" => {
            "waits count toward their threads' totals, but are missing from the per-thread lists \
             of waits: the table was full"
        }
        "wait_unexplained" => {
            "waits over the threshold have no chronology: there were too many; raise --threshold"
        }
        "request_ring_full" => {
            "reads and writes on sockets came faster than tracer could take them, \
             so requests are missing; trace fewer processes"
        }
        "requests_uncounted" => {
            "time(s), requests may have been missed because data went unread in both directions \
             of a connection"
        }
        "path_table_full" => {
            "steps of threads' paths were left out because there were too many different ones, so \
             the shares and counts in the diagnosis are of the earlier ones; use a shorter session"
        }
        "replies_doubtful" => {
            "times, replies that were not read in full, or that paused for over a second, may have been counted as ending too early"
        }
        "requests_shed" => {
            "reads and writes were left out to limit the overhead on a very busy target, so its \
             requests are a sample; -c requests counts them all"
        }
        "requests_unseen_io" => {
            "uses of io_uring or AIO may have carried requests that this kernel does not show"
        }
        "connection_table_full" => {
            "times, a connection was not followed: too many were open at once; \
             trace fewer processes"
        }
        "memory_ring_full" => {
            "page allocations or frees arrived faster than tracer could read them, so the memory \
             reported as still held may be wrong"
        }
        "memory_table_full" => "sampled pages were not counted: too many were held at once",
        "memory_probe_skipped" => {
            "page allocations or frees, by targets or by other tasks, were skipped because their \
             probe was already running"
        }
        "command_ring_full" => {
            "command lines are missing: processes began faster than tracer could take them"
        }
        "annotation_ring_full" => {
            "waits are missing from the page's timeline: they came faster than tracer could take them"
        }
        "group_table_full" => {
            "events or processes of groups were not counted: the tables were full"
        }
        "file_table_full" => "times, code could not be named or probed: there were too many files",
        "probe_skipped" => {
            "events, of targets or of other tasks, were skipped because a probe was already \
             running; if one of them was the start of a task, that task may be missing"
        }
        "recording_cut_short" => {
            "recording(s) end early, as after a crash or on a full disk; what was complete is reported"
        }
        "over_budget" => {
            "time(s), a collector was turned off for a while to keep within \
            max_overhead; a note says which"
        }
        "history_gaps" => "gap(s) are in the history of this time; a note says when",
        "history_rows_dropped" => {
            "of the smallest rows, of any group, were left out to keep the history small"
        }
        "stacks_renewed" => "time(s), requests and stacks paused while the daemon freed old code",
        "discarded_events" => {
            "events were discarded by the tool that made the trace; give it larger buffers"
        }
        "discarded_packets" => "packets of events are missing from the trace",
        "dtrace_drops" => {
            "records were dropped by DTrace, or came too late to be put in order; trace fewer tasks"
        }
        "dtrace_aggregation_drops" => {
            "events were not counted: DTrace's aggregation buffers were \
            full"
        }
        "dtrace_variable_drops" => {
            "values were dropped by DTrace, so events may be missing or mistimed"
        }
        "dtrace_probe_errors" => {
            "events were skipped after a fault in their probe; a note has the first"
        }
        "dtrace_restarts" => {
            "time(s), dtrace was restarted for a configuration reload, and nothing was counted \
             meanwhile"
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
