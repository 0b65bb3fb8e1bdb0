//! From shares of time to the chain of causes: the largest, then the largest within that, and so on.

use std::collections::BTreeSet;

use super::causes::{Cause, Meaning, Queue, meaning};
use super::culprit::Culprit;
use super::evidence::{Evidence, Share, Weighted, heaviest, ranked, total};
use super::finding::{Count, Link};
use super::parked;
use crate::collectors::requests::path::{Place, State};
use crate::collectors::summary::account::Object;
use crate::model::name::Comm;
use crate::model::task::Task;

/// Running is what a program is for, so a wait of nearly the same length is the better finding.
const CPU_WEIGHT: f64 = 0.6;
/// Collecting garbage is not what it is for at all.
const GC_WEIGHT: f64 = 1.5;
/// Of a wait for a CPU behind the program's own threads, which is less of its own work away.
const OWN_QUEUE_WEIGHT: f64 = 0.3;
/// Many small calls cost their client more time on a CPU than they leave it waiting.
const MANY_CALLS_WEIGHT: f64 = 8.0;
/// The far end of a wait is told of if one thing there has this share of the wait.
const FAR_END_SHARE: f64 = 0.25;

/// A share of time, with the place that gives it its cause.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// The waits that lead to that place, which have no cause of their own.
    pub passed: &'a [Place],
    pub place: &'a Place,
    pub inner: &'a [Place],
    pub cause: Cause,
    pub queue: Option<Queue>,
    /// It is in another thread, which is working for this one.
    pub is_handed_over: bool,
    pub ns: f64,
}

/// What pieces must have in common to be one link.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    cause: Cause,
    comm: Comm,
    /// The name of the process that is waited for, or the address.
    other: Option<String>,
}

impl<'a> Piece<'a> {
    /// Finds the first place that has a cause. `is_in_lock` passes the waits of a lock's earlier
    /// holders, which were themselves waiting for it.
    pub fn new(Share { places, ns }: Share<'a>, is_in_lock: bool, evidence: &Evidence) -> Self {
        let mut queue = None;
        let mut is_handed_over = false;
        let mut depth = 0;
        let cause = loop {
            match meaning(&places[depth..], evidence) {
                Meaning::Is(Cause::Lock | Cause::OtherProcess)
                    if is_in_lock && depth + 1 < places.len() => {}
                Meaning::Is(cause) => break cause,
                Meaning::HandsOver => is_handed_over = true,
                Meaning::Queues(kind) => queue = queue.or(Some(kind)),
            }
            depth += 1;
        };
        let [passed, inner] = [&places[..depth], &places[depth + 1..]];
        Self { passed, place: &places[depth], inner, cause, queue, is_handed_over, ns }
    }

    /// Returns the process that it waits for, if that is known.
    fn other(&self) -> Option<Task> {
        self.place.state.other_process()
    }

    fn group(&self) -> Group {
        let other = match (&self.place.state, self.cause) {
            (State::Calling(callee), _) => Some(callee.peer.to_string()),
            // A call that has not been answered by the end of a path is only a wait on its socket.
            (State::Blocked { object: Object::Peer(peer), .. }, _) => Some(peer.to_string()),
            (_, Cause::Child | Cause::OtherProcess) => {
                self.other().map(|other| other.comm.to_string())
            }
            _ => None,
        };
        Group { cause: self.cause, comm: self.place.process.comm, other }
    }
}

/// Returns the time of some pieces.
pub fn time<'a>(pieces: impl IntoIterator<Item = &'a Piece<'a>>) -> f64 {
    pieces.into_iter().map(|piece| piece.ns).sum()
}

