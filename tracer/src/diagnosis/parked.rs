//! A goroutine or a coroutine waits without a thread, so a path has only an idle event loop there.
//! The samples of parked tasks then say what for.

use super::causes::{Cause, Queue};
use super::culprit::Culprit;
use super::evidence::{Evidence, Weighted, heaviest, total};
use super::finding::Link;
use crate::model::activity::Wait;

/// Tasks that wait for a lock for this share of the time are the cause, whatever the threads do.
const LOCK_SHARE: f64 = 0.4;
/// The waits that are causes by themselves.
const KINDS: [Wait; 3] = [Wait::Sleep, Wait::Network, Wait::Child];

/// Returns a link as the parked tasks of its process show it, and before it the wait for a lock
/// that it holds. `ns` is the time that is being explained.
pub fn refine(link: Link, ns: f64, evidence: &Evidence) -> Vec<Link> {
    let parked = evidence.parked(link.process.comm).iter();
    let all: Vec<_> = parked.filter(|(code, _)| !code.own.is_empty()).cloned().collect();
    let handlers: Vec<_> = all.iter().filter(|(code, _)| code.handles_request).cloned().collect();
    let held_up = if handlers.is_empty() { &all } else { &handlers };

    let at_lock = waiting_for(Wait::Lock, held_up);
    let is_lock = !at_lock.is_empty()
        && total(&at_lock) >= LOCK_SHARE * ns.min(evidence.duration_ns as f64)
        && (handlers.is_empty() || total(&at_lock) >= LOCK_SHARE * total(&handlers));
    let lock =
        is_lock.then(|| Link::new(link.process, Cause::Lock, link.share, Culprit::own(&at_lock)));
    let link = match link.cause {
        // A holder sleeps in a function that it has called, and pauses in its own loop.
        Cause::Event if is_lock => {
            as_awaited(&link, &deepest(&handlers)).or(as_awaited(&link, &deepest(&all)))
        }
        Cause::Event if !handlers.is_empty() && as_awaited(&link, &handlers).is_none() => {
            // They wait on a channel or a queue, perhaps for the other tasks.
            let others = as_awaited(&link, &all).map(|other| Link { is_inferred: true, ..other });
            let waiters = Link { code: Culprit::own(&handlers), ..link };
            return [waiters].into_iter().chain(others).collect();
        }
        Cause::Event => match as_awaited(&link, held_up) {
            Some(awaited) => Some(Link { is_inferred: handlers.is_empty(), ..awaited }),
            None => Some(link),
        },
        Cause::Network if !link.has_own_code() => {
            let code = Culprit::own(&waiting_for(Wait::Network, held_up));
            Some(Link { code: code.or_else(|| Culprit::own(&handlers)), ..link })
        }
        _ => Some(link),
    };
    let queued: Vec<_> = handlers.iter().filter(|(code, _)| code.wait.is_none()).cloned().collect();
    let link = link.map(|link| {
        let is_queued = link.cause != Cause::Event && total(&queued) > total(&handlers) / 3.0;
        let queue = link.queue.or(is_queued.then_some(Queue::Workers)).filter(|_| !is_lock);
        Link { queue, is_inferred: link.is_inferred || is_lock, ..link }
    });
    lock.into_iter().chain(link).collect()
}

/// Returns those of the tasks that wait for this.
pub fn waiting_for(wait: Wait, tasks: &[Weighted]) -> Vec<Weighted> {
    tasks.iter().filter(|(code, _)| code.wait == Some(wait)).cloned().collect()
}

fn deepest(tasks: &[Weighted]) -> Vec<Weighted> {
    let holders =
        tasks.iter().filter(|(code, _)| code.wait.is_some_and(|wait| KINDS.contains(&wait)));
    let depth = holders.clone().map(|(code, _)| code.own.len()).max();
    holders.filter(|(code, _)| Some(code.own.len()) == depth).cloned().collect()
}

/// Returns a link with the cause and the code of most of the tasks whose waits have a kind.
fn as_awaited(link: &Link, tasks: &[Weighted]) -> Option<Link> {
    let kinds = KINDS.map(|wait| (wait, waiting_for(wait, tasks)));
    let times = kinds.iter().enumerate().map(|(place, (_, tasks))| (place, total(tasks)));
    let (wait, tasks) = &kinds[heaviest(times).filter(|(_, ns)| *ns > 0.0)?.0];
    Some(Link {
        cause: Cause::of_wait(*wait),
        code: Culprit::own(tasks),
        state: None,
        ..link.clone()
    })
}
