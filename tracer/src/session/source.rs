//! Starting a backend with the parts of the collectors that it is to serve.

#[cfg(test)]
mod tests;

use anyhow::Result;

#[cfg(target_os = "linux")]
use crate::backend::ebpf;
use crate::backend::{Feed, dtrace};
use crate::collectors;
use crate::model::plan::{Backend, Plan};

/// Starts the plan's backend on a thread of its own. A failure to start arrives in the feed.
pub fn start(plan: Plan) -> Feed {
    Feed::spawn(move |sink, requests| match plan.backend {
        #[cfg(target_os = "linux")]
        Backend::Ebpf => ebpf::trace(&plan, collectors::set_up_ebpf, sink, &requests),
        #[cfg(not(target_os = "linux"))]
        Backend::Ebpf => crate::backend::require_essentials(&crate::backend::checks(plan.backend)),
        Backend::Dtrace => dtrace::trace(plan, &dtrace_parts(), sink, &requests),
    })
}

/// Refuses what the backend could not do on any machine of this kind.
pub fn check(plan: &Plan) -> Result<()> {
    match plan.backend {
        #[cfg(target_os = "linux")]
        Backend::Ebpf => plan.targets.rules.iter().try_for_each(ebpf::check_rules),
        #[cfg(not(target_os = "linux"))]
        Backend::Ebpf => crate::backend::require_essentials(&crate::backend::checks(plan.backend)),
        Backend::Dtrace => dtrace_script(plan).map(drop),
    }
}

/// Returns the D program that the DTrace backend would run for a plan.
pub fn dtrace_script(plan: &Plan) -> Result<String> {
    dtrace::script_for(plan, &dtrace_parts())
}

fn dtrace_parts() -> Vec<(&'static str, &'static dtrace::Part)> {
    collectors::all().map(|collector| (collector.name, &collector.dtrace)).collect()
}
