//! Working out a request's path: its critical path, from the last byte of the reply backwards.
//!
//! At each moment some thread was what the request was waiting for. The walk goes back through that
//! thread's log. At the reply to a call it jumps to where the call was sent, and looks for the same
//! exchange at the server. At a wakeup it looks at what the waker did meanwhile. Every function here
//! returns steps that cover exactly the times that it was given, the latest first.

use std::ops::Range;

use tracer_ebpf::stack::StackId;

use super::brief::BriefProcesses;
use super::exchange::{Exchange, Key, Moment};
use super::history::History;
use super::log::{Entry, Log, Mark, Pause, Sample};
use super::stacks::Stacks;
use super::steps::tidy;
use crate::collectors::requests::path::{Callee, MAX_DEPTH, Place, State, Step, awaits_input};
use crate::model::task::Task;

/// One path reads no more entries than this. What is before them is unknown.
const MAX_ENTRIES: u64 = 200_000;
/// A thread's own path merges its equal steps whenever it has gathered so many more. They then stay
/// in the CPU's cache, and below the size at which each allocation maps fresh pages.
const UNMERGED_STEPS: usize = 100;
/// How far back a thread's last use of a socket is looked for.
const MAX_ENTRIES_TO_MARK: usize = 256;
/// Waits within waits are followed so deep. A path has further levels for time behind others.
const MAX_NESTING: usize = MAX_DEPTH / 2;
/// A thread that times out, and is back in the same wait within this time, has never left it.
const RETRY_NS: u64 = 200_000;

/// A point in a thread's log.
#[derive(Clone, Copy)]
pub struct Thread {
    pub process: Task,
    pub tid: u32,
    pub position: u64,
}

impl Thread {
    fn at(exchange: &Exchange, Moment { tid, position, .. }: Moment) -> Self {
        Self { process: exchange.kind.process, tid, position }
    }
}

/// Why a thread is looked at.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// It is serving this request, perhaps among others.
    Serves(&'a Exchange),
    /// Whatever it is doing is waited for, by this request if there is one.
    HoldsUp(Option<Key>),
}

impl Purpose<'_> {
    fn request(self) -> Option<Key> {
        match self {
            Self::Serves(request) => Some(request.key),
            Self::HoldsUp(request) => request,
        }
    }
}

pub struct Walk<'a, L> {
    log: &'a L,
    history: &'a History,
    stacks: &'a mut Stacks,
    entries: u64,
    max_entries: u64,
    nesting: usize,
    /// If this is not 0, neither a shorter wait nor one for work has steps within it.
    nested_wait_ns: u64,
    /// A thread's own path is added up, so the order of its steps does not matter.
    is_added_up: bool,
    /// The wakers that are told apart only by name, if any are.
    brief: Option<&'a BriefProcesses>,
}

/// The state of the walk along one thread, and along those that have handed the request to it.
struct Cursor {
    thread: Thread,
    /// What is still to be explained.
    times: Range<u64>,
    steps: Vec<Step>,
    /// Where among those the steps since the last mark begin.
    stretch: usize,
    /// That mark, and whether it was for another request.
    later: Option<(Mark, bool)>,
    /// Of the run that is being walked.
    samples: Vec<Sample>,
    /// The place and the waker of the wait that follows that run.
    next_wait: Option<(u32, Thread)>,
}

impl Cursor {
    /// Takes the times since `time` off what is to be explained, and returns them.
    fn back_to(&mut self, time: u64) -> Range<u64> {
        let time = time.clamp(self.times.start, self.times.end);
        time..std::mem::replace(&mut self.times.end, time)
    }
}

impl<'a, L: Log> Walk<'a, L> {
    /// Prepares for one path, whose stacks get their numbers in `stacks`.
    pub fn new(log: &'a L, history: &'a History, stacks: &'a mut Stacks) -> Self {
        Self {
            log,
            history,
            stacks,
            entries: 0,
            max_entries: MAX_ENTRIES,
            nesting: 0,
            nested_wait_ns: 0,
            is_added_up: false,
            brief: None,
        }
    }

