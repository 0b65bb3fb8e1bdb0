//! Memory that grows steadily.

use std::collections::BTreeMap;

use super::causes::Cause;
use super::culprit::{Culprit, with_stacks};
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
/// A second function is named if it has added this share.
const RUNNER_UP_SHARE: f64 = 0.2;

/// A process's sizes in one quarter of a second, or in one slice of the history.
#[derive(Clone, Copy)]
struct Size {
    quarter: u64,
    process: Task,
    lowest: u64,
    highest: u64,
    last: u64,
}

/// Returns the process that has grown the most, of those that have grown steadily.
pub fn find(evidence: &Evidence) -> Option<Finding> {
    let mut by_process = BTreeMap::<_, Vec<_>>::new();
    for (&ResidentIn { process, quarter }, [lowest, highest, last]) in evidence.tables.rows() {
        let size = Size { quarter, process, lowest, highest, last };
        by_process.entry(process.identity()).or_default().push(size);
    }
    let steady = by_process.into_values().filter_map(|mut sizes| {
        sizes.sort_unstable_by_key(|size| (size.quarter, size.process, size.lowest));
        let lasts = |ns: u64| ns as f64 >= LEAST_SHARE * evidence.duration_ns as f64;
        let whole = steady_growth(&sizes, evidence).filter(|(_, _, ns, _)| lasts(*ns));
        // Whoever looks at the past chooses a wide window, and a process that has grown is often gone.
        let part = || steady_growth(&rise_to_peak(&sizes)?, evidence);
        whole.or_else(|| {
            part().filter(|(bytes, ..)| evidence.options.is_history && *bytes >= LARGE_BYTES)
        })
    });
    let (bytes, final_bytes, ns, process) = steady.max()?;

    let mut stacks = held(process, evidence);
    if evidence.options.is_history && total(&stacks) < bytes as f64 / 2.0 {
        stacks = stacks_by(process, evidence, |[_, added]| added);
    }
    let code = Culprit::of(&stacks)?;
    let share = code.share;
    let its_bytes = share * total(&stacks);
    let has_collected_heap = stacks.iter().any(|(stack, _)| stack.has_collected_heap);
    let least = if has_collected_heap { LEAST_COLLECTED_BYTES } else { LEAST_BYTES };
    if its_bytes.min(bytes as f64) < least || (has_collected_heap && !code.is_own) {
        return None;
    }
    let runner_up = runner_up(&code, &stacks).map(Box::new);
    let subject = Subject::Growth { bytes, final_bytes, ns, has_collected_heap, runner_up };
    Finding::new(subject, vec![Link::new(process, Cause::Memory, share, Some(code))])
}

/// Returns the function that has added the most after `first`, with its share of all the stacks.
/// A page counts for the code that touched it first, which may have freed it for the other to keep.
fn runner_up(first: &Culprit, stacks: &[Weighted]) -> Option<Culprit> {
    let (own, others): (Vec<_>, Vec<_>) =
        stacks.iter().cloned().partition(|(code, _)| first.is_among(&code.own));
    let second = Culprit::own(&others).filter(|_| first.is_own)?;
    let is_caller = own.iter().any(|(code, _)| second.is_among(&code.own));
    let share = second.share * with_stacks(&others) / with_stacks(stacks);
    (share >= RUNNER_UP_SHARE && !is_caller).then_some(Culprit { share, ..second })
}

/// Returns the growth over these sizes, the last size, the time and the process, if it is steady.
fn steady_growth(sizes: &[Size], evidence: &Evidence) -> Option<(u64, u64, u64, Task)> {
    let (first, last) = sizes.first().zip(sizes.last())?;
    let span = (last.quarter - first.quarter).saturating_add(1);
    let lowest = |third: u64| {
        let is_within =
            |size: &&Size| (size.quarter - first.quarter).saturating_mul(3) / span == third;
        sizes.iter().filter(is_within).map(|size| size.lowest as f64).min_by(f64::total_cmp)
    };
    let bytes = last.last.checked_sub(first.lowest)?;
    let step = STEP_SHARE * bytes as f64;
    let ns = span.saturating_mul(QUARTER_NS).min(evidence.duration_ns);
    let is_steady = lowest(1)? > lowest(0)? + step && lowest(2)? > lowest(1)? + step;
    is_steady.then_some((bytes, last.last, ns, last.process))
}

/// Returns the sizes from the last that was near the bottom to the first that was near the peak.
fn rise_to_peak(sizes: &[Size]) -> Option<Vec<Size>> {
    let (top, peak) =
        sizes.iter().map(|size| size.highest).enumerate().max_by_key(|entry| entry.1)?;
    let near = (STEP_SHARE * peak as f64) as u64;
    let top = sizes[..=top].iter().position(|size| size.highest >= peak - near)?;
    let bottom = sizes[..top].iter().map(|size| size.lowest).min()?;
    let start = sizes[..top].iter().rposition(|size| size.lowest <= bottom.saturating_add(near))?;
    // A process that ends at its peak has 0 for its last and its lowest size there.
    let end = Size { lowest: peak, last: peak, ..sizes[top] };
    Some(sizes[start..top].iter().copied().chain([end]).collect())
}

/// Returns the stacks that have added what a process still holds.
pub fn held(process: Task, evidence: &Evidence) -> Vec<Weighted> {
    stacks_by(process, evidence, |[held, _]| held)
}

fn stacks_by(process: Task, evidence: &Evidence, bytes: fn([u64; 2]) -> u64) -> Vec<Weighted> {
    let rows = evidence.tables.rows::<AddedBy, 2>().map(|(key, values)| (key, bytes(values)));
    let own =
        rows.filter(|(key, bytes)| key.process.identity() == process.identity() && *bytes > 0);
    own.map(|(key, bytes)| (evidence.codes.get(key.stack), bytes as f64)).collect()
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
