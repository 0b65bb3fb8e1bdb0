//! Explaining a program by its threads, where no request is slow.

use std::collections::BTreeSet;

use super::causes::Cause;
use super::chain::{self, Piece, time};
use super::culprit::Culprit;
use super::evidence::{Evidence, Share, Weighted, total};
use super::finding::{Finding, Link, Subject};
use super::parked::waiting_for;
use crate::collectors::requests::path::{State, awaits_input};
use crate::model::activity::{Activity, Wait};
use crate::model::task::Task;

/// A critical path says nothing unless this share of it has a cause.
const EXPLAINED_SHARE: f64 = 0.5;
/// The waits of a thread that is idle for all but this share of its time hold nothing up.
const THREAD_SHARE: f64 = 0.05;
/// All others together must be at work for this share of the session. A server whose requests are
/// fast may be at work for more before that is a finding.
const BUSY_SHARE: f64 = 0.25;
const SERVER_BUSY_SHARE: f64 = 0.5;

/// Finds the cause of each share of a thread's time.
pub fn pieces<'a>(shares: &[Share<'a>], evidence: &Evidence) -> Vec<Piece<'a>> {
    shares.iter().map(|share| Piece::new(*share, false, evidence)).collect()
}

/// Explains the path of the first process's first thread, through all that it has waited for. That
/// thread ends last in a script, a build or a batch job.
pub fn critical_path(evidence: &Evidence) -> Option<Finding> {
    let process = evidence.first_process()?;
    let all = pieces(evidence.paths.get(&(process.identity(), process.id?))?, evidence);
    // A command that sleeps ends so much later. A program that runs on may only be pacing itself,
    // and a first thread may only be watching the others.
    let counts_sleep =
        evidence.options.command.is_some() && busy_besides(process, evidence).is_none();
    let has_cause = |piece: &&Piece| match piece.cause {
        Cause::Event => false,
        Cause::Child => !piece.inner.is_empty(),
        Cause::Sleep => counts_sleep,
        _ => true,
    };
    let explained: Vec<_> = all.iter().filter(has_cause).copied().collect();
    if time(&explained) < EXPLAINED_SHARE * time(&all).max(evidence.duration_ns as f64) {
        return None;
    }
    let links = chain::explain(&explained, time(&all), None, evidence);
    // A server waits for a client that is idle too.
    let is_idle = |pair: &[Link]| {
        pair[0].cause == Cause::OtherProcess
            && evidence.options.command.is_none()
            && matches!(pair[1].cause, Cause::Sleep | Cause::Event)
    };
    let ns = (time(&all) as u64).min(evidence.duration_ns);
    Finding::new(Subject::Run { process, ns }, links)
        .filter(|found| !found.links.windows(2).any(is_idle))
}

/// Explains the time of all threads that are not idle.
pub fn busy(evidence: &Evidence) -> Option<Finding> {
    let least = if evidence.serves_requests() { SERVER_BUSY_SHARE } else { BUSY_SHARE };
    busy_among(evidence, least, |_| true)
}

/// Returns whether all threads together have run so little that the program can be called idle.
pub fn are_quiet(evidence: &Evidence) -> bool {
    (evidence.cpu_ns() as f64) < BUSY_SHARE * evidence.duration_ns as f64
}

fn busy_besides(process: Task, evidence: &Evidence) -> Option<Finding> {
    let own = evidence.threads.iter().filter(|thread| thread.owner() == process);
    let own = BTreeSet::from_iter(own.map(|thread| thread.tid));
    busy_among(evidence, SERVER_BUSY_SHARE, |tid| Some(tid) != process.id && own.contains(&tid))
}

fn busy_among(evidence: &Evidence, least: f64, is_chosen: impl Fn(u32) -> bool) -> Option<Finding> {
    let have_run = evidence.have_run();
    let mut work = Vec::new();
    let mut count = 0;
    for ((_, tid), shares) in &evidence.paths {
        let all = pieces(shares, evidence);
        let mut own: Vec<_> =
            all.iter().filter(|piece| is_work(piece, evidence)).copied().collect();
        if time(&own) < THREAD_SHARE * time(&all) {
            own.retain(|piece| piece.place.state.is_running());
        }
        // A thread that never runs while others do holds nothing up, whatever it is in.
        let takes_part = have_run.is_empty() || have_run.contains(tid);
        if takes_part && !own.is_empty() && is_chosen(*tid) {
            work.extend(own);
            count += 1;
        }
    }
    let ns = time(&work);
    if ns < least * evidence.duration_ns as f64 {
        return None;
    }
    Finding::new(
        Subject::Threads { count, ns: ns as u64 },
        chain::explain(&work, ns, None, evidence),
    )
}

/// Returns whether a piece is not idle. A wait for a traced thread is no work, as that one's own time
/// is counted.
pub fn is_work(piece: &Piece, evidence: &Evidence) -> bool {
    let code = evidence.code(piece.place);
    let is_runtimes_own = matches!(code.activity, Some(Activity::Compiler | Activity::Idle));
    match piece.cause {
        Cause::Event | Cause::Unknown | Cause::Sleep | Cause::Child => false,
        Cause::OtherProcess if !piece.inner.is_empty() => false,
        Cause::Lock if has_idle_holder(piece, evidence) => false,
        Cause::Gc if piece.is_handed_over => !evidence.code(&piece.passed[0]).own.is_empty(),
        _ => !piece.is_handed_over && !is_runtimes_own,
    }
}

/// In some pools, one idle worker awaits input with the lock, and the others await the lock.
fn has_idle_holder(lock: &Piece, evidence: &Evidence) -> bool {
    if lock.inner.is_empty() {
        return !lock.place.state.is_running() && lock.place.state.other_process().is_none();
    }
    let holder = Piece::new(Share { places: lock.inner, ns: lock.ns }, true, evidence);
    holder.cause == Cause::Event && !matches!(holder.place.state, State::AwaitingClient(_))
}

/// Explains a program that does little but sleep in its own code, and waits for no input.
pub fn asleep(evidence: &Evidence) -> Option<Finding> {
    let process = evidence.first_process()?;
    let mut sleeps: Vec<Weighted> = Vec::new();
    let mut sleeper = process;
    let tasks = evidence.parked(process.comm);
    for piece in evidence.paths.values().flat_map(|shares| pieces(shares, evidence)) {
        if piece.cause == Cause::Sleep && piece.passed.is_empty() {
            sleeps.push((evidence.code(piece.place), piece.ns));
            sleeper = piece.place.process;
        }
        // An event loop waits for its timers as it would for input.
        if let State::Blocked { call, woken_by: None, .. } = &piece.place.state
            && awaits_input(call.as_deref())
            && tasks.is_empty()
        {
            return None;
        }
    }
    let listens = |(code, _): &Weighted| matches!(code.wait, Some(Wait::Network | Wait::Clients));
    if tasks.iter().any(listens) {
        return None;
    }
    sleeps.extend(waiting_for(Wait::Sleep, tasks));
    let share = (total(&sleeps) / evidence.duration_ns as f64).min(1.0);
    let link = Link::new(sleeper, Cause::Sleep, share, Culprit::own(&sleeps));
    let subject = Subject::Run { process, ns: evidence.duration_ns };
    Finding::new(subject, vec![link]).filter(|_| share >= EXPLAINED_SHARE)
}
