//! Threads and tasks that wait in vain: for a lock which nobody releases, or for a reply.

use std::collections::{BTreeMap, BTreeSet};

use super::causes::Cause;
use super::chain::{self, Piece};
use super::culprit::{Culprit, Key, key};
use super::evidence::{Evidence, Weighted, total};
use super::finding::{Finding, Link, Subject};
use super::parked::waiting_for;
use crate::collectors::requests::path::State;
use crate::collectors::summary::account::Object;
use crate::model::activity::Wait;
use crate::model::task::Task;

/// A thread is stuck if it has waited in vain for this long, and for this share of the session.
const STUCK_NS: f64 = 500e6;
const STUCK_SHARE: f64 = 0.5;
/// A window of the history can be far longer than the trouble in it, so there this long is enough.
const STUCK_IN_HISTORY_NS: f64 = 10e9;
/// The number of stuck tasks never changes, so their mean number is this close to a whole one.
const WHOLE: f64 = 0.02;

/// Returns the stuck threads of the first process that has any.
pub fn find(evidence: &Evidence) -> Option<Finding> {
    let by_name = BTreeMap::from_iter(evidence.processes().map(|process| (process.comm, process)));
    threads(evidence).or_else(|| by_name.into_values().find_map(|process| tasks(process, evidence)))
}

fn threads(evidence: &Evidence) -> Option<Finding> {
    let mut least_ns = STUCK_NS.max(STUCK_SHARE * evidence.duration_ns as f64);
    if evidence.options.is_history {
        least_ns = least_ns.min(STUCK_IN_HISTORY_NS);
    }
    let mut waits = Vec::new();
    for ((_, tid), shares) in &evidence.paths {
        let pieces = shares.iter().map(|share| Piece::new(*share, false, evidence));
        let mut released_ns = 0.0;
        let mut in_vain = Vec::new();
        for piece in pieces.filter(|piece| piece.passed.is_empty()) {
            match piece.cause {
                Cause::Lock if piece.place.state.other_process().is_some() => {
                    released_ns += piece.ns
                }
                Cause::Lock => in_vain.push(piece),
                _ => {}
            }
        }
        let longest = in_vain.into_iter().max_by(|a, b| a.ns.total_cmp(&b.ns));
        let longest = longest.filter(|longest| longest.ns >= least_ns.max(released_ns));
        waits.extend(longest.filter(|longest| !was_released(*tid, longest, evidence)));
    }
    let idle_functions = idle_functions(evidence);
    waits.retain(|wait| !is_in(&idle_functions, wait, evidence));
    let process = waits.first()?.place.process;
    waits.retain(|wait| wait.place.process == process);

    let mutexes = waits.iter().filter_map(|wait| match wait.place.state {
        State::Blocked { object: Object::Futex { address, is_mutex: true }, .. } => Some(address),
        _ => None,
    });
    let has_several_locks = BTreeSet::from_iter(mutexes).len() > 1;
    let stacks = Vec::from_iter(waits.iter().map(|wait| (evidence.code(wait.place), wait.ns)));
    let ns = ((total(&stacks) / stacks.len() as f64) as u64).min(evidence.duration_ns);
    let (code, elsewhere) = places(&stacks);
    let is_deadlock = has_several_locks || elsewhere.is_some();
    let count = stacks.len();
    let subject = Subject::Stuck { count, ns, is_of_tasks: false, is_deadlock, elsewhere };
    Finding::new(subject, vec![Link::new(process, Cause::Lock, 1.0, code)])
}

pub type Functions = BTreeSet<Key>;

/// Returns the functions in which threads await input. In some pools, one idle worker does that with
/// a lock, and the others await the lock.
pub fn idle_functions(evidence: &Evidence) -> Functions {
    let pieces = evidence.paths.values().flatten().map(|share| Piece::new(*share, false, evidence));
    let idle = pieces.filter(|piece| piece.passed.is_empty() && piece.cause == Cause::Event);
    idle.filter_map(|piece| evidence.code(piece.place).own.first().map(key)).collect()
}

/// Returns whether the innermost of the program's own functions in a wait is one of these.
pub fn is_in(functions: &Functions, wait: &Piece, evidence: &Evidence) -> bool {
    evidence.code(wait.place).own.first().is_some_and(|frame| functions.contains(&key(frame)))
}

