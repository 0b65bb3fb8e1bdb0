//! What one link of the chain is doing, in words.

use super::causes::Cause;
use super::chain::neighbour;
use super::evidence::{Evidence, heaviest};
use super::finding::Link;
use crate::collectors::requests::path::State;
use crate::collectors::requests::report::names::shortened;
use crate::collectors::summary::account::Object;
use crate::model::name::printable;
use crate::model::task::Task;

/// Returns what a link is doing, as that follows "it is".
pub fn what(link: &Link, evidence: &Evidence) -> String {
    let (call, object) = match &link.state {
        Some(State::Blocked { call, object, .. }) => (call.as_deref(), Some(object)),
        Some(State::InCall(call)) => (Some(call.as_str()), None),
        _ => (None, None),
    };
    let within = call.map_or(String::new(), |call| format!(", in {call}"));
    let on = object.map(Object::to_string).filter(|name| !name.is_empty());
    let on = on.map_or(String::new(), |name| format!(" on {name}"));
    let other = link.state.as_ref().and_then(State::other_process);
    let text = match link.cause {
        Cause::Cpu if call.is_some() && object.is_none() => {
            format!("running in the kernel{within}")
        }
        Cause::Cpu => "running on a CPU".into(),
        Cause::Gc => "collecting garbage".into(),
        Cause::PageFault if object.is_some() => "waiting for pages to be read in".into(),
        Cause::PageFault => "handling page faults".into(),
        Cause::Memory => "adding memory".into(),
        Cause::Runnable => match neighbour(link.process.comm, evidence) {
            Some((other, 0.3..)) => format!("waiting for a CPU, often right behind {other}"),
            _ => waiting_among_traced(link.process, evidence),
        },
        Cause::Throttled => "throttled by its cgroup's CPU quota".into(),
        Cause::Disk => format!("waiting for the disk{within}{on}"),
        Cause::Lock if link.state == Some(State::BehindTransaction) => {
            "waiting for another transaction's lock".into()
        }
        Cause::Lock => {
            let file = if matches!(object, Some(Object::File(_))) { &on } else { "" };
            let holder = other.filter(|holder| !evidence.is_traced(*holder));
            let holder = holder.map_or(String::new(), |holder| format!(", held by {holder}"));
            format!("waiting for a lock{file}{holder}")
        }
        Cause::Kernel => format!("held up in the kernel{within}"),
        Cause::Network => match (backend(link, evidence), &link.state) {
            (Some(backend), Some(State::Calling(callee))) if !callee.name.starts_with('[') => {
                let name = evidence.names.name(callee.protocol, &callee.name);
                format!("waiting for {backend} to answer {}", shortened(&name))
            }
            (Some(backend), _) => format!("waiting for {backend}"),
            _ => format!("waiting for the network{within}{on}"),
        },
        Cause::OtherProcess => {
            let other = other.map_or("another process".into(), |other| launched(other, evidence));
            format!("waiting for {other}{within}{on}")
        }
        Cause::Child => match other {
            Some(child) if child.is_many() => {
                format!("waiting for many brief children named {}", child.comm)
            }
            Some(child) if link.children.is_several() => {
                format!(
                    "waiting for {} children such as {}",
                    link.children,
                    launched(child, evidence)
                )
            }
            Some(child) => format!("waiting for its child {}", launched(child, evidence)),
            None => "waiting for a child".into(),
        },
        Cause::Stopped => "stopped by a signal or a debugger".into(),
        Cause::Sleep => "sleeping".into(),
        Cause::Event if matches!(link.state, Some(State::AwaitingClient(_))) => {
            "waiting for its client's next request".into()
        }
        Cause::Event | Cause::Unknown => "waiting for a timer or an event".into(),
    };
    printable(text.as_bytes()).into()
}

fn waiting_among_traced(process: Task, evidence: &Evidence) -> String {
    let behind = evidence.waits_behind(process.comm).map(|(task, ns)| (task.comm, ns));
    let is_traced = |comm| evidence.processes().any(|process| process.comm == comm);
    match heaviest(behind).filter(|(comm, _)| is_traced(*comm)) {
        Some((comm, _)) => format!("waiting for a CPU behind other busy threads of {comm}"),
        None => "waiting for a CPU".into(),
    }
}

/// Names the process that a call went to, or else its address.
pub fn backend(link: &Link, evidence: &Evidence) -> Option<String> {
    let peer = match link.state.as_ref()? {
        State::Calling(callee) if let Some(process) = callee.process => {
            return Some(process.to_string());
        }
        State::Calling(callee) => callee.peer.to_string(),
        State::Blocked { object: Object::Peer(peer), .. } => peer.to_string(),
        _ => return None,
    };
    Some(evidence.server_at(&peer).map_or(peer, |process| process.to_string()))
}

/// Names a process by its command line, if that is known.
fn launched(process: Task, evidence: &Evidence) -> String {
    match (evidence.command(process), process.id) {
        (Some(command), Some(pid)) => format!("`{}` ({pid})", shortened(command)),
        _ => process.to_string(),
    }
}