    /// Lowers the number of entries that it may read.
    pub fn within(self, entries: u64) -> Self {
        Self { max_entries: self.max_entries.min(entries), ..self }
    }

    /// Returns the path of a thread at these times, and how many entries of the log it has taken.
    pub fn path_of_thread(
        mut self,
        thread: Thread,
        times: Range<u64>,
        nested_wait_ns: u64,
        brief: &'a BriefProcesses,
    ) -> (Vec<Step>, u64) {
        self.is_added_up = true;
        self.brief = Some(brief);
        self.nested_wait_ns = nested_wait_ns;
        let steps = self.thread(thread, times, Purpose::HoldsUp(None));
        (tidy(in_order(steps), MAX_DEPTH), self.entries)
    }

    /// Returns the path of a request or of a call, and how many entries of the log it has taken.
    pub fn path(mut self, exchange: &Exchange) -> (Vec<Step>, u64) {
        let times = exchange.start()..exchange.start() + exchange.duration();
        let steps = match exchange.is_served() {
            true => self.request(exchange, times),
            false => self.call(Some(exchange.key), exchange, times),
        };
        (tidy(in_order(steps), MAX_DEPTH), self.entries)
    }

    fn request(&mut self, request: &Exchange, times: Range<u64>) -> Vec<Step> {
        let read = request.first.time.clamp(times.start, times.end);
        let mut rest = read..times.end;
        let mut last = Thread::at(request, request.last);
        let mut steps = Vec::new();
        if let Some(call) = request.awaited_call.and_then(|link| self.history.last_call(link)) {
            let sent = call.start().clamp(rest.start, rest.end);
            steps = self.call(Some(request.key), call, sent..rest.end);
            // On a busy server the call's own stack is seldom taken, but that of a long wait always is.
            if let Some(calling) = steps.last_mut().filter(|step| step.place.stack.is_none())
                && let Some((Entry::Pause(pause), _)) = self.log.get(last.position)
                && last.tid == call.first.tid
                && !request.is_shared
                && pause.times.left >= sent
            {
                calling.place.stack = pause.stack.map(|stack| self.stacks.number(stack));
            }
            last = Thread::at(call, call.first);
            rest.end = sent;
        }
        steps.extend(self.thread(last, rest, Purpose::Serves(request)));
        let reader = Thread::at(request, request.first);
        steps.push(self.in_socket(Some(request.key), reader, times.start..read));
        steps
    }

    fn in_socket(&mut self, request: Option<Key>, reader: Thread, times: Range<u64>) -> Step {
        let mut step = self.step(reader, State::InSocket, None, &times);
        step.inner = self
            .nested(&times, |walk| walk.thread(reader, times.clone(), Purpose::HoldsUp(request)));
        step
    }

    /// Returns the wait for a reply, and the time for which that lay unread.
    fn call(&mut self, request: Option<Key>, call: &Exchange, times: Range<u64>) -> Vec<Step> {
        let arrived = call.last.arrived.clamp(times.start, times.end);
        let reader = Thread::at(call, call.last);
        let sender = Thread::at(call, call.first);
        let served = self.history.other_end(call);
        let callee = Callee {
            protocol: call.kind.protocol,
            name: call.kind.name.clone(),
            peer: call.kind.peer.clone(),
            process: served.map(|served| served.kind.process).or(call.server),
        };
        let stack = self.stack_at(sender).or_else(|| {
            self.is_blocking(call)
                .then(|| self.stack_at(reader).or_else(|| self.stack_of_wait(reader)))?
        });
        let wait = times.start..arrived;
        let mut step = self.step(sender, State::Calling(callee), stack, &wait);
        if let Some(served) = served {
            let first = served.start().clamp(wait.start, wait.end);
            let last = served.last.time.clamp(first, wait.end);
            let under_way = |ns| Step { ns, ..step.clone() };
            let [reply, sending] = [under_way(wait.end - last), under_way(first - wait.start)];
            step.inner = self.nested(&wait, |walk| {
                [vec![reply], walk.request(served, first..last), vec![sending]].concat()
            });
        } else if let Some(end) = self.history.transactions.awaited_by(call) {
            let mut behind = self.step(sender, State::BehindTransaction, None, &wait);
            let holder = Thread::at(end, end.first);
            behind.inner = self
                .nested(&wait, |walk| walk.thread(holder, wait.clone(), Purpose::HoldsUp(request)));
            step.inner.push(Step { is_inferred: true, ..behind });
        }
        step.is_inferred = call.is_shared;
        vec![self.in_socket(request, reader, arrived..times.end), step]
    }

