//! The options of `attach` and `run` that say how requests are traced.

use super::Usage;
use crate::collectors::requests::{COLLECTOR, Route};
use crate::model::plan::{Backend, Plan};

#[derive(clap::Args)]
pub struct RequestOptions {
    /// Also trace the local processes that the targets wait for, such as a database, and so on
    /// down the chain
    #[arg(long)]
    follow: bool,
    /// Do not read the contents of requests; they are still timed, and named by port and peer
    #[arg(long)]
    no_payload: bool,
    /// Group the HTTP paths that match a pattern, such as /users/{name} (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = parse_route)]
    route: Vec<String>,
}

/// Checks a pattern of `--route`.
pub fn parse_route(pattern: &str) -> Result<String, String> {
    Route::parse(pattern).map(|_| pattern.into())
}

impl RequestOptions {
    /// Puts the options into a plan that is otherwise complete. Fails if one could have no effect.
    pub fn apply(self, plan: &mut Plan) -> Result<(), Usage> {
        self.check(plan).map_err(Usage)?;
        // Whoever gives a route wants the report, and would not have it skipped.
        if !self.route.is_empty() {
            plan.needs.options.optional.retain(|name| name != COLLECTOR.name);
        }
        plan.targets.follow_waits = self.follow;
        plan.needs.no_payload = self.no_payload;
        plan.needs.options.routes.clone_from(&self.route);
        plan.needs.routes = self.route;
        Ok(())
    }

    fn check(&self, plan: &Plan) -> Result<(), String> {
        let has_routes = !self.route.is_empty();
        let options =
            [(self.follow, "--follow"), (self.no_payload, "--no-payload"), (has_routes, "--route")];
        let mut given = options.into_iter().filter(|(is_given, _)| *is_given).map(|(_, name)| name);
        // The summary, too, sees who ends a wait.
        let serves_summary = |option: &str| option == "--follow" && plan.needs.has("summary");
        let unused =
            given.clone().find(|option| !plan.needs.has(COLLECTOR.name) && !serves_summary(option));
        if let Some(option) = given.next().filter(|_| plan.backend == Backend::Dtrace) {
            Err(format!("DTrace cannot give {option}: tracer has it only for eBPF, on Linux"))
        } else if let Some(option) = unused {
            let names = Vec::from_iter(plan.needs.collectors.iter().map(String::as_str)).join(",");
            Err(format!("{option} has no effect on {names}; add -c {}", COLLECTOR.name))
        } else if has_routes && self.no_payload {
            Err("--route has no effect with --no-payload, which reads no paths; leave one out"
                .into())
        } else if self.follow && !plan.targets.tids.is_empty() {
            Err("--follow has no effect with --tid, which rules out all other threads; \
                 give the process's pid"
                .into())
        } else if self.follow && plan.targets.all {
            Err("--follow has no effect with --all, which traces every process; leave it out"
                .into())
        } else {
            Ok(())
        }
    }
}

#[test]
fn there_is_nobody_to_follow_among_all_processes_or_given_threads() {
    use crate::model::plan::{Needs, Targets};

    let refusal = |targets| {
        let needs = Needs::of([COLLECTOR.name], Default::default());
        let options = RequestOptions { follow: true, no_payload: false, route: Vec::new() };
        options.check(&Plan { backend: Backend::Ebpf, targets, needs, ..Plan::default() }).err()
    };
    assert_eq!(refusal(Targets::default()), None);
    assert!(refusal(Targets { all: true, ..Targets::default() }).unwrap().contains("--all"));
    assert!(refusal(Targets { tids: [7].into(), ..Targets::default() }).unwrap().contains("--tid"));
}
