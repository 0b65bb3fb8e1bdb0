//! Choosing the function to name: the innermost of the program's own that much of the time is in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::evidence::{Weighted, heaviest, ranked, total};
use crate::model::profile::{Frame, FrameKind};

/// A function is named if the stacks through it have this share of those that have any.
const LEAST_SHARE: f64 = 0.4;
/// Own code is named if it has this share of all stacks. A library's function stands in otherwise.
const LEAST_OWN_SHARE: f64 = 0.1;
/// That needs this share, or it may be the only one with a name in a stripped program.
const LEAST_LIBRARY_SHARE: f64 = 0.25;
/// A helper that many functions use says little without them.
const CALLERS: usize = 2;

#[derive(Clone)]
pub struct Culprit {
    /// With the line that has the most time.
    pub function: Frame,
    pub is_own: bool,
    /// That of the stacks through it, among all.
    pub share: f64,
    /// The program's own, the innermost first.
    pub callers: Vec<Frame>,
    /// The function of a library in which it spends most of that time.
    pub library: Option<Frame>,
}

/// A function, whatever its line.
pub type Key = (Option<Arc<str>>, Option<Arc<str>>);

/// Returns what tells a frame's function from others.
pub fn key(frame: &Frame) -> Key {
    (frame.function.clone(), frame.source.as_ref().map(|source| source.file.clone()))
}

/// Comprehensions, lambdas and a module's own code are found by the function around them.
fn is_nameless(frame: &Frame) -> bool {
    let is_of_runtime = matches!(frame.kind, FrameKind::Runtime(_));
    frame.begins_with(if is_of_runtime { &["<", "(anonymous)"] } else { &["{closure"] })
}

/// Returns the weight of those that have any frames.
pub fn with_stacks(stacks: &[Weighted]) -> f64 {
    total(stacks.iter().filter(|(code, _)| !code.labels.is_empty()))
}

impl Culprit {
    /// Chooses among the program's own functions, or else among all.
    pub fn of(stacks: &[Weighted]) -> Option<Self> {
        Self::own(stacks).or_else(|| {
            let function = library(stacks.iter(), LEAST_LIBRARY_SHARE * with_stacks(stacks))?;
            let is_its =
                |(code, _): &&Weighted| code.library.as_ref().map(key) == Some(key(&function));
            let share = total(stacks.iter().filter(is_its)) / with_stacks(stacks);
            Some(Self { function, is_own: false, share, callers: Vec::new(), library: None })
        })
    }

    /// Chooses among the program's own functions.
    pub fn own(stacks: &[Weighted]) -> Option<Self> {
        let known = with_stacks(stacks);
        let lists = stacks.iter().filter(|(code, _)| !code.own.is_empty()).map(|stack| {
            let named = Vec::from_iter(stack.0.own.iter().filter(|frame| !is_nameless(frame)));
            (if named.is_empty() { vec![&stack.0.own[0]] } else { named }, stack)
        });
        let lists: Vec<_> = lists.collect();
        let own = total(lists.iter().map(|(_, stack)| *stack));
        if own < LEAST_OWN_SHARE * known {
            return None;
        }

        let through = lists.iter().flat_map(|(frames, (_, weight))| {
            let functions = BTreeSet::from_iter(frames.iter().map(|frame| key(frame)));
            functions.into_iter().map(|function| (function, *weight))
        });
        let mut through = ranked(through);
        let least = (LEAST_SHARE * own).min(through.first()?.1);
        through.retain(|(_, weight)| *weight >= least);
        let candidates = BTreeMap::from_iter(through);
        // Each stack votes for the innermost candidate that it has.
        let votes = lists.iter().filter_map(|(frames, stack)| {
            let place = frames.iter().position(|frame| candidates.contains_key(&key(frame)))?;
            Some((&frames[place..], place == 0, *stack))
        });
        let votes: Vec<_> = votes.collect();
        let (chosen, _) =
            heaviest(votes.iter().map(|(frames, _, stack)| (key(frames[0]), stack.1)))?;
        let votes: Vec<_> = votes.iter().filter(|(frames, ..)| key(frames[0]) == chosen).collect();

        let line = |frames: &[&Frame]| frames[0].place().map(|(_, line)| line);
        let (best_line, _) =
            heaviest(votes.iter().map(|(frames, _, stack)| (line(frames), stack.1)))?;
        let on_line = votes.iter().filter(|(frames, ..)| line(frames) == best_line);
        let (frames, ..) = on_line.max_by(|a, b| a.2.1.total_cmp(&b.2.1))?;
        let share = candidates[&chosen] / known;
        let mut seen = BTreeSet::from([chosen]);
        let callers = frames.iter().filter(|frame| seen.insert(key(frame)) && !says_little(frame));
        let innermost = votes.iter().filter(|(_, is_innermost, _)| *is_innermost);
        let half = total(votes.iter().map(|(.., stack)| *stack)) / 2.0;
        Some(Self {
            function: frames[0].clone(),
            is_own: true,
            share,
            callers: callers.take(CALLERS).map(|frame| (*frame).clone()).collect(),
            library: library(innermost.map(|(.., stack)| *stack), half),
        })
    }

    /// Returns whether its function is among these.
    pub fn is_among(&self, frames: &[Frame]) -> bool {
        frames.iter().any(|frame| key(frame) == key(&self.function))
    }
}

/// As callers, `main` and the closures that a compiler has named say nothing.
fn says_little(frame: &Frame) -> bool {
    let last = frame.name().rsplit(['.', ':']).next().unwrap_or_default();
    let is_numbered = last.strip_prefix("func").is_some_and(|rest| rest.parse::<u32>().is_ok());
    last == "main" || is_numbered || last.starts_with("lambda$") || last.starts_with("{{closure")
}

/// Returns the function of a library that has the most weight, if that is above `least`.
fn library<'a>(stacks: impl Iterator<Item = &'a Weighted>, least: f64) -> Option<Frame> {
    let frames = stacks.filter_map(|(code, weight)| Some((code.library.as_ref()?, *weight)));
    let frames: Vec<_> = frames.collect();
    let (chosen, _) = heaviest(frames.iter().map(|(frame, weight)| (key(frame), *weight)))
        .filter(|(_, weight)| *weight > least)?;
    frames.into_iter().map(|(frame, _)| frame).find(|frame| key(frame) == chosen).cloned()
}
