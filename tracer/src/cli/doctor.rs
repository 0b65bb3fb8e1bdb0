//! `tracer doctor`: what works on this machine, found by trying it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::status;
use crate::backend::dtrace::Dialect;
use crate::backend::{self, Check};
use crate::collector::Collector;
use crate::collectors;
use crate::model::options::Options;
use crate::model::plan::{Backend, Needs, Plan};
use crate::session::source;

/// Check what works on this machine, and say how to fix what does not
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sudo tracer doctor\n  sudo tracer doctor -f json")]
pub struct Doctor {
    /// The format of the findings
    #[arg(short, long, value_parser = ["text", "json"], default_value = "text")]
    format: String,
    /// The backend to try
    #[arg(long, value_enum, default_value_t)]
    backend: Backend,
}

impl Doctor {
    /// Checks the machine, tries each collector, and prints the findings. Returns a failing exit
    /// status if a collector that this system should support does not work.
    pub fn execute(self) -> Result<u8> {
        let machine = backend::checks(self.backend);
        let blocked = machine.iter().any(|check| check.essential && check.hint.is_some());
        let collectors: Vec<_> = collectors::all()
            .filter(|collector| !collector.is_imported)
            .map(|collector| try_collector(collector, self.backend, blocked))
            .collect();
        let works = collectors.iter().all(|check| check.hint.is_none() || !check.essential);

        let report = if self.format == "json" {
            let list = |checks: &[Check]| checks.iter().map(to_json).collect::<Vec<_>>();
            let all = json!({"schema": 1, "ok": works, "checks": list(&machine), "collectors": list(&collectors)});
            format!("{all:#}\n")
        } else {
            format!("Machine\n{}\nCollectors\n{}", to_text(&machine), to_text(&collectors))
        };
        match io::stdout().write_all(report.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(if works { 0 } else { status::FAILED }),
        }
    }
}

/// Loads and attaches the collector's probes, with no target. One that the system never has is no
/// failure.
fn try_collector(collector: &Collector, backend: Backend, blocked: bool) -> Check {
    let check = |found: &str, hint| Check {
        name: collector.name,
        found: found.into(),
        hint,
        essential: true,
    };
    if let Some(reason) =
        collector.dtrace.refusal_on(Dialect::native()).filter(|_| backend == Backend::Dtrace)
    {
        return Check { essential: false, ..check(reason, Some(String::new())) };
    }
    if blocked {
        return check("not tried", Some(String::new()));
    }
    let needs = Needs::of([collector.name], Options { latency: true, ..Options::DEFAULT });
    let feed =
        source::start(Plan { backend, needs, duration: Some(Duration::ZERO), ..Plan::default() });
    match feed.inputs.iter().find_map(Result::err) {
        None => check("its probes load and attach", None),
        Some(error) => check("does not work", Some(format!("{error:#}"))),
    }
}

fn to_json(check: &Check) -> serde_json::Value {
    let hint = check.hint.as_ref().filter(|hint| !hint.is_empty());
    json!({"name": check.name, "ok": check.hint.is_none(), "found": check.found, "cure": hint})
}

fn to_text(checks: &[Check]) -> String {
    let line = |Check { name, found, hint, .. }: &Check| match hint.as_deref() {
        None => format!("  ok    {name:15} {found}\n"),
        Some("") => format!("  -     {name:15} {found}\n"),
        Some(hint) => format!("  FAIL  {name:15} {found}\n{:24}cure: {hint}\n", ""),
    };
    checks.iter().map(line).collect()
}
