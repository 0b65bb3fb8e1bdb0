//! From a plan to the loaded object.

use anyhow::Result;
use zerocopy::IntoBytes;

use super::hook::Program;
use super::probes::{Probes, kernel_btf};
use super::setup::{SetUp, Setup};
use super::targets::{self, Selection};
use super::{config, groups, host, recorder, stacks};
use crate::model::cost::ProbeCost;
use crate::model::plan::{Needs, Plan};

const USUAL_SPARE_THREADS: u32 = 32_768;

/// Returns all that it takes to collect these needs for the plan's targets. `uses_recorder` keeps
/// the flight recorder going whether or not a collector asks for it.
pub fn setup_for<'a>(
    plan: &Plan,
    set_up: SetUp,
    needs: impl IntoIterator<Item = &'a Needs>,
    uses_recorder: bool,
) -> Setup {
    let mut setup = Setup::new(set_up, needs, plan.targets.may_run_already());
    let spare_threads = plan.spare_threads.unwrap_or(USUAL_SPARE_THREADS);
    let max_threads = spare_threads + host::existing_threads().unwrap_or(0);
    setup.map_sizes.insert("THREADS", max_threads);
    if plan.targets.rules.is_some() {
        groups::set_up(&mut setup, max_threads);
    }
    if plan.measures_cost {
        setup.count("PROBE_COSTS", 0, |gain, tables| {
            tables.add(ProbeCost(gain.detail as u8), [gain.amount])
        });
    }
    setup.uses_recorder |= uses_recorder;
    setup.programs.extend(setup.flushes_threads.then_some(Program::Scan("flush_threads")));
    recorder::set_up(&mut setup);
    stacks::set_up(&mut setup);
    targets::set_up(&plan.targets, &mut setup);
    setup
}

/// Creates the maps for all that the plan needs or may come to need, and returns that setup too.
/// Without rules, it also installs the selectors. No program is loaded yet.
pub fn create(plan: &Plan, set_up: SetUp) -> Result<(Probes, Setup)> {
    let selection = Selection::new(&plan.targets)?;
    let mut setup = setup_for(plan, set_up, plan.reserve.iter().chain([&plan.needs]), false);
    selection.size_maps(&mut setup);
    setup.number_switches();
    config::describe_machine(&mut setup, &kernel_btf()?)?;
    setup.settings.insert("CONFIG", setup.config.as_bytes().into());
    let mut probes = Probes::new(&setup.settings, &setup.map_sizes)?;
    if plan.targets.rules.is_none() {
        selection.install(&mut probes)?;
    }
    Ok((probes, setup))
}
