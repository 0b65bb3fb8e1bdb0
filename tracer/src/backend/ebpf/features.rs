//! The list of what the kernel programs can do.

use anyhow::Result;

use super::clock::Clock;
use super::probes::Probes;
use super::reader::{Opened, Reader};
use super::setup::Setup;
use super::targets::Selection;
use super::{calls, groups, host, python, stacks, summary, timeline, wakeup};
use crate::model::plan::Plan;

const USUAL_SPARE_THREADS: u32 = 32_768;

/// Each adds the settings, maps, hooks and programs that the plan needs of it.
const SETUPS: [fn(&Plan, &mut Setup); 7] = [
    calls::set_up,
    timeline::set_up,
    stacks::set_up,
    python::set_up,
    summary::set_up,
    wakeup::set_up,
    groups::set_up,
];

/// Those whose counts are read for each snapshot, in the order of their notes. The timeline and
/// the stacks have threads of their own instead.
const READERS: [fn(&mut Probes, &Plan, Clock) -> Opened; 4] =
    [calls::open, python::open, summary::open, wakeup::open];

/// Loads what the plan needs. Nothing is attached yet.
pub fn load(plan: &Plan, selection: &Selection) -> Result<Probes> {
    let spare_threads = plan.spare_threads.unwrap_or(USUAL_SPARE_THREADS);
    let mut setup = Setup::new(spare_threads + host::existing_threads().unwrap_or(0));
    SETUPS.iter().for_each(|set_up| set_up(plan, &mut setup));
    selection.set_up(&mut setup);
    Probes::load(setup)
}

/// Takes the maps of the features that the plan uses.
pub fn open_readers(
    probes: &mut Probes,
    plan: &Plan,
    clock: Clock,
) -> Result<Vec<Box<dyn Reader>>> {
    READERS.iter().filter_map(|open| open(probes, plan, clock).transpose()).collect()
}
