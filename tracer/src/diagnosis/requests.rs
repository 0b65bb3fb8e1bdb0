//! Choosing the requests that are slow, and explaining them by their paths.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::causes::Cause;
use super::chain::{self, Piece};
use super::evidence::{Evidence, Share, awaits_work, heaviest, ranked};
use super::finding::{Finding, Link, Part, Requests, Subject};
use crate::collectors::requests::path::{Callee, State, for_each_innermost};
use crate::collectors::requests::protocol::Protocol;
use crate::collectors::requests::report::rows::{self, Figures, Row};
use crate::collectors::requests::report::sentences::per_request;
use crate::collectors::requests::tables::{CallsMade, Kind, Role, Sampled, SampledTime, Slow};
use crate::model::name::Comm;

/// Requests are slow from this median on.
const SLOW_NS: u64 = 10_000_000;
/// So are shorter ones, from this median on, if one is open for this share of the session.
const BUSY_NS: u64 = 2_000_000;
const BUSY_SHARE: f64 = 0.25;
/// A request is slower than the rest from this time on, and from so many times the median.
const TAIL_NS: u64 = 25_000_000;
const TAIL_RATIO: u64 = 4;
/// Those are explained if they take this long together, and this share of all requests' time.
const TAIL_TOTAL_NS: u64 = 100_000_000;
const TAIL_SHARE: f64 = 0.25;
const UNFINISHED_NS: u64 = 1_000_000_000;
/// An unfinished request is explained only if this share of its path is known.
const KNOWN_SHARE: f64 = 0.01;
/// Calls are the cause if one is open for this share of the session.
const CALLS_SHARE: f64 = 0.5;
/// From so many calls to one backend for each request, their number is the cause.
const MANY_CALLS: u64 = 10;
/// So many names are tried, if the slowest have no paths.
const MAX_CANDIDATES: usize = 8;

/// The requests of one name, in all processes of one name.
struct Candidate<'a> {
    kind: &'a Kind,
    figures: &'a Figures,
    /// The paths that are explained, if those are of single requests.
    single: &'a [&'a Slow],
    part: Part,
    /// The first of the buckets of durations that are explained.
    first_bucket: u16,
    ns: u64,
}

/// Explains the requests, or the calls, that lose the most time, unless none is slow.
pub fn slowest(evidence: &Evidence, role: Role) -> Option<Finding> {
    let callees = evidence.requests.iter().flat_map(|row| row.figures.servers.keys());
    let callees = BTreeSet::from_iter(callees.map(|process| process.identity()));
    let in_role = || evidence.requests_as(role);
    // The time of a backend is within that of the requests in front of it.
    let is_in_front = |row: &&Row| !callees.contains(&row.kind.process.identity());
    let unfinished = unfinished(evidence);
    let among = |rows: Vec<&Row>| {
        let merged = rows::merge_by(rows, |row| subject(&row.kind));
        let candidates = merged.iter().filter(|entry| !awaits_work(entry.key.1, &entry.key.2));
        let candidates = candidates.flat_map(|entry| {
            let open = unfinished.get(&(role, entry.key.clone())).map_or(&[][..], Vec::as_slice);
            let [kind, ..] = entry.kinds[..] else { return [None, None] };
            [
                Candidate::unfinished(kind, &entry.figures, open),
                Candidate::finished(kind, &entry.figures, evidence),
            ]
        });
        let mut candidates: Vec<_> = candidates.flatten().collect();
        candidates.sort_by_key(|candidate| Reverse(candidate.ns));
        let ns: f64 = candidates.iter().map(|candidate| candidate.ns as f64).sum();
        let matters = role == Role::Server || ns >= CALLS_SHARE * evidence.duration_ns as f64;
        let tried = candidates.iter().take(MAX_CANDIDATES).filter(|_| matters);
        // The first of those that have a cause.
        tried
            .filter_map(|candidate| candidate.explain(evidence))
            .min_by_key(Finding::is_unexplained)
    };
    among(in_role().filter(is_in_front).collect()).or_else(|| among(in_role().collect()))
}

