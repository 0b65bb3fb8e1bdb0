//! Paths as a profile: each stack is a path's code, with what it was doing on top.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::names::{Names, shortened};
use super::places::{Detail, Places};
use crate::collectors::requests::path::Place;
use crate::collectors::requests::tables::{Durations, Role, Sampled, SampledTime};
use crate::model::name::Comm;
use crate::model::profile::{Frame, FrameKind, Measure, Numbering, Profile, ProfileKind, Stack};
use crate::model::slice::{self, Sum};
use crate::model::tag::Tag;
use crate::runtimes::code::own_frames;

const KIND: ProfileKind = ProfileKind {
    tag: Tag::new("paths"),
    title: "Where the time of requests went",
    measure: Measure::Of("nanoseconds"),
};

const UNSAMPLED: &str = "[not sampled]";

/// Returns the time of the finished requests by their sampled paths. Each bucket of durations is sampled at a
/// rate of its own, and is scaled up to its whole count.
pub fn of_requests(sum: &Sum, names: &Names, places: &mut Places) -> Profile {
    let counts = HashMap::from_iter(sum.tables.rows::<Durations, 1>());
    let sampled = HashMap::from_iter(sum.tables.rows().map(|(Sampled(of), [count])| (of, count)));
    let name_of =
        |of: &Durations| Frame::marker(&shortened(&names.name(of.kind.protocol, &of.kind.name)));
    let mut frames = Numbering::default();
    let mut values = BTreeMap::<(Comm, Arc<[u32]>), u64>::new();
    for (SampledTime { of, places: path }, [ns]) in sum.tables.rows() {
        let Some(([count], sampled)) = counts.get(of).zip(sampled.get(of)) else { continue };
        let mut stack = vec![name_of(of)];
        add_path(path, &sum.names, places, &mut stack);
        let stack = stack.into_iter().map(|frame| frames.number(frame)).collect();
        let scale = *count as f64 / (*sampled).max(1) as f64;
        let value = values.entry((of.kind.process.comm, stack)).or_default();
        *value = value.saturating_add((ns as f64 * scale) as u64);
    }
    // A server's calls have no paths of their own, as they are in those of its requests.
    let is_unsampled = |of: &Durations| of.kind.role == Role::Server && !sampled.contains_key(of);
    for (of, [_, ns]) in sum.tables.rows::<Durations, 2>().filter(|(of, _)| is_unsampled(of)) {
        let stack = [name_of(of), Frame::marker(UNSAMPLED)].map(|frame| frames.number(frame));
        *values.entry((of.kind.process.comm, stack.into())).or_default() += ns;
    }
    let frames = frames.take_new();
    let stacks = values.into_iter().filter(|(_, ns)| *ns > 0).map(|((process, frames), ns)| {
        (Stack { process: Some(process), thread: None, frames }, ns)
    });
    // The program's own stacks say what is a runtime's, as a path goes through several programs.
    let is_own = own_frames(&sum.names.frames, sum.names.stacks.iter());
    let is_own = HashMap::from_iter(sum.names.frames.iter().zip(is_own));
    Profile {
        kind: KIND,
        frequency: None,
        own_frames: frames.iter().map(|frame| is_own.get(frame) == Some(&true)).collect(),
        frames,
        stacks: stacks.collect(),
        activities: Vec::new(),
        idle_stacks: Vec::new(),
        weight: Default::default(),
        top: None,
    }
}

fn add_path(path: &[Place], names: &slice::Names, places: &mut Places, stack: &mut Vec<Frame>) {
    for (depth, place) in path.iter().enumerate() {
        if depth > 0 && place.process.comm != path[depth - 1].process.comm {
            stack.push(Frame::marker(&format!("[in {}]", place.process.comm)));
        }
        let numbers = place.stack.and_then(|number| names.stacks.get(number as usize));
        let numbers = numbers.iter().flat_map(|stack| stack.frames.iter());
        let frames = numbers.filter_map(|number| names.frames.get(*number as usize));
        stack.extend(frames.filter(|frame| frame.kind != FrameKind::Kernel).cloned());
        let doing = places.describe(place, Detail::Common).doing;
        stack.push(Frame::marker(&format!("[{}]", doing.with_call())));
    }
}
