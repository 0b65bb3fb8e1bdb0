//! Starting a backend with the parts of the collectors that it is to serve.

#[cfg(test)]
mod tests;

use anyhow::Result;

#[cfg(target_os = "linux")]
use crate::backend::ebpf;
use crate::backend::{Feed, NotStarted, Sink, dtrace};
use crate::collectors;
use crate::model::input::Input;
use crate::model::plan::{Backend, Plan};

/// Starts the plan's backend on a thread of its own. A failure to start arrives in the feed, and so
/// does the word that an optional collector was skipped.
pub fn start(plan: Plan) -> Feed {
    Feed::spawn(move |sink, requests| match plan.backend {
        #[cfg(target_os = "linux")]
        Backend::Ebpf => with_or_without_optional(plan, sink, |plan| {
            ebpf::trace(plan, collectors::set_up_ebpf, sink, &requests)
        }),
        #[cfg(not(target_os = "linux"))]
        Backend::Ebpf => crate::backend::require_essentials(&crate::backend::checks(plan.backend)),
        Backend::Dtrace => {
            let (plan, skipped) = fit_to_dtrace(plan);
            skipped.into_iter().for_each(|input| drop(sink.send(Ok(input))));
            dtrace::trace(plan, &dtrace_parts(), sink, &requests)
        }
    })
}

/// Runs a session. If that cannot start, it drops the optional collectors one by one, the last first.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
fn with_or_without_optional(
    mut plan: Plan,
    sink: &Sink,
    trace: impl Fn(&Plan) -> Result<()>,
) -> Result<()> {
    loop {
        let error = match trace(&plan) {
            Err(error) if error.is::<NotStarted>() => error,
            result => return result,
        };
        let Some(collector) = plan.needs.options.optional.pop() else { return Err(error) };
        // The verifier's log can follow, and asking for the collector shows it.
        let reason = error.to_string().lines().next().unwrap_or_default().into();
        plan.needs.collectors.remove(&collector);
        let _ = sink.send(Ok(Input::Skipped { collector, reason }));
    }
}

/// Takes the optional collectors that DTrace cannot give out of a plan, and says which they were.
fn fit_to_dtrace(mut plan: Plan) -> (Plan, Vec<Input>) {
    let dialect = dtrace::Dialect::of(&plan);
    let mut skipped = Vec::new();
    for (name, part) in dtrace_parts() {
        if let Some(reason) = part.refusal_on(dialect)
            && plan.needs.options.is_optional(name)
        {
            plan.needs.collectors.remove(name);
            skipped.push(Input::Skipped { collector: name.into(), reason: reason.into() });
        }
    }
    (plan, skipped)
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
    dtrace::script_for(&fit_to_dtrace(plan.clone()).0, &dtrace_parts())
}

fn dtrace_parts() -> Vec<(&'static str, &'static dtrace::Part)> {
    collectors::all().map(|collector| (collector.name, &collector.dtrace)).collect()
}
