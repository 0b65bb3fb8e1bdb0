//! What the history keeps of requests: all counts, and the paths that have most of the time.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::path::{Place, State};
use super::tables::{Durations, Kind, Sampled, SampledTime, Slow, ThreadTime};
use crate::model::table::{Table, Tables};

/// The smallest steps of a path are most of its rows. They become one, up to one part in so many of its
/// time.
const SMALL_PART: u64 = 10;
const SLOWEST: usize = 3;
/// Of each kind, the paths of so many buckets of durations stay: those with the most time.
const SAMPLED_BUCKETS: usize = 4;

/// Merges the smallest steps of each thread, and of each bucket of requests, into one that is unknown.
pub fn merge_small_steps(tables: &mut Tables) {
    let unknown =
        |places: &[Place]| vec![Place { state: State::Unknown, stack: None, ..places[0] }];
    let to_request =
        |key: &SampledTime| SampledTime { of: key.of.clone(), places: unknown(&key.places) };
    merge_smallest(tables, |key: &SampledTime| key.of.clone(), 0, to_request);
    // A thread's largest step is mostly its wait for work, beside which all of its work is small.
    let to_thread = |key: &ThreadTime| ThreadTime { places: unknown(&key.places), ..*key };
    merge_smallest(tables, |key: &ThreadTime| (key.process, key.tid), 1, to_thread);
}

/// The part is of the time that the rows of one path have, without so many of its `largest`.
fn merge_smallest<T: Table, P: Eq + Hash>(
    tables: &mut Tables,
    path_of: impl Fn(&T) -> P,
    largest: usize,
    merged: impl Fn(&T) -> T,
) {
    let mut paths = HashMap::<P, Vec<_>>::default();
    tables
        .rows::<T, 1>()
        .for_each(|(key, [ns])| paths.entry(path_of(key)).or_default().push((key, ns)));
    let mut small = HashSet::default();
    let mut sums = Vec::new();
    for mut steps in paths.into_values() {
        steps.sort_unstable_by_key(|(_, ns)| *ns);
        let allowed_ns =
            steps.iter().rev().skip(largest).map(|(_, ns)| ns).sum::<u64>() / SMALL_PART;
        let sum = merged(steps[0].0);
        // What has been merged before counts towards the part.
        let earlier_ns: u64 = steps.extract_if(.., |(key, _)| **key == sum).map(|(_, ns)| ns).sum();
        let mut merged_ns = 0;
        for (key, ns) in steps {
            if earlier_ns + merged_ns + ns > allowed_ns {
                break;
            }
            merged_ns += ns;
            small.insert(key.clone());
        }
        sums.push((sum, merged_ns));
    }
    tables.retain(|key: &T| !small.contains(key));
    sums.into_iter().for_each(|(key, ns)| tables.add(key, [ns]));
}

/// Takes all but a few of the requests' paths out of tables that are the sum of several slices.
pub fn thin(tables: &mut Tables) {
    let mut durations = Vec::from_iter(tables.rows::<Slow, 0>().map(|(slow, _)| slow.duration_ns));
    durations.sort_unstable_by_key(|ns| Reverse(*ns));
    if let Some(&too_short) = durations.get(SLOWEST) {
        tables.retain(|slow: &Slow| slow.duration_ns > too_short);
    }

    let sampled = HashSet::from_iter(tables.rows::<Sampled, 0>().map(|(Sampled(of), _)| of));
    let mut buckets = HashMap::<&Kind, Vec<_>>::default();
    for (of, [_, ns]) in tables.rows::<Durations, 2>().filter(|(of, _)| sampled.contains(of)) {
        buckets.entry(&of.kind).or_default().push((of, ns));
    }
    let mut kept = HashSet::default();
    for mut of_kind in buckets.into_values() {
        of_kind.sort_unstable_by_key(|(of, ns)| (Reverse(*ns), of.bucket));
        // The slowest bucket may be all that says why a few requests were slow.
        kept.extend(of_kind.iter().map(|(of, _)| *of).max_by_key(|of| of.bucket).cloned());
        kept.extend(of_kind.into_iter().take(SAMPLED_BUCKETS).map(|(of, _)| of.clone()));
    }
    tables.retain(|Sampled(of)| kept.contains(of));
    tables.retain(|SampledTime { of, .. }| kept.contains(of));
    merge_small_steps(tables);
}