/// Explains the request that began at this time.
pub fn one(evidence: &Evidence, started_ns: u64) -> Option<Finding> {
    let all = evidence.tables.rows::<Slow, 0>().map(|(slow, _)| slow);
    let slow =
        all.filter(|slow| slow.started_ns == started_ns).max_by_key(|slow| slow.duration_ns)?;
    let kind = evidence.names.kind(&slow.kind);
    let row = evidence.requests.iter().find(|row| row.kind == kind)?;
    let ns = slow.duration_ns;
    let part = match slow.is_unfinished {
        true => Part::Unfinished { count: 1, longest_ns: ns },
        false => Part::One { ns },
    };
    Candidate { kind: &kind, figures: &row.figures, single: &[slow], part, first_bucket: 0, ns }
        .explain(evidence)
}

/// What the requests of one candidate have in common.
type Name = (Comm, Protocol, Arc<str>);

fn subject(kind: &Kind) -> Name {
    (kind.process.comm, kind.protocol, kind.name.clone())
}

/// Returns the paths of the unfinished requests, unless their replies may only have been missed.
fn unfinished<'a>(evidence: &Evidence<'a>) -> BTreeMap<(Role, Name), Vec<&'a Slow>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (slow, _) in evidence.tables.rows::<Slow, 0>() {
        // The history has none of those.
        if slow.is_unfinished && (evidence.options.is_history || !evidence.lacks_transfers) {
            let name = subject(&evidence.names.kind(&slow.kind));
            by_name.entry((slow.kind.role, name)).or_default().push(slow);
        }
    }
    by_name
}

/// Returns whether a kind in the tables is among the requests that `shown` stands for.
fn is_like(kind: &Kind, shown: &Kind, evidence: &Evidence) -> bool {
    (kind.role, kind.protocol, kind.process.comm)
        == (shown.role, shown.protocol, shown.process.comm)
        && evidence.names.name(kind.protocol, &kind.name) == shown.name
}

/// The calls that all requests of a name have made to one backend.
struct Backend {
    /// The most frequent.
    callee: Callee,
    /// How many calls have had that name.
    named: u64,
    count: u64,
    ns: u64,
}

