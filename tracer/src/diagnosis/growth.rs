//! Memory that grows steadily.

use std::collections::BTreeMap;

use super::causes::Cause;
use super::culprit::Culprit;
use super::evidence::{Evidence, Weighted, total};
use super::finding::{Finding, Link, Subject};
use crate::collectors::memory::tables::{AddedBy, QUARTER_NS, ResidentIn};
use crate::model::task::Task;

/// One function must hold this much of what is new. A heap that is collected needs more, as it
/// grows for a while in any program.
const LEAST_BYTES: f64 = 3e6;
const LEAST_COLLECTED_BYTES: f64 = 12e6;
/// So much growth matters more than requests that only keep a CPU busy.
const LARGE_BYTES: u64 = 200_000_000;
/// The process must be seen to change for this share of the session.
const LEAST_SHARE: f64 = 0.6;
/// Each third of that time must raise its lowest size by this share of all the growth.
const STEP_SHARE: f64 = 0.1;

/// Returns the process that has grown the most, of those that have grown steadily.
pub fn find(evidence: &Evidence) -> Option<Finding> {
    let mut sizes = BTreeMap::<_, Vec<_>>::new();
    for (&ResidentIn { process, quarter }, [lowest, _, last]) in evidence.tables.rows() {
        sizes.entry(process.identity()).or_default().push((quarter, process, lowest, last));
    }
    let steady = sizes.into_values().filter_map(|mut quarters| {
        quarters.sort_unstable();
        let &(first, _, first_bytes, _) = quarters.first()?;
        let &(last, process, _, final_bytes) = quarters.last()?;
        let span = (last - first).saturating_add(1);
        let lowest = |third: u64| {
            let is_within = |quarter: u64| (quarter - first).saturating_mul(3) / span == third;
            let within = quarters.iter().filter(|(quarter, ..)| is_within(*quarter));
            within.map(|(_, _, lowest, _)| *lowest as f64).min_by(f64::total_cmp)
        };
        let bytes = final_bytes.checked_sub(first_bytes)?;
        let step = STEP_SHARE * bytes as f64;
        let ns = span.saturating_mul(QUARTER_NS).min(evidence.duration_ns);
        let is_steady = ns as f64 >= LEAST_SHARE * evidence.duration_ns as f64
            && lowest(1)? > lowest(0)? + step
            && lowest(2)? > lowest(1)? + step;
        is_steady.then_some((bytes, final_bytes, ns, process))
    });
    let (bytes, final_bytes, ns, process) = steady.max()?;

    let stacks = held(process, evidence);
    let code = Culprit::of(&stacks)?;
    let share = code.share;
    let its_bytes = share * total(&stacks);
    let has_collected_heap = stacks.iter().any(|(stack, _)| stack.has_collected_heap);
    let least = if has_collected_heap { LEAST_COLLECTED_BYTES } else { LEAST_BYTES };
    if its_bytes.min(bytes as f64) < least || (has_collected_heap && !code.is_own) {
        return None;
    }
    let link = Link::new(process, Cause::Memory, share, Some(code));
    Finding::new(Subject::Growth { bytes, final_bytes, ns, has_collected_heap }, vec![link])
}

/// Returns the stacks that have added what a process still holds.
pub fn held(process: Task, evidence: &Evidence) -> Vec<Weighted> {
    let rows = evidence.tables.rows::<AddedBy, 1>();
    let own =
        rows.filter(|(key, [bytes])| key.process.identity() == process.identity() && *bytes > 0);
    own.map(|(key, [bytes])| (evidence.codes.get(key.stack), bytes as f64)).collect()
}

/// Returns whether growth is the better answer than another finding, which is then its symptom or
/// no more than the program's ordinary work.
pub fn outweighs(growth: &Finding, other: &Finding, evidence: &Evidence) -> bool {
    let is_collected = matches!(growth.subject, Subject::Growth { has_collected_heap: true, .. });
    // A command begins with no memory, so it grows if it keeps anything at all.
    let may_be_ordinary = is_collected || evidence.options.command.is_some();
    let is_large = matches!(growth.subject, Subject::Growth { bytes: LARGE_BYTES.., .. });
    let is_in_same_code = || {
        let (Some(grower), Some(code)) = (&growth.links[0].code, &other.cause().code) else {
            return false;
        };
        code.is_among(std::slice::from_ref(&grower.function)) || grower.is_among(&code.callers)
    };
    match (&other.subject, other.cause().cause) {
        (_, Cause::PageFault) => true,
        (Subject::Requests(_), Cause::Cpu) => !may_be_ordinary && (is_large || is_in_same_code()),
        (Subject::Requests(_) | Subject::Stuck { .. } | Subject::Hung { .. }, _) => false,
        (_, Cause::Sleep) => true,
        _ => !may_be_ordinary,
    }
}
