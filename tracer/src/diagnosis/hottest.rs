//! The stacks in which threads have spent the most time, on a CPU or off it.

use super::causes::Cause;
use super::chain::Piece;
use super::evidence::{Evidence, ranked};
use super::threads::is_work;
use crate::collectors::requests::path::Place;
use crate::collectors::requests::report::places::{Detail, Places};
use crate::collectors::summary::account::ThreadAccount;
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::Sum;
use crate::runtimes::code::{Code, full_label};

/// So many of a stack's innermost functions tell it from others.
const FRAMES: usize = 5;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct HotStack {
    /// It is a wait for work.
    pub is_idle: bool,
    /// As it follows "it is".
    pub doing: String,
    /// The innermost first. They are the program's own and the one that those call, if it has any.
    pub frames: Vec<String>,
}

/// Returns the stacks of these threads with their times: the longest first, and the idle ones last.
pub fn stacks(
    sum: &Sum,
    threads: &[ThreadAccount],
    options: &Options,
    ns: u64,
) -> Vec<(HotStack, u64)> {
    let evidence = Evidence::new(sum, threads, options, &Quality::default(), ns);
    let mut places = Places::new(&sum.names, &evidence.names);
    let [running_ns, sampled_ns] = [false, true].map(|needs_stack| {
        let runs = evidence.own_steps().filter(|(place, _)| place.state.is_running());
        runs.filter(|(place, _)| place.stack.is_some() || !needs_stack)
            .map(|(_, ns)| ns)
            .sum::<f64>()
    });
    // A run that is too short to have a sample is taken to be like those that have.
    let scale = |place: &Place| match place.stack {
        _ if !place.state.is_running() || sampled_ns == 0.0 => 1.0,
        Some(_) => running_ns / sampled_ns,
        None => 0.0,
    };
    let all = evidence.paths.values().flatten().map(|share| {
        let piece = Piece::new(*share, false, &evidence);
        let place = places.describe(&share.places[0], Detail::Common);
        let may_be_idle = !share.places[0].state.is_running()
            && !matches!(piece.cause, Cause::Sleep | Cause::Lock);
        let stack = HotStack {
            is_idle: may_be_idle && !is_work(&piece, &evidence),
            doing: place.doing.with_call(),
            frames: telling_frames(&place.code),
        };
        (stack, share.ns * scale(&share.places[0]))
    });
    let mut all = Vec::from_iter(ranked(all).into_iter().map(|(stack, ns)| (stack, ns as u64)));
    all.retain(|(_, ns)| *ns > 0);
    all.sort_by_key(|(stack, _)| stack.is_idle);
    all
}

fn telling_frames(code: &Code) -> Vec<String> {
    match code.own.is_empty() {
        true => code.labels.iter().rev().take(FRAMES).cloned().collect(),
        false => code.library.iter().chain(&code.own).take(FRAMES).map(full_label).collect(),
    }
}