impl<'a> Candidate<'a> {
    fn unfinished(kind: &'a Kind, figures: &'a Figures, open: &'a [&'a Slow]) -> Option<Self> {
        let ns = open.iter().map(|slow| slow.duration_ns).max()?;
        let part = Part::Unfinished { count: figures.unfinished, longest_ns: ns };
        let stands_out = ns >= UNFINISHED_NS && ns / 2 >= figures.max_ns;
        stands_out.then_some(Self { kind, figures, single: open, part, first_bucket: 0, ns })
    }

    fn finished(kind: &'a Kind, figures: &'a Figures, evidence: &Evidence) -> Option<Self> {
        let median_ns = figures.percentile(50);
        let total_ns = figures.total_ns();
        let least_ns = TAIL_NS.max(median_ns.saturating_mul(TAIL_RATIO));
        let tail = figures.durations.buckets().filter(|(_, count, ns)| ns / count >= least_ns);
        let tail: Vec<_> = tail.collect();
        let tail_count: u64 = tail.iter().map(|(_, count, _)| count).sum();
        let tail_ns: u64 = tail.iter().map(|(.., ns)| ns).sum();
        let is_busy = total_ns as f64 >= BUSY_SHARE * evidence.duration_ns as f64;

        let (part, first_bucket, ns) = if tail_ns >= TAIL_TOTAL_NS
            && tail_ns as f64 >= TAIL_SHARE * total_ns as f64
        {
            (Part::Slow { count: tail_count, mean_ns: tail_ns / tail_count }, tail[0].0, tail_ns)
        } else if median_ns >= SLOW_NS || (median_ns >= BUSY_NS && is_busy) {
            (Part::All, 0, total_ns)
        } else {
            return None;
        };
        Some(Self { kind, figures, single: &[], part, first_bucket, ns })
    }

    fn explain(&self, evidence: &Evidence) -> Option<Finding> {
        let is_unfinished = matches!(self.part, Part::Unfinished { .. });
        let mut steps = Vec::new();
        for slow in self.single {
            for_each_innermost(&slow.path, |places, ns, _| {
                steps.push((places.to_vec(), ns as f64))
            });
        }
        let shares = match self.single {
            [] => self.samples(evidence),
            _ => steps.iter().map(|(places, ns)| Share { places, ns: *ns }).collect(),
        };
        let pieces =
            Vec::from_iter(shares.into_iter().map(|share| Piece::new(share, false, evidence)));
        // The thread of an abandoned request may have left no trace of most of its time.
        let known = pieces.iter().filter(|piece| piece.cause != Cause::Unknown);
        if is_unfinished && chain::time(known) < KNOWN_SHARE * chain::time(&pieces) {
            return None;
        }
        let count = self.figures.count();
        let backend = self.backend(evidence);
        let many = backend.as_ref().filter(|backend| backend.count / MANY_CALLS >= count.max(1));
        let peer = many.map(|backend| &*backend.callee.peer);
        let mut links = chain::explain(&pieces, chain::time(&pieces), peer, evidence);

        let first = links.first_mut()?;
        // An event loop's calls cannot always be told from those of its other requests.
        if let Some(backend) = backend.as_ref().filter(|backend| 2 * backend.ns >= self.ns)
            && first.cause == Cause::Event
        {
            let state = Some(State::Calling(backend.callee.clone()));
            *first = Link { cause: Cause::Network, state, is_inferred: true, ..first.clone() };
        }
        // A stream such as a log is unfinished too, and needs no reply.
        let may_need_no_reply = self.kind.protocol == Protocol::Unknown && count == 0;
        let is_waiting = first.cause == Cause::Event || self.kind.role == Role::Client;
        if is_unfinished && is_waiting && may_need_no_reply {
            return None;
        }
        let is_called = |backend: &&Backend| matches!(&first.state, Some(State::Calling(callee)) if callee.peer == backend.callee.peer);
        let calls_each = many.filter(is_called).map(|Backend { callee, named, .. }| {
            (per_request(*named, count), evidence.names.name(callee.protocol, &callee.name))
        });
        let median_ns = self.figures.percentile(50);
        let requests =
            Requests { kind: self.kind.clone(), count, median_ns, part: self.part, calls_each };
        Finding::new(Subject::Requests(requests.into()), links)
    }

    /// Buckets are sampled at different rates, so each path stands for count / sampled requests.
    fn samples<'e>(&self, evidence: &Evidence<'e>) -> Vec<Share<'e>> {
        let mut sampled = BTreeMap::<u16, u64>::new();
        for (Sampled(of), [count]) in evidence.tables.rows() {
            if of.bucket >= self.first_bucket && is_like(&of.kind, self.kind, evidence) {
                *sampled.entry(of.bucket).or_default() += count;
            }
        }
        let weight = |(bucket, count, _): (u16, u64, u64)| {
            Some((bucket, count as f64 / *sampled.get(&bucket).filter(|count| **count > 0)? as f64))
        };
        let weights = BTreeMap::from_iter(self.figures.durations.buckets().filter_map(weight));
        let share = |(SampledTime { of, places }, [ns]): (&'e SampledTime, [u64; 1])| {
            let weight =
                weights.get(&of.bucket).filter(|_| is_like(&of.kind, self.kind, evidence))?;
            Some(Share { places, ns: ns as f64 * weight })
        };
        evidence.tables.rows().filter_map(share).collect()
    }

    /// Returns the backend whose calls have taken the most time.
    fn backend(&self, evidence: &Evidence) -> Option<Backend> {
        let calls = evidence.tables.rows::<CallsMade, 2>();
        let mut calls: Vec<_> =
            calls.filter(|(made, _)| is_like(&made.request, self.kind, evidence)).collect();
        let (peer, ns) =
            heaviest(calls.iter().map(|(made, [_, ns])| (&made.call.peer, *ns as f64)))?;
        let peer = Arc::clone(peer);
        calls.retain(|(made, _)| made.call.peer == peer);
        let name = |made: &CallsMade| evidence.names.name(made.call.protocol, &made.call.name);
        let by_count = ranked(calls.iter().map(|(made, [count, _])| (name(made), *count as f64)));
        let (name, named) = by_count.first()?.clone();
        let process = evidence.server_at(&peer);
        Some(Backend {
            callee: Callee { protocol: calls[0].0.call.protocol, name, peer, process },
            named: named as u64,
            count: by_count.iter().map(|(_, count)| *count as u64).sum(),
            ns: ns as u64,
        })
    }
}
