//! The command that would say more about a finding.

use super::causes::Cause;
use super::evidence::Evidence;
use super::finding::Finding;
use crate::collectors::requests::path::State;
use crate::collectors::summary::next::{Lead, anew, suggest};

/// Returns the command to run next. It traces all that this session did, and not only the process of the cause.
pub fn command(finding: &Finding, evidence: &Evidence) -> Option<String> {
    let last = finding.links.last()?;
    let ancestors = evidence
        .ancestors(finding.links[0].process)
        .take_while(|process| evidence.is_traced(*process));
    let pid = ancestors.last().unwrap_or(finding.links[0].process).id?;
    let other = last.state.as_ref().and_then(State::other_process);
    let options = evidence.options;
    let command = match last.cause {
        _ if other.is_some_and(|other| !evidence.is_traced(other)) => {
            anew("--follow", pid, options)
        }
        Cause::Cpu | Cause::Gc | Cause::Throttled => suggest(&[Lead::CPU], pid, options),
        Cause::PageFault => suggest(&[Lead::FAULTS], pid, options),
        Cause::Runnable => suggest(&[Lead::WAKEUP], pid, options),
        Cause::Disk => suggest(&[Lead::IO_STACKS], pid, options),
        _ => None,
    };
    // The arguments of a command are left out, as they can be secrets.
    let command = command.filter(|command| !command.ends_with(" ..."))?;
    // The history can say more only of the groups that were asked for.
    (!options.is_history || evidence.is_traced(last.process)).then_some(command)
}