/// In the history, all but the last slice of a long wait have it without its waker. The thread's
/// account has all of it with that.
fn was_released(tid: u32, wait: &Piece, evidence: &Evidence) -> bool {
    let State::Blocked { object, .. } = &wait.place.state else { return false };
    let own = wait.place.process.identity();
    let accounts = evidence.threads.iter().filter(|thread| thread.tid == tid);
    let ended = accounts.flat_map(|thread| &thread.blocked).filter(|blocked| {
        // Another process ends a wait on a futex by killing its waiter.
        let can_release =
            |waker: Task| waker.identity() == own || matches!(object, Object::File(_));
        blocked.object == *object && blocked.woken_by.is_some_and(can_release)
    });
    evidence.options.is_history && ended.map(|blocked| blocked.ns as f64).sum::<f64>() >= wait.ns
}

/// Returns the threads that have never run, and wait for a server. Those in a request's handler
/// come first: any other may be waiting for work.
pub fn hung(evidence: &Evidence) -> Option<Finding> {
    let have_run = evidence.have_run();
    let paths = evidence.paths.iter().filter(|((_, tid), _)| !have_run.contains(tid));
    let pieces =
        paths.flat_map(|(_, shares)| shares).map(|share| Piece::new(*share, false, evidence));
    let mut waits: Vec<_> = pieces.filter(|piece| piece.cause == Cause::Network).collect();
    let is_in_handler = |piece: &Piece| evidence.code(piece.place).handles_request;
    let handles_request = waits.iter().any(is_in_handler);
    waits.retain(|piece| is_in_handler(piece) == handles_request);
    let ns = evidence.duration_ns;
    let subject = Subject::Hung { count: waits.len(), ns, handles_request };
    Finding::new(subject, chain::explain(&waits, chain::time(&waits), None, evidence))
}

/// Tasks that take turns at a lock can be as many at all times too, but then the code that waits
/// is also seen to run.
fn tasks(process: Task, evidence: &Evidence) -> Option<Finding> {
    let parked = evidence.parked(process.comm);
    // A runtime has tasks of its own that are always parked, which give the time of all looks.
    let always = parked.iter().filter(|(code, _)| code.own.is_empty()).map(|(_, ns)| *ns);
    let least_ns = STUCK_NS.max(STUCK_SHARE * evidence.duration_ns as f64);
    let looked_ns = always.filter(|ns| *ns > least_ns).min_by(f64::total_cmp)?;
    let mut stacks = waiting_for(Wait::Lock, parked);
    stacks.retain(|(_, ns)| {
        let count = ns / looked_ns;
        count.round() >= 1.0 && (count - count.round()).abs() < WHOLE
    });
    stacks.first()?;
    let running = evidence.own_steps().map(|(place, _)| evidence.code(place));
    let others = parked.iter().filter(|(code, _)| code.wait != Some(Wait::Lock));
    let codes = running.chain(others.map(|(code, _)| code.clone()));
    let at_work =
        BTreeSet::from_iter(codes.flat_map(|code| Vec::from_iter(code.own.iter().map(key))));
    stacks.retain(|(code, _)| code.own.first().is_some_and(|frame| !at_work.contains(&key(frame))));

    let count = (total(&stacks) / looked_ns).round() as usize;
    let (code, elsewhere) = places(&stacks);
    let is_deadlock = elsewhere.is_some();
    let ns = evidence.duration_ns;
    let subject = Subject::Stuck { count, ns, is_of_tasks: true, is_deadlock, elsewhere };
    Finding::new(subject, vec![Link::new(process, Cause::Lock, 1.0, code)]).filter(|_| count > 0)
}

/// Returns where the first of the stacks waits, and where most of those wait that are elsewhere.
fn places(stacks: &[Weighted]) -> (Option<Culprit>, Option<Box<Culprit>>) {
    let code = Culprit::of(stacks.get(..1).unwrap_or_default());
    let is_elsewhere = |(other, _): &&Weighted| {
        code.as_ref().is_some_and(|code| !code.is_among(other.own.get(..1).unwrap_or_default()))
    };
    let elsewhere = Culprit::own(&Vec::from_iter(stacks.iter().filter(is_elsewhere).cloned()));
    (code, elsewhere.map(Box::new))
}