/// Returns the chain for the largest cause among `pieces`, as shares of `whole_ns`. `many_calls` is
/// the address of a backend that gets many calls for each request.
pub fn explain(
    pieces: &[Piece],
    whole_ns: f64,
    many_calls: Option<&str>,
    evidence: &Evidence,
) -> Vec<Link> {
    let known = || pieces.iter().filter(|piece| piece.cause != Cause::Unknown);
    let has_many_calls = |group: &Group| {
        group.cause == Cause::Network
            && many_calls.is_some()
            && group.other.as_deref() == many_calls
    };
    let sums = ranked(known().map(|piece| (piece.group(), piece.ns)));
    let weighted = sums.into_iter().map(|(group, ns)| {
        let weight =
            if has_many_calls(&group) { MANY_CALLS_WEIGHT } else { weight(&group, evidence) };
        (group, ns * weight)
    });
    let Some((group, _)) = heaviest(weighted) else { return Vec::new() };
    let mut members: Vec<_> = known().filter(|piece| piece.group() == group).copied().collect();
    if group.cause == Cause::Child {
        keep_largest_command(&mut members, evidence);
    }
    // What was not recorded is taken to be like the rest.
    let scale = time(pieces) / time(known()) / whole_ns;
    let Some(mut link) = link(&members, time(&members) * scale, evidence) else {
        return Vec::new();
    };
    let mut within = Vec::new();
    if has_many_calls(&group) {
        let others = known().filter(|piece| piece.group() != group);
        link.share += scale * time(others.filter(|piece| makes_calls(piece, &link, evidence)));
    } else if group.cause.has_far_end() {
        within = far_end(&link, &members, evidence);
    }
    parked::refine(link, time(pieces), evidence).into_iter().chain(within).collect()
}

fn weight(group: &Group, evidence: &Evidence) -> f64 {
    match group.cause {
        Cause::Cpu => CPU_WEIGHT,
        Cause::Gc => GC_WEIGHT,
        Cause::Runnable => {
            let share = neighbour(group.comm, evidence).map_or(0.0, |(_, share)| share);
            OWN_QUEUE_WEIGHT + (1.0 - OWN_QUEUE_WEIGHT) * share
        }
        _ => 1.0,
    }
}

/// Returns the untraced process that has most often had the CPU just before the threads of this
/// name got it, with its program's share of their waits. tracer itself is never blamed.
pub fn neighbour(comm: Comm, evidence: &Evidence) -> Option<(Task, f64)> {
    let behind = ranked(evidence.waits_behind(comm));
    let others = behind.iter().filter(|(task, _)| {
        !task.is_idle()
            && !evidence.is_traced(*task)
            && !task.comm.text().starts_with(env!("CARGO_PKG_NAME"))
    });
    let (name, ns) = heaviest(others.clone().map(|(task, ns)| (task.comm, *ns)))?;
    let (task, _) = others.into_iter().find(|(task, _)| task.comm == name)?;
    Some((*task, ns / behind.iter().map(|(_, ns)| ns).sum::<f64>()))
}

/// A child that has this share of the time of its like is named alone.
const SLOWEST_CHILD_SHARE: f64 = 0.6;

/// One step of a build can take most of its compiler's time, or each can take a little.
fn keep_largest_command(children: &mut Vec<Piece>, evidence: &Evidence) {
    let of_many = children.iter().filter(|piece| piece.other().is_some_and(Task::is_many));
    if time(of_many) >= time(children.iter()) / 2.0 {
        return;
    }
    let command = |piece: &Piece| piece.other().and_then(|child| evidence.command(child));
    if let Some((largest, ns)) = heaviest(children.iter().map(|piece| (command(piece), piece.ns)))
        && ns >= time(children.iter()) / 2.0
    {
        children.retain(|piece| command(piece) == largest);
    }
    // Steps whose arguments are hidden look alike, although only one of them may be slow.
    if let Some((slowest, ns)) = heaviest(children.iter().map(|piece| (piece.other(), piece.ns)))
        && ns >= SLOWEST_CHILD_SHARE * time(children.iter())
    {
        children.retain(|piece| piece.other() == slowest);
    }
}

