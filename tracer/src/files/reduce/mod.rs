//! From a stream of the scheduler's events to accounts and tables, for the sources that have only
//! events.
//!
//! A trace begins in the middle of things and may have gaps, so a state counts only from an event
//! that shows it, and a wait only if both of its ends were seen with no gap between them.

mod event;
mod log;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

pub use self::event::{EventKind, Leaving, Name, Names, SchedEvent};
use self::log::{Cpus, Wait};
use self::thread::{State, Thread};
use crate::collectors::calls::tables::{CallStats, Returns};
use crate::collectors::summary::account::ThreadAccount;
use crate::collectors::wakeup::report::Wakeups;
use crate::collectors::wakeup::tables::{LongestWait, add_waits};
use crate::model::event::{Event, Op};
use crate::model::quality::Quality;
use crate::model::slice::Slice;

use crate::model::chronology::Chronology;
use crate::model::plan::Needs;
use crate::model::task::Task;
use crate::model::worst::Worst;

/// Linux returns errors as the negative numbers down to this.
const LAST_ERROR: i64 = -4095;

/// Returns the length of the part of `span` that is within `window`.
pub fn overlap(span: Range<u64>, window: &Range<u64>) -> u64 {
    span.end.min(window.end).saturating_sub(span.start.max(window.start))
}

/// All that a trace has come to.
#[derive(Default)]
pub struct Reduced {
    pub threads: Vec<ThreadAccount>,
    pub calls: Vec<CallStats>,
    pub wakeups: Wakeups,
    pub quality: Quality,
}

impl Reduced {
    /// Returns the accounts, and a slice with the rest.
    pub fn into_parts(self) -> (Vec<ThreadAccount>, Slice) {
        let Wakeups { latencies, worst, longest_ns } = self.wakeups;
        let mut slice = Slice { waits: worst, quality: self.quality, ..Slice::default() };
        let tables = slice.tables();
        self.calls.iter().for_each(|row| row.add_to(tables));
        add_waits(tables, &latencies);
        tables.add(LongestWait, [longest_ns]);
        (self.threads, slice)
    }
}

/// What the collectors want. These are asked at every event.
struct Wanted {
    summary: bool,
    timeline: bool,
    wakeup: bool,
    latency: bool,
}

pub struct Reducer<'a> {
    needs: Wanted,
    window: Range<u64>,
    tids: &'a BTreeSet<u32>,
    now_ns: u64,
    /// Events may be missing up to this time.
    gap_until_ns: Option<u64>,
    missing_switches: u64,
    cpus: Cpus,
    threads: HashMap<u32, Thread>,
    /// For each id whose thread has ended, how many have had it since.
    reuses: HashMap<u32, u64>,
    /// By name: how many came, and for a call its returns.
    counts: Vec<(u64, Returns)>,
    worst: Worst,
    /// The story of the last marker.
    marked: Option<Chronology>,
    reduced: Reduced,
    /// The rows of the timeline, for the caller to take.
    pub rows: Vec<Event>,
}

impl<'a> Reducer<'a> {
    /// Creates a reducer that counts what happens within `window`. If there are any `tids`, only
    /// those threads count.
    pub fn new(needs: &Needs, window: Range<u64>, tids: &'a BTreeSet<u32>) -> Self {
        let [summary, timeline, wakeup] =
            ["summary", "timeline", "wakeup"].map(|name| needs.has(name));
        Self {
            needs: Wanted { summary, timeline, wakeup, latency: needs.options.latency },
            window,
            tids,
            now_ns: 0,
            gap_until_ns: None,
            missing_switches: 0,
            cpus: Cpus::new(wakeup),
            threads: HashMap::default(),
            reuses: HashMap::default(),
            counts: Vec::new(),
            worst: Worst::new(needs.options.wakeup),
            marked: None,
            reduced: Reduced::default(),
            rows: Vec::new(),
        }
    }