    /// Returns the steps that `walk` gives, unless they would be too deep.
    fn nested(
        &mut self,
        times: &Range<u64>,
        walk: impl FnOnce(&mut Self) -> Vec<Step>,
    ) -> Vec<Step> {
        if self.nesting == MAX_NESTING || times.end <= times.start + self.nested_wait_ns {
            return Vec::new();
        }
        self.nesting += 1;
        let steps = walk(self);
        self.nesting -= 1;
        steps
    }

    fn thread(&mut self, thread: Thread, times: Range<u64>, purpose: Purpose) -> Vec<Step> {
        let mut cursor = Cursor {
            thread,
            times,
            steps: Vec::new(),
            stretch: 0,
            later: None,
            samples: Vec::new(),
            next_wait: None,
        };
        let mut merge_at = UNMERGED_STEPS;
        let may_merge = self.is_added_up && matches!(purpose, Purpose::HoldsUp(_));
        while !cursor.times.is_empty() {
            if may_merge
                && cursor.steps.len() > merge_at
                && cursor.steps.last().is_some_and(is_wait)
            {
                cursor.steps = tidy(std::mem::take(&mut cursor.steps), MAX_DEPTH);
                cursor.stretch = 0;
                merge_at = UNMERGED_STEPS + 2 * cursor.steps.len();
            }
            self.entries += 1;
            let found = self.log.get(cursor.thread.position);
            let Some((entry, previous)) = found.filter(|_| self.entries < self.max_entries) else {
                // A log that begins with samples is that of a thread which was running already.
                let is_at_start = cursor.thread.position == 0;
                if let Some(&Sample { time, .. }) = cursor.samples.last() {
                    self.run(&mut cursor, if is_at_start { 0 } else { time });
                }
                let rest = cursor.back_to(0);
                let unknown = self.step(cursor.thread, State::Unknown, None, &rest);
                cursor.steps.push(Step { is_inferred: true, ..unknown });
                break;
            };
            cursor.thread.position = previous;
            match entry {
                Entry::Sample(sample) if sample.time < cursor.times.start => {
                    // It stands for a stretch that is too short to have a sample of its own.
                    if cursor.samples.is_empty() {
                        cursor.samples.push(sample);
                    }
                    self.run(&mut cursor, 0)
                }
                Entry::Sample(sample) if sample.time <= cursor.times.end => {
                    cursor.samples.push(sample)
                }
                Entry::Mark(mark) if mark.time <= cursor.times.end => {
                    self.mark(&mut cursor, mark, purpose)
                }
                Entry::Pause(pause) => self.pause(&mut cursor, *pause, purpose),
                _ => {}
            }
        }
        end_stretch(&mut cursor, None);
        cursor.steps
    }

    /// Adds the run since this time. Its samples share it equally.
    fn run(&mut self, cursor: &mut Cursor, since: u64) {
        let times = cursor.back_to(since);
        let samples = std::mem::take(&mut cursor.samples);
        let ns = times.end - times.start;
        let parts = samples.len().max(1) as u64;
        let mut samples = samples.into_iter();
        for part in 0..parts {
            let (state, stack) = samples.next().map(|sample| (sample.state, sample.stack)).unzip();
            let share = ns * part / parts..ns * (part + 1) / parts;
            let step = self.step(cursor.thread, state.unwrap_or(State::Running), stack, &share);
            cursor.steps.push(step);
        }
    }

