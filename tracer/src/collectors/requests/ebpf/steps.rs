//! Keeping a path short.

use foldhash::HashMap;

use crate::collectors::requests::path::{State, Step};

/// With more steps than this on one level, the equal ones are merged.
const MAX_STEPS: usize = 40;

/// Merges neighbours that are the same step, and on a long level all that are. Keeps `depth`
/// levels.
pub fn tidy(mut steps: Vec<Step>, depth: usize) -> Vec<Step> {
    if depth == 0 {
        return Vec::new();
    }
    steps.retain(|step| step.ns > 0);
    steps.dedup_by(|later, first| {
        let continues = (&later.place, later.tid) == (&first.place, first.tid)
            && !matches!(later.place.state, State::Calling(_));
        if continues {
            absorb(first, later, 0);
        }
        continues
    });
    if steps.len() > MAX_STEPS {
        lend_stacks(&mut steps);
        merge_equal(&mut steps);
    }
    steps.iter_mut().for_each(|step| step.inner = tidy(std::mem::take(&mut step.inner), depth - 1));
    steps
}

/// Merges each step into the first that has its place. Steps are large, so they stay in their vector.
fn merge_equal(steps: &mut Vec<Step>) {
    let mut first_of_place = HashMap::default();
    let firsts = steps.iter().enumerate();
    let firsts = firsts.map(|(index, step)| *first_of_place.entry(&step.place).or_insert(index));
    for (index, first) in Vec::from_iter(firsts).into_iter().enumerate() {
        if let Ok([first, later]) = steps.get_disjoint_mut([first, index]) {
            absorb(first, later, later.times);
            later.ns = 0;
        }
    }
    steps.retain(|step| step.ns > 0);
}

fn absorb(first: &mut Step, later: &mut Step, times: u32) {
    if !first.inner.is_empty() || !later.inner.is_empty() {
        // The inner steps must still add up, so one without any stands for itself.
        for step in [&mut *first, later].into_iter().filter(|step| step.inner.is_empty()) {
            step.inner.push(step.clone());
        }
    }
    first.inner.append(&mut later.inner);
    first.ns += later.ns;
    first.times = first.times.saturating_add(times);
    first.is_inferred |= later.is_inferred;
    first.tid = if first.tid == later.tid { first.tid } else { 0 };
}

/// Stacks are rate-limited, so of many equal calls only some have one. The others are taken to be from
/// the same place.
fn lend_stacks(steps: &mut [Step]) {
    let is_call = |step: &Step| matches!(step.place.state, State::Calling(_));
    let known = steps.iter().filter(|step| is_call(step));
    let known = known.filter_map(|step| Some((step.place.state.clone(), step.place.stack?)));
    let known: HashMap<_, _> = known.collect();
    for step in steps.iter_mut().filter(|step| step.place.stack.is_none()) {
        step.place.stack = known.get(&step.place.state).copied();
        step.is_inferred |= step.place.stack.is_some();
    }
}
