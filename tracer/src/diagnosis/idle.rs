//! Correcting which of a profile's waits count as idle.
//!
//! A stack in `poll` looks the same whether it awaits a client or a backend. The paths tell.

use std::collections::BTreeSet;

use super::causes::Cause;
use super::chain::Piece;
use super::culprit::{Key, key};
use super::evidence::{Evidence, Share};
use super::threads::is_work;
use crate::collectors::requests::tables::SampledTime;
use crate::model::profile::Profile;

/// Returns the program's own functions in which work has waited for a reply or a lock.
pub fn waiting_functions(evidence: &Evidence) -> BTreeSet<Key> {
    let of_requests = evidence
        .tables
        .rows()
        .map(|(SampledTime { places, .. }, [ns])| Share { places, ns: ns as f64 });
    let shares = evidence.paths.values().flatten().copied().chain(of_requests);
    let pieces = shares.map(|share| Piece::new(share, false, evidence));
    let waits = pieces.filter(|piece| matches!(piece.cause, Cause::Network | Cause::Lock));
    let waits = waits.filter(|piece| is_work(piece, evidence));
    waits.filter_map(|piece| evidence.code(piece.place).own.first().map(key)).collect()
}

/// Takes the mark of an idle wait off the stacks whose innermost own function is one of these.
pub fn correct(profile: &mut Profile, waiting_functions: &BTreeSet<Key>) {
    let Profile { frames, stacks, own_frames, idle_stacks, .. } = profile;
    for ((stack, _), is_idle) in stacks.iter().zip(idle_stacks) {
        let mut numbers = stack.frames.iter().map(|number| *number as usize);
        let innermost = numbers.rfind(|number| own_frames.get(*number) == Some(&true));
        *is_idle &= innermost.is_none_or(|own| !waiting_functions.contains(&key(&frames[own])));
    }
}