    fn mark(&mut self, cursor: &mut Cursor, mark: Mark, purpose: Purpose) {
        let is_where_it_ends = cursor.later.is_none() && mark.time == cursor.times.end;
        self.run(cursor, mark.time);
        cursor.next_wait = None;
        let request = purpose.request();
        let has_one_task = !matches!(purpose, Purpose::Serves(request) if request.is_shared);
        let history = self.history;
        // The read that a wait in the socket ends with is not a part of that wait.
        let call = history.calls_ending(mark.link, mark.time).find(|call| {
            !mark.is_server
                && !is_where_it_ends
                && ((request.is_some() && call.owner == request)
                    || (has_one_task && self.is_blocking(call)))
        });
        let is_foreign = match purpose {
            Purpose::HoldsUp(_) => false,
            Purpose::Serves(request) if mark.is_server => mark.link != request.link,
            Purpose::Serves(request) => request.is_shared && call.is_none() && !is_where_it_ends,
        };
        end_stretch(cursor, Some((mark, is_foreign)));
        if let Some(call) = call {
            let times = cursor.back_to(call.start());
            cursor.steps.extend(self.call(request, call, times));
            cursor.thread = Thread::at(call, call.first);
            cursor.stretch = cursor.steps.len();
            cursor.later = None;
        }
    }

    fn pause(&mut self, cursor: &mut Cursor, mut pause: Pause, purpose: Purpose) {
        let thread = cursor.thread;
        let was_blocked = pause.times.woken != pause.times.left;
        let is_borrowed = was_blocked && self.stacks.lend(thread.process, &mut pause);
        let Pause { times, wait, stack } = pause;
        if times.left >= cursor.times.end {
            return;
        }
        let is_retried = cursor.times.end < times.resumed + RETRY_NS;
        let is_before_mark = cursor.steps[cursor.stretch..].iter().all(|step| !is_wait(step));
        self.run(cursor, times.resumed);
        let runnable = cursor.back_to(times.woken);
        let is_throttled = 2 * times.throttled_ns > times.resumed.saturating_sub(times.woken);
        cursor.steps.push(self.step(thread, State::Runnable { is_throttled }, None, &runnable));

        let woken_by =
            wait.woken_by.map(|waker| self.brief.map_or(waker, |brief| brief.in_path(waker)));
        let woken_by = woken_by.or((times.waker_tid != 0).then_some(thread.process));
        let waker = woken_by.filter(|_| times.waker_position != 0).map(|process| Thread {
            process,
            tid: times.waker_tid,
            position: times.waker_position,
        });
        // Locks such as Python's and Java's are awaited in short rounds, of which only the last has
        // a waker. A parent is woken by each child, and goes on after the one that it needs.
        let is_round = match wait.call.as_deref() {
            Some("futex") => woken_by.is_none(),
            call => call.is_some_and(|call| ["wait4", "waitid", "rt_sigsuspend"].contains(&call)),
        };
        let last =
            cursor.next_wait.filter(|(place, _)| *place == times.place && is_retried && is_round);
        let waker = last.map(|(_, waker)| waker).or(waker);
        let woken_by = waker.map(|waker| waker.process).or(woken_by);
        if was_blocked {
            cursor.next_wait = waker.map(|waker| (times.place, waker));
        }
        // A thread that was idle since before the request was read has been handed it.
        if let (Some(waker), Purpose::Serves(_)) = (waker, purpose)
            && times.left < cursor.times.start
        {
            cursor.thread = waker;
            cursor.next_wait = None;
            return;
        }
        let blocked = cursor.back_to(times.left);
        if blocked.is_empty() {
            return;
        }
        let client = cursor.later.filter(|(mark, is_foreign)| {
            mark.is_server
                && !mark.is_write
                && !is_foreign
                && is_before_mark
                && awaits_input(wait.call.as_deref())
        });
        let (state, cause) = match client {
            Some((mark, _)) => {
                let call = self.history.call_read_at(mark.link, mark.time);
                let sender = call.map(|call| Thread::at(call, call.first));
                (State::AwaitingClient(sender.map(|sender| sender.process)), sender)
            }
            None => {
                let state = State::Blocked {
                    call: wait.call,
                    object: wait.object,
                    is_io: wait.is_io,
                    woken_by,
                };
                (state, waker)
            }
        };
        let is_for_work = match &state {
            State::Blocked { call, .. } => {
                awaits_input(call.as_deref()) && call.as_deref() != Some("read")
            }
            _ => true,
        };
        let mut step = self.step(thread, state, stack, &blocked);
        step.is_inferred = is_borrowed;
        if let Some(cause) = cause.filter(|_| self.nested_wait_ns == 0 || !is_for_work) {
            step.inner = self.nested(&blocked, |walk| {
                walk.thread(cause, blocked.clone(), Purpose::HoldsUp(purpose.request()))
            });
        }
        cursor.steps.push(step);
    }

