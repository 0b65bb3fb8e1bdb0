//! The command that would say more about a finding.

use super::account::ThreadAccount;
use super::causes::{Cause, Finding};
use crate::model::options::{Options, Replay};
use crate::runtimes;

/// A collector that says more about a cause.
#[derive(Clone, Copy)]
pub struct Lead {
    collector: &'static str,
    is_profile: bool,
}

impl Lead {
    pub const CPU: Self = Self { collector: "cpu", is_profile: true };
    pub const OFF_CPU: Self = Self { collector: "offcpu", is_profile: true };
    pub const IO_STACKS: Self = Self { collector: "io-stacks", is_profile: true };
    pub const FAULTS: Self = Self { collector: "faults", is_profile: true };
    pub const WAKEUP: Self = Self { collector: "wakeup", is_profile: false };
}

fn leads(finding: &Finding<'_>) -> Vec<Lead> {
    match finding.cause {
        Cause::Cpu | Cause::Throttled | Cause::Stolen => vec![Lead::CPU],
        Cause::Runnable => vec![Lead::WAKEUP],
        Cause::Disk => vec![Lead::IO_STACKS, Lead::OFF_CPU],
        Cause::Lock => {
            let (program, _) = finding.processes.largest.unzip();
            let own =
                runtimes::ALL.iter().filter_map(|runtime| runtime.lock_collector(program?.comm));
            own.map(|collector| Lead { collector, is_profile: false })
                .chain([Lead::OFF_CPU])
                .collect()
        }
        _ => vec![Lead::OFF_CPU],
    }
}

/// Returns a command line that would say more about a finding, or `None` if the report has all that
/// there is to collect about it.
pub fn command_for(
    finding: &Finding<'_>,
    threads: &[ThreadAccount],
    options: &Options,
) -> Option<String> {
    let (process, namesakes) = finding.processes.largest?;
    // A pool of workers is traced whole, through the process that came under trace first.
    let first = threads.iter().min_by_key(|thread| thread.serial).filter(|_| namesakes > 1);
    suggest(&leads(finding), first.map(|thread| thread.pid).or(process.id)?, options)
}

/// Returns a command line for those of the leads that the report lacks, if there are any.
pub fn suggest(leads: &[Lead], pid: u32, options: &Options) -> Option<String> {
    let is_missing = |lead: &Lead| !options.reported.contains(&lead.collector);
    let wanted = leads.iter().copied();
    if let Some(Replay { command, collectors, is_excerpt }) = &options.replay {
        // Whoever has picked out a moment wants its flame graph next.
        let recorded: Vec<_> = (wanted.clone())
            .filter(|lead| collectors.iter().any(|name| name == lead.collector))
            .filter(|lead| is_missing(lead) || (*is_excerpt && lead.is_profile))
            .collect();
        if !recorded.is_empty() && !command.is_empty() {
            return Some(format!("{command} {}", flags(&recorded)));
        }
    }
    let missing: Vec<_> = wanted.filter(is_missing).collect();
    let flags = match missing[..] {
        [] => return None,
        // A new session samples the CPU for a flame graph unasked.
        [lead] if lead.collector == Lead::CPU.collector => "-o cpu.svg".into(),
        _ => flags(&missing),
    };
    anew(&flags, pid, options)
}

/// Returns the command line that traces the same again, with these flags. There is none for a
/// window of the history or of `top`, as that time has passed.
pub fn anew(flags: &str, pid: u32, options: &Options) -> Option<String> {
    (!options.is_history).then(|| match &options.command {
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
