//! A process that the kernel has killed for lack of memory.

use super::causes::Cause;
use super::culprit::Culprit;
use super::evidence::Evidence;
use super::finding::{Finding, Link, Subject};
use super::growth;
use crate::collectors::memory::tables::ResidentIn;
use crate::collectors::summary::tables::OomKill;

/// Returns the last of them, with the code that added most of its new memory.
pub fn find(evidence: &Evidence) -> Option<Finding> {
    let kills = Vec::from_iter(evidence.tables.rows::<OomKill, 0>().map(|(kill, _)| kill));
    let process = kills.iter().max_by_key(|kill| kill.time_ns)?.process;
    let sizes = evidence.tables.rows::<ResidentIn, 2>();
    let own = sizes.filter(|(key, _)| key.process.identity() == process.identity());
    let bytes = own.map(|(_, [_, highest])| highest).max();
    let code = Culprit::of(&growth::held(process, evidence));
    let link =
        Link::new(process, Cause::Memory, code.as_ref().map_or(1.0, |code| code.share), code);
    Finding::new(Subject::Killed { bytes, others: kills.len() - 1 }, vec![link])
}
