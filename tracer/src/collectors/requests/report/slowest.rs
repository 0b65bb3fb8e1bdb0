//! Choosing the requests whose paths are shown.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::names::Names;
use super::places::{Detail, Place, Places};
use crate::collectors::requests::path::{self, State};
use crate::collectors::requests::tables::{Example, Kind, Slow};
use crate::model::options::WakeupNeeds;
use crate::model::quality::Quality;
use crate::model::table::Tables;

/// Of the finished requests, and of the unfinished ones.
const MAX_PATHS: usize = 1000;

/// A row of [`Slow`], in words.
pub struct SlowRequest {
    pub kind: Kind,
    pub started_ns: u64,
    pub duration_ns: u64,
    pub is_error: bool,
    pub is_unfinished: bool,
    pub is_lower_bound: bool,
    pub path: Vec<Step>,
}

/// A [`path::Step`], in words.
#[derive(Clone)]
pub struct Step {
    pub place: Place,
    pub tid: Option<u32>,
    pub ns: u64,
    pub times: u32,
    /// It rests on a guess, or a step around it does.
    pub is_inferred: bool,
    pub inner: Vec<Step>,
}

impl Step {
    /// Returns what it is doing, with the name of its call and the number of steps merged in it.
    pub fn title(&self) -> String {
        let times = if self.times > 1 { format!(" x{}", self.times) } else { String::new() };
        self.place.doing.with_call() + &times
    }
}

/// Returns the requests that `--explain` and `--threshold` ask for, and the unfinished ones that
/// are at least as long as those. The longest is first.
pub fn choose(
    tables: &Tables,
    needs: WakeupNeeds,
    names: &Names,
    places: &mut Places,
    quality: &mut Quality,
) -> Vec<SlowRequest> {
    let rank = |slow: &&Slow| (Reverse(slow.duration_ns), slow.started_ns);
    let mut all: Vec<_> = tables.rows::<Slow, 0>().map(|(slow, _)| slow).collect();
    all.sort_by_key(rank);
    let (mut unfinished, mut finished): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|slow| slow.is_unfinished);

    let wanted = |longest_first: &[&Slow]| {
        let is_over = |slow: &&Slow| needs.threshold_ns.is_some_and(|ns| slow.duration_ns > ns);
        longest_first.partition_point(is_over).max(needs.explain as usize)
    };
    finished.truncate(wanted(&finished));
    match finished.last() {
        Some(shortest) => {
            let least_ns = needs.threshold_ns.unwrap_or(u64::MAX).min(shortest.duration_ns);
            unfinished.retain(|slow| slow.duration_ns >= least_ns);
        }
        None => unfinished.truncate(wanted(&unfinished)),
    }
    if finished.len().max(unfinished.len()) > MAX_PATHS {
        quality.note(format!(
            "of the slow requests, only the {MAX_PATHS} longest have a path; raise --threshold"
        ));
    }
    let kept = [finished, unfinished].into_iter().flat_map(|all| all.into_iter().take(MAX_PATHS));
    let mut chosen: Vec<_> = kept.collect();
    chosen.sort_by_key(rank);
    chosen.into_iter().map(|slow| describe(slow, names, places)).collect()
}

/// Returns the slowest that has a path of each name that has none among `chosen`. The longest is first.
pub fn examples(
    tables: &Tables,
    chosen: &[SlowRequest],
    names: &Names,
    places: &mut Places,
) -> Vec<SlowRequest> {
    let sampled = tables.rows::<Example, 0>().map(|(Example(slow), _)| slow);
    let mut all = Vec::from_iter(tables.rows::<Slow, 0>().map(|(slow, _)| slow).chain(sampled));
    all.sort_by_key(|slow| (Reverse(slow.duration_ns), slow.started_ns));
    let subject = |kind: &Kind| (kind.role, kind.process.comm, kind.name.clone());
    let mut seen = BTreeSet::from_iter(chosen.iter().map(|request| subject(&request.kind)));
    all.retain(|slow| seen.insert(subject(&names.kind(&slow.kind))));
    all.into_iter().take(MAX_PATHS).map(|slow| describe(slow, names, places)).collect()
}

fn describe(slow: &Slow, names: &Names, places: &mut Places) -> SlowRequest {
    SlowRequest {
        kind: names.kind(&slow.kind),
        started_ns: slow.started_ns,
        duration_ns: slow.duration_ns,
        is_error: slow.is_error,
        is_unfinished: slow.is_unfinished,
        is_lower_bound: slow.is_lower_bound,
        path: describe_steps(&slow.path, false, places),
    }
}

fn describe_steps(steps: &[path::Step], is_in_guess: bool, places: &mut Places) -> Vec<Step> {
    let describe = |step: &path::Step| {
        let is_inferred = is_in_guess || step.is_inferred || step.place.state == State::Unknown;
        Step {
            place: places.describe(&step.place, Detail::Exact),
            tid: Some(step.tid).filter(|tid| *tid != 0),
            ns: step.ns,
            times: step.times,
            is_inferred,
            inner: describe_steps(&step.inner, is_inferred, places),
        }
    };
    steps.iter().map(describe).collect()
}