    /// Applies the next event of the trace. One that is earlier than the last counts at the time of
    /// the last.
    pub fn take(&mut self, event: &SchedEvent, names: &Names) {
        let &SchedEvent { time_ns, cpu, name, by, ref kind } = event;
        if let EventKind::Gap { until_ns, events, packets } = *kind {
            self.gap_until_ns = self.gap_until_ns.max(Some(until_ns));
            if until_ns >= self.window.start {
                self.reduced.quality.lose("discarded_events", events);
                self.reduced.quality.lose("discarded_packets", packets);
            }
            return;
        }
        self.now_ns = self.now_ns.max(time_ns);
        let seen = match kind {
            EventKind::Switch { from, .. } => from.id,
            // perf has -1 for a thread that is nearly gone.
            _ => by.map(|(tid, _)| tid).filter(|tid| *tid != u32::MAX),
        };
        let running = self.cpus.running(cpu).and_then(|task| task.id);
        if let Some((running, _)) = running.zip(seen).filter(|(running, seen)| running != seen) {
            self.miss_switch(cpu, running);
        }
        let tid = seen.or(running);
        if self.counts.len() <= name as usize {
            self.counts.resize(name as usize + 1, Default::default());
        }
        self.counts[name as usize].0 += u64::from(self.counts_for(tid));
        if !matches!(kind, EventKind::Return { .. }) {
            self.cpus.count(cpu, name);
        }
        match *kind {
            EventKind::Switch { from, leaving, to } => {
                if let Some((tid, pid)) = by.filter(|(tid, _)| Some(*tid) == from.id) {
                    self.threads.entry(tid).and_modify(|thread| thread.pid = Some(pid));
                }
                self.switch(cpu, from, leaving, to, names)
            }
            EventKind::Wakeup { task, cpu } => self.wake(task, cpu),
            EventKind::Migration { tid, cpu } => {
                if let Some(wait) =
                    self.threads.get_mut(&tid).and_then(|thread| thread.wait.as_mut())
                {
                    self.cpus.migrate(wait, cpu, self.now_ns);
                }
            }
            EventKind::Process { task, pid, is_kernel } => {
                if let Some(thread) = self.thread(task) {
                    thread.pid = Some(pid);
                    thread.is_kernel = is_kernel;
                }
            }
            EventKind::Exit { tid } => {
                self.threads.entry(tid).and_modify(|thread| thread.is_exiting = true);
            }
            EventKind::Enter => self.cross_into_kernel(tid, Some(name), None),
            EventKind::Return { result } => self.cross_into_kernel(tid, None, Some(result)),
            EventKind::Marker { task, delay_ns } => self.mark(task, delay_ns, cpu, names),
            EventKind::Gap { .. } | EventKind::Other => {}
        }
    }

    /// Counts a missing switch, and forgets the state of the thread that seemed to be running.
    fn miss_switch(&mut self, cpu: u32, tid: u32) {
        self.missing_switches += 1;
        self.cpus.forget(cpu);
        if let Some(thread) =
            self.threads.get_mut(&tid).filter(|thread| thread.state == State::Running { cpu })
        {
            thread.forget();
        }
    }

    fn counts_for(&self, tid: Option<u32>) -> bool {
        self.window.contains(&self.now_ns)
            && (self.tids.is_empty() || tid.is_some_and(|tid| self.tids.contains(&tid)))
    }

    /// Returns the thread of a task, which is added if it is new, or `None` for the idle task.
    fn thread(&mut self, task: Task) -> Option<&mut Thread> {
        let thread = self.thread_by_id(task.id.filter(|tid| *tid != 0)?);
        thread.comm = task.comm;
        Some(thread)
    }