fn link(members: &[Piece], share: f64, evidence: &Evidence) -> Option<Link> {
    let cause = members.first()?.cause;
    let processes = ranked(members.iter().map(|piece| (piece.place.process, piece.ns)));
    let &(process, _) = processes.first()?;
    let mut states = foldhash::HashMap::<_, (f64, usize)>::default();
    for (order, piece) in members.iter().enumerate() {
        states.entry(&piece.place.state).or_insert((0.0, order)).0 += piece.ns;
    }
    let state = states.into_iter().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let is_mostly_in = |queue: &Queue| {
        time(members.iter().filter(|piece| piece.queue == Some(*queue))) > time(members) / 3.0
    };
    let others = BTreeSet::from_iter(members.iter().filter_map(Piece::other));
    Some(Link {
        state: state.map(|(state, _)| state.clone()),
        queue: [Queue::Workers, Queue::Interpreter].into_iter().find(is_mostly_in),
        processes: Count::of(processes.iter().map(|(process, _)| *process)),
        children: Count::of(others.into_iter().filter(|_| cause == Cause::Child)),
        is_inferred: members.iter().all(|piece| piece.place.state == State::BehindTransaction),
        ..Link::new(process, cause, share, culprit(members, process, cause, evidence))
    })
}

/// Where the stacks have no code of the program's own, that of a thread which waits for them says
/// on whose behalf they run.
fn culprit(members: &[Piece], process: Task, cause: Cause, evidence: &Evidence) -> Option<Culprit> {
    // A thread that waits for the interpreter's lock is not in the code that is running.
    let telling =
        members.iter().filter(|piece| cause != Cause::Cpu || piece.place.state.is_running());
    let stacks = Vec::from_iter(telling.map(|piece| (evidence.code(piece.place), piece.ns)));
    let waiter = |piece: &Piece| {
        let mut codes = piece.passed.iter().rev().map(|place| evidence.code(place));
        Some((codes.find(|code| !code.own.is_empty())?, piece.ns))
    };
    let of_waiters = || {
        let waiters: Vec<Weighted> = members.iter().filter_map(waiter).collect();
        Culprit::own(&waiters).filter(|_| total(&waiters) > time(members) / 4.0)
    };
    // A collector works for the code that allocates, and a wait for a CPU has no stack.
    let at_work = || {
        let steps = evidence.own_steps().filter(|(place, _)| place.process == process);
        let running = steps.filter(|(place, _)| place.state.is_running());
        let stacks = running.map(|(place, ns)| (evidence.code(place), ns));
        Culprit::own(&Vec::from_iter(stacks.filter(|(code, _)| !code.own.is_empty())))
    };
    let own = Culprit::own(&stacks).or_else(of_waiters);
    match cause {
        Cause::Gc | Cause::Runnable | Cause::Throttled => own.or_else(at_work),
        Cause::Cpu | Cause::PageFault | Cause::Lock => own.or_else(|| Culprit::of(&stacks)),
        // Nobody would change a shell's function.
        Cause::Child => own.filter(|code| code.function.source.is_some()),
        _ => own,
    }
}

/// Returns whether a piece is the client's own part of the calls of a link. Most runs between calls
/// are too short to have a stack.
fn makes_calls(piece: &Piece, link: &Link, evidence: &Evidence) -> bool {
    let code = evidence.code(piece.place);
    let is_in_caller = link.code.as_ref().is_some_and(|caller| caller.is_among(&code.own));
    matches!(piece.cause, Cause::Cpu | Cause::Runnable) && (code.labels.is_empty() || is_in_caller)
}

/// Returns the chain of what was going on at the other end of a wait, if that says more.
fn far_end(link: &Link, members: &[Piece], evidence: &Evidence) -> Vec<Link> {
    let is_lock = link.cause == Cause::Lock;
    let inner = members.iter().filter(|piece| !piece.inner.is_empty()).map(|outer| {
        let piece = Piece::new(Share { places: outer.inner, ns: outer.ns }, is_lock, evidence);
        // A call has itself within it for the time that it is on its way.
        match piece.place == outer.place && piece.inner.is_empty() {
            true => Piece { cause: Cause::Event, ..piece },
            false => piece,
        }
    });
    let pieces: Vec<_> = inner.collect();
    let links = explain(&pieces, time(members) / link.share, None, evidence);
    let says_more = |first: &Link| {
        let is_plain = first.cause != Cause::Event || first.has_own_code();
        let least = if is_lock { 0.0 } else { FAR_END_SHARE * link.share };
        is_plain && first.share >= least && !(is_lock && first.cause == Cause::Lock)
    };
    if links.first().is_some_and(says_more) { links } else { Vec::new() }
}
