//! What has held a group's threads up in one slice of the history, for the daemon's metrics and its
//! incidents.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::causes::Cause;
use super::chain::{self, Piece};
use super::evidence::Evidence;
use super::finding::{Finding, Subject};
use super::{stuck, threads};
use crate::collectors::requests::path::State;
use crate::collectors::requests::tables::OffCpu;
use crate::collectors::summary;
use crate::collectors::summary::account::Object;
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::model::task::{Identity, Task};

/// A thread that has left its CPU more recently is in no wait worth finding.
const MOMENT_NS: u64 = 100_000_000;

/// The time of one process for one cause and one peer.
pub struct Holdup {
    pub owner: Identity,
    pub cause: &'static str,
    /// It is neither time on a CPU nor a wait for one.
    pub is_blocked: bool,
    /// The address that was called, and the process that was waited for.
    pub address: Option<Arc<str>>,
    pub process: Option<Task>,
    pub ns: u64,
}

/// A thread that has been held up for so long without a break, and still is.
pub struct Stall {
    pub process: Task,
    pub tid: u32,
    pub ns: u64,
}

/// Returns the time that is not idle, and the stalls of `least_ns` or longer.
pub fn find(sum: &Sum, duration_ns: u64, least_ns: u64) -> (Vec<Holdup>, Vec<Stall>) {
    let accounts = summary::accounts(sum);
    let options = Options { is_history: true, ..Options::DEFAULT };
    let evidence = Evidence::new(sum, &accounts, &options, &Quality::default(), duration_ns);
    let off_cpu = BTreeMap::from_iter(sum.tables.rows().map(|(&OffCpu { tid }, [ns])| (tid, ns)));
    let have_run = evidence.have_run();
    let idle_functions = stuck::idle_functions(&evidence);
    let mut times = BTreeMap::<_, f64>::new();
    let mut stalls = Vec::new();
    for (&(owner, tid), shares) in &evidence.paths {
        let pieces = threads::pieces(shares, &evidence);
        // The history does not keep that table.
        let is_off_throughout = off_cpu.is_empty() && !have_run.contains(&tid);
        let ns =
            if is_off_throughout { duration_ns } else { off_cpu.get(&tid).copied().unwrap_or(0) };
        let in_progress = wait_in_progress(&pieces, ns.min(duration_ns));
        let stalled = in_progress.filter(|wait| is_stall(wait, &idle_functions, &evidence));
        if let Some(wait) = stalled.filter(|_| ns >= least_ns) {
            stalls.push(Stall { process: wait.place.process, tid, ns });
        }
        for piece in &pieces {
            // A thread that never runs may be waiting for a message that is rare.
            let is_work = have_run.contains(&tid) && threads::is_work(piece, &evidence);
            if is_work || stalled.is_some_and(|wait| std::ptr::eq(wait, piece)) {
                let own = &piece.passed.first().unwrap_or(piece.place).state;
                let is_blocked = !own.is_running() && !matches!(own, State::Runnable { .. });
                *times
                    .entry((owner, piece.cause.keyword(), is_blocked, peer_of(piece)))
                    .or_default() += piece.ns;
            }
        }
    }
    let holdups = times.into_iter().map(|((owner, cause, is_blocked, (address, process)), ns)| {
        Holdup { owner, cause, is_blocked, address, process, ns: ns as u64 }
    });
    (holdups.collect(), stalls)
}

/// Returns the wait that has not ended, which has had `ns` of the slice. It has no waker yet.
fn wait_in_progress<'a>(pieces: &'a [Piece<'a>], ns: u64) -> Option<&'a Piece<'a>> {
    let is_open = |piece: &&Piece| {
        matches!(piece.place.state, State::Blocked { woken_by: None, .. } | State::Runnable { .. })
    };
    // Of two that are long enough, the shorter one is more likely to be it alone.
    let long_enough = pieces.iter().filter(is_open).filter(|piece| piece.ns >= 0.9 * ns as f64);
    long_enough.min_by(|a, b| a.ns.total_cmp(&b.ns)).filter(|_| ns >= MOMENT_NS)
}

fn is_stall(wait: &Piece, idle_functions: &stuck::Functions, evidence: &Evidence) -> bool {
    match wait.cause {
        Cause::Lock => !stuck::is_in(idle_functions, wait, evidence),
        // Any other thread may be waiting for its next job.
        Cause::Network => evidence.code(wait.place).handles_request,
        Cause::Disk | Cause::PageFault | Cause::Kernel | Cause::Stopped => true,
        Cause::Runnable | Cause::Throttled => true,
        _ => false,
    }
}

fn peer_of(piece: &Piece) -> (Option<Arc<str>>, Option<Task>) {
    let address = match &piece.place.state {
        State::Calling(callee) => Some(callee.peer.clone()),
        State::Blocked { object: Object::Peer(peer), .. } => Some(peer.to_string().into()),
        _ => None,
    };
    let own = piece.place.process.identity();
    let other = piece.place.state.other_process().filter(|other| other.identity() != own);
    if piece.cause.has_far_end() { (address, other) } else { (None, None) }
}

/// Explains the stall of a thread, in slices that lie within it.
pub(super) fn explain_stall(evidence: &Evidence, tid: u32, ns: u64) -> Option<Finding> {
    let (_, shares) = evidence.paths.iter().find(|((_, id), _)| *id == tid)?;
    let pieces = threads::pieces(shares, evidence);
    let wait = wait_in_progress(&pieces, ns.min(evidence.duration_ns))?;
    let mut links = chain::explain(std::slice::from_ref(wait), wait.ns, None, evidence);
    links.truncate(1);
    let is_deadlock = |found: &Finding| {
        matches!(found.subject, Subject::Stuck { is_deadlock: true, .. })
            && wait.cause == Cause::Lock
    };
    stuck::find(evidence)
        .filter(is_deadlock)
        .or_else(|| Finding::new(Subject::Stalled { ns }, links))
}
