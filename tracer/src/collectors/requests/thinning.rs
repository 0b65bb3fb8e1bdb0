//! What old history keeps of requests: all counts, and fewer paths.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::tables::{Durations, Kind, Sampled, SampledTime, Slow};
use crate::model::table::Tables;

const SLOWEST: usize = 3;
/// Of each kind, the paths of so many buckets of durations stay: those with the most time.
const SAMPLED_BUCKETS: usize = 4;

/// Takes the other paths out of the tables.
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
}
