//! The walkers of the runtimes that have managed frames.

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
    let _ = (layout, rule, cursor, target);
    None
}
