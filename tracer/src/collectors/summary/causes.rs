//! Sorting time into causes, and ranking them.
//!
//! Most threads of most programs wait for work, and adding up their time says nothing. So a wait
//! is either one that holds work up, or idle; and idle waits count only if little else happened.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::account::{Blocked, Object, Occurrences, ThreadAccount};
use super::tally::Tally;
use crate::model::task::Identity;

/// Running is what a program is for, so a wait of nearly the same length is the better finding.
const CPU_WEIGHT: f64 = 0.6;
/// Below this share of one thread's time, what is not idle does not explain the session.
const BUSY_SHARE: f64 = 0.25;
/// These two are divisors: 100 stands for 1/100 of a time.
const NEGLIGIBLE: u64 = 100;
const BRIEF_QUEUEING: u64 = 20;
pub const SYNC_CALLS: [&str; 6] =
    ["fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync"];
pub const SLEEP_CALLS: [&str; 3] = ["nanosleep", "clock_nanosleep", "clock_nanosleep_time64"];
pub const CHILD_CALLS: [&str; 6] = ["wait4", "waitid", "waitpid", "vfork", "clone", "clone3"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Cpu,
    Runnable,
    Throttled,
    Stolen,
    Disk,
    Fault,
    Lock,
    /// An uninterruptible wait that is none of the others.
    Kernel,
    Network,
    /// A pipe or a local socket, to a process that is not traced.
    Outsider,
    Stopped,
    Sleep,
    /// For clients, events, a terminal, or another traced thread.
    Idle,
    Child,
}

/// One cause with one subject, over all threads.
pub struct Finding<'a> {
    pub cause: Cause,
    /// For a blocked thread, the longest of its kind.
    pub example: Option<&'a Blocked>,
    pub is_idle: bool,
    pub ns: u64,
    /// The time of all findings that have this cause, and are as idle.
    pub cause_ns: u64,
    pub occurrences: Occurrences,
    /// Their indices.
    pub threads: Vec<usize>,
    /// The processes of those threads.
    pub processes: Tally,
    /// Those who woke the threads, or were in their way.
    pub others: Tally,
}

/// The time of the thread with this index, and its wait if it was blocked.
type Part<'a> = (usize, Option<&'a Blocked>, u64);

impl<'a> Finding<'a> {
    /// There is at least one part, and those of a thread follow each other.
    fn of(cause: Cause, is_idle: bool, parts: &[Part<'a>], threads: &[ThreadAccount]) -> Self {
        let waits = || parts.iter().filter_map(|(_, wait, _)| *wait);
        let own = Vec::from_iter(parts.chunk_by(|a, b| a.0 == b.0).map(|parts| parts[0].0));
        let others = match cause {
            Cause::Runnable => {
                own.iter().flat_map(|&index| &threads[index].behind).copied().collect()
            }
            _ => waits().filter_map(|wait| Some((wait.woken_by?, wait.ns))).collect(),
        };
        Self {
            cause,
            example: parts[0].1,
            is_idle,
            ns: parts.iter().map(|(.., ns)| ns).sum(),
            cause_ns: 0,
            occurrences: waits().fold(Occurrences::default(), Occurrences::with),
            threads: own,
            processes: parts.iter().map(|&(index, _, ns)| (threads[index].owner(), ns)).collect(),
            others,
        }
    }
}

/// Sorts the threads' time into findings, and returns them with the most telling first.
pub fn rank(threads: &[ThreadAccount]) -> Vec<Finding<'_>> {
    let context = Context::new(threads);
    let mut parts = BTreeMap::<_, Vec<Part>>::new();
    for (index, thread) in threads.iter().enumerate() {
        let times = &thread.times;
        let own = [
            (Cause::Cpu, times.on_cpu_ns),
            (Cause::Runnable, times.runnable_ns - times.throttled_ns),
            (Cause::Throttled, times.throttled_ns),
            (Cause::Stolen, times.stolen_ns),
        ];
        let blocked =
            thread.blocked.iter().map(|wait| (context.cause(thread, wait), wait.ns, Some(wait)));
        for (cause, ns, example) in own
            .map(|(cause, ns)| (cause, ns, None))
            .into_iter()
            .chain(blocked)
            .filter(|(_, ns, _)| *ns > 0)
        {
            // A thread that never ran while others worked holds nothing up, whatever it is in.
            let is_idle = cause >= Cause::Sleep
                || (example.is_some() && context.has_busy_thread && !has_run(thread));
            // Nor does a pool's scramble for the CPU, as its threads wake to exit.
            let is_idle =
                is_idle || (cause == Cause::Runnable && ns < times.lifetime_ns / BRIEF_QUEUEING);
            let subject = example.map(|wait| (wait.on(), subject_of(wait, cause)));
            parts.entry((cause, is_idle, subject)).or_default().push((index, example, ns));
        }
    }
    let finding =
        |((cause, is_idle, _), parts): (_, Vec<_>)| Finding::of(cause, is_idle, &parts, threads);
    let mut findings = Vec::from_iter(parts.into_iter().map(finding));
    let mut by_cause = HashMap::<_, u64>::new();
    findings.iter().for_each(|finding| {
        *by_cause.entry((finding.cause, finding.is_idle)).or_default() += finding.ns
    });
    findings
        .iter_mut()
        .for_each(|finding| finding.cause_ns = by_cause[&(finding.cause, finding.is_idle)]);
    let busy: u64 =
        findings.iter().filter(|finding| !finding.is_idle).map(|finding| finding.ns).sum();
    let mostly_idle = (busy as f64) < BUSY_SHARE * context.longest_life as f64;
    findings.sort_by_cached_key(|finding| {
        let weight = match finding.cause {
            Cause::Cpu => CPU_WEIGHT,
            Cause::Runnable if finding.is_idle => 0.0,
            _ => 1.0,
        };
        let of_cause = (finding.cause_ns as f64 * weight) as u64;
        // Of idle waits, those of threads that did stir say most, and those for a traced process
        // least: its own time says more. Brief queueing says as little.
        let waker = finding.others.largest.map(|(task, _)| task.identity());
        let is_derived = finding.is_idle
            && (matches!(finding.cause, Cause::Child | Cause::Runnable)
                || waker.is_some_and(|waker| context.traced.contains(&waker)));
        let is_live =
            !finding.is_idle || finding.threads.iter().any(|&index| has_run(&threads[index]));
        (
            finding.is_idle != mostly_idle,
            is_derived,
            !is_live,
            Reverse(of_cause),
            Reverse(finding.ns),
        )
    });
    // What is too brief to matter must not come first for being of the right kind.
    let longest =
        findings.iter().map(|finding| finding.ns).max().unwrap_or(0).min(context.longest_life);
    findings.sort_by_key(|finding| {
        let ns = if finding.is_idle { finding.ns } else { finding.cause_ns };
        ns < longest / NEGLIGIBLE
    });
    findings
}