    /// Returns whether the thread that sent a call has used no other socket until the reply.
    fn is_blocking(&self, call: &Exchange) -> bool {
        let entries = self.entries_from(call.last.position).take(MAX_ENTRIES_TO_MARK);
        let mut marks = entries.filter_map(|entry| match entry {
            Entry::Mark(mark) => Some(mark),
            _ => None,
        });
        call.first.tid == call.last.tid
            && marks
                .find(|mark| mark.is_write || mark.link != call.link)
                .is_some_and(|mark| mark.link == call.link)
    }

    fn entries_from(&self, position: u64) -> impl Iterator<Item = Entry> {
        let first = self.log.get(position);
        std::iter::successors(first, |(_, previous)| self.log.get(*previous))
            .map(|(entry, _)| entry)
    }

    fn stack_at(&self, thread: Thread) -> Option<StackId> {
        match self.log.get(thread.position)?.0 {
            Entry::Mark(mark) => mark.stack,
            _ => None,
        }
    }

    /// Returns the stack of the wait just before a read.
    fn stack_of_wait(&self, reader: Thread) -> Option<StackId> {
        match self.entries_from(reader.position).nth(1)? {
            Entry::Pause(pause) => pause.stack,
            _ => None,
        }
    }

    fn step(
        &mut self,
        thread: Thread,
        state: State,
        stack: Option<StackId>,
        times: &Range<u64>,
    ) -> Step {
        let stack = stack.filter(|_| !times.is_empty()).map(|stack| self.stacks.number(stack));
        Step {
            place: Place { process: thread.process, state, stack },
            tid: thread.tid,
            ns: times.end - times.start,
            times: 1,
            is_inferred: false,
            inner: Vec::new(),
        }
    }
}

/// Decides whose the steps between two marks are. Those that follow the request's own input, or
/// lead to its own mark, are its own. Between the marks of other requests, the thread was at work
/// on those, unless it had nothing to do.
fn end_stretch(cursor: &mut Cursor, earlier: Option<(Mark, bool)>) {
    let is_foreign = |mark: Option<(Mark, bool)>| mark.is_some_and(|(_, is_foreign)| is_foreign);
    let follows_own_input = earlier.is_some_and(|(mark, is_foreign)| !is_foreign && !mark.is_write);
    let is_others = is_foreign(cursor.later) && !follows_own_input;
    for step in &mut cursor.steps[cursor.stretch..] {
        step.is_inferred |= is_foreign(cursor.later) || is_foreign(earlier);
        let is_idle = match &step.place.state {
            State::Blocked { call, .. } => awaits_input(call.as_deref()),
            state => *state == State::Unknown,
        };
        if is_others && !is_idle {
            let place = Place { state: State::BehindOthers, stack: None, ..step.place };
            let outer = Step { place, inner: Vec::new(), ..*step };
            let inner = std::mem::replace(step, outer);
            step.inner.push(inner);
        }
    }
    cursor.stretch = cursor.steps.len();
    cursor.later = earlier;
}

fn is_wait(step: &Step) -> bool {
    matches!(step.place.state, State::Blocked { .. } | State::AwaitingClient(_))
}

fn in_order(mut steps: Vec<Step>) -> Vec<Step> {
    steps.reverse();
    steps.iter_mut().for_each(|step| step.inner = in_order(std::mem::take(&mut step.inner)));
    steps
}
