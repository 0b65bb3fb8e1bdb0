//! The walkers of the runtimes that have managed frames.

pub mod arm64;
pub mod go;
pub mod java;
pub mod node;

use crate::unwind::{Rule, Step};
use crate::walk::{Cursor, Layout, Target};

/// Takes a step with the walker of the process's runtime; see [`crate::walk::Walker::step`].
#[inline(always)]
pub fn step(
    layout: &Layout,
    rule: &Rule,
    cursor: &mut Cursor,
    target: &impl Target,
) -> Option<Step> {
    layout
        .step_as::<node::V8>(rule, cursor, target)
        .or_else(|| layout.step_as::<java::HotSpot>(rule, cursor, target))
        .or_else(|| layout.step_as::<go::Go>(rule, cursor, target))
}
