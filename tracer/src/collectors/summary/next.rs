//! The command that would say more about a finding.

use super::causes::{Cause, Finding};
use crate::model::options::{Options, Replay};
use crate::runtimes;

/// A collector that says more about a cause.
#[derive(Clone, Copy)]
struct Lead {
    collector: &'static str,
    is_profile: bool,
}

const CPU: Lead = Lead { collector: "cpu", is_profile: true };
const OFF_CPU: Lead = Lead { collector: "offcpu", is_profile: true };
const IO_STACKS: Lead = Lead { collector: "io-stacks", is_profile: true };
const WAKEUP: Lead = Lead { collector: "wakeup", is_profile: false };

fn leads(finding: &Finding<'_>) -> Vec<Lead> {
    match finding.cause {
        Cause::Cpu | Cause::Throttled | Cause::Stolen => vec![CPU],
        Cause::Runnable => vec![WAKEUP],
        Cause::Disk => vec![IO_STACKS, OFF_CPU],
        Cause::Lock => {
            let (program, _) = finding.processes.largest().unzip();
            let own =
                runtimes::ALL.iter().filter_map(|runtime| runtime.lock_collector(program?.comm));
            own.map(|collector| Lead { collector, is_profile: false }).chain([OFF_CPU]).collect()
        }
        _ => vec![OFF_CPU],
    }
}

/// Returns a command line that would say more about a finding, or `None` if the report has all that
/// there is to collect about it.
pub fn command_for(finding: &Finding<'_>, options: &Options) -> Option<String> {
    let is_missing = |lead: &Lead| !options.reported.contains(&lead.collector);
    let wanted = leads(finding).into_iter();
    if let Some(Replay { command, collectors, is_excerpt }) = &options.replay {
        // Whoever has picked out a moment wants its flame graph next.
        let recorded: Vec<_> = (wanted.clone())
            .filter(|lead| collectors.iter().any(|name| name == lead.collector))
            .filter(|lead| is_missing(lead) || (*is_excerpt && lead.is_profile))
            .collect();
        if !recorded.is_empty() {
            return Some(format!("{command} {}", flags(&recorded)));
        }
    }
    let missing: Vec<_> = wanted.filter(is_missing).collect();
    let flags = match missing[..] {
        [] => return None,
        // A new session samples the CPU for a flame graph unasked.
        [lead] if lead.collector == CPU.collector => "-o cpu.svg".into(),
        _ => flags(&missing),
    };
    let pid = finding.processes.largest().and_then(|(task, _)| task.id).unwrap_or(0);
    Some(match &options.command {
        Some(command) => format!("tracer run {flags} -- {command}"),
        None => format!("tracer attach {pid} -d 10s {flags}"),
    })
}

fn flags(leads: &[Lead]) -> String {
    let names = leads.iter().map(|lead| lead.collector).collect::<Vec<_>>().join(",");
    match leads {
        [Lead { is_profile: true, .. }] => format!("-c {names} -o {names}.svg"),
        _ => format!("-c {names}"),
    }
}