fn has_run(thread: &ThreadAccount) -> bool {
    thread.times.on_cpu_ns > 0
}

/// Idle waits are told apart only by their calls and ports: a pool has a futex for each thread.
fn subject_of(blocked: &Blocked, cause: Cause) -> Option<&Object> {
    (cause != Cause::Idle || !matches!(blocked.object, Object::Futex { .. }))
        .then_some(&blocked.object)
}

/// The wakeups on one futex.
#[derive(Default)]
struct Turns {
    threads: HashSet<usize>,
    wakeups: u64,
    handed_over: u64,
    /// Those of them whose waker had kept the futex for a while.
    held: u64,
}

impl Turns {
    /// On a pool's queue, a worker passes the producer's wakeup on at once and at most once, and so
    /// the order to exit goes round. A lock goes round again and again, or each thread keeps it.
    fn are_of_a_lock(&self) -> bool {
        let most = self.wakeups - self.wakeups / 4;
        let goes_round = self.handed_over >= most.max(2 * self.threads.len() as u64);
        // The first to hold a lock never waited for it.
        let is_kept = self.held > 0 && self.held + 1 >= most;
        goes_round || is_kept
    }
}

/// Returns the process and address of each futex that behaves as a lock.
fn contended_futexes(threads: &[ThreadAccount]) -> HashSet<(Identity, u64)> {
    let mut futexes = HashMap::<_, Turns>::new();
    for (index, thread) in threads.iter().enumerate() {
        for blocked in thread.blocked.iter().filter(|wait| wait.woken_by.is_some()) {
            let Object::Futex { address, .. } = blocked.object else { continue };
            let turns = futexes.entry((thread.owner().identity(), address)).or_default();
            turns.threads.insert(index);
            turns.wakeups += blocked.wakeups;
            turns.handed_over += if blocked.is_handed_over { blocked.wakeups } else { 0 };
            turns.held += if blocked.was_held { blocked.wakeups } else { 0 };
        }
    }
    futexes.into_iter().filter(|(_, turns)| turns.are_of_a_lock()).map(|(futex, _)| futex).collect()
}

struct Context {
    traced: HashSet<Identity>,
    /// Futexes on which several threads take turns.
    contended: HashSet<(Identity, u64)>,
    longest_life: u64,
    has_busy_thread: bool,
}

impl Context {
    fn new(threads: &[ThreadAccount]) -> Self {
        let longest_life = threads.iter().map(|thread| thread.times.lifetime_ns).max().unwrap_or(0);
        let is_busy = |thread: &ThreadAccount| {
            (thread.times.on_cpu_ns + thread.times.runnable_ns) as f64
                > BUSY_SHARE * longest_life as f64
        };
        Self {
            traced: threads.iter().map(|thread| thread.owner().identity()).collect(),
            contended: contended_futexes(threads),
            longest_life,
            has_busy_thread: threads.iter().any(is_busy),
        }
    }

    fn cause(&self, thread: &ThreadAccount, blocked: &Blocked) -> Cause {
        let call = blocked.call.as_deref().unwrap_or_default();
        let by_outsider =
            blocked.woken_by.is_some_and(|waker| !self.traced.contains(&waker.identity()));
        match blocked.object {
            Object::Fault => Cause::Fault,
            Object::Stopped => Cause::Stopped,
            _ if blocked.is_io || SYNC_CALLS.contains(&call) => Cause::Disk,
            Object::File(_) if call == "flock" || call.starts_with("fcntl") => Cause::Lock,
            Object::File(_) if !call.contains("poll") && !call.contains("select") => Cause::Disk,
            Object::Futex { address, is_mutex }
                if is_mutex || self.contended.contains(&(thread.owner().identity(), address)) =>
            {
                Cause::Lock
            }
            Object::Peer(_) => Cause::Network,
            // A client that does not read holds its server up. One that does not write only leaves
            // the server idle.
            Object::Clients(_) if call.starts_with("send") || call.starts_with("write") => {
                Cause::Network
            }
            Object::Pipe | Object::LocalSocket if by_outsider && blocked.wakeups > 1 => {
                Cause::Outsider
            }
            _ if SLEEP_CALLS.contains(&call) => Cause::Sleep,
            _ if CHILD_CALLS.contains(&call) => Cause::Child,
            Object::Kernel => Cause::Kernel,
            _ => Cause::Idle,
        }
    }
}