    fn thread_by_id(&mut self, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| {
            self.reuses.entry(tid).and_modify(|count| *count += 1);
            Thread::new(tid)
        })
    }

    /// A thread's process, if the trace has said which it is.
    fn known_process_of(&self, task: Task) -> Option<Task> {
        let pid = self.threads.get(&task.id?)?.pid?;
        let leader = self.threads.get(&pid).filter(|_| Some(pid) != task.id);
        Some(self.with_instance(Task::new(pid, leader.map_or(task.comm, |leader| leader.comm))))
    }

    /// A thread's process, or else the thread itself.
    fn process_of(&self, task: Task) -> Task {
        self.known_process_of(task).unwrap_or_else(|| self.with_instance(task))
    }

    fn with_instance(&self, process: Task) -> Task {
        let reuses = process.id.and_then(|pid| self.reuses.get(&pid));
        Task { instance: reuses.copied().unwrap_or(0), ..process }
    }

    fn add_row(&mut self, task: Task, op: Op) {
        if self.needs.timeline && self.counts_for(task.id) {
            let Task { id: pid, comm, .. } = self.process_of(task);
            let tid = task.id.unwrap_or(0);
            self.rows.push(Event { wall_ns: self.now_ns, pid: pid.unwrap_or(0), tid, comm, op });
        }
    }

    /// Moves a thread to a state, and gives the state that it was in and for how long.
    fn enter(&mut self, task: Task, state: State) -> Option<(State, u64)> {
        let now_ns = self.now_ns;
        let window = self.window.clone();
        let is_summed = self.needs.summary;
        let thread = self.thread(task)?;
        let is_first = !std::mem::replace(&mut thread.has_appeared, true);
        let left = thread.enter(state, now_ns, is_summed.then_some(&window));
        if is_first {
            self.add_row(task, Op::Start);
        }
        Some(left)
    }

    fn wake(&mut self, task: Task, cpu: u32) {
        if self
            .thread(task)
            .is_some_and(|thread| matches!(thread.state, State::Unknown | State::Blocked { .. }))
        {
            self.enter(task, State::Runnable);
            let wait = self.needs.wakeup.then(|| self.cpus.begin_wait(cpu, self.now_ns));
            if let Some(thread) = self.thread(task) {
                thread.wait = wait;
            }
        }
    }

    fn switch(&mut self, cpu: u32, from: Task, leaving: Leaving, to: Task, names: &Names) {
        // The thread that leaves may be about to be forgotten.
        let is_needed = self.needs.summary || self.needs.wakeup;
        let process = is_needed.then(|| self.known_process_of(from)).flatten();
        let behind =
            self.needs.summary.then(|| process.unwrap_or_else(|| self.with_instance(from)));
        self.cpus.switch(cpu, from, process, to, self.now_ns);
        self.leave(cpu, from, leaving, names);

        self.thread(to)
            .filter(|thread| matches!(thread.state, State::Running { .. }))
            .into_iter()
            .for_each(Thread::forget);
        let Some((state, ns)) = self.enter(to, State::Running { cpu }) else { return };
        let now_ns = self.now_ns;
        let counts = self.counts_for(to.id);
        let pid = self.process_of(to).id.unwrap_or(0);
        let Some(thread) = self.threads.get_mut(&to.id.unwrap_or(0)) else { return };
        if let Some(process) = behind.filter(|_| state == State::Runnable) {
            *thread.behind.entry(process).or_default() +=
                overlap(now_ns - ns..now_ns, &self.window);
        }
        let is_marked = std::mem::take(&mut thread.is_marked);
        let wait = thread.wait.take().filter(|wait| Some(wait.began_ns) > self.gap_until_ns);
        let Some(mut wait) = wait.filter(|_| counts) else { return };
        self.cpus.end_wait(&mut wait, cpu, now_ns);
        let wakeups = &mut self.reduced.wakeups;
        wakeups.latencies.record(ns);
        wakeups.longest_ns = wakeups.longest_ns.max(ns);
        let explain = || self.cpus.chronology(&wait, to, pid, names);
        self.worst.consider(ns, explain);
        if is_marked {
            self.marked = Some(explain());
        }
        thread.last_wait = Some(wait);
    }

    fn leave(&mut self, cpu: u32, task: Task, leaving: Leaving, names: &Names) {
        let Some(thread) = self.thread(task) else { return };
        if thread.state != (State::Running { cpu }) {
            thread.forget();
        }
        let has_ended = leaving == Leaving::Otherwise && thread.is_exiting;
        let state = match leaving {
            Leaving::Runnable => State::Runnable,
            _ => State::Blocked { is_uninterruptible: leaving == Leaving::Uninterruptible },
        };
        if let Some((State::Running { .. }, cpu_ns)) = self.enter(task, state) {
            self.add_row(task, Op::Sched { cpu_ns });
        }
        if has_ended {
            let process = self.process_of(task);
            let cpu_ns = self.thread(task).map_or(0, |thread| thread.all_cpu_ns);
            self.add_row(task, Op::Exit { cpu_ns });
            let ended = task.id.and_then(|tid| self.threads.remove(&tid));
            ended.into_iter().for_each(|thread| self.retire(thread, process, names));
        }
    }

    fn retire(&mut self, thread: Thread, process: Task, names: &Names) {
        self.reuses.entry(thread.tid).or_default();
        if self.needs.summary && (self.tids.is_empty() || self.tids.contains(&thread.tid)) {
            self.reduced.threads.push(thread.into_account(process, names));
        }
    }

    /// At the entry of `call`, or at a return with `result`.
    fn cross_into_kernel(&mut self, tid: Option<u32>, call: Option<u32>, result: Option<i64>) {
        let Some(tid) = tid.filter(|tid| *tid != 0 && (self.needs.summary || self.needs.latency))
        else {
            return;
        };
        let now_ns = self.now_ns;
        let counts = self.counts_for(Some(tid));
        let window = self.window.clone();
        let left = self.thread_by_id(tid).change_call(call, now_ns, &window);
        let left = left.filter(|(_, began_ns)| {
            counts && *began_ns >= self.window.start && Some(*began_ns) > self.gap_until_ns
        });
        if let Some(((name, began_ns), result)) = left.zip(result) {
            let returns = &mut self.counts[name as usize].1;
            returns.errors += u64::from((LAST_ERROR..0).contains(&result));
            returns.durations.record(now_ns - began_ns);
        }
    }

    /// A marker comes just after the end of its wait, or just before.
    fn mark(&mut self, task: Task, delay_ns: u64, cpu: u32, names: &Names) {
        let now_ns = self.now_ns;
        let pid = self.process_of(task).id.unwrap_or(0);
        if !self.needs.wakeup || !self.counts_for(task.id) {
            return;
        }
        let began_ns = now_ns.saturating_sub(delay_ns);
        let Some(thread) = self.thread(task) else { return };
        thread.is_marked = thread.wait.is_some();
        let seen = thread.last_wait.clone().filter(|wait| wait.ended_ns > began_ns);
        let wait: Wait = seen.unwrap_or_else(|| self.cpus.guess_wait(cpu, began_ns..now_ns));
        let marked_after_ns = now_ns - wait.ended_ns;
        self.marked =
            Some(Chronology { marked_after_ns, ..self.cpus.chronology(&wait, task, pid, names) });
    }

    /// Counts the states in progress up to `end_ns`, and returns the result. With
    /// `prefers_marker`, the trace's last marker, if it has one, is explained in place of the worst
    /// waits.
    pub fn finish(mut self, end_ns: u64, names: &Names, prefers_marker: bool) -> Reduced {
        let mut tasks: Vec<_> =
            self.threads.values().map(|thread| Task::new(thread.tid, thread.comm)).collect();
        tasks.sort();
        let processes: Vec<_> = tasks.iter().map(|task| self.process_of(*task)).collect();
        for (task, process) in tasks.into_iter().zip(processes) {
            if let Some(mut thread) = task.id.and_then(|tid| self.threads.remove(&tid)) {
                // Its last switch may be missing too.
                if self.missing_switches > 0 && !matches!(thread.state, State::Blocked { .. }) {
                    thread.forget();
                }
                thread.enter(State::Unknown, end_ns.max(self.now_ns), Some(&self.window));
                self.retire(thread, process, names);
            }
        }
        let mut reduced = self.reduced;
        if self.missing_switches > 0 {
            reduced.quality.note(format!(
                "the trace lacks at least {} switch(es), and the time around them is not counted; \
                 perf records every context switch only with -a",
                self.missing_switches
            ));
        }
        let has_calls = names.all().any(|name| name.call.is_some());
        reduced.threads.iter_mut().for_each(|thread| thread.lacks_kernel_time = !has_calls);
        for (name, (entered, returns)) in
            names.all().zip(self.counts).filter(|(_, (count, _))| *count > 0)
        {
            reduced.calls.push(CallStats::untimed(name.as_event(), entered));
            reduced.calls.extend(name.call.clone().map(|call| CallStats {
                call,
                entered,
                returns,
            }));
        }
        reduced.wakeups.worst = self.worst.take(&mut reduced.quality);
        if let Some(marked) = self.marked.filter(|_| prefers_marker) {
            if marked.delay_ns < reduced.wakeups.longest_ns {
                reduced.quality.note(
                    "the wait shown is the trace's last marker, and not its \
                    worst wait; use --explain 1 to see the worst",
                );
            }
            reduced.wakeups.worst = vec![marked];
        }
        reduced
    }
}
